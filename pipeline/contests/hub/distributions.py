"""Samples, means and probabilities, all drawn from the quantiles so that they agree."""

import numpy as np
from scipy.special import ndtr, ndtri

from features.windows import Array

CATEGORIES = ["large_decrease", "decrease", "stable", "increase", "large_increase"]
STABLE_RATES = (0.3, 0.5, 0.7, 1.0)
LARGE_RATES = (1.7, 3.0, 4.0, 5.0)
"""FluSight's limits for horizons 0 to 3, in admissions per 100,000."""
ALWAYS_STABLE_BELOW = 10
TAIL_SCORE = 5.0


def _curve(quantiles: Array, levels: Array) -> tuple[Array, Array]:
    """Values against normal scores, with each tail carried on in a straight line."""
    scores = ndtri(levels)
    if len(levels) == 1:
        return quantiles, scores
    low = quantiles[0] - (TAIL_SCORE + scores[0]) * (quantiles[1] - quantiles[0]) / (scores[1] - scores[0])
    high = quantiles[-1] + (TAIL_SCORE - scores[-1]) * (quantiles[-1] - quantiles[-2]) / (scores[-1] - scores[-2])
    return np.r_[low, quantiles, high], np.r_[-TAIL_SCORE, scores, TAIL_SCORE]


def sample_paths(quantiles: Array, levels: Array, count: int, random: np.random.Generator) -> Array:
    """Horizons by samples, from one region's quantiles (horizons by levels).

    Each horizon's samples are evenly spaced quantiles, put in the order of a random walk: a path that starts
    high tends to stay high, as forecast errors do.
    """
    walks = random.standard_normal((len(quantiles), count)).cumsum(axis=0)
    scores = ndtri((walks.argsort(axis=1).argsort(axis=1) + 0.5) / count)
    curves = [_curve(week, levels) for week in quantiles]
    return np.array([np.interp(z, known, values) for z, (values, known) in zip(scores, curves, strict=True)])


def mean_of(quantiles: Array, levels: Array) -> float:
    values, scores = _curve(quantiles, levels)
    return float(np.interp(ndtri(np.arange(0.0005, 1, 0.001)), scores, values).clip(0).mean())


def chance_below(quantiles: Array, levels: Array, edges: Array) -> Array:
    return np.where(edges < 0, 0, ndtr(np.interp(edges, *_curve(quantiles, levels)))).round(6)


def rate_change(quantiles: Array, levels: Array, start: float, population: float, horizon: int) -> Array:
    """The probability of each category of change from `start`."""
    stable = max(STABLE_RATES[horizon] * population / 1e5, ALWAYS_STABLE_BELOW)
    large = max(LARGE_RATES[horizon] * population / 1e5, stable)
    # Counts are whole, so an edge lies half a count inside the first change that reaches it.
    reach = np.ceil([large, stable]) - 0.5
    edges = np.r_[start - reach, start + reach[::-1]]
    return np.diff(np.r_[0, chance_below(quantiles, levels, edges), 1]).round(6)
