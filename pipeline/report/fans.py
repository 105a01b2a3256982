"""Everything that a fan chart draws, as arrays for all regions and rounds of one target."""

from dataclasses import dataclass
from functools import cached_property
from itertools import cycle
from typing import Literal

import numpy as np
import pandas as pd

from features.windows import Array
from pipeline.data.cadence import DAILY, MONTHLY, STEPS_A_YEAR, WEEKLY, date_grid, steps_a_week
from pipeline.data.spec import unit_of
from pipeline.report import style
from pipeline.report.view import RunView, shown_widths

SHORTEST_HISTORY = {DAILY: 28, WEEKLY: 20, MONTHLY: 24}
SEASONS = 5
Role = Literal["median", "unedited", "other", "member"]


@dataclass(frozen=True)
class Band:
    label: str
    low: Array
    high: Array


@dataclass(frozen=True)
class Line:
    label: str
    role: Role
    values: Array
    colour: str
    dashes: style.Dashes

    @property
    def width(self) -> float:
        return {"median": 2.2, "unedited": 2.2, "other": 1.5, "member": 1.4}[self.role]


@dataclass(frozen=True)
class Nowcast:
    """For the steps up to each origin."""

    median: Array
    band: Band


@dataclass(frozen=True)
class Threshold:
    limit: Array
    chance: Array
    chance_by: Array


