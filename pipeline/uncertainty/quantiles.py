"""What can be had from quantiles alone, whichever model or edit they came from: other levels, a mean and draws."""

from collections.abc import Callable

import numpy as np
from scipy.special import ndtr, ndtri

from features.windows import Array

FINE_LEVELS = tuple(ndtr(np.linspace(-3.6, 3.6, 97)).round(6))
"""Means and paths take their values from the quantiles at these levels."""


def interpolated_quantiles(quantiles: Array, levels: tuple[float, ...], wanted: tuple[float, ...]) -> Array:
    """Straight lines between the levels given, and beyond them, with levels as normal scores."""
    if len(levels) == 1:
        return np.repeat(quantiles, len(wanted), axis=-1)
    given, scores = ndtri(levels), ndtri(wanted)
    above = np.searchsorted(given, scores).clip(1, len(given) - 1)
    low, high = quantiles[..., above - 1], quantiles[..., above]
    return low + (high - low) * (scores - given[above - 1]) / (given[above] - given[above - 1])


def mean_of(quantiles: Array, levels: tuple[float, ...]) -> Array:
    """Each quantile stands for the levels that are nearest to its own."""
    return quantiles @ np.diff(np.r_[0, (np.array(levels[1:]) + levels[:-1]) / 2, 1])


def ranked_draws(
    quantiles: Array, levels: tuple[float, ...], errors: Array, rounded: Callable[[Array], Array]
) -> Array:
    """The k-th smallest error gets the k-th of evenly spaced quantiles, so that even a few draws match them."""
    count = errors.shape[-1]
    ascending = rounded(interpolated_quantiles(quantiles, levels, tuple((np.arange(count) + 0.5) / count)))
    draws = np.empty(errors.shape)
    np.put_along_axis(draws, errors.argsort(axis=-1), ascending, axis=-1)
    return draws


def never_falling(draws: Array, errors: Array, unit: float) -> Array:
    """Draws of running totals, made to rise along each path with each step's distribution kept as it is.

    Raising each draw to the one before would inflate small counts. So a path that has to be raised takes the higher
    value from another path, that need not have risen.
    """
    draws = draws.copy()
    for step in range(1, draws.shape[1]):
        before, now = draws[:, step - 1], draws[:, step]
        ranks = np.maximum(now, before) + unit * ((before >= now) / 2 + errors[:, step] / 100)
        np.put_along_axis(now, ranks.argsort(), np.sort(now), axis=-1)
        np.maximum(now, before, out=now)
    return draws
