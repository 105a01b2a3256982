"""What an origin sees. A model is handed a panel and nothing else, so it cannot see the future."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeVar, cast

import joblib
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from features import Signals
from features.windows import Array, carry_forward, steps_since
from pipeline.data.cadence import DAY, WEEK_ENDS, date_grid, dates_after, steps_a_week, steps_between
from pipeline.data.dataset import Dataset
from pipeline.data.hierarchy import Hierarchy
from pipeline.data.repairs import Repaired, repair_counts, repair_totals
from pipeline.data.spec import TargetSpec
from pipeline.messages import UserError

SATURDAY = WEEK_ENDS["cdc"]
MOST_ROWS_REMEMBERED = 500_000
"""Each earlier view holds its own copy of the rows, so those of a larger archive are made afresh."""

Made = TypeVar("Made")


@dataclass(frozen=True)
class Series:
    """One target, regions by dates."""

    reported: Array
    spec: TargetSpec
    repaired: Repaired
    """In the models' terms: see `TargetSpec.transform`."""

    @property
    def cumulative(self) -> bool:
        return self.spec.cumulative

    @property
    def unit(self) -> float:
        return self.spec.unit


def _shared(method: Callable[["Panel"], Made]) -> Made:
    """A property that is worked out once for each origin and focus."""
    return cast(Made, property(lambda self: self.once((method, self.origin, self.focus), lambda: method(self))))


@dataclass(frozen=True, eq=False)
class _ByTarget(Mapping[str, Series]):
    """Series that are gridded and repaired only when asked for."""

    panel: "Panel"

    def __getitem__(self, target: str) -> Series:
        panel = self.panel
        if target not in panel.targets:
            raise KeyError(target)
        return panel.once((panel.origin, target, panel._grid_key), lambda: panel._series(target))

    def __iter__(self) -> Iterator[str]:
        return iter(self.panel.targets)

    def __len__(self) -> int:
        return len(self.panel.targets)


