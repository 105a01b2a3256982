"""The default's features of weekly data.

Log counts are first split into a curve that all regions share and each region's departure from it. The builders
read that decomposition, and give arrays of regions by weeks, or of one row where all regions have the same value.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from features.season import YEAR
from features.signals import Columns, Signals
from features.windows import Array, Positions, ewma, interpolated, lagged, mean_over_regions, shift

FULL_WEIGHT_COUNT = 200
"""A region with this many counts a week has half the largest possible say in the shared curve."""
OUTLYING_GROWTH = 0.3
TYPICAL_GROWTH = 0.2
LEVEL_VARIANCE, SLOPE_VARIANCE, REPORTING_VARIANCE = 0.01, 0.005, 0.002
"""The weekly disturbances of a region's departure, and the noise in its reports beyond Poisson's."""
OUTLIER_DEVIATIONS = 3
JUMP = 1.3
"""A rise beyond this, in logs, that is still there a week later is a new level and no outlier."""
LOADING_MEMORY, LOADING_SPREAD, LOADING_DEVIATIONS = 0.98, 0.1, 2.5
"""How fast a region's co-movement is forgotten, how much loadings differ anyway, and the evidence that one is lower."""


@dataclass(frozen=True)
class Decomposition:
    """log(1 + count) = shared curve + departure + noise."""

    dates: pd.DatetimeIndex
    logs: Array
    """With gaps bridged."""
    seen: NDArray[np.bool_]
    weights: Array
    """Each region's say in the shared curve."""
    growth: Array
    """The shared curve's change in each week."""
    loading: Array
    """The share of that change that each region takes, by how far it has moved with the curve so far."""
    departure: Array
    slope: Array
    """The departure's growth."""

    @classmethod
    def of(cls, signals: Signals, damping: float, smoothing: bool = True) -> "Decomposition":
        seen = np.isfinite(signals.new)
        logs = np.nan_to_num(interpolated(np.log1p(signals.new), ends=True))
        size = (np.expm1(logs) + np.expm1(lagged(logs, 1))) / 2 + 0.01
        weights = size / (size + FULL_WEIGHT_COUNT) * seen * lagged(seen.astype(float), 1) + 1e-9
        growth = _shared_growth(logs, weights, size * seen + 1e-9)
        loading = _loadings(logs, seen, growth)
        curves = (loading * growth).cumsum(axis=1)
        departure, slope = _departures(logs, seen, curves, damping)
        level = departure + curves if smoothing else logs
        return cls(signals.dates, logs, seen, weights, growth, loading, level - growth.cumsum(), slope)

    @cached_property
    def curve(self) -> Array:
        return self.growth.cumsum()

    @cached_property
    def level(self) -> Array:
        """The log count without its noise."""
        return self.departure + self.curve

    @cached_property
    def reliability(self) -> Array:
        """From 0 to 1: changes in small counts are mostly noise."""
        return 1 / (1 + 10 * np.exp(-self.level))

    @cached_property
    def height(self) -> Array:
        """The level, against the mean count of about the last year."""
        return self.level - np.log(ewma(np.exp(self.level), 0.98))

    @cached_property
    def burden(self) -> Array:
        """The last ten weeks' mean count against the last hundred's: how much of a wave has been spent."""
        return np.log(ewma(np.exp(self.level), 0.9) / ewma(np.exp(self.level), 0.99))


def _shared_growth(logs: Array, weights: Array, counts: Array) -> Array:
    """Each week's weighted mean growth, with outliers pulled in, and shrunk where all counts are small."""
    change = logs - lagged(logs, 1)
    growth = np.average(change, axis=0, weights=weights)
    for _ in range(2):
        growth += np.average(np.clip(change - growth, -OUTLYING_GROWTH, OUTLYING_GROWTH), axis=0, weights=weights)
    return growth / (1 + 2 / counts.sum(axis=0) / TYPICAL_GROWTH**2)


def _loadings(logs: Array, seen: NDArray[np.bool_], growth: Array) -> Array:
    """A running regression of each region's growth on the shared curve's, held at 1 unless it is clearly less."""
    change, shared = logs - lagged(logs, 1), growth * seen * lagged(seen.astype(float), 1)
    weeks = np.cumsum(LOADING_MEMORY ** np.arange(len(growth)))
    both, theirs, own = ewma(np.array([change * shared, shared**2, change**2]), LOADING_MEMORY)
    shortfall = 1 - np.clip(both / (theirs + 1e-9), 0, 1)
    variance = (np.maximum(own - both**2 / (theirs + 1e-9), 0) + REPORTING_VARIANCE) / (weeks * theirs + 1e-9)
    by_chance = LOADING_DEVIATIONS**2 * (variance + LOADING_SPREAD**2) / (shortfall**2 + 1e-9)
    return 1 - shortfall * np.maximum(1 - by_chance**2, 0)


