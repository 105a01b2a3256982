"""Everything that a fan chart draws, as arrays for all regions and rounds of one target."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd

from features.windows import Array
from pipeline.data.cadence import DAILY, MONTHLY, WEEKLY, date_grid
from pipeline.report import colours
from pipeline.report.view import RunView, at_level, shown_intervals

SHORTEST_HISTORY = {DAILY: 28, WEEKLY: 20, MONTHLY: 24}
BEFORE_ORIGIN = ("known", "nowcast", "nowcast band")
"""The roles whose steps lead up to each origin. The others' steps begin there."""


@dataclass(frozen=True)
class Layer:
    """One thing that is drawn. Its `role` says how."""

    role: str
    label: str
    values: Sequence[Array]
    """One array, or an interval's two ends: regions by origins by steps. NaN is drawn as nothing."""
    details: dict[str, Any] = field(default_factory=dict)
    """A line's colour and dashes, or a panel's subtitle and keys."""


class Fans:
    def __init__(self, view: RunView, target: str, model: str, regions: pd.Index) -> None:
        self.view, self.target, self.spec, self.model, self.regions = view, target, view.specs[target], model, regions
        forecasts, seen = self.rows("forecasts", model), self.rows("observations")
        self.origins = pd.DatetimeIndex(forecasts["origin"].unique()).sort_values()
        self.dates = date_grid(min(forecasts["date"].min(), seen["date"].min()), forecasts["date"].max(), view.step)
        self.starts = self.dates.searchsorted(self.origins)  # where in `dates` each origin's forecast begins
        self.horizon = int(self._steps_ahead(forecasts).max()) + 1
        self.recent = max(SHORTEST_HISTORY[view.step], 3 * self.horizon // 2)  # the steps of history shown at first

        seen = seen[seen["date"].isin(self.dates)]
        self.history = np.full((len(regions), len(self.dates)), np.nan)  # from the newest release
        self.history[regions.get_indexer(seen["region"]), self.dates.get_indexer(seen["date"])] = seen["value"]
        layers = [*self._estimates(), *self._medians(forecasts), *self._ranges(forecasts), self._truth()]
        self.layers = [layer for layer in layers if np.isfinite(layer.values[0]).any()]

    def rows(self, table: str, model: str | None = None) -> pd.DataFrame:
        rows = self.view.rows(table, model)
        return rows[(rows["target"] == self.target) & rows["region"].isin(self.regions)]

    def gridded(self, rows: pd.DataFrame, column: str = "value", before: bool = False) -> Array:
        """Regions by origins by the steps ahead, or by those `before` each origin."""
        steps = self._steps_ahead(rows)
        first, end = (steps.min(initial=-1), 0) if before else (0, self.horizon)
        return self.pivoted(rows, np.where(rows["date"].isin(self.dates), steps - first, -1), end - first, column)

    def pivoted(self, rows: pd.DataFrame, positions: np.ndarray, count: int, column: str = "value") -> Array:
        """Regions by origins by `count`, with each row at its position. Rows that fall outside are left out."""
        values = np.full((len(self.regions), len(self.origins), count), np.nan)
        region, origin = self.regions.get_indexer(rows["region"]), self.origins.get_indexer(rows["origin"])
        if (fits := (origin >= 0) & (positions >= 0) & (positions < count)).any():
            values[region[fits], origin[fits], positions[fits]] = rows[column].to_numpy()[fits]
        return values

    def _steps_ahead(self, rows: pd.DataFrame) -> np.ndarray:
        """Zero for a forecast's first date, and negative before it."""
        return self.dates.searchsorted(rows["date"]) - self.dates.searchsorted(rows["origin"])

    def _estimates(self) -> Iterator[Layer]:
        """The last steps as they stood at each origin, and their nowcast, unless it took them as final."""
        yield Layer("known", "As known then", [self.gridded(self.rows("known"), before=True)])
        rows = self.rows("nowcast", self.model)
        for width, ends in list(shown_intervals(rows).items())[:1]:
            median, low, high = (self.gridded(at_level(rows, level), before=True) for level in (0.5, *ends))
            if (high > low).any():
                yield Layer("nowcast", "Nowcast", [median])
                yield Layer("nowcast band", f"Nowcast's {width} interval", [low, high])

    def _medians(self, forecasts: pd.DataFrame) -> Iterator[Layer]:
        """Ours, then those that it is set against."""

        def line(role: str, label: str, rows: pd.DataFrame, pen: colours.Pen) -> Layer:
            return Layer(role, label, [self.gridded(at_level(rows))], {"color": pen[0], "dashes": pen[1]})

        model, board = self.model, self.view.board(self.target)
        baseline = board.baseline if board else self.view.record["baseline"]
        yield line("median", f"Median ({model})", forecasts, colours.OURS)
        yield line("unedited", "Median before editing", self.rows("unedited", model), colours.UNEDITED)
        if model != baseline:
            yield line("other", baseline, self.rows("rivals", baseline), colours.BASELINE)
        if board and board.rival:
            yield line("other", f"{board.rival} (best rival)", self.rows("rivals", board.rival), colours.RIVAL)
        others = [name for name in self.view.models(self.target) if name not in (model, baseline)]
        for name, pen in zip(others, cycle(colours.OTHER_MODELS)):
            yield line("other", name, self.rows("forecasts", name), pen)
        if len(members := self.rows("members", model)):
            for (name, rows), pen in zip(members.groupby("member", sort=False), cycle(colours.MEMBERS)):
                yield line("member", f"Member: {name}", rows, pen)

    def _ranges(self, forecasts: pd.DataFrame) -> Iterator[Layer]:
        """The intervals, and any limit with the chances of passing it."""
        for role, (width, ends) in zip(("widest", "band"), shown_intervals(forecasts).items(), strict=False):
            yield Layer(role, f"{width} interval", [self.gridded(at_level(forecasts, level)) for level in ends])
        rows = self.rows("exceedance", self.model)
        labels = {
            "limit": "Usual for the season" if self.view.is_seasonal else "Threshold",
            "chance": "Chance above it on this date",
            "chance_by": "Chance above it by this date",
        }
        yield from (Layer(column, label, [self.gridded(rows, column)]) for column, label in labels.items())

    def _truth(self) -> Layer:
        """What the forecast was scored against or, where it was not, what was reported later."""
        padded = np.pad(self.history, ((0, 0), (0, self.horizon)), constant_values=np.nan)
        later = padded[:, self.starts[:, None] + np.arange(self.horizon)]
        scored = self.gridded(self.rows("truth"), "truth")
        return Layer("truth", "Came true", [np.where(np.isnan(scored).all(axis=2, keepdims=True), later, scored)])
