"""Quantiles of one region's count on one date, ahead or just past. Newest data that is in doubt adds branches."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtri, stdtrit

from features import Columns
from features.windows import Array, quantile, rolling_mean, rolling_sum
from pipeline.data.panel import Series
from pipeline.uncertainty.nowcast import Nowcast
from pipeline.uncertainty.predictors import Predictors
from pipeline.uncertainty.spread import Spread

SMALL_COUNT = 20
LARGEST_BRANCH = 0.4
SILENT_STEPS, FEWEST_SILENCES = 3, 10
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
class Marginals:
    """The distributions around a median. The spread is worked out only once more than the median is asked for."""

    predictors: Predictors
    median: Array
    """Regions by horizons, in the terms of `Signals.outcome`."""
    is_default: bool
    network: Callable[[Columns], Array]
    nowcast: Nowcast
    whole: bool
    """Whether small counts are rounded."""

    @cached_property
    def spread(self) -> Spread:
        late = self.nowcast.variance_ahead(self._counts, self.predictors.signals.cumulative)
        return Spread.of(self.predictors, self._counts, self.is_default, self.network, late)

    def quantiles(self, levels: tuple[float, ...]) -> Array:
        """Regions by horizons by levels, in the terms of `Signals.outcome`."""
        counts = self._counts[..., None] if levels == (0.5,) else self._with_branches(levels)
        return np.where(self.whole & (counts < SMALL_COUNT), counts.round(), counts) / self._spans[:, None]

    def rate_share(self) -> Array:
        """Of the variance, the share that is not counting noise."""
        # Squared, since noise is measured at the median, and is a smaller part of the higher counts that make a peak.
        return np.clip(1 - (self.spread.noise / self.spread.deviation**2) ** 2, 1 / 50, 1)

    def past_errors(self) -> Array:
        return self.predictors.past_errors(len(self._spans))

    @cached_property
    def _spans(self) -> Array:
        return self.predictors.spans(self.median.shape[1])

    @cached_property
    def _counts(self) -> Array:
        """The median of the sum over each span."""
        return np.maximum(self.median, 0) * self._spans

    def _after_silence(self, levels: tuple[float, ...]) -> Array | float:
        """The top quantiles of what followed a region's earlier runs of zeros, if it is in one now.

        The network takes a long run for an outbreak's end, but counts that come in lumps have come back before.
        """
        signals = self.predictors.signals
        if signals.step == 1 or signals.cumulative or len(signals.dates) <= FEWEST_SILENCES:
            return 0
        silent = rolling_sum(signals.new == 0, SILENT_STEPS) == SILENT_STEPS
        followed = np.where(silent[:, :-1] & silent[:, -1:], signals.new[:, 1:], np.nan)
        followed[np.isfinite(followed).sum(axis=1) < FEWEST_SILENCES] = 0
        return (quantile(followed[:, None], np.array(levels)[:, None]) * (np.array(levels) > 0.9))[:, None]

    def _with_branches(self, levels: tuple[float, ...]) -> Array:
        """One for each reading of doubtful data."""
        counts = np.maximum(self.spread.quantiles(levels), self._after_silence(levels))
        anomalies = self.nowcast.anomalies
        # Either reading goes on to rise and fall with the median.
        week = self.predictors.signals.week
        means = rolling_mean(np.maximum(self.median, 0), week) + 1
        course = np.where(np.arange(means.shape[1]) < week, 1, means / means[:, :week][:, -1:])
        for chance, level in ((anomalies.chance, anomalies.expected), (anomalies.real, anomalies.reported)):
            centre = level[:, None] * course * self._spans
            if self.predictors.signals.cumulative:
                # A total that has stalled by a fault catches up.
                centre = centre + (np.maximum(level - anomalies.reported, 0) * anomalies.steps)[:, None]
            Branch(chance, centre, np.minimum(self.spread.deviation, 1)).widen(counts, levels)
        return counts


def nowcast_quantiles(nowcast: Nowcast, series: Series, levels: tuple[float, ...]) -> Array:
    """Regions by dates by levels, in the series' kind and unit, for the nowcast's last `steps`."""
    recent = np.s_[:, -nowcast.steps :]
    new, reported, anomalies = nowcast.new[recent], series.repaired.new[recent], nowcast.anomalies
    scores = REVISION_SCALE * stdtrit(REVISION_DEGREES, levels)
    logs = np.log1p(new)[..., None] + np.sqrt(nowcast.variance[recent])[..., None] * scores
    if series.cumulative:
        late = np.maximum(np.expm1(logs) - (new - nowcast.unreported[recent])[..., None], -reported[..., None])
        return np.maximum.accumulate(series.repaired.total[recent][..., None] + np.nancumsum(late, axis=1), axis=1)

    counts = np.expm1(logs)
    for chance, level in ((anomalies.chance, anomalies.expected[:, None]), (anomalies.real, reported)):
        Branch(chance, level + 0 * new, np.full(new.shape, 1e-9)).widen(counts, levels)
    return np.where(nowcast.anomalous[recent][..., None], counts, np.expm1(logs))
