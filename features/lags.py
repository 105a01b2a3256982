"""A region's own recent past."""

from dataclasses import dataclass

import numpy as np

from features.reporting import dispersion
from features.signals import Columns, Signals
from features.windows import rolling_max, rolling_sum, shift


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


def level(signals: Signals) -> Columns:
    """The last week's size, and against it the weeks before, the peak and the total."""
    now, week = signals.log_level, signals.week
    return {
        "size": now,
        **{f"week_{back + 1}_back": shift(now, back * week) - now for back in (1, 2, 3)},
        "peak_week": rolling_max(now, 7 * week) - now,
        "total": np.log1p(signals.total) - now,
    }


def recent(signals: Signals) -> Columns:
    """How the counts have moved lately, and how evenly they have come in."""
    last_days = np.log1p(rolling_sum(signals.new, 3))
    return {
        "noise": np.log(signals.once(dispersion)),
        "growth": signals.growth(),
        "last_days_growth": last_days - shift(last_days, signals.week),
        "lumpiness": (rolling_max(signals.new, signals.week) + 1) / (signals.level + 1),
    }


def per_head(signals: Signals) -> Columns:
    population = signals.static.get("population", np.zeros(1))[:, None]
    return {"per_head": signals.log_level - np.log(np.where(population > 0, population, np.nan))}
