"""What an origin sees. A model is handed a panel and nothing else, so it cannot see the future."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache, partial
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from features import Signals
from features.windows import Array, carry_forward, steps_since
from pipeline.data.archive import Archive
from pipeline.data.cadence import DAY, WEEK_ENDS, WEEKLY, date_grid, dates_after, steps_a_week, steps_between
from pipeline.data.dataset import Dataset
from pipeline.data.hierarchy import Hierarchy
from pipeline.data.repairs import Repaired, repair
from pipeline.data.spec import TargetSpec
from pipeline.messages import Unsettled, UserError
from pipeline.storage.writes import hash_of

SATURDAY = WEEK_ENDS["cdc"]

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


@dataclass(frozen=True)
class Panel:
    """Regions by dates on a regular grid, up to the last date for which any value has arrived."""

    known: Dataset
    origin: pd.Timestamp
    focus: str | None = None
    """If set, the grid spans this target's data, and holds only the regions that have some."""
    _made: dict[object, Any] = field(default_factory=dict, init=False, repr=False, compare=False)
    """Work already done, which a panel shares with its views of each target."""

    @classmethod
    def as_of(cls, dataset: Dataset, origin: pd.Timestamp | str | None = None) -> "Panel":
        day = dataset.archive.next_origin if origin is None else pd.Timestamp(origin)
        if (panel := cls(dataset.settled(day), day)).is_empty:
            first, whole = dataset.archive.visible_from.min(), " A week needs all seven days." * dataset.weekly
            raise UserError(f"Nothing was published by {day.date()}: the data starts on {first.date()}.{whole}")
        return panel

    def require_settled(self, targets: Iterable[str]) -> None:
        """Stops with a question if this origin's rows leave the meaning of one of these targets open."""
        targets = list(targets)
        asked = self.known.meaning.open_questions(targets) if self.known.meaning else []
        if self.known.totals and not asked:
            asked = [one for target in self.published(targets) for one in self.on(target).hierarchy.questions][:1]
        if asked:
            first = replace(asked[0], text=f"With the data before {self.origin.date()}: {asked[0].text}")
            raise Unsettled(first, *asked[1:])

    def on(self, target: str) -> "Panel":
        view = replace(self, focus=target)
        object.__setattr__(view, "_made", self._made)
        return self._made.setdefault(("view", target), view)

    def published(self, targets: Iterable[str]) -> list[str]:
        """Those of the targets that have any values yet."""
        return [target for target in targets if target in self.targets and not self.on(target).is_empty]

    def earlier(self, weeks: int) -> "Panel":
        """What was seen that many weeks before. It may be empty."""
        origin = self.origin - 7 * weeks * DAY
        return Panel(self.known.known_on(origin), origin, self.focus)

    def once(self, key: object, make: Callable[[], Made]) -> Made:
        """What `make` gives, kept under `key` for this panel and all its views."""
        if key not in self._made:
            self._made[key] = make()
        return self._made[key]

    def __getstate__(self) -> dict[str, Any]:
        return {"known": self.known, "origin": self.origin, "focus": self.focus, "_made": {}}

    @property
    def is_empty(self) -> bool:
        return self.regions.empty or self.dates.empty

    @property
    def step(self) -> int:
        return self.known.step

    @property
    def targets(self) -> list[str]:
        return self.known.archive.targets

    @cached_property
    def regions(self) -> pd.Index:
        everywhere, codes = self.known.archive.regions, self.known.archive.column("region", self.focus).codes
        return everywhere[np.bincount(codes, minlength=len(everywhere)) > 0]

    @cached_property
    def _reported_dates(self) -> pd.DatetimeIndex:
        dates = self.known.archive.column("date", self.focus)
        last = dates.max()
        if self.step != self.known.archive.step and self.focus and self.known.spec(self.focus).is_averaged:
            # A week that has ended has a mean, whichever of its days had the last sample.
            last = max(last, min(pd.offsets.Week(weekday=self.known.week_end).rollforward(last), self.origin - DAY))
        return date_grid(dates.min(), last, self.known.archive.step)

    @cached_property
    def dates(self) -> pd.DatetimeIndex:
        days = self._reported_dates
        return days if self.step == self.known.archive.step else days[6:][days[6:].day_of_week == self.known.week_end]

    @cached_property
    def steps_missed(self) -> int:
        """Dates on the grid before the origin whose data has not arrived."""
        return int(steps_between(self.dates[-1] + DAY, self.origin, self.step))

    @property
    def steps_overdue(self) -> int:
        """Those of `steps_missed` that have ended. A week that is dated by its first day may still be under way."""
        return int(steps_between(self.dates[-1] + (self.known.archive.days_to_end + 1) * DAY, self.origin, self.step))

    def dates_ahead(self, steps: int) -> pd.DatetimeIndex:
        return dates_after(self.dates[-1], steps, self.step)

    @cached_property
    def series(self) -> dict[str, Series]:
        return {target: self.once((target, self._grid_key), partial(self._series, target)) for target in self.targets}

    @cached_property
    def _grid_key(self) -> tuple[object, ...]:
        return "\n".join(self.regions.tolist()), self._reported_dates[0], self._reported_dates[-1]

    def _series(self, target: str) -> Series:
        spec, values = self.known.spec(target), self.releases(target)[0]
        if self.step != self.known.archive.step:
            spec = replace(spec, is_count=spec.is_count and not spec.is_averaged)
        spec = spec.scaled_to(values)
        repaired = repair(values, spec, self.dates, steps_a_week(self.step))
        if self.step != self.known.archive.step and (spec.cumulative or spec.adds_over_time):
            days = self._reported_dates
            daily = repair(self.known.archive.triangle(target, self.regions, days, ())[0], spec, days, 7)
            repaired = repaired.without_backlogs_of(daily, days.get_indexer(self.dates))
        return Series(values, spec, repaired)

    def releases(self, target: str, days: Sequence[pd.Timestamp] = (), steps: int = 0) -> Array:
        """The reporting triangle: what each of these days saw, or else the origin. Days by regions by dates.

        The days are in rising order. With `steps`, only that many of the last dates are given.
        """
        archive, dates, own = self.known.archive, self.dates[-steps:], self._reported_dates
        if self.step == archive.step:
            return archive.triangle(target, self.regions, dates, days)
        own = own[own > dates[0] - 7 * DAY] if steps else own
        values = archive.triangle(target, self.regions, own, days)
        weeks = self.known.spec(target).by_week(values.reshape(-1, len(own)))
        return weeks.reshape(values.shape)[..., own.get_indexer(dates)]

    def sums(self, hierarchy: Hierarchy | None = None) -> pd.DataFrame:
        """The totals by date, of the panel's own hierarchy or of an earlier origin's."""
        hierarchy = hierarchy or self.hierarchy
        series = self.series[hierarchy.target]
        return hierarchy.summed(pd.DataFrame(series.reported, self.regions, self.dates)).round(series.spec.decimals)

    def restarted(self, target: str, totals: Array, dates: pd.DatetimeIndex, rows: Any = slice(None)) -> Array:
        """Forecasts of a total that ran on, by regions, future dates and levels or paths, with its yearly restart."""
        series = self.series[target]
        if series.spec.restart is None:
            return totals
        last = np.broadcast_to(series.spec.inverse(series.repaired.total[rows, -1:, None]), totals[:, :1].shape)
        carried = series.spec.carried(np.hstack([last, totals]), self.dates[-1:].append(dates))
        return series.spec.round(totals - carried[:, 1:])

    @cached_property
    def static(self) -> pd.DataFrame:
        return self.known.covariates.static.reindex(self.regions)

    @cached_property
    def hierarchy(self) -> Hierarchy:
        """Of the focus, or else of the first target."""
        series = self.series[target := self.focus or self.targets[0]]
        return Hierarchy(self.known, target, self.static, series.reported, series.repaired.new)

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
        known, signals = self.known, []
        for history in known.history:
            # Every origin after its last week sees the same.
            origin = min(self.origin, history.next_origin + 6 * DAY)
            split = known.held_out_of(history), known.train_until
            signals += _lent(history, origin, self.step == WEEKLY, known.week_end, *split)
        return signals

    @cached_property
    def trainable(self) -> NDArray[np.bool_]:
        """The cells that may serve as training labels: all, unless a validation split holds some out."""
        return np.outer(~self.regions.isin(self.known.held_out), self.dates <= (self.known.train_until or self.origin))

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

    @cached_property
    def fingerprint(self) -> str:
        """Equal only for panels that hold the same knowledge."""
        known = self.known
        archives = [archive.fingerprint for archive in (known.archive, *known.history)]
        specs = [known.spec(target) for target in self.targets]
        view = self.origin, self.focus, known.weekly and known.week_end, known.incomplete, known.total_row, known.totals
        split = sorted(known.held_out), known.train_until
        return hash_of(repr((archives, known.covariates.contents(self.regions), specs, view, split)).encode())


@lru_cache(maxsize=4)
def _lent(
    history: Archive, origin: pd.Timestamp, weekly: bool, week_end: int, held_out: frozenset[str], until: Any
) -> list[Signals]:
    dataset = Dataset(history, weekly=weekly, week_end=week_end, held_out=held_out, train_until=until)
    panel = Panel(dataset.settled(origin), origin)
    return [] if panel.is_empty else [panel.signals(target) for target in panel.targets]
