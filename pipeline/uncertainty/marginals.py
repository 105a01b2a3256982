"""The distribution of one region's count on one date: a latent rate, and a negative binomial count at that rate.

The log rate's two halves differ. The upper one allows that a rise goes further and that a young outbreak keeps growing,
and it is held back past the series' record. Where the newest data is in doubt, each reading of it gets a branch.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri, softmax, stdtrit

from features.windows import Array
from pipeline.data.panel import Series
from pipeline.uncertainty.counts import EXACT_COUNTS, large_count_quantiles, small_count_cdf
from pipeline.uncertainty.errors import LARGEST_PRIOR, ErrorSizes, growth_variance
from pipeline.uncertainty.nowcast import Nowcast
from pipeline.uncertainty.parameters import FITTED, Parameters
from pipeline.uncertainty.predictors import Predictors

FAR_WEEKS = 10
"""At this horizon, what the last weeks have shown counts half."""
REGIONS_TO_TRUST = 4
"""With this many independent ones, the measured errors are half taken at face value."""
TRUST_IF_SINGLE = 0.85
FAR_SIMPLE_RULE = 0.4
"""Far ahead, a single method may be ignoring a clear season, so this much more of its distance from that counts."""
MOST_NOISE = 0.95
"""The share of the rate's variance that can be put down to noise."""
OUTBREAK_WEEKS, LARGE_OUTBREAK = 4, 3000
"""For how long a young outbreak's growth may go on, and the count past which its room to grow shrinks no further."""
HEADROOM_BY_EXCESS, LOWER_BY_EXCESS = 0.4, -0.1
"""Not fitted, since too few of the boards hold a wave that is far beyond all earlier ones."""
UPPER_BY_WANING = -0.3
"""Chosen by the peak's week, since the interval score hardly depends on it."""
LARGEST_LOG_ERROR, SMALLEST_RATE = 7, 1e-6
NODES = np.linspace(-3, 3, 11)
"""The normal scores of the rates over which a small count's chances are averaged."""
SMALL_COUNT = 20
LARGEST_BRANCH = 0.4
REVISION_DEGREES, REVISION_SCALE = 3, 0.8
"""Most revisions are small and a few are large, so the nowcast's errors follow Student's t."""


@dataclass(frozen=True)
class Branch:
    """An outcome far from the median, which takes over one tail."""

    chance: Array
    centre: Array
    size: Array
    """The standard deviation of log(1 + count)."""

    def widen(self, counts: Array, levels: tuple[float, ...]) -> None:
        rows = np.flatnonzero(self.chance)
        chance = np.minimum(self.chance[rows, None, None], LARGEST_BRANCH)
        centre, size = self.centre[rows, :, None] + 1, self.size[rows, :, None]
        low, high = (ndtri(np.minimum(tail / chance, 1)) for tail in (np.array(levels), 1 - np.array(levels)))
        counts[rows] = np.maximum(
            np.minimum(counts[rows], centre * np.exp(size * low) - 1), centre * np.exp(-size * high) - 1
        )


