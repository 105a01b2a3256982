"""What a learner is asked to predict. Trees cannot extrapolate, so a good target is a change."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from features.signals import Signals
from features.trend import log_trend, weeks_of_growth
from features.windows import Array, carry_forward


class Target(Protocol):
    """Maps outcomes (see `Signals.outcome`) to labels and back. Arrays are regions by dates."""

    def label(self, signals: Signals, horizon: int, outcome: Array) -> Array: ...

    def invert(self, signals: Signals, horizon: int, label: Array) -> Array:
        """The outcome for `label`, which holds the last dates only."""
        ...


def _last(values: Array, like: Array) -> Array:
    return values[:, -like.shape[1] :]


@dataclass(frozen=True)
class TotalRatio:
    """log((later total + 1) / (total + 1)), as a mean a step, so that all horizons' labels are alike in size."""

    def label(self, signals: Signals, horizon: int, outcome: Array) -> Array:
        span = signals.span(horizon)
        return np.log1p(outcome * span / (signals.total + 1)) / span

    def invert(self, signals: Signals, horizon: int, label: Array) -> Array:
        span = signals.span(horizon)
        return np.expm1(label * span) * (_last(signals.total, label) + 1) / span


@dataclass(frozen=True)
class IncreaseRatio:
    """log((later increase + 1) / (this step's increase + 1))."""

    def label(self, signals: Signals, horizon: int, outcome: Array) -> Array:
        return np.log1p(outcome) - np.log1p(carry_forward(signals.new))

    def invert(self, signals: Signals, horizon: int, label: Array) -> Array:
        return np.expm1(label + np.log1p(_last(carry_forward(signals.new), label)))


@dataclass(frozen=True)
class MeanRatio:
    """The log ratio of the horizon's mean to last week's."""

    def label(self, signals: Signals, horizon: int, outcome: Array) -> Array:
        return np.log(outcome + signals.offset) - signals.log_level

    def invert(self, signals: Signals, horizon: int, label: Array) -> Array:
        return np.exp(label + _last(signals.log_level, label)) - signals.offset


@dataclass(frozen=True)
class FourthRoot:
    """The change in the fourth root of the count, as a share of the region's highest level so far."""

    def label(self, signals: Signals, horizon: int, outcome: Array) -> Array:
        peak = self._peak(signals)
        return ((outcome + signals.offset) / peak) ** 0.25 - ((signals.level + signals.offset) / peak) ** 0.25

    def invert(self, signals: Signals, horizon: int, label: Array) -> Array:
        peak = _last(self._peak(signals), label)
        root = label + ((_last(signals.level, label) + signals.offset) / peak) ** 0.25
        return np.maximum(root, 0) ** 4 * peak - signals.offset

    @staticmethod
    def _peak(signals: Signals) -> Array:
        return np.fmax.accumulate(signals.level, axis=1) + signals.offset


@dataclass(frozen=True)
class TrendRatio:
    """The log ratio to a damped trend, as a weekly growth rate that fades as the trend's own does."""

    def label(self, signals: Signals, horizon: int, outcome: Array) -> Array:
        error = np.log(outcome + signals.offset) - log_trend(signals, horizon)
        return error / weeks_of_growth(signals, horizon)

    def invert(self, signals: Signals, horizon: int, label: Array) -> Array:
        trend = log_trend(signals, horizon, slice(-label.shape[1], None))
        return np.exp(trend + label * weeks_of_growth(signals, horizon)) - signals.offset


@dataclass(frozen=True)
class Count:
    """The count itself, as a yardstick for the ratios."""

    def label(self, signals: Signals, horizon: int, outcome: Array) -> Array:
        return outcome

    def invert(self, signals: Signals, horizon: int, label: Array) -> Array:
        return label


TARGETS: dict[str, Target] = {
    "trend_ratio": TrendRatio(),
    "total_ratio": TotalRatio(),
    "increase_ratio": IncreaseRatio(),
    "mean_ratio": MeanRatio(),
    "fourth_root": FourthRoot(),
    "count": Count(),
}
