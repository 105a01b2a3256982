"""Everything that a fan chart draws, as arrays for all regions and rounds of one target."""

from dataclasses import dataclass
from functools import cached_property
from itertools import cycle

import numpy as np
import pandas as pd

from features.windows import Array
from pipeline.data.archive import DAY
from pipeline.data.kinds import unit_of
from pipeline.report.style import BLUE, DASH_DOT, DASHED, DOTTED, MUTED, ORANGE, OTHER_MODELS, PURPLE, SOLID, Dashes
from pipeline.report.view import RunView, shown_widths

SHORTEST_HISTORY_DAYS = {1: 4 * 7, 7: 20 * 7}


@dataclass(frozen=True)
class Band:
    width: float
    low: Array
    high: Array


@dataclass(frozen=True)
class Line:
    label: str
    values: Array
    colour: str
    dashes: Dashes


@dataclass(frozen=True)
class Fans:
    """Arrays are regions by origins by steps ahead, unless they say otherwise. NaN is drawn as nothing."""

    view: RunView
    target: str
    model: str
    regions: pd.Index

    @property
    def step(self) -> int:
        return self.view.run.record["step"]

    @property
    def cumulative(self) -> bool:
        return self.view.run.record["cumulative"][self.target]

    @property
    def quantity(self) -> str:
        kind = "running total" if self.cumulative else "daily" if self.step == 1 else "weekly"
        return f"{self.target}, {kind}"

    def _own(self, rows: pd.DataFrame) -> pd.DataFrame:
        return rows[(rows["target"] == self.target) & rows["region"].isin(self.regions)]

    @cached_property
    def _forecasts(self) -> pd.DataFrame:
        return self._own(self.view.forecasts(self.model))

    @cached_property
    def _observations(self) -> pd.DataFrame:
        return self._own(self.view.run.tables["observations"])

    @property
    def is_empty(self) -> bool:
        return self._forecasts.empty

    @cached_property
    def origins(self) -> pd.DatetimeIndex:
        return pd.DatetimeIndex(self._forecasts["origin"].unique()).sort_values()

    @cached_property
    def dates(self) -> pd.DatetimeIndex:
        return pd.date_range(self._observations["date"].min(), self._forecasts["date"].max(), freq=self.step * DAY)

    @cached_property
    def starts(self) -> np.ndarray:
        """Where in `dates` each origin's forecast begins."""
        return self.dates.searchsorted(self.origins)

    @cached_property
    def horizon(self) -> int:
        return (self._forecasts["date"] - self._forecasts["origin"]).max() // (self.step * DAY) + 1

    @property
    def recent(self) -> int:
        """How many steps of history a chart shows at first."""
        return max(SHORTEST_HISTORY_DAYS[self.step] // self.step, 3 * self.horizon // 2)

    @cached_property
    def history(self) -> Array:
        """Regions by dates, from the newest release."""
        rows = self._observations[self._observations["date"].isin(self.dates)]
        values = np.full((len(self.regions), len(self.dates)), np.nan)
        values[self.regions.get_indexer(rows["region"]), self.dates.get_indexer(rows["date"])] = rows["value"]
        return values

    @cached_property
    def unit(self) -> float:
        return unit_of(self.history)

    @cached_property
    def known(self) -> Array | None:
        """The steps up to each origin as they stood then, if the data has versions."""
        if "known" not in self.view.run.tables or (rows := self._own(self.view.run.tables["known"])).empty:
            return None
        steps = (rows["origin"] - rows["date"]).max() // (self.step * DAY)
        return self._gridded(rows, -steps, steps)

    @cached_property
    def truth(self) -> Array:
        """What the forecast was scored against or, where it was not, what was reported later."""
        padded = np.pad(self.history, ((0, 0), (0, self.horizon)), constant_values=np.nan)
        later = padded[:, self.starts[:, None] + np.arange(self.horizon)]
        if "truth" not in self.view.run.tables:
            return later
        scored = self._gridded(self._own(self.view.run.tables["truth"]).rename(columns={"truth": "value"}))
        return np.where(np.isnan(scored).all(axis=2, keepdims=True), later, scored)

    @cached_property
    def bands(self) -> list[Band]:
        return [
            Band(width, *(self._level(self._forecasts, 0.5 + side * width / 2) for side in (-1, 1)))
            for width in shown_widths(self._forecasts["quantile"].unique())
        ]

    @cached_property
    def lines(self) -> list[Line]:
        """Our median, then those that it is set against. One that has no values is left out."""
        view, board = self.view, self.view.board(self.target)
        tables: list[tuple[str, pd.DataFrame, str, Dashes]] = [(self.model, self._forecasts, BLUE, SOLID)]
        if "unedited" in view.run.tables:
            tables.append(("Before editing", view.forecasts(self.model, "unedited"), PURPLE, DOTTED))
        if self.model != view.baseline:
            tables.append((view.baseline, view.rivals(view.baseline), MUTED, DASHED))
        if board and board.rival:
            tables.append((f"{board.rival} (best rival)", view.rivals(board.rival), ORANGE, DASH_DOT))
        others = [name for name in view.models(self.target) if name not in (self.model, view.baseline)]
        tables += [(name, view.forecasts(name), *look) for name, look in zip(others, cycle(OTHER_MODELS))]
        lines = (Line(label, self._level(self._own(rows), 0.5), hue, dashes) for label, rows, hue, dashes in tables)
        return [line for line in lines if np.isfinite(line.values).any()]

    def _level(self, rows: pd.DataFrame, level: float) -> Array:
        return self._gridded(rows[np.isclose(rows["quantile"], level)])

    def _gridded(self, rows: pd.DataFrame, first: int = 0, steps: int | None = None) -> Array:
        values = np.full((len(self.regions), len(self.origins), steps or self.horizon), np.nan)
        origin, date = self.origins.get_indexer(rows["origin"]), self.dates.get_indexer(rows["date"])
        step = date - self.starts[origin] - first
        fits = (origin >= 0) & (date >= 0) & (step >= 0) & (step < values.shape[2])
        values[self.regions.get_indexer(rows["region"])[fits], origin[fits], step[fits]] = rows["value"].to_numpy()[
            fits
        ]
        return values