@dataclass(frozen=True)
class Distribution:
    """Arrays have the predictors' shape."""

    median: Array
    is_count: Array
    dispersion: Array
    rate: Array
    """The latent rate's median."""
    lower: Array
    upper: Array
    """With `lower`, the standard deviations of the log rate's two halves."""
    record: Array
    """The log of the largest count so far over `rate`, or 0."""
    headroom: Array
    parameters: Parameters

    @classmethod
    def of(cls, x: Predictors, fitted: Parameters = FITTED) -> "Distribution":
        near = 1 / (1 + (x.weeks / FAR_WEEKS) ** 2)
        factor, trust = _error_factor(x, fitted, near)
        prior, dispersion = growth_variance(x.weeks), x.dispersion**fitted.dispersion_power
        noise, calm = dispersion / (x.median + dispersion), np.minimum(factor, 1)
        # Counting noise does not shrink with the errors, so small errors leave less to the rate.
        variance = prior * factor**2
        steady = x.steadiness / (1 + (factor / 2) ** 4)
        to_noise = MOST_NOISE * _between(np.minimum((1 - calm**2) * noise, variance), variance, steady)
        dispersion = fitted.dispersion * (dispersion * factor**fitted.noise_power + to_noise * (x.median + dispersion))
        dispersion = _between(dispersion, x.dispersion * x.recent.clip(1, 1.4) ** 2, steady)
        moving = calm**2 * (1 - to_noise / variance)
        halves = _halves(x, fitted, variance - to_noise, moving, near, noise / (noise + prior))
        lower, upper = (np.maximum(half, fitted.measured * trust * np.sqrt(variance - to_noise)) for half in halves)

        # A median says little about the rate of counts that are mostly zero.
        sparse = np.minimum(2 * x.zeros, 1) ** 2 / (1 + (x.median / x.dispersion) ** 2)
        skew = fitted.mean_over_median + fitted.monthly_mean_over_median * x.is_monthly
        by_median = x.median + skew * dispersion * x.median / (x.median + dispersion / 10)
        by_mean = x.rate.clip(x.median - x.dispersion / 2, x.median + x.dispersion) / np.maximum(x.history, 1)
        rate = _between(by_median, by_mean * np.exp(-(np.minimum(upper, 1) ** 2) / 2), sparse) + SMALLEST_RATE

        return cls(
            x.median,
            x.is_count,
            _between(dispersion, x.dispersion, sparse),
            rate,
            lower,
            np.hypot(upper, _outbreak(x, fitted)),
            np.log(np.maximum(x.record / rate, 1)),
            _headroom(x, fitted),
            fitted,
        )

    @property
    def rate_share(self) -> Array:
        """The share of the variance that is the rate's, and so may persist and be shared between regions."""
        variance = (self.lower**2 + self.upper**2) / 2
        return variance / (variance + self._noise)

    @property
    def _noise(self) -> Array:
        return self.dispersion / (self.rate + self.dispersion / 3)

    def quantiles(self, levels: tuple[float, ...]) -> Array:
        """With the levels as a last axis. The median is the model's own."""
        median, scores = self.median, ndtri(levels).astype(self.rate.dtype)
        counts, noise = np.empty((len(levels), *median.shape), self.rate.dtype), self._noise
        # A quantile's normal score is split between the rate and the count by their shares of the variance.
        below, above = (np.sqrt(np.array([half**2, noise]) / (half**2 + noise)) for half in (self.lower, self.upper))
        for at, score in enumerate(scores):
            of_rate, of_count = above if score > 0 else below
            stretched = score * (1 + self.parameters.noise_tail * score**2)
            rates = self._rates(of_rate * score, score > 0)
            counts[at] = large_count_quantiles(rates, self.dispersion, of_count * stretched)

        # Choosing at a fixed score keeps each level's value the same, whichever others are asked for.
        lowest = large_count_quantiles(self._rates(-3 * below[0], False), self.dispersion, -3 * below[1])
        small = self.is_count.astype(bool) & (lowest < EXACT_COUNTS)
        rates = np.array([self._rates(node, node > 0, small) for node in NODES.tolist()])
        cdf = small_count_cdf(rates, softmax(-(NODES**2) / 2).astype(rates.dtype), self.dispersion[small])
        for at, level in enumerate(levels):
            exact, large = (cdf < level).sum(axis=0, dtype=np.int8), counts[at][small]
            large = np.maximum(small_counts_rounded(large), EXACT_COUNTS)
            counts[at][small] = np.where(exact < EXACT_COUNTS, exact, large)
            counts[at] = median if level == 0.5 else (np.maximum if level > 0.5 else np.minimum)(counts[at], median)
        return np.moveaxis(counts, 0, -1)

    def _rates(self, scores: Array | float, above: bool, cells: NDArray[np.bool_] | slice = slice(None)) -> Array:
        if not above:
            logs = self.lower[cells] * scores * (1 + self.parameters.lower_tail * scores**2)
        else:
            logs = self.upper[cells] * scores * (1 + self.parameters.upper_tail * scores**2)
            record, headroom = self.record[cells], self.headroom[cells]
            logs = np.minimum(logs, record) + headroom * np.log1p(np.maximum(logs - record, 0) / headroom)
        return self.rate[cells] * np.exp(logs.clip(-4 * LARGEST_LOG_ERROR, LARGEST_LOG_ERROR))


def _error_factor(x: Predictors, fitted: Parameters, near: Array) -> tuple[Array, Array]:
    """The errors' size as a multiple of their prior, and how far the measured size is taken at face value.

    Regions that move together have seen few waves, and the next may be unlike them. A single method is trusted more,
    since the constants were fitted on the default, whose members also say which way it may err.
    """
    trust = np.maximum(x.independent / (x.independent + REGIONS_TO_TRUST), TRUST_IF_SINGLE * x.is_single)
    history = np.minimum(x.history, x.history ** _between(fitted.history, 1, trust))
    return history * (x.recent * x.regional) ** (near * _between(fitted.recent, TRUST_IF_SINGLE, x.is_single)), trust


def _outbreak(x: Predictors, fitted: Parameters) -> Array:
    """The standard deviation of a young outbreak's further growth."""
    room = (np.minimum(x.median, LARGE_OUTBREAK) / 100 + 0.1) ** fitted.outbreak_by_count
    pace = np.hypot(fitted.outbreak * x.outbreak, fitted.own_outbreak * x.own_outbreak)
    return room * pace * np.sqrt(np.minimum(x.weeks, OUTBREAK_WEEKS))


def _headroom(x: Predictors, fitted: Parameters) -> Array:
    """A record says little if it is of few years or few cases, or if this wave has already broken it."""
    doubt = (1 + (x.years + 0.01) ** -2) * (1 + 10 / (x.record + 1))
    return fitted.headroom * x.weeks**fitted.headroom_power * doubt + HEADROOM_BY_EXCESS * x.excess**2


