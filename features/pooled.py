"""What other regions and other targets say about a region."""

from dataclasses import replace

import numpy as np

from features.signals import Columns, Signals
from features.windows import Array, mean_over_regions, rolling_mean, shift

MOST_OTHER_TARGETS = 3


def pooled(signals: Signals) -> Columns:
    """Growth averaged over all regions, the larger ones counting for more."""
    weights = signals.level**0.5
    return {f"pooled_growth_{weeks}w": mean_over_regions(signals.growth(weeks), weights) for weeks in (1, 2, 4)}


def leading(signals: Signals) -> Columns:
    """The other targets' growth and relative size, since cases move before deaths do."""
    columns: Columns = {}
    for name in signals.others:
        other = signals.of_other(name)
        for weeks in (0, 1, 2):
            columns[f"{name}_growth_{weeks}w_ago"] = shift(other.growth(), weeks * signals.week)
        columns[f"{name}_ratio"] = shift(other.log_level, signals.week) - signals.log_level
    return columns


def with_closest_targets(signals: Signals) -> Signals:
    """Keeps the few other targets whose growth best matches this one's, up to two weeks before it.

    Were every target to draw on every other, the cost would grow with the square of their number.
    """
    if len(signals.others) <= MOST_OTHER_TARGETS:
        return signals
    training, week = signals.training, signals.week

    def growth(counts: Array) -> Array:
        logs = np.log(rolling_mean(counts, week)[:, ::week] + signals.offset)
        change = np.nan_to_num(logs - shift(logs, 2))
        return change / (np.linalg.norm(change) + 1e-9)

    def match(name: str) -> float:
        other = growth(training.others[name])
        return max(np.nansum(own * shift(other, weeks)) for weeks in range(3))

    own = growth(training.new)
    closest = sorted(signals.others, key=match, reverse=True)[:MOST_OTHER_TARGETS]
    return replace(signals, others={name: signals.others[name] for name in signals.others if name in closest})
