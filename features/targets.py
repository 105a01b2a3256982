"""What a learner is asked to predict. Trees cannot extrapolate, so a good target is a change."""

from dataclasses import dataclass

import numpy as np
from scipy.special import boxcox, inv_boxcox

from features.trend import DampedTrend
from features.windows import Array, Positions, carry_forward

ROOT = 0.25


@dataclass(frozen=True)
class Scale:
    """A label is how far an outcome (see `Signals.outcome`) lies from `start`, on a Box-Cox scale: by default, logs."""

    start: Array | float
    offset: Array | float
    unit: Array | float = 1
    power: float = 0

    def label(self, outcome: Array) -> Array:
        return (boxcox(outcome + self.offset, self.power) - boxcox(self.start + self.offset, self.power)) / self.unit

    def outcome(self, label: Array) -> Array:
        least, start = boxcox(0, self.power), boxcox(self.start + self.offset, self.power)
        return inv_boxcox(np.maximum(start + label * self.unit, least), self.power) - self.offset


def error_growth(weeks: Array) -> Array:
    """A trend's log errors are divided by this, so that all horizons' labels are alike in size."""
    return np.sqrt(np.minimum(weeks, 4))


def scale_of(target: str, trend: DampedTrend, regions: Positions, dates: Positions, horizons: Positions) -> Scale:
    signals, cells = trend.signals, (regions, dates)
    spans = horizons.astype(float) if signals.cumulative else 1
    match target:
        case "trend_ratio":
            return Scale(trend.outcomes(regions, dates, horizons), 1 / spans, error_growth(horizons / signals.week))
        case "total_ratio":  # for each step
            return Scale(0, (signals.total[cells] + 1) / spans, unit=spans)
        case "increase_ratio":
            return Scale(carry_forward(signals.new)[cells], 1)
        case "mean_ratio":
            return Scale(signals.level[cells], signals.offset)
        case "fourth_root":  # as a share of the region's highest level so far
            peak = np.fmax.accumulate(signals.level, axis=1)[cells] + signals.offset
            return Scale(signals.level[cells], signals.offset, unit=peak**ROOT / ROOT, power=ROOT)
        case _:  # the count itself
            return Scale(0, 1, power=1)
