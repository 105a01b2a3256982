"""Metrics that judge each series against its own history, as the origin saw it."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from features.windows import Array, ratio
from pipeline.data.dataset import Dataset
from pipeline.data.panel import Panel
from pipeline.settings.contest import FunctionMetric


def _mean_step(history: Array, power: int) -> float:
    """The naive forecast's mean error. A series that never moved has none, and cannot be scored."""
    steps = np.abs(np.diff(history)) ** power
    return float(np.nanmean(steps)) if np.nansum(steps) else np.nan


def mase(truth: Array, forecast: Array, history: Array) -> Array:
    return np.abs(truth - forecast) / _mean_step(history, 1)


def rmsse(truth: Array, forecast: Array, history: Array) -> Array:
    """Shared among the cells by their squared errors, so that their mean is the series' RMSSE."""
    squares = (truth - forecast) ** 2
    return np.nan_to_num(ratio(squares, np.sqrt(squares.mean()))) / np.sqrt(_mean_step(history, 2))


def series_loss(metric: str) -> Callable[..., Array] | None:
    if isinstance(metric, FunctionMetric):
        return metric.function if metric.takes_history else None
    return {"mase": mase, "rmsse": rmsse}.get(metric)


@dataclass(frozen=True)
class Histories:
    dataset: Dataset
    _known: dict[pd.Timestamp, dict[tuple[str, str], Array]] = field(default_factory=dict)

    def losses(self, cells: pd.DataFrame, points: Array, loss: Callable[..., Array]) -> Array:
        """For one model's `points` in these cells, which have their `truth`."""
        losses, truth, dates = np.full(len(cells), np.nan), cells["truth"].to_numpy(), cells["date"].to_numpy()
        for (origin, *series), rows in cells.groupby(["origin", "region", "target"], observed=True).indices.items():
            rows = rows[np.argsort(dates[rows])]
            if (history := self._known_on(pd.Timestamp(origin)).get(tuple(series))) is not None:
                losses[rows] = loss(truth[rows], points[rows], history=history)
        return losses

    def _known_on(self, origin: pd.Timestamp) -> dict[tuple[str, str], Array]:
        if origin not in self._known:
            panel, known = Panel.as_of(self.dataset, origin), self._known.setdefault(origin, {})
            for target in panel.published(panel.targets):
                sums = (own := panel.on(target)).sums()
                series = zip([*sums.index, *own.regions], [*sums.to_numpy(), *own.series[target].reported], strict=True)
                known |= {(region, target): values for region, values in series}
        return self._known[origin]
