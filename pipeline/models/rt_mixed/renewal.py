"""Each region's R, day by day, by the renewal equation: a count is R times the infectiousness of the days before."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import gammainc

from features import Signals
from features.windows import Array, interpolated, lagged, rolling_sum
from pipeline.data.panel import Panel
from pipeline.models.smooth import HALF_WEEK, week_sums
from pipeline.settings.models import RtSettings

PRIOR_COUNTS = 30
"""What the wider area's R is worth, in a region's own counts."""


def generation_interval(mean: float, sd: float) -> Array:
    """The share of onward infections at each lag in days, from a gamma distribution. None are at lag 0."""
    edges = np.arange(1.5, mean + 5 * sd + 1)
    shares = np.diff(gammainc((mean / sd) ** 2, edges * mean / sd**2), prepend=0)
    return np.append(0, shares / shares.sum())


def cori_sums(counts: Array, interval: Array, window: int) -> tuple[Array, Array]:
    """The counts and the infectiousness in the window that ends on each day. R is about their ratio.

    Before the data starts, counts are taken to have stood at their first value.
    """
    infectiousness = sum(share * lagged(counts, lag) for lag, share in enumerate(interval))
    return rolling_sum(counts, window), rolling_sum(np.asarray(infectiousness), window)


def posterior_r(counts: Array, infectiousness: Array, prior_r: Array | float, prior_counts: float) -> Array:
    """Cori's posterior mean, under a gamma prior with that mean which is worth that many counts."""
    return (counts + prior_counts * prior_r) / (infectiousness + prior_counts)


def renewed(counts: Array, interval: Array, r: Array) -> Array:
    """The counts on the days ahead, given R on each.

    >>> renewed(np.array([[10.0, 20.0]]), np.array([0, 0.5, 0.5]), np.array([[2.0, 1.0]]))
    array([[30., 25.]])
    """
    path = counts[:, np.maximum(counts.shape[1] + np.arange(-len(interval), 0), 0)]
    for today in r.T:
        path = np.column_stack([path, today * (path[:, : -len(interval) : -1] @ interval[1:])])
    return path[:, len(interval) :]


@dataclass(frozen=True)
class Transmission:
    """Arrays are regions by `days`."""

    days: pd.DatetimeIndex
    level: Array
    """The mean daily count in the week that ends on each day. R is measured on it, so weekdays leave no mark."""
    trainable: NDArray[np.bool_]
    held_out: NDArray[np.bool_]
    """The regions that a validation split keeps from informing any other."""
    parents: NDArray[np.intp]
    interval: Array
    window: int

    @classmethod
    def of(cls, signals: Signals, panel: Panel, settings: RtSettings) -> "Transmission":
        days = pd.date_range(signals.dates[0], signals.dates[-1])
        means, trainable = np.full((len(signals.new), len(days)), np.nan), np.zeros((len(signals.new), len(days)), bool)
        means[:, :: signals.step] = week_sums(signals.new, signals.week) / 7
        trainable[:, :: signals.step] = panel.trainable
        level = np.nan_to_num(np.expm1(interpolated(np.log1p(means), ends=True)))
        interval = generation_interval(settings.generation_mean_days, settings.generation_sd_days)
        held_out = panel.regions.isin(panel.known.held_out)
        return cls(days, level, trainable & np.isfinite(means), held_out, panel.parents, interval, settings.window_days)

    @property
    def delay(self) -> int:
        """A day's measure is the R of this many days before: the middle of its week and window."""
        return HALF_WEEK + self.window // 2

    @cached_property
    def sums(self) -> tuple[Array, Array]:
        return cori_sums(self.level, self.interval, self.window)

    @cached_property
    def own_log_r(self) -> Array:
        """From the region's counts alone."""
        return np.log(posterior_r(*self.sums, prior_r=1.0, prior_counts=1))

    @cached_property
    def log_r(self) -> Array:
        """Steadied by a prior from the region's parent, which has its own prior from all regions."""
        pooled = [np.where(self.held_out[:, None], 0, sums) for sums in self.sums]
        everywhere = posterior_r(pooled[0].sum(axis=0), pooled[1].sum(axis=0), 1.0, PRIOR_COUNTS)
        wider = [pd.DataFrame(sums).groupby(self.parents).transform("sum").to_numpy() for sums in pooled]
        of_parent = posterior_r(wider[0], wider[1], everywhere, PRIOR_COUNTS)
        return np.log(posterior_r(*self.sums, of_parent, PRIOR_COUNTS))
