"""How far outcomes lie from a median, as a network learnt it from the errors on thousands of epidemics.

It gives quantiles of the log error, how far past the record a count can go and, for small counts, a negative binomial's
mean and size.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import digamma, ndtri

from features import Columns
from features.reporting import last_date
from features.signals import stacked
from features.windows import Array, interpolation
from pipeline.uncertainty.predictors import Predictors, against_median, first_guesses
from pipeline.uncertainty.quantiles import interpolated_quantiles

LEARNT_LEVELS = (0.01, 0.05, 0.2, 0.5, 0.8, 0.95, 0.99)
SCORES, MIDDLE = ndtri(LEARNT_LEVELS), len(LEARNT_LEVELS) // 2
SUMS = np.diff(SCORES)[:, None] * (np.triu(np.ones((2 * MIDDLE, len(SCORES))), 1) - (SCORES[:-1, None] < 0))
"""The network gives the log of each gap between levels, over a normal's. This sums them outward from the median."""
OUTPUTS = len(SUMS) + 3
SYMMETRY = 0.3
"""Each side takes this share of the other's width. Without it, a record season is far above the intervals."""
KURTOSIS = 0.05
"""In later years, near errors have heavier tails than those that the network learnt from."""
FAR_DAYS = 180
"""So far ahead, half the learnt excess over the record is allowed. Real outbreaks end sooner than simulated ones."""
SMALL_COUNTS = (4, 12)
"""From the first of these 95% quantiles to the second, the negative binomial gives way to the learnt quantiles."""

LARGEST_COUNT = 120
LOG_SIZES = (-3, 5)
"""Past these bounds the counts are all but certain to be zero, or all but Poisson."""


@dataclass(frozen=True)
class Spread:
    """Arrays are regions by steps ahead, and counts are sums over each step's span."""

    median: Array
    distances: Array
    """From the median's log(1 + count), with the `LEARNT_LEVELS` as a last axis."""
    mean: Array
    size: Array
    """With `mean`, a negative binomial's parameters."""
    small: Array
    """That distribution's weight."""
    noise: Array
    """The variance of the log count that comes from counting and reporting, and so does not persist."""

    @classmethod
    def of(
        cls, predictors: Predictors, median: Array, is_default: bool, learnt: Callable[[Columns], Array], late: Array
    ) -> "Spread":
        """`late` is the variance that late reports add to a log count."""
        (regions, horizon), signals = median.shape, predictors.signals
        steps, knots = np.arange(1, horizon + 1), np.unique(np.minimum(predictors.knots, horizon))
        by_knot = [predictors.at(knot, *last_date(predictors.hindcast.signals)) for knot in knots]
        columns = stacked(by_knot)
        columns |= against_median(columns, median[:, knots - 1].T.ravel(), is_default)
        outputs = learnt(columns)
        outputs[:, :-2] = np.exp(outputs[:, :-2] + columns["log_unit"][:, None])
        outputs = interpolation(knots, steps).T @ outputs.reshape(len(knots), regions, -1).swapaxes(0, 1)

        # The record, the rate and the noise are set against each step's own median, which the knots cannot follow.
        now, spans = {name: values[:, None] for name, values in by_knot[0].items()}, predictors.spans(horizon)
        now |= {"log_span": np.log(spans / signals.week), "reporting_noise": now["reporting_noise"] / spans}
        headroom = np.log1p(np.expm1(now["highest"]) * spans) - np.log1p(median)
        distances = _distances(outputs[..., :-2], median, headroom, now["youth"], steps * signals.step)
        distances = np.sign(SCORES) * np.sqrt(distances**2 + SCORES**2 * late[..., None])

        mean, noise = first_guesses(now, median)
        # Counts that have varied no more than Poisson's leave nothing to correct.
        doubt = np.clip(np.maximum(now["shared_dispersion"], now["total_dispersion"]), 0, 1)
        mean = (mean * np.exp(outputs[..., -2])) ** doubt * np.exp(now["log_rate"] + now["log_span"]) ** (1 - doubt)
        small = np.interp((median + 1) * np.exp(distances[..., -2]) - 1, SMALL_COUNTS, [1, 0]) * predictors.is_count
        return cls(median, distances, mean, np.exp(outputs[..., -1] + 2 * (1 - doubt)), small, noise)

    @property
    def deviation(self) -> Array:
        """Of the log count, going by the middle of the distribution."""
        return (self.distances[..., MIDDLE + 1] - self.distances[..., MIDDLE - 1]) / (2 * SCORES[MIDDLE + 1]) + 1e-6

    def quantiles(self, levels: tuple[float, ...]) -> Array:
        """With the levels as a last axis. The median is the model's own."""
        side, median = np.sign(np.array(levels) - 0.5), self.median[..., None]
        # On logs, a tail drawn on in a straight line would soon pass any count that could occur.
        roots = interpolated_quantiles(np.exp(self.distances / 4) * (median + 1) ** (1 / 4), LEARNT_LEVELS, levels)
        counts, cells = np.maximum(roots, 1) ** 4 - 1, self.small > 0
        exact = negative_binomial_quantiles(self.mean[cells], self.size[cells], levels)
        counts[cells] += self.small[cells, None] * (exact - counts[cells])
        return np.where(side * (counts - median) > 0, counts, median)


