"""How far a history can be trusted to describe the weeks after it.

Three hundred regions in one phase of an epidemic are many examples of how regions differ, but only one example of how
an epidemic as a whole moves on.
"""

import numpy as np

from features.signals import Signals
from features.windows import Array, mean_over_regions, rolling_mean, shift

ACTIVE_COUNT = 10
"""At this many counts a week, a region counts as half active."""
TYPICAL_DRIFT = 0.05
"""A standard deviation in logs. Shared errors that vary far less than this over time show one steady regime."""


def history_weeks(signals: Signals) -> float:
    """The length of the history, with the weeks before most regions were active counted in part."""
    counts = np.nan_to_num(signals.level) * signals.week
    active = np.maximum.accumulate((counts / (counts + ACTIVE_COUNT)).sum(axis=0))
    return float(active.sum() / (active[-1] + 1e-9) / signals.week)


def row_weights(signals: Signals, recency: float) -> Array:
    """Lower for small counts, whose ratios are mostly noise, and halved `recency` times over the history."""
    counts = signals.level * signals.week
    age = np.arange(len(signals.dates))[::-1] / signals.week / max(history_weeks(signals), 1)
    return (counts + 1) / (counts + ACTIVE_COUNT) * 0.5 ** np.minimum(recency * age, 50)


def regime_effect(errors: Array, weights: Array, week: int, scarcity: float) -> Array:
    """One row: the part of the trend's log errors that all regions shared and that is not expected to recur.

    `scarcity` is the length of a regime over that of the history.
    """
    weights = np.where(np.isnan(errors), 0, np.nan_to_num(weights))
    # A centred weekly mean leaves the weekday pattern to be learnt.
    daily = np.pad(mean_over_regions(errors, weights), ((0, 0), (0, week // 2)), constant_values=np.nan)
    shared = shift(rolling_mean(daily, week), -(week // 2))[:, : errors.shape[1]]
    by_date = weights.sum(axis=0)[:, None]
    variance = np.nan_to_num(mean_over_regions((shared.T - mean_over_regions(shared.T, by_date)) ** 2, by_date))
    doubt = scarcity**2 * np.minimum(variance / TYPICAL_DRIFT**2, 1)
    return np.nan_to_num(shared) * doubt / (1 + doubt)
