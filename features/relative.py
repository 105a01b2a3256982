"""A region against the other regions on the same date.

What all regions share identifies the date, and trees would use it to memorise a phase of the epidemic that has ended.
These features have it subtracted, so they mean the same in every phase.
"""

import numpy as np

from features.signals import Columns, Signals
from features.windows import Array, mean_over_regions, rolling_max, rolling_mean, shift

RELIABLE_COUNT = 40
"""At this many counts a week, half of the apparent weekly growth is noise."""
FASTEST_GROWTH = 1.5


def reliability(signals: Signals) -> Array:
    """From 0 to 1: the share of a region's apparent weekly growth that is not noise."""
    counts = np.fmin(signals.level, shift(signals.level, signals.week)) * signals.week
    return np.nan_to_num(counts / (counts + RELIABLE_COUNT))


def split_growth(signals: Signals, weeks: int) -> tuple[Array, Array]:
    """Mean weekly log growth, as the part that all regions share (one row) and each region's excess over it."""
    growth, weights = (
        np.nan_to_num(signals.growth(weeks)).clip(-FASTEST_GROWTH, FASTEST_GROWTH),
        signals.once(reliability),
    )
    # Half a region without growth shrinks the mean where all counts are small.
    shared = (growth * weights).sum(axis=0, keepdims=True) / (weights.sum(axis=0, keepdims=True) + 0.5)
    return shared, growth - shared


def relative(signals: Signals) -> Columns:
    """Signs of faster growth than the other regions': the region's own, its siblings' and the other targets'."""
    weights, excess = signals.once(reliability), split_growth(signals, 1)[1]
    columns = {"excess_growth_1w": excess, "excess_growth_2w": split_growth(signals, 2)[1]}
    columns["excess_growth_4w"] = _centred(signals.growth(4), weights)
    if signals.step == 1:
        last_days = _log_mean(signals, 3)
        columns["excess_last_days"] = _centred(last_days - signals.log_level, weights)
        columns["excess_growth_3d"] = _centred(last_days - shift(last_days, 7), weights)
    if signals.parents is not None and signals.parents.any():
        sums = np.zeros((2, signals.parents.max() + 1, len(signals.dates)))
        np.add.at(sums[0], signals.parents, weights * excess)
        np.add.at(sums[1], signals.parents, weights)
        siblings = (sums[0] / (sums[1] + 1))[signals.parents]
        columns["sibling_excess_growth"] = np.where(signals.parents[:, None] > 0, siblings, 0)
    return columns | _leading(signals)


def shape(signals: Signals) -> Columns:
    """How far an outbreak has come, without reference to a date: longer means, the total and counts per head."""
    level = signals.log_level
    columns: Columns = {f"mean_{weeks}w": _log_mean(signals, weeks * signals.week) - level for weeks in (2, 4, 12)}
    columns["total_over_level"] = np.log1p(signals.total) - level
    if signals.step == 1:
        columns["largest_day"] = np.log(rolling_max(signals.new, 7) + signals.offset) - level
    if "population" in signals.static:
        population = np.where(signals.static["population"] > 0, signals.static["population"], np.nan)
        columns["excess_per_head"] = _centred(level - np.log(population)[:, None], signals.once(reliability))
    return columns


def _leading(signals: Signals) -> Columns:
    """The other targets' growth and their ratio to this one, in excess of the other regions'."""
    columns: Columns = {}
    own_weights, month = signals.once(reliability) + 0.01, 4 * signals.week
    for name in signals.others:
        other = signals.of_other(name)
        weights, ratio = np.minimum(other.once(reliability), own_weights), other.log_level - signals.log_level
        columns |= {
            f"{name}_excess_growth_1w": _centred(other.growth(1), weights),
            f"{name}_excess_growth_2w": _centred(other.growth(2), weights),
            f"{name}_excess_ratio": _centred(ratio, weights),
            f"{name}_excess_ratio_3w": _centred(_log_mean(other, 3 * signals.week) - signals.log_level, weights),
            f"{name}_ratio_change": ratio - _log_mean(other, month) + _log_mean(signals, month),
        }
    return columns


def _log_mean(signals: Signals, steps: int) -> Array:
    return np.log(np.maximum(rolling_mean(signals.new, steps), 0) + signals.offset)


def _centred(values: Array, weights: Array) -> Array:
    return values - mean_over_regions(values, weights)
