"""Splits weekly or monthly log counts into a curve that all regions share and each region's departure from it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from features.signals import Signals
from features.windows import Array, carry_forward, ewma, lagged

FULL_WEIGHT_COUNT = 200
"""A region with this many counts a week has half the largest possible say in the shared curve."""
TYPICAL_GROWTH = 0.25
LEVEL_VARIANCE, SLOPE_VARIANCE, REPORTING_VARIANCE = 0.01, 0.005, 0.002
"""The weekly disturbances of a region's departure, and the noise in its reports beyond Poisson's."""
SLOPE_DAMPING = 0.7
OUTLIER_DEVIATIONS = 3
LOADING_WEEKS = 50


@dataclass(frozen=True)
class Decomposition:
    """log(1 + count) = level + noise. Arrays are regions by dates, and no date's value uses a later one."""

    logs: Array
    """A gap holds the last value before it."""
    seen: NDArray[np.bool_]
    weights: Array
    """Each region's say in the shared curve."""
    growth: Array
    """One row: the shared curve's change at each step."""
    loading: Array
    """The share of that change that each region takes, by how far it has moved with the curve so far."""

    @classmethod
    def of(cls, signals: Signals) -> "Decomposition":
        seen, logs = np.isfinite(signals.new), carry_forward(np.log1p(signals.new))
        first = np.take_along_axis(logs, seen.argmax(axis=1, keepdims=True), axis=1)
        logs = np.nan_to_num(np.where(np.isnan(logs), first, logs))
        paired = seen * lagged(seen.astype(float), 1)
        size = (np.expm1(logs) + np.expm1(lagged(logs, 1))) / 2 * paired + 1e-6
        weights, change = size / (size + FULL_WEIGHT_COUNT), (logs - lagged(logs, 1)) * paired
        growth = _shared_growth(change, weights, size)
        return cls(logs, seen, weights, growth, _loadings(change, growth * paired))

    @property
    def level(self) -> Array:
        return self._filtered[0]

    @property
    def slope(self) -> Array:
        """The region's growth beyond its share of the curve's."""
        return self._filtered[1]

    @cached_property
    def _filtered(self) -> tuple[Array, Array]:
        # A region that has yet to report stays where it will begin.
        curves = (self.loading * self.growth * (self.seen.cumsum(axis=1) > self.seen)).cumsum(axis=1)
        departure, slope = _departures(self.logs, self.seen, curves)
        return np.maximum(departure + curves, 0), slope

    def shared(self, values: Array) -> Array:
        """One row: the mean over regions, by their say in the curve."""
        weights = self.weights * np.isfinite(values)
        return np.nansum(values * weights, axis=0, keepdims=True) / (weights.sum(axis=0) + 1e-12)


def _shared_growth(change: Array, weights: Array, counts: Array) -> Array:
    """Each step's weighted mean growth, with outliers pulled in, and shrunk where all counts are small."""
    growth = np.average(change, axis=0, weights=weights)
    for _ in range(2):
        growth += np.average(np.clip(change - growth, -TYPICAL_GROWTH, TYPICAL_GROWTH), axis=0, weights=weights)
    return growth[None] / (1 + 2 / counts.sum(axis=0) / TYPICAL_GROWTH**2)


def _loadings(change: Array, shared: Array) -> Array:
    """A running regression of each region's growth on the shared curve's, held at 1 unless it is clearly less."""
    memory = 1 - 1 / LOADING_WEEKS
    weeks = np.cumsum(memory ** np.arange(change.shape[1]))
    both, theirs, own = ewma(np.array([change * shared, shared**2 + 1e-9, change**2]), memory)
    shortfall = 1 - np.clip(both / theirs, 0, 1)
    variance = (np.maximum(own - both**2 / theirs, 0) + REPORTING_VARIANCE) / (weeks * theirs)
    by_chance = OUTLIER_DEVIATIONS**2 * (variance + SLOPE_VARIANCE) / (shortfall**2 + 1e-9)
    return 1 - shortfall * np.maximum(1 - by_chance**2, 0)


def _departures(logs: Array, seen: NDArray[np.bool_], curves: Array) -> tuple[Array, Array]:
    """Each region's level and damped slope around its share of the curve: a Kalman filter with Poisson noise.

    An outlier moves the level only so far. If the next value confirms it, that one is believed.
    """
    levels, slopes = np.zeros((2, *logs.shape))
    level, slope, damping = logs[:, 0] - curves[:, 0], np.zeros(len(logs)), SLOPE_DAMPING
    level_variance, covariance, slope_variance, missed = np.ones_like(slope), slope, slope + SLOPE_VARIANCE, slope
    for week, (observed, curve, present) in enumerate(zip((logs - curves).T, curves.T, seen.T, strict=True)):
        slope = damping * slope
        level = level + slope
        residual = (observed - level) * present
        slope_variance = damping**2 * slope_variance + SLOPE_VARIANCE
        level_variance = level_variance + 2 * damping * covariance + slope_variance + LEVEL_VARIANCE
        level_variance += np.maximum(missed * residual, 0)
        covariance = damping * covariance + slope_variance

        variance = level_variance + np.exp(-np.maximum(level + curve, 0)) + REPORTING_VARIANCE
        believed = 1 / np.maximum(1, np.abs(residual) / np.sqrt(variance) / OUTLIER_DEVIATIONS)
        gain, missed = present * believed / variance, (1 - believed) ** 2 * residual
        level, slope = level + gain * level_variance * residual, slope + gain * covariance * residual
        slope_variance = slope_variance - gain * covariance**2
        covariance = covariance * (1 - gain * level_variance)
        level_variance = level_variance * (1 - gain * level_variance)
        levels[:, week], slopes[:, week] = level, slope
    return levels, slopes
