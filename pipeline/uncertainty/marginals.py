"""Quantiles of one region's count on one date, ahead or just past. Newest data that is in doubt adds branches."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri, stdtrit

from features.windows import Array
from pipeline.data.anomalies import ReportingAnomalies
from pipeline.data.panel import Series
from pipeline.uncertainty.nowcast import Nowcast
from pipeline.uncertainty.predictors import Predictors
from pipeline.uncertainty.spread import Spread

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


def forecast_quantiles(
    spread: Spread, predictors: Predictors, doubts: ReportingAnomalies, whole: bool, levels: tuple[float, ...]
) -> Array:
    """Regions by horizons by levels, in the terms of `Signals.outcome`, with a branch for each reading of the data."""
    counts = spread.quantiles(levels)
    for chance, level in ((doubts.chance, doubts.expected), (doubts.real, doubts.reported)):
        centre = level[:, None] * predictors.spans
        if predictors.signals.cumulative:
            # A total that has stalled by a fault catches up.
            centre = centre + (np.maximum(level - doubts.reported, 0) * doubts.steps)[:, None]
        Branch(chance, centre, spread.deviation).widen(counts, levels)
    return (small_counts_rounded(counts) if whole else counts) / predictors.spans[:, None]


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
