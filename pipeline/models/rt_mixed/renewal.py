"""The renewal equation: today's count is R times the infectiousness of the days before."""

import numpy as np
from scipy.signal import lfilter
from scipy.special import gammainc

from features.windows import Array, rolling_sum


def generation_interval(mean: float, sd: float) -> Array:
    """The share of onward infections at each lag in days, from a gamma distribution. None are at lag 0."""
    edges = np.arange(1.5, mean + 5 * sd + 1)
    shares = np.diff(gammainc((mean / sd) ** 2, edges * mean / sd**2), prepend=0)
    return np.append(0, shares / shares.sum())


def _with_run_up(counts: Array, interval: Array) -> Array:
    """Before the data starts, counts are taken to have stood at their first value."""
    return np.pad(counts, [(0, 0), (len(interval), 0)], mode="edge")


def cori_sums(counts: Array, interval: Array, window: int) -> tuple[Array, Array]:
    """The counts and the infectiousness in the window that ends on each day. R is about their ratio."""
    padded = _with_run_up(counts, interval)
    infectiousness = lfilter(interval, [1.0], padded)[:, len(interval) :]
    return rolling_sum(counts, window), rolling_sum(infectiousness, window)


def posterior_r(counts: Array, infectiousness: Array, prior_r: Array | float, prior_counts: float) -> Array:
    """Cori's posterior mean, under a gamma prior with that mean which is worth that many counts."""
    return (counts + prior_counts * prior_r) / (infectiousness + prior_counts)


def renewed(counts: Array, interval: Array, r: Array) -> Array:
    """The counts on the days ahead, given R on each.

    >>> renewed(np.array([[10.0, 20.0]]), np.array([0, 0.5, 0.5]), np.array([[2.0, 1.0]]))
    array([[30., 25.]])
    """
    lags, days = len(interval), r.shape[1]
    path = np.hstack([_with_run_up(counts, interval)[:, -lags:], np.zeros(r.shape)])
    for day in range(days):
        path[:, lags + day] = r[:, day] * (path[:, day + 1 : lags + day + 1] @ interval[::-1])
    return path[:, lags:]