def _halves(
    x: Predictors, fitted: Parameters, variance: Array, moving: Array, near: Array, noisy: Array
) -> tuple[Array, Array]:
    """The log rate's standard deviations below and above. Where the rate is hardly `moving`, a change is just noise."""
    young = 1 / (1 + (3 * x.years) ** 4)
    stretch = fitted.lower_by_bias * x.bias + fitted.lower_by_youth * young
    stretch = stretch + LOWER_BY_EXCESS * (1 - young) * np.minimum(x.excess, 3)
    lower = _between(fitted.far_lower, fitted.lower, near) * np.exp(near * stretch)
    soon = fitted.upper_by_bias * x.bias + fitted.upper_by_recent * np.log(x.recent)
    soon = soon + fitted.upper_by_growth * x.growth + fitted.upper_by_height * x.height
    # A wave that is past its peak has little chance of being far higher than forecast.
    waning = np.sqrt(near) * (-2 * x.change).clip(0, 1) * x.height.clip(0) / 2
    stretch = (
        _between(fitted.far_upper_by_height * x.height, soon, near)
        + (fitted.upper_by_noise + fitted.monthly_upper_by_noise * x.is_monthly) * noisy
    )
    stretch = stretch + UPPER_BY_WANING * waning
    upper = _between(fitted.far_upper, fitted.upper, near) * np.exp(moving * stretch)

    both = moving * fitted.prior**2 * growth_variance(x.weeks) + fitted.revision**2 * x.revision
    fall, rise = np.minimum(near * x.change, 0), np.maximum(near * x.change, 0)
    rule = x.simple_rule * _between(fitted.far_simple_rule + FAR_SIMPLE_RULE * x.is_single, fitted.simple_rule, near)
    below = lower**2 * variance + both + np.minimum(rule, 0) ** 2 + moving * (fitted.fall * fall) ** 2
    further = (fitted.rise * rise) ** 2 + (fitted.highest_member * x.highest_member) ** 2
    further = further * np.exp(2 * fitted.monthly_further * x.is_monthly)
    above = upper**2 * variance + both + np.maximum(rule, 0) ** 2 + moving * further
    # The predictors are in log(1 + count), which moves less than the log of a small rate.
    small = (x.median + 1) / (x.median + 0.5)
    return small * np.sqrt(below), small * np.sqrt(above)


def _between(start: Array | float, end: Array | float, share: Array) -> Array:
    return start + (end - start) * share


def forecast_quantiles(
    distribution: Distribution, sizes: ErrorSizes, nowcast: Nowcast, whole: bool, levels: tuple[float, ...]
) -> Array:
    """Regions by horizons by levels, in the terms of `Signals.outcome`, with a branch for each reading of the data."""
    counts, doubts = distribution.quantiles(levels), nowcast.doubts
    for chance, level in ((doubts.chance, doubts.expected), (doubts.real, doubts.reported)):
        centre = level[:, None] * sizes.pattern
        if sizes.signals.cumulative:
            # A total that has stalled by a fault catches up.
            centre = centre + (np.maximum(level - doubts.reported, 0) * doubts.steps)[:, None]
        variance = np.maximum(distribution.lower * distribution.upper, growth_variance(sizes.weeks))
        noise = distribution.dispersion * (centre + 0.3) / (centre + distribution.dispersion) / (centre + 1)
        Branch(chance, centre, np.minimum(np.sqrt(variance + noise), LARGEST_PRIOR)).widen(counts, levels)
    return (small_counts_rounded(counts) if whole else counts) / sizes.spans[:, None]


def nowcast_quantiles(nowcast: Nowcast, series: Series, levels: tuple[float, ...]) -> Array:
    """Regions by dates by levels, in the series' kind and unit, for the nowcast's last `steps`."""
    recent = np.s_[:, -nowcast.steps :]
    new, reported, doubts = nowcast.new[recent], series.repaired.new[recent], nowcast.doubts
    scores = REVISION_SCALE * stdtrit(REVISION_DEGREES, levels)
    logs = np.log1p(new)[..., None] + np.sqrt(nowcast.variance[recent])[..., None] * scores
    if series.cumulative:
        late = np.maximum(np.expm1(logs) - (new - nowcast.unreported[recent])[..., None], -reported[..., None])
        return np.maximum.accumulate(series.repaired.total[recent][..., None] + np.nancumsum(late, axis=1), axis=1)

    counts = np.expm1(logs)
    for chance, level in ((doubts.chance, doubts.expected[:, None]), (doubts.real, reported)):
        Branch(chance, level + 0 * new, np.full(new.shape, 1e-9)).widen(counts, levels)
    return np.where(nowcast.doubted[recent][..., None], counts, np.expm1(logs))


def small_counts_rounded(counts: Array) -> Array:
    return np.where(counts < SMALL_COUNT, counts.round(), counts)
