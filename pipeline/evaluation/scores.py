"""The metrics: a loss for each cell, as a plain array function, and how a group's losses are summarised."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from features.windows import Array, ratio
from pipeline.data.dataset import Dataset
from pipeline.data.panel import Panel
from pipeline.evaluation.quantiles import CELL, Quantiles
from pipeline.forecasting.question import Question
from pipeline.messages import UserError
from pipeline.settings.contest import FunctionMetric

QUANTILE_METRICS = ("pinball", "wis")
OF_THE_MEDIAN = {"wis": "male", "pinball": "mae"}
"""For each metric of quantiles, the median's error on the same scale."""
ROOT_METRICS = ("rmsle", "rmse")
"""Each is the root of a mean loss, taken for each target and then averaged."""

Loss = Callable[[Array, Array, Array], Array]
"""Of cells by levels, each cell's truth, and the levels."""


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


def quantile_at(quantiles: Array, levels: Array, level: float) -> Array:
    """NaN if that level was not forecast."""
    found = np.flatnonzero(np.abs(levels - level) < 1e-8)
    return quantiles[:, found[0]] if len(found) else np.full(len(quantiles), np.nan)


def _log(values: Array) -> Array:
    return np.log1p(np.maximum(values, 0))


def _of_median(error: Callable[[Array, Array], Array]) -> Loss:
    return lambda quantiles, truth, levels: error(quantile_at(quantiles, levels, 0.5), truth)


def symmetric_percentage_error(point: Array, truth: Array) -> Array:
    """From 0 to 200, and 0 where both are zero, as Kaggle has it.

    >>> symmetric_percentage_error(np.array([30, 0]), np.array([10, 0]))
    array([100.,   0.])
    """
    size = np.abs(point) + np.abs(truth)
    return 200 * np.abs(point - truth) / np.where(size == 0, 1, size)


def wis(quantiles: Array, truth: Array, levels: Array) -> Array:
    """The weighted interval score, which is twice the mean pinball loss.

    >>> wis(np.array([[8, 10, 14]]), np.array([15]), np.array([0.25, 0.5, 0.75])).round(3)
    array([3.333])
    """
    miss = truth[:, None] - quantiles
    return 2 * (miss * (levels - (miss < 0))).mean(axis=1)


def coverage(width: float) -> Loss:
    """1 where the truth is inside the central interval, ends included."""

    def covered(quantiles: Array, truth: Array, levels: Array) -> Array:
        low, high = (quantile_at(quantiles, levels, 0.5 + side * width / 2) for side in (-1, 1))
        return np.where(np.isnan(low + high), np.nan, (low <= truth) & (truth <= high))

    return covered


LOSSES: dict[str, Loss] = {
    "male": _of_median(lambda point, truth: np.abs(_log(point) - _log(truth)) / np.log(10)),
    "rmsle": _of_median(lambda point, truth: (_log(point) - _log(truth)) ** 2),
    "mae": _of_median(lambda point, truth: np.abs(point - truth)),
    "rmse": _of_median(lambda point, truth: (point - truth) ** 2),
    "smape": _of_median(symmetric_percentage_error),
    "wape": _of_median(lambda point, truth: np.abs(point - truth)),
    "pinball": lambda quantiles, truth, levels: wis(quantiles, truth, levels) / 2,
    "wis": wis,
    "wis_log": lambda quantiles, truth, levels: wis(_log(quantiles), _log(truth), levels),
    "cover_50": coverage(0.5),
    "cover_95": coverage(0.95),
}
"""By the metric that is made from their mean."""


