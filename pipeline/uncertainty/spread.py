"""How far outcomes lie from a median, as networks learnt it from the errors on thousands of epidemics.

One gives quantiles of the log error, and how far past the record a count can go. For small counts, another gives a
negative binomial's mean and size.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from features import Columns
from features.windows import Array, interpolation
from pipeline.uncertainty.counts import negative_binomial_quantiles
from pipeline.uncertainty.predictors import Predictors
from pipeline.uncertainty.quantiles import interpolated_quantiles

LEARNT_LEVELS = (0.01, 0.05, 0.2, 0.8, 0.95, 0.99)
GAPS = np.diff(np.insert(ndtri(LEARNT_LEVELS), 3, 0))
SUMS = GAPS[:, None] * (np.tri(6).T * (np.arange(6) >= 3)[:, None] - np.tri(6) * (np.arange(6) < 3)[:, None])
"""The network gives the log of each gap between levels, over a normal's. This sums them outward from the median."""
SYMMETRY = 0.3
"""Each side takes this share of the other's width, as the median may rest on more than the network sees."""
KURTOSIS = 0.05
"""Errors on later years have heavier tails than those that the network learnt from."""
HEADROOM_WEEKS = 26
"""The top level's log excess over the record bounds the upper levels. So far ahead, half of it is allowed."""
SMALL_COUNTS = (4, 12)
"""From the first of these 95% quantiles to the second, the negative binomial gives way to the learnt quantiles."""


@dataclass(frozen=True)
class Spread:
    """Arrays are regions by steps ahead, and counts are sums over each step's span."""

    median: Array
    distances: Array
    """For each of the `LEARNT_LEVELS`, from the median's log(1 + count)."""
    mean: Array
    size: Array
    """With `mean`, a negative binomial's parameters."""
    small: Array
    """That distribution's weight."""

    @classmethod
    def of(cls, predictors: Predictors, learnt: Mapping[str, Callable[[Columns], Array]], revision: Array) -> "Spread":
        """`revision` is the variance that late reports add to a log count."""
        features, counts, knots = predictors.features(), predictors.counts, predictors.knots

        def at_every_step(outputs: Array) -> Array:
            return outputs.reshape(len(knots), len(counts), -1).T @ interpolation(knots, predictors.steps)

        outputs = at_every_step(np.exp(learnt["quantiles"](features)))
        distances = np.tensordot(SUMS, outputs[:-1], (0, 0)) * predictors.scale
        # Where the lowest quantile is zero, the upward skew is the floor's doing, and stays.
        skew, at_floor = distances + distances[::-1], np.minimum(np.exp(-distances[0]) / (counts + 1), 1)
        distances -= SYMMETRY * (skew - at_floor * np.maximum(skew, 0))
        scores = ndtri(LEARNT_LEVELS)[:, None, None]
        distances *= 1 + KURTOSIS * (scores**2 - 1)
        # A slight excess over the record is allowed twice over, and a young outbreak's great one little more than once.
        excess = outputs[-1] + np.tanh(outputs[-1])
        ceiling = predictors.headroom + excess / (1 + predictors.weeks / HEADROOM_WEEKS)
        distances[3:] = np.minimum(distances[3:], ceiling * scores[3:] / scores[-1])
        # The corpus holds too few outbreaks' first weeks for the network to allow for them.
        variance = revision + (scores > 0) * predictors.outbreak**2
        distances = np.sign(scores) * np.sqrt(distances**2 + scores**2 * variance)

        # Counts that have varied no more than Poisson's leave nothing to correct.
        doubt = np.clip(max(features["shared_dispersion"][0], features["total_dispersion"][0]), 0, 1)
        log_mean, log_size = at_every_step(learnt["small counts"](features))
        mean = (predictors.mean * np.exp(log_mean)) ** doubt * predictors.rate ** (1 - doubt)
        size = np.exp(log_size + 2 * (1 - doubt))
        small = np.interp((counts + 1) * np.exp(distances[4]) - 1, SMALL_COUNTS, [1, 0]) * predictors.is_count
        return cls(counts, distances, mean, size, small)

    @property
    def deviation(self) -> Array:
        """Of the log count, going by the middle of the distribution."""
        return (self.distances[3] - self.distances[2]) / (2 * GAPS[3]) + 1e-6

    def quantiles(self, levels: tuple[float, ...]) -> Array:
        """With the levels as a last axis. The median is the model's own."""
        # On logs, a tail drawn on in a straight line would soon pass any count that could occur.
        roots = np.exp(np.insert(self.distances, 3, 0, axis=0) / 4) * (self.median + 1) ** (1 / 4)
        roots = interpolated_quantiles(np.moveaxis(roots, 0, -1), tuple(sorted([*LEARNT_LEVELS, 0.5])), levels)
        counts, cells = np.maximum(roots, 1) ** 4 - 1, self.small > 0
        exact = negative_binomial_quantiles(self.mean[cells], self.size[cells], levels)
        counts[cells] += self.small[cells, None] * (exact - counts[cells])
        side, median = np.sign(np.array(levels) - 0.5), self.median[..., None]
        return np.where(side * (counts - median) > 0, counts, median)


def pinball_gradient(outputs: Array, errors: Array, excess: Array) -> Array:
    """By the network's outputs, given each row's error and excess over the record. Each level counts alike."""
    widths, levels = np.exp(np.minimum(outputs, 10)), np.array([*LEARNT_LEVELS, LEARNT_LEVELS[-1]])
    above = np.concatenate([widths[..., :-1] @ SUMS > errors[:, None], widths[..., -1:] > excess[:, None]], axis=-1)
    slopes = (above - levels) / np.sqrt(levels * (1 - levels))
    slopes[..., :-1] = slopes[..., :-1] @ SUMS.T
    return slopes * widths