@dataclass(frozen=True)
class Panel:
    """Regions by dates on a regular grid, up to the last date for which any value has arrived."""

    known: Dataset
    origin: pd.Timestamp
    focus: str | None = None
    """If set, the grid spans this target's data, and holds only the regions that have some."""
    _made: dict[object, Any] = field(default_factory=dict, init=False, repr=False, compare=False)
    """Work already done, which a panel shares with its views of each target and of earlier origins."""

    @classmethod
    def as_of(cls, dataset: Dataset, origin: pd.Timestamp | str | None = None) -> "Panel":
        day = dataset.archive.next_origin if origin is None else pd.Timestamp(origin)
        panel = cls(dataset.settled(day), day)
        if panel.is_empty:
            rows = dataset.archive.rows
            first = np.maximum(rows["date"] + (dataset.archive.days_to_end + 1) * DAY, rows["as_of"]).min()
            whole = " A week needs all seven days." if dataset.weekly else ""
            raise UserError(f"Nothing was published by {day.date()}: the data starts on {first.date()}.{whole}")
        return panel

    def require_settled(self, targets: Iterable[str]) -> None:
        """Stops with a question if this origin's rows leave the meaning of one of these targets open."""
        if self.known.meaning:
            self.known.meaning.require_settled(targets, self.origin)

    def on(self, target: str) -> "Panel":
        return self._view(self.known, self.origin, target)

    def published(self, targets: Iterable[str]) -> list[str]:
        """Those of the targets that have any values yet."""
        return [target for target in targets if target in self.targets and not self.on(target).is_empty]

    def earlier(self, weeks: int) -> "Panel":
        """What was seen that many weeks before. It may be empty."""
        if weeks == 0:
            return self
        origin = self.origin - 7 * weeks * DAY
        if len(self.known.archive.rows) > MOST_ROWS_REMEMBERED:
            return replace(self, known=self.known.known_on(origin), origin=origin)
        return self._view(self.once(origin, lambda: self.known.known_on(origin)), origin, self.focus)

    def _view(self, known: Dataset, origin: pd.Timestamp, focus: str | None) -> "Panel":
        view = replace(self, known=known, origin=origin, focus=focus)
        object.__setattr__(view, "_made", self._made)
        return view

    def once(self, key: object, make: Callable[[], Made]) -> Made:
        """What `make` gives, kept under `key` for this panel and all its views."""
        if key not in self._made:
            self._made[key] = make()
        return self._made[key]

    def __getstate__(self) -> dict[str, Any]:
        return {"known": self.known, "origin": self.origin, "focus": self.focus, "_made": {}}

    @property
    def is_empty(self) -> bool:
        return self._focused_rows.empty or self.dates.empty

    @property
    def step(self) -> int:
        return self.known.step

    @property
    def targets(self) -> list[str]:
        return self.known.archive.targets

    @_shared
    def _focused_rows(self) -> pd.DataFrame:
        archive = self.known.archive
        return archive.rows[["region", "date"]].take(archive.rows_of(self.focus))

    @_shared
    def regions(self) -> pd.Index:
        everywhere = self.known.archive.regions
        return everywhere[np.bincount(self._focused_rows["region"].cat.codes, minlength=len(everywhere)) > 0]

    @_shared
    def _reported_dates(self) -> pd.DatetimeIndex:
        first, last = self._focused_rows["date"].min(), self._focused_rows["date"].max()
        if self.step != self.known.archive.step and self.focus and self.known.spec(self.focus).is_averaged:
            # A week that has ended has a mean, whichever of its days had the last sample.
            last = max(last, min(pd.offsets.Week(weekday=self.known.week_end).rollforward(last), self.origin - DAY))
        return date_grid(first, last, self.known.archive.step)

    @_shared
    def dates(self) -> pd.DatetimeIndex:
        days = self._reported_dates
        return days if self.step == self.known.archive.step else days[6:][days[6:].day_of_week == self.known.week_end]

    @property
    def steps_missed(self) -> int:
        """Dates on the grid before the origin whose data has not arrived."""
        return int(steps_between(self.dates[-1] + DAY, self.origin, self.step))

    @property
    def steps_overdue(self) -> int:
        """Those of `steps_missed` that have ended. A week that is dated by its first day may still be under way."""
        ended = self.dates[-1] + (self.known.archive.days_to_end + 1) * DAY
        return int(steps_between(ended, self.origin, self.step))

    def dates_ahead(self, steps: int) -> pd.DatetimeIndex:
        return dates_after(self.dates[-1], steps, self.step)

    @property
    def series(self) -> Mapping[str, Series]:
        return _ByTarget(self)

    @_shared
    def _grid_key(self) -> tuple[object, ...]:
        return "\n".join(self.regions), self._reported_dates[0], self._reported_dates[-1]

    def _series(self, target: str) -> Series:
        archive = self.known.archive
        values = archive.grid(target, self.regions, self._reported_dates)
        spec = self.known.spec(target)
        if self.step != archive.step:
            values = spec.by_week(values)[:, self._reported_dates.get_indexer(self.dates)]
            spec = replace(spec, is_count=spec.is_count and not spec.is_averaged)
        spec = spec.scaled_to(values)
        repair = repair_totals if spec.cumulative else partial(repair_counts, is_new=spec.adds_over_time)
        if spec.restart is None:
            return Series(values, spec, repair(spec.transform(values), steps_a_week(self.step)))
        continued = spec.continued(values, self.dates)
        repaired = repair(spec.transform(continued), steps_a_week(self.step))
        earlier_years = carry_forward(continued - values) / spec.unit
        return Series(values, spec, replace(repaired, total=np.maximum(repaired.total - earlier_years, 0)))

    def restarted(self, target: str, totals: Array, dates: pd.DatetimeIndex, rows: Any = slice(None)) -> Array:
        """Forecasts of a total that ran on, by regions, future dates and levels or paths, with its yearly restart."""
        series = self.series[target]
        if series.spec.restart is None:
            return totals
        last = np.broadcast_to(series.spec.inverse(series.repaired.total[rows, -1:, None]), totals[:, :1].shape)
        carried = series.spec.carried(np.hstack([last, totals]), self.dates[-1:].append(dates))
        return series.spec.round(totals - carried[:, 1:])

    @_shared
    def static(self) -> pd.DataFrame:
        return self.known.covariates.static.reindex(self.regions)

    @_shared
    def hierarchy(self) -> Hierarchy:
        """Of the focus, or else of the first target."""
        return Hierarchy(self, self.focus or self.targets[0])

    @property
    def parents(self) -> NDArray[np.intp]:
        return self.hierarchy.parents

    def covariate(self, name: str, ahead: int = 0) -> Array:
        """A dated covariate on the grid and `ahead` steps past it, held at its last known value."""
        ends = self.dates.append(self.dates_ahead(ahead)) + self.known.archive.days_to_end * DAY
        return self.known.covariates.dated[name].values(self.regions, ends, self.step)

    def normal(self, name: str, ahead: int = 0) -> Array:
        """A monthly normal on the same dates as `covariate`, interpolated between mid-months."""
        dates = self.dates.append(self.dates_ahead(ahead))
        months = self.known.covariates.monthly[name].reindex(self.regions).to_numpy(float)
        before, share = np.divmod(dates.day_of_year.to_numpy() / 365.25 * 12 - 0.5, 1)
        return months[:, before.astype(int) % 12] * (1 - share) + months[:, (before.astype(int) + 1) % 12] * share

    def signals(self, target: str, horizon: int = 0) -> Signals:
        own, covariates = self.series[target], self.known.covariates
        ahead = [name for name, dated in covariates.dated.items() if dated.known_ahead]
        return Signals(
            new=own.repaired.new,
            total=own.repaired.total,
            dates=self.dates,
            step=self.step,
            cumulative=own.cumulative,
            others={name: other.repaired.new for name, other in self.series.items() if name != target},
            static={name: v.to_numpy(float) for name, v in self.static.select_dtypes("number").items()},
            covariates={name: self.covariate(name) for name in covariates.dated if name not in ahead},
            parents=self.parents,
            known_ahead={name: self.covariate(name, horizon) for name in ahead}
            | {name: self.normal(name, horizon) for name in covariates.monthly},
            regions=self.regions,
            trainable=self.trainable,
            given_static=covariates.given_static,
        )

    @property
    def borrowed(self) -> list[Signals]:
        """The series from `--history`, to serve as extra training rows."""
        return self.once(("borrowed", self.origin), self._borrowed)

    def _borrowed(self) -> list[Signals]:
        panels = [Panel(self.known.borrowing(one).settled(self.origin), self.origin) for one in self.known.history]
        return [panel.signals(target) for panel in panels if not panel.is_empty for target in panel.targets]

    @_shared
    def trainable(self) -> NDArray[np.bool_]:
        """The cells that may serve as training labels: all, unless a validation split holds some out."""
        in_period = self.dates <= (self.known.train_until or self.origin)
        return np.outer(~self.regions.isin(self.known.held_out), in_period)

    def staleness(self, target: str) -> Array:
        """Steps since each region's last value."""
        return steps_since(np.isfinite(self.series[target].reported))[:, -1]

    def latest(self, target: str) -> Array:
        """Each region's last value, as reported."""
        return carry_forward(self.series[target].reported)[:, -1]

    def reported_by(self, target: str, dates: Sequence[pd.Timestamp]) -> Array:
        """Regions by these dates: the last value up to each, or else zero."""
        known = np.nan_to_num(carry_forward(self.series[target].reported))
        return known[:, np.maximum(self.dates.searchsorted(dates, side="right") - 1, 0)]

    @_shared
    def fingerprint(self) -> str:
        """Equal only for panels that hold the same knowledge."""
        known, covariates = self.known, self.known.covariates
        dated = {
            name: (one.archive.fingerprint, one.key_of_region.reindex(self.regions).to_json(), one.known_ahead)
            for name, one in covariates.dated.items()
        }
        normals = {name: frame.reindex(self.regions).to_json() for name, frame in covariates.monthly.items()}
        archives = [archive.fingerprint for archive in (known.archive, *known.history)]
        split = (sorted(known.held_out), known.train_until)
        view = (
            self.origin,
            self.focus,
            known.weekly and known.week_end,
            known.incomplete,
            [known.spec(target) for target in self.targets],
            covariates.given_static,
        )
        return joblib.hash(repr((archives, dated, normals, self.static.to_json(double_precision=15), split, view)))
