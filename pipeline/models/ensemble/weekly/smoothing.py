"""Separates weekly log counts into a curve that all regions share, and each region's departure from it."""

import numpy as np
from numpy.typing import NDArray
from scipy.signal import lfilter

from features.windows import Array

OWN_DAMPING = 0.7
LEVEL_VARIANCE, SLOPE_VARIANCE, REPORTING_VARIANCE = 0.01, 0.005, 0.002
OUTLIER_DEVIATIONS = 3
OUTLYING_GROWTH = 0.3
TYPICAL_GROWTH = 0.2


def lagged(values: Array, weeks: int) -> Array:
    """Like `shift`, with the first week standing in for those before it."""
    return values[..., np.maximum(np.arange(values.shape[-1]) - weeks, 0)]


def fading_mean(values: Array, memory: float) -> Array:
    return lfilter([1], [1, -memory], values) / lfilter([1], [1, -memory], np.ones(values.shape[-1]))


def shared_growth(logs: Array, weights: Array, counts: Array) -> Array:
    """Each week's weighted mean growth, with outliers pulled in, and shrunk where all counts are small."""
    change = logs - lagged(logs, 1)
    growth = np.average(change, axis=0, weights=weights)
    for _ in range(2):
        growth += np.average(np.clip(change - growth, -OUTLYING_GROWTH, OUTLYING_GROWTH), axis=0, weights=weights)
    return growth / (1 + 2 / counts.sum(axis=0) / TYPICAL_GROWTH**2)


def departures(logs: Array, seen: NDArray[np.bool_], shared: Array) -> tuple[Array, Array]:
    """Each region's level and damped slope around the shared curve: a Kalman filter with Poisson noise."""
    levels, slopes = np.zeros((2, *logs.shape))
    level, slope = logs[:, 0] - shared[0], np.zeros(len(logs))
    level_variance, covariance, slope_variance = np.ones_like(slope), slope, slope + SLOPE_VARIANCE
    for week in range(logs.shape[1]):
        slope = OWN_DAMPING * slope
        level = level + slope
        slope_variance = OWN_DAMPING**2 * slope_variance + SLOPE_VARIANCE
        level_variance = level_variance + 2 * OWN_DAMPING * covariance + slope_variance + LEVEL_VARIANCE
        covariance = OWN_DAMPING * covariance + slope_variance

        miss = logs[:, week] - shared[week] - level
        variance = level_variance + np.exp(-np.maximum(level + shared[week], 0)) + REPORTING_VARIANCE
        gain = seen[:, week] / variance / np.maximum(1, np.abs(miss) / np.sqrt(variance) / OUTLIER_DEVIATIONS)
        level, slope = level + gain * level_variance * miss, slope + gain * covariance * miss
        slope_variance = slope_variance - gain * covariance**2
        covariance = covariance * (1 - gain * level_variance)
        level_variance = level_variance * (1 - gain * level_variance)
        levels[:, week], slopes[:, week] = level, slope
    return levels, slopes
