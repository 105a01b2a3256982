"""A region against the other regions on the same date.

What all regions share identifies the date, and trees would use it to memorise a phase of the epidemic that has ended.
These features have it subtracted, so they mean the same in every phase.
"""

import numpy as np

from features.pooled import siblings_part
from features.reporting import reliability
from features.signals import Columns, Signals
from features.windows import Array, mean_over_regions, rolling_max, rolling_mean, shift


def relative(signals: Signals) -> Columns:
    """Signs of faster growth than the other regions': the region's own, its siblings' and the other targets'."""
    weights = signals.once(reliability)
    columns = {f"excess_growth_{weeks}w": _centred(signals.growth(weeks), weights) for weeks in (1, 2, 4)}
    if signals.step == 1:
        last_days = _log_mean(signals, 3)
        columns["excess_last_days"] = _centred(last_days - signals.log_level, weights)
        columns["excess_growth_3d"] = _centred(last_days - shift(last_days, 7), weights)
    if signals.parents is not None and signals.parents.any():
        excess = np.nan_to_num(columns["excess_growth_1w"])
        columns["sibling_excess_growth"] = siblings_part(signals, excess, weights)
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
    weights, month = signals.once(reliability), 4 * signals.week
    for name in signals.others:
        other = signals.of_other(name)
        ratio = other.log_level - signals.log_level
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
