"""Losses for each cell, as plain array functions, and forecast tables scored with them."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from features.windows import Array
from pipeline.data.cadence import steps_between
from pipeline.evaluation.history import Histories, series_loss
from pipeline.messages import UserError
from pipeline.settings.contest import FunctionMetric

QUANTILE_METRICS = ("pinball", "wis")
OF_THE_MEDIAN = {"wis": "male", "pinball": "mae"}
"""For each metric of quantiles, the median's error on the same scale."""
ROOT_METRICS = ("rmsle", "rmse")
"""Each is the root of a mean loss, taken for each target and then averaged."""

Loss = Callable[[Array, Array, Array], Array]

CELL = ["origin", "region", "target", "date"]


def quantile_at(quantiles: Array, levels: Array, level: float) -> Array:
    """NaN if that level was not forecast."""
    found = np.flatnonzero(np.isclose(levels, level))
    return quantiles[:, found[0]] if len(found) else np.full(len(quantiles), np.nan)


def _log(values: Array) -> Array:
    return np.log1p(np.maximum(values, 0))


def absolute_error(quantiles: Array, truth: Array, levels: Array) -> Array:
    return np.abs(quantile_at(quantiles, levels, 0.5) - truth)


def absolute_log10_error(quantiles: Array, truth: Array, levels: Array) -> Array:
    return np.sqrt(squared_log_error(quantiles, truth, levels)) / np.log(10)


def squared_log_error(quantiles: Array, truth: Array, levels: Array) -> Array:
    return (_log(quantile_at(quantiles, levels, 0.5)) - _log(truth)) ** 2


def squared_error(quantiles: Array, truth: Array, levels: Array) -> Array:
    return absolute_error(quantiles, truth, levels) ** 2


def symmetric_percentage_error(quantiles: Array, truth: Array, levels: Array) -> Array:
    """From 0 to 200, and 0 where both are zero, as Kaggle has it.

    >>> symmetric_percentage_error(np.array([[30], [0]]), np.array([10, 0]), np.array([0.5]))
    array([100.,   0.])
    """
    size = np.abs(quantile_at(quantiles, levels, 0.5)) + np.abs(truth)
    return 200 * absolute_error(quantiles, truth, levels) / np.where(size == 0, 1, size)


def pinball(quantiles: Array, truth: Array, levels: Array) -> Array:
    miss = truth[:, None] - quantiles
    return np.maximum(levels * miss, (levels - 1) * miss).mean(axis=1)


def wis(quantiles: Array, truth: Array, levels: Array) -> Array:
    """The weighted interval score.

    >>> wis(np.array([[8, 10, 14]]), np.array([15]), np.array([0.25, 0.5, 0.75])).round(3)
    array([3.333])
    """
    return 2 * pinball(quantiles, truth, levels)


def wis_of_logs(quantiles: Array, truth: Array, levels: Array) -> Array:
    return wis(_log(quantiles), _log(truth), levels)


def coverage(width: float) -> Loss:
    """1 where the truth is inside the central interval, ends included."""

    def covered(quantiles: Array, truth: Array, levels: Array) -> Array:
        low, high = (quantile_at(quantiles, levels, 0.5 + side * width / 2) for side in (-1, 1))
        return np.where(np.isnan(low + high), np.nan, (low <= truth) & (truth <= high))

    return covered


LOSSES: dict[str, Loss] = {
    "male": absolute_log10_error,
    "rmsle": squared_log_error,
    "mae": absolute_error,
    "rmse": squared_error,
    "smape": symmetric_percentage_error,
    "wape": absolute_error,
    "pinball": pinball,
    "wis": wis,
    "wis_log": wis_of_logs,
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
    """A row for each model and each cell of `truth` that it forecast, with every loss.

    `truth` has the cell's keys, `truth`, `horizon` and optionally a `weight` for the pinball loss. Where its
    optional `signed` is true, values have no logs, and `wis_log` is plain WIS. A loss that needs a level which the
    model left out is missing. RMSE, RMSSE and a `metric` that is a function judge a forecast's `point` where it has
    one. A `metric` that goes by each series' history needs the `past`.
    """
    cells = pd.MultiIndex.from_frame(truth[CELL])
    wanted = np.round(levels, 6)
    parts = []
    for model, rows in forecasts.groupby("model", observed=True, sort=False):
        cell = cells.get_indexer(pd.MultiIndex.from_frame(rows[CELL]))
        level = pd.Index(wanted).get_indexer(rows["quantile"].round(6))
        scored = (cell >= 0) & (level >= 0)
        if np.bincount(cell[scored] * len(wanted) + level[scored]).max(initial=0) > 1:
            raise UserError(f"'{model}' forecasts the same cell and level twice. Keep one row of each.")
        quantiles = np.full((len(truth), len(wanted)), np.nan)
        quantiles[cell[scored], level[scored]] = rows["value"].to_numpy()[scored]
        forecast = np.isfinite(quantiles).any(axis=1)
        part = truth[forecast]
        losses = {name: loss(quantiles[forecast], part["truth"].to_numpy(), wanted) for name, loss in LOSSES.items()}
        losses["pinball"] *= np.asarray(part.get("weight", 1.0))
        losses["wis_log"] = np.where(part.get("signed", False), losses["wis"], losses["wis_log"])
        point = quantile_at(quantiles, wanted, 0.5).copy()
        if "point" in rows and metric != "mase":
            stated = scored & rows["point"].notna().to_numpy()
            point[cell[stated]] = rows["point"].to_numpy()[stated]
            losses["rmse"] = (point[forecast] - part["truth"]) ** 2
        parts.append(part.assign(model=model, point=point[forecast], **losses))
    scores = pd.concat(parts, ignore_index=True)
    kept = ["model", *CELL, "horizon", "truth", *LOSSES]
    if isinstance(metric, FunctionMetric) or series_loss(metric):
        scores[str(metric)] = _losses_by_round(scores, metric, past)
        kept += ["point", str(metric)]
    return scores[kept].astype({"model": "category"})


def _losses_by_round(scores: pd.DataFrame, metric: Any, past: Histories | None) -> Array:
    """If a function gives one number, each of the cells that it was given gets that."""
    losses, given, by_series = np.full(len(scores), np.nan), scores.dropna(subset="point"), series_loss(metric)
    for _, rows in given.groupby(["model", "origin"], observed=True):
        if by_series and past:
            loss = past.losses(rows, rows["point"].to_numpy(), by_series)
        else:
            loss = np.asarray(metric.function(rows["truth"].to_numpy(), rows["point"].to_numpy()), float)
        stated = loss[~np.isnan(loss)] if by_series else loss  # a series may have too little history to be scored
        if loss.shape not in ((), (len(rows),)) or not np.isfinite(stated).all() or (stated < 0).any():
            raise UserError(
                f"The metric '{metric}' must give a finite loss of zero or more: one, or one for each cell."
            )
        losses[rows.index] = loss
    return losses


def with_horizon(truth: pd.DataFrame, step: int, first: int = 1) -> pd.DataFrame:
    """Numbers the steps past each origin, from `first`."""
    return truth.assign(horizon=steps_between(truth["origin"], truth["date"], step) + first)