def _departures(logs: Array, seen: NDArray[np.bool_], curves: Array, damping: float) -> tuple[Array, Array]:
    """Each region's level and damped slope around its share of the curve: a Kalman filter with Poisson noise."""
    levels, slopes = np.zeros((2, *logs.shape))
    level, slope = logs[:, 0] - curves[:, 0], np.zeros(len(logs))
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
        gain, missed = present * believed / variance, (1 - believed) * residual * (residual > JUMP)
        level, slope = level + gain * level_variance * residual, slope + gain * covariance * residual
        slope_variance = slope_variance - gain * covariance**2
        covariance = covariance * (1 - gain * level_variance)
        level_variance = level_variance * (1 - gain * level_variance)
        levels[:, week], slopes[:, week] = level, slope
    return levels, slopes


def recent(parts: Decomposition) -> Columns:
    """How the region has moved in the last few weeks."""
    return {
        "noise": parts.logs - parts.level,
        "slope": parts.slope,
        "change_2w": parts.level - lagged(parts.level, 2),
        "change_4w": parts.level - lagged(parts.level, 4),
        "below_recent": ewma(parts.logs, 0.7) - parts.level,
    }


def level(parts: Decomposition) -> Columns:
    """Where the region stands, against its own past and against its usual place among the regions."""
    return {
        "size": parts.level,
        "excess": parts.departure - ewma(parts.departure, 0.97),
        "recent_excess": parts.departure - ewma(parts.departure, 0.8),
        "height": parts.height,
        "burden": parts.burden,
    }


def season(parts: Decomposition) -> Columns:
    """The time of year, with a closer look at the weeks in which holidays upset reporting."""
    days = (parts.dates.day_of_year.to_numpy()[None] + YEAR / 2) % YEAR - YEAR / 2
    return {"from_new_year": days, "near_new_year": np.clip(days, -35, 35)}


def shared(parts: Decomposition) -> Columns:
    """How all regions together have moved, and where they stand."""
    return {
        "shared_growth": parts.growth[None],
        "shared_growth_before": lagged(parts.growth, 1)[None],
        "shared_growth_4w": (parts.curve - lagged(parts.curve, 4))[None] / 4,
        "shared_height": mean_over_regions(parts.height, parts.weights),
        "shared_burden": mean_over_regions(parts.burden, parts.weights),
    }


BUILDERS: dict[str, Callable[[Decomposition], Columns]] = {
    "recent": recent,
    "level": level,
    "season": season,
    "shared": shared,
}


def recent_means(parts: Decomposition, usual: Array | None) -> Columns:
    """For the autoregression: means over ever more weeks, less the level, net of the `usual` seasonal pattern.

    Means of the counts come beside means of their logs, since late reports move counts between weeks.
    """
    pattern = np.zeros_like(parts.logs) if usual is None else usual[:, : len(parts.dates)]
    seen, anomaly = parts.seen + 1e-6, parts.level - pattern
    columns: Columns = {"noise": parts.logs - parts.level, "anomaly": anomaly * (usual is not None)}
    for memory in (0.5, 0.75, 0.9, 0.97):
        columns[f"mean_log_{memory}"] = ewma((parts.logs - pattern) * seen, memory) / ewma(seen, memory) - anomaly
    counts, expected = np.exp(parts.logs) * seen, np.exp(pattern) * seen
    for memory in (0.5, 0.75, 0.9):
        columns[f"log_mean_{memory}"] = np.log(ewma(counts, memory) / ewma(expected, memory)) - anomaly
    return columns


def seasonal_change(parts: Decomposition, usual: Array | None, steps: Positions) -> Array:
    """How the seasonal pattern moves from each week to each step ahead: regions by weeks by steps."""
    if usual is None:
        return np.zeros((*parts.logs.shape, len(steps)))
    weeks = np.arange(len(parts.dates))[:, None]
    return usual[:, weeks + steps] - usual[:, weeks]


def roughness(parts: Decomposition) -> Array:
    """The logs' recent noise, as a standard deviation. Second differences have six times its variance."""
    change = np.clip(parts.logs - lagged(parts.logs, 1), -2, 2)
    return np.sqrt(ewma((change - lagged(change, 1)) ** 2, 0.9) / 6)


def noisiness(parts: Decomposition) -> float:
    """A week's mean change against four weeks': 1/4 on a smooth curve, 1/2 on a random walk, 1 for noise."""
    logs = np.where(parts.seen, parts.logs, np.nan)
    one, four = (np.abs(logs - shift(logs, weeks)) for weeks in (1, 4))
    weights = np.isfinite(one + four) * ewma(parts.reliability, 0.7) * 0.995 ** np.arange(len(parts.dates))[::-1]
    return float(np.nansum(one * weights) / (np.nansum(four * weights) + 1e-9))