def score_cells(
    forecasts: pd.DataFrame,
    truth: pd.DataFrame,
    levels: Sequence[float],
    metric: str = "",
    past: Histories | None = None,
) -> pd.DataFrame:
    """A row for each model and each cell of `truth` that it forecast, with every loss whose levels it gave.

    `truth` may have a `weight` for the pinball loss. Where it is `signed`, `wis_log` is plain WIS. RMSE, RMSSE and a
    function judge a forecast's `point` where it has one. A `metric` that goes by each series' history needs the `past`.
    """
    given = Quantiles.of(forecasts, truth, levels)
    model, cell = np.nonzero(np.isfinite(given.values).any(axis=2))
    quantiles, cells = given.values[model, cell], truth.iloc[cell].reset_index(drop=True)
    observed, point = cells["truth"].to_numpy(float), quantile_at(quantiles, given.levels, 0.5)
    if "point" in forecasts and metric != "mase":
        stated = Quantiles.of(forecasts.assign(value=forecasts["point"]), truth, [0.5]).values[model, cell, 0]
        point = np.where(np.isnan(stated), point, stated)
    losses = {name: loss(quantiles, observed, given.levels) for name, loss in LOSSES.items()}
    losses["rmse"] = (point - observed) ** 2
    losses["pinball"] *= np.asarray(cells.get("weight", 1.0))
    losses["wis_log"] = np.where(cells.get("signed", False), losses["wis"], losses["wis_log"])
    names = pd.Categorical(given.models).take(model)
    scores = pd.DataFrame({"model": names, **cells[[*CELL, "horizon", "truth"]], **losses}, copy=False)
    if isinstance(metric, FunctionMetric) or series_loss(metric):
        scores["point"] = point
        scores[str(metric)] = _losses_by_round(scores, metric, past)
    return scores


def _losses_by_round(scores: pd.DataFrame, metric: Any, past: Histories | None) -> Array:
    """If a function gives one number, each of the cells that it was given gets that."""
    losses, by_series = np.full(len(scores), np.nan), series_loss(metric)
    for _, rows in scores.dropna(subset="point").groupby(["model", "origin"], observed=True):
        if by_series and past:
            loss = past.losses(rows, rows["point"].to_numpy(), by_series)
        else:
            loss = np.asarray(metric.function(rows["truth"].to_numpy(), rows["point"].to_numpy()), float)
        stated = loss[~np.isnan(loss)] if by_series else loss  # a series may have too little history to be scored
        if loss.shape not in ((), (len(rows),)) or not np.isfinite(stated).all() or (stated < 0).any():
            raise UserError(f"The metric '{metric}' must give a finite loss of zero or more: one, or one a cell.")
        losses[rows.index] = loss
    return losses


def score_categories(forecasts: pd.DataFrame, truth: pd.DataFrame, categories: Sequence[str]) -> pd.DataFrame:
    """The ranked probability score, `rps`, of chances by `output_type_id`. The `truth` is a category's position."""
    rows = forecasts.reindex(columns=["model", *CELL, "output_type_id", "value"])
    rows["quantile"] = pd.Index(categories).get_indexer(rows["output_type_id"])
    given = Quantiles.of(rows[rows["quantile"] >= 0], truth, range(len(categories)))
    rps = ((given.values.cumsum(axis=2) - (given.levels >= truth[["truth"]].to_numpy())) ** 2).sum(axis=2)
    model, cell = np.nonzero(np.isfinite(rps))
    scores = truth[[*CELL, "horizon", "truth"]].iloc[cell]
    return scores.assign(model=pd.Categorical(given.models).take(model), rps=rps[model, cell])


def as_scored(rounds: list[Question], metric: str) -> list[Question]:
    """The rounds with the levels that a score rests on. Any point but the median is read off all of them."""
    return [asked if asked.metric or metric in QUANTILE_METRICS else replace(asked, levels=(0.5,)) for asked in rounds]


def ranked_on(metric: str) -> str:
    """CDC ranks WIS on log(1 + x)."""
    return "wis_log" if metric == "wis" else metric


def summarise(scores: pd.DataFrame, metric: str, by: list[str]) -> pd.Series:
    """The metric for each group."""
    if isinstance(metric, FunctionMetric) and not metric.takes_history:
        groups = scores.dropna(subset="point").groupby(by, observed=True)[["truth", "point"]]
        return groups.apply(lambda rows: np.mean(metric.function(*rows.to_numpy().T))).rename(str(metric))
    if metric in ROOT_METRICS:
        roots = scores.groupby(list(dict.fromkeys([*by, "target"])), observed=True)[metric].mean() ** 0.5
        return roots.groupby(by, observed=True).mean()
    means = scores.groupby(by, observed=True)[metric].mean()
    if metric == "wape":
        sizes = summarise(scores.assign(size=scores["truth"].abs().where(scores[metric].notna())), "size", by)
        means /= sizes.where(sizes > 0)
    return means
