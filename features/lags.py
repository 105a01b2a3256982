"""A region's own recent past."""

from dataclasses import dataclass

import numpy as np

from features.signals import Columns, Signals
from features.windows import rolling_max, shift


@dataclass(frozen=True)
class Lags:
    """The last few steps' counts, as log ratios to the current level. A gap stays missing."""

    count: int = 4

    def __call__(self, signals: Signals) -> Columns:
        logs = np.log(signals.new + signals.offset)
        return {f"lag_{lag}": shift(logs, lag) - signals.log_level for lag in range(self.count)}


@dataclass(frozen=True)
class TotalRatios:
    """The last few steps' log ratios of the running total."""

    count: int = 4

    def __call__(self, signals: Signals) -> Columns:
        logs = np.log1p(signals.total)
        change = logs - shift(logs, 1)
        return {f"total_ratio_{lag}": shift(change, lag) for lag in range(self.count)}


def growth(signals: Signals) -> Columns:
    """The level, how fast it has been changing, and where it stands in the last year's range."""
    level, week = signals.log_level, signals.week
    return {
        "level": level,
        **{f"growth_{weeks}w": signals.growth(weeks) for weeks in (1, 2, 4)},
        "acceleration": signals.growth() - shift(signals.growth(), week),
        "below_peak": level - rolling_max(level, 52 * week),
        "above_trough": level + rolling_max(-level, 12 * week),
    }