def _distances(widths: Array, median: Array, headroom: Array, youth: Array, days: Array) -> Array:
    """The top level is learnt twice: last as an excess over the record, which is far more exact near the record."""
    distances, nearness = widths[..., :-1] @ SUMS, 1 / (1 + days / FAR_DAYS)
    # An upward skew stays where the lowest quantile is zero, and in an outbreak's first weeks.
    skew = distances + distances[..., ::-1]
    at_floor = np.exp(np.minimum(-distances[..., :1] - np.log1p(median)[..., None], 0))
    distances -= SYMMETRY * (skew - np.maximum(at_floor, youth[..., None] ** 4) * np.maximum(skew, 0))
    tails = 1 + KURTOSIS * np.outer(nearness**2, SCORES**2 - 1)
    ceiling = np.maximum(headroom, 0) + widths[..., -1] * tails[:, -1] * nearness
    return np.minimum(distances * tails, ceiling[..., None])


def spread_gradient(outputs: Array, errors: Array, excess: Array, counts: Array, log_means: Array) -> Array:
    """Of the pinball loss, with each level counting alike, and of the likelihood of those `counts` that are given."""
    widths, levels = np.exp(np.minimum(outputs[..., :-2], 10)), np.array([*LEARNT_LEVELS, LEARNT_LEVELS[-1]])
    above = np.concatenate([widths[..., :-1] @ SUMS > errors[:, None], widths[..., -1:] > excess[:, None]], axis=-1)
    slopes = (above - levels) / np.sqrt(levels * (1 - levels))
    small, of_counts = np.isfinite(counts), np.zeros_like(outputs[..., -2:])
    log_mean, log_size = outputs[:, small, -2] + log_means[small], outputs[:, small, -1]
    of_counts[:, small] = likelihood_gradient(counts[small], log_mean, log_size).clip(-5, 5)
    # A few very wide rows would otherwise throw the descent off.
    of_widths = np.concatenate([slopes[..., :-1] @ SUMS.T, slopes[..., -1:]], axis=-1) * np.minimum(widths, 3)
    return np.concatenate([of_widths, of_counts], axis=-1)


def negative_binomial_quantiles(mean: Array, size: Array, levels: tuple[float, ...]) -> Array:
    """Cells by levels, up to `LARGEST_COUNT`. The variance is `mean + mean**2 / size`.

    >>> negative_binomial_quantiles(np.array([0.02, 4]), np.array([100, 100]), (0.5, 0.975, 0.99))
    array([[0, 0, 1],
           [4, 8, 9]])
    """
    size = size.clip(*np.exp(LOG_SIZES))
    share, found = mean / (mean + size), np.zeros((len(mean), len(levels)), int)
    chance = below = (1 - share) ** size
    cells = np.arange(len(mean))
    for count in range(1, LARGEST_COUNT + 1):
        found[cells] += below[:, None] < levels
        left = below < max(levels)
        cells, chance, below = cells[left], chance[left], below[left]
        chance = chance * share[cells] * (size[cells] + count - 1) / count
        below = below + chance
    return found


def likelihood_gradient(counts: Array, log_mean: Array, log_size: Array) -> Array:
    """Of the negative log likelihood, with the two parameters as a last axis."""
    mean, size = np.exp(log_mean.clip(-20, 20)), np.exp(log_size.clip(*LOG_SIZES))
    share = mean / (mean + size)
    by_mean = (mean - counts) * (1 - share)
    by_size = -size * (digamma(counts + size) - digamma(size) + np.log(size / (mean + size))) - by_mean
    # A size that is past its bounds has no slope, and is pulled back.
    return np.stack([by_mean, by_size + (log_size - log_size.clip(*LOG_SIZES)) / 10], axis=-1)