@dataclass(frozen=True)
class Fans:
    """Arrays are regions by origins by steps ahead, unless they say otherwise. NaN is drawn as nothing."""

    view: RunView
    target: str
    model: str
    regions: pd.Index

    @property
    def step(self) -> int:
        return self.view.step

    @property
    def cumulative(self) -> bool:
        return self.view.run.record["cumulative"][self.target]

    def _own(self, rows: pd.DataFrame) -> pd.DataFrame:
        return rows[(rows["target"] == self.target) & rows["region"].isin(self.regions)]

    def rows(self, table: str) -> pd.DataFrame:
        """The model's rows of a table that the run may lack."""
        return self._own(self.view.forecasts(self.model, table))

    @cached_property
    def _forecasts(self) -> pd.DataFrame:
        return self.rows("forecasts")

    @cached_property
    def _observations(self) -> pd.DataFrame:
        return self._own(self.view.tables["observations"])

    @property
    def is_empty(self) -> bool:
        return self._forecasts.empty

    @cached_property
    def origins(self) -> pd.DatetimeIndex:
        return pd.DatetimeIndex(self._forecasts["origin"].unique()).sort_values()

    @cached_property
    def dates(self) -> pd.DatetimeIndex:
        first = pd.concat([self._observations["date"], self._forecasts["date"]]).min()
        return date_grid(first, self._forecasts["date"].max(), self.step)

    @cached_property
    def starts(self) -> np.ndarray:
        """Where in `dates` each origin's forecast begins."""
        return self.dates.searchsorted(self.origins)

    @cached_property
    def horizon(self) -> int:
        return int(self._steps_ahead(self._forecasts).max()) + 1

    @property
    def recent(self) -> int:
        """How many steps of history a chart shows at first."""
        return max(SHORTEST_HISTORY[self.step], 3 * self.horizon // 2)

    @cached_property
    def history(self) -> Array:
        """Regions by dates, from the newest release."""
        rows = self._observations[self._observations["date"].isin(self.dates)]
        values = np.full((len(self.regions), len(self.dates)), np.nan)
        values[self.regions.get_indexer(rows["region"]), self.dates.get_indexer(rows["date"])] = rows["value"]
        return values

    @cached_property
    def is_count(self) -> bool:
        return self.view.is_count(self.target)

    @cached_property
    def unit(self) -> float:
        return 1.0 if self.is_count else unit_of(self.history)

    @cached_property
    def known(self) -> Array | None:
        """The steps up to each origin as they stood then, if the data has versions."""
        if "known" not in self.view.tables or (rows := self._own(self.view.tables["known"])).empty:
            return None
        return self._before_origins(rows)

    @cached_property
    def nowcast(self) -> Nowcast | None:
        """None if the run has none, or if it took the newest data as final."""
        rows = self.rows("nowcast")
        for width in shown_widths(rows["quantile"].unique())[:1]:
            levels = (0.5, (1 - width) / 2, (1 + width) / 2)
            median, low, high = (self._before_origins(_at(rows, level)) for level in levels)
            if (high > low).any():
                return Nowcast(median, Band(f"Nowcast's {width:.0%} interval", low, high))
        return None

    def as_reported(self, row: int, at: int, nowcast: bool = False) -> Array:
        """A region's values before an origin, as published by then if the run kept that, or with their nowcast."""
        seen = self.history[row, : self.starts[at]].copy()
        for newer in (self.known, self.nowcast.median if nowcast and self.nowcast else None):
            if newer is not None and (steps := min(newer.shape[2], len(seen))):
                np.copyto(seen[-steps:], newer[row, at, -steps:], where=np.isfinite(newer[row, at, -steps:]))
        return seen

    @property
    def threshold_name(self) -> str:
        return "Usual for the season" if self.view.is_seasonal else "Threshold"

    @cached_property
    def threshold(self) -> Threshold | None:
        if (rows := self.rows("exceedance")).empty:
            return None
        return Threshold(*(self.gridded(rows, column) for column in ("limit", "chance", "chance_by")))

    @cached_property
    def usual(self) -> Array:
        """For the time of year. Only a forecast with an outlook has it."""
        rows = self.rows("trends")
        return self.gridded(rows.reindex(columns=rows.columns.union(["usual"])), "usual")

    def past_seasons(self, at: int, steps: np.ndarray) -> Array:
        """The first region's values at these places in `dates` in each earlier year, as far as the origin saw them."""
        week, start = steps_a_week(self.step), self.starts[at]
        years = np.arange(1, min(SEASONS, start // STEPS_A_YEAR[self.step]) + 1)
        earlier = steps - week * np.round(years * STEPS_A_YEAR[self.step] / week).astype(int)[:, None]
        return np.where((earlier >= 0) & (earlier < start), self.history[0, earlier.clip(0, start - 1)], np.nan)

    @cached_property
    def truth(self) -> Array:
        """What the forecast was scored against or, where it was not, what was reported later."""
        padded = np.pad(self.history, ((0, 0), (0, self.horizon)), constant_values=np.nan)
        later = padded[:, self.starts[:, None] + np.arange(self.horizon)]
        if "truth" not in self.view.tables:
            return later
        scored = self.gridded(self._own(self.view.tables["truth"]), "truth")
        return np.where(np.isnan(scored).all(axis=2, keepdims=True), later, scored)

    @cached_property
    def bands(self) -> list[Band]:
        """The wider comes first."""
        rows = self._forecasts
        return [
            Band(f"{width:.0%} interval", *(self.gridded(_at(rows, 0.5 + side * width / 2)) for side in (-1, 1)))
            for width in shown_widths(rows["quantile"].unique())
        ]

    @cached_property
    def lines(self) -> list[Line]:
        """Our median, then those that it is set against. One that has no values is left out."""
        view, board = self.view, self.view.board(self.target)
        tables: list[tuple[str, Role, pd.DataFrame, str, style.Dashes]] = [
            (f"Median ({self.model})", "median", self._forecasts, style.BLUE, style.SOLID),
            ("Median before editing", "unedited", self.rows("unedited"), style.MAGENTA, style.DASHED),
        ]
        baseline = board.baseline if board else view.baseline
        if self.model != baseline:
            tables.append((baseline, "other", view.rivals(baseline), style.MUTED, style.DASHED))
        if board and (rival := board.rival):
            tables.append((f"{rival} (best rival)", "other", view.rivals(rival), style.ORANGE, style.DASH_DOT))
        others = [name for name in view.models(self.target) if name not in (self.model, baseline)]
        for name, look in zip(others, cycle(style.OTHER_MODELS)):
            tables.append((name, "other", view.forecasts(name), *look))
        if len(members := self.rows("members")):
            for (name, rows), look in zip(members.groupby("member", sort=False), cycle(style.MEMBERS)):
                tables.append((f"Member: {name}", "member", rows, *look))
        lines = (
            Line(label, role, self.gridded(self._own(_at(rows, 0.5))), colour, dashes)
            for label, role, rows, colour, dashes in tables
        )
        return [line for line in lines if np.isfinite(line.values).any()]

    def _steps_ahead(self, rows: pd.DataFrame) -> np.ndarray:
        """Zero for a forecast's first date, and negative before it."""
        return self.dates.searchsorted(rows["date"]) - self.dates.searchsorted(rows["origin"])

    def _before_origins(self, rows: pd.DataFrame) -> Array:
        return self.gridded(rows, steps=range(self._steps_ahead(rows).min(initial=-1), 0))

    def gridded(self, rows: pd.DataFrame, column: str = "value", steps: range | None = None) -> Array:
        steps = steps or range(self.horizon)
        step = np.where(rows["date"].isin(self.dates), self._steps_ahead(rows) - steps.start, -1)
        return self.pivoted(rows, step, len(steps), column)

    def pivoted(self, rows: pd.DataFrame, positions: np.ndarray, count: int, column: str = "value") -> Array:
        """Regions by origins by `count`, with each row at its position. Rows that fall outside are left out."""
        values = np.full((len(self.regions), len(self.origins), count), np.nan)
        region, origin = self.regions.get_indexer(rows["region"]), self.origins.get_indexer(rows["origin"])
        fits = (origin >= 0) & (positions >= 0) & (positions < count)
        values[region[fits], origin[fits], positions[fits]] = rows[column].to_numpy()[fits]
        return values


def _at(rows: pd.DataFrame, level: float) -> pd.DataFrame:
    return rows[np.isclose(rows["quantile"], level)]
