"""Losses for each cell. All take quantiles (cells by levels), the truth for each cell, and the levels."""

from collections.abc import Callable

import numpy as np

from features.windows import Array

QUANTILE_METRICS = ("pinball", "wis")

Loss = Callable[[Array, Array, Array], Array]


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
    "pinball": pinball,
    "wis": wis,
    "wis_log": wis_of_logs,
    "cover_50": coverage(0.5),
    "cover_95": coverage(0.95),
}
"""By the metric that is their mean. RMSLE alone is a root of the mean, taken for each target."""
