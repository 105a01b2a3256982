"""How far outcomes lie from a median, as trees learnt it from the errors on thousands of epidemics.

Four forests give quantiles of the log error. A fifth says how far past the record a count can go, and for small
counts a sixth gives a negative binomial's mean and size.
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

LEARNT_LEVELS = (0.025, 0.2, 0.8, 0.975)
CEILING_LEVEL, HEADROOM, HEADROOM_WEEKS = 0.985, 1.5, 18
"""A multiple of this quantile of the log excess over the record bounds the upper levels. It has halved so far ahead."""
TYPICAL_SIZE = 0.78
"""Of the errors, as a multiple of `Predictors.scale`."""
SMALL_COUNTS = (2, 8)
"""From the first of these means to the second, the negative binomial gives way to the learnt quantiles."""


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
    def of(cls, predictors: Predictors, forests: Mapping[str, Callable[[Columns], Array]], revision: Array) -> "Spread":
        """`revision` is the variance that late reports add to a log count."""
        features, counts = predictors.features(), predictors.counts
        to_steps = interpolation(predictors.knots, predictors.steps)

        def at_every_step(predictions: Array) -> Array:
            return predictions.reshape(len(predictors.knots), -1).T @ to_steps

        scores = ndtri(LEARNT_LEVELS)[:, None, None]
        learnt = np.array([at_every_step(forests[str(level)](features)) for level in LEARNT_LEVELS])
        # Errors have heavy tails, but less so far ahead or where they are Poisson's noise.
        kurtosis = np.maximum(1 - 1 / (counts + 1) / predictors.scale**2, 0) * 2 / (3 * predictors.weeks + 6)
        usual = TYPICAL_SIZE * (scores + kurtosis * scores**3)
        # Shrinking toward the usual keeps some width on the side that the median is thought to overshoot.
        distances = (3 * learnt * (learnt * scores > 0) + usual) / 4 * predictors.scale
        excess = np.maximum(at_every_step(forests["ceiling"](features)), 0)
        ceiling = predictors.record + excess * HEADROOM / (1 + predictors.weeks / HEADROOM_WEEKS) - np.log1p(counts)
        distances[2:] = np.minimum(distances[2:], ceiling * scores[2:] / scores[-1])
        # The corpus holds too few outbreaks' first weeks for the trees to allow for them.
        variance = revision + (scores > 0) * predictors.outbreak**2
        distances = np.sign(scores) * np.sqrt(distances**2 + scores**2 * variance)

        # Counts that have varied no more than Poisson's leave nothing to correct.
        doubt = np.clip(max(features["shared_dispersion"][0], features["total_dispersion"][0]), 0, 1)
        log_mean, log_size = (at_every_step(column) for column in forests["small counts"](features).T)
        mean = (predictors.mean * np.exp(log_mean)) ** doubt * predictors.rate ** (1 - doubt)
        size = np.exp(log_size + 2 * (1 - doubt))
        small = np.interp(np.maximum(mean, counts), SMALL_COUNTS, [1, 0]) * predictors.is_count
        return cls(counts, np.sort(distances, axis=0), mean, size, small)

    @property
    def deviation(self) -> Array:
        """Of the log count, going by the middle of the distribution."""
        return (self.distances[2] - self.distances[1]) / (2 * ndtri(LEARNT_LEVELS[2])) + 1e-6

    def quantiles(self, levels: tuple[float, ...]) -> Array:
        """With the levels as a last axis. The median is the model's own."""
        # On logs, a tail drawn on in a straight line would soon pass any count that could occur.
        roots = np.exp(np.insert(self.distances, 2, 0, axis=0) / 4) * (self.median + 1) ** (1 / 4)
        roots = interpolated_quantiles(np.moveaxis(roots, 0, -1), tuple(sorted([*LEARNT_LEVELS, 0.5])), levels)
        counts, cells = np.maximum(roots, 1) ** 4 - 1, self.small > 0
        exact = negative_binomial_quantiles(self.mean[cells], self.size[cells], levels)
        counts[cells] += self.small[cells, None] * (exact - counts[cells])
        side, median = np.sign(np.array(levels) - 0.5), self.median[..., None]
        return np.where(side * (counts - median) > 0, counts, median)
