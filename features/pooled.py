"""What other regions and other targets say about a region."""

from features.signals import Columns, Signals
from features.windows import mean_over_regions, shift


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
