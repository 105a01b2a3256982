"""The distribution around a median, in log(1 + count).

Its two halves differ. The upper one allows that a rise goes further, and that a young outbreak keeps growing. The
lower one has a long tail where counts are noisy. Where the newest data is in doubt, each reading of it gets a branch.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri, stdtrit

from features import Signals
from features.windows import Array, mean_over_regions, ratio, shift
from pipeline.data.panel import Series
from pipeline.uncertainty.errors import LARGEST_PRIOR, ErrorSizes, PastForecast
from pipeline.uncertainty.nowcast import Nowcast

LOWER, UPPER, NOISY_UPPER = 0.79, 0.85, 0.28
"""Each half's size near the median, as a multiple of the errors', and the upper's extra where counting noise rules."""
LOWER_TAIL, NOISY_LOWER_TAIL = 0.03, 0.28
"""The lower half stretches by this share of the squared normal score, and by more where counting noise rules."""
SHARE_OF_RISE, SHARE_OF_FALL = 0.43, 0.2
"""A change that is forecast may go this much further."""
NEAR_DISAGREEMENT, FAR_DISAGREEMENT = 0.1, 0.7
"""The share of its distance from the best simple forecast by which a median may be off, at short and long horizons."""
OUTBREAK, SEEDING, OUTBREAK_WEEKS, OUTBREAK_TAIL = 0.5, 100, 4, 1.5
"""The size of a young outbreak's further growth, the count that could come from nothing, how long, and how rarely."""
LARGEST_LOG_ERROR = 8
LARGEST_BRANCH = 0.4
SMALL_COUNT = 20
REVISION_DEGREES, REVISION_SCALE = 3, 0.8
"""Most revisions are small and a few are large, so the nowcast's errors follow Student's t."""


@dataclass(frozen=True)
class Branch:
    """An outcome far from the median, which takes over one tail."""

    chance: Array
    centre: Array
    size: Array

    def added_to(self, logs: Array, levels: tuple[float, ...]) -> Array:
        rows = np.flatnonzero(self.chance)
        chance = np.minimum(self.chance[rows, None, None], LARGEST_BRANCH)
        centre, size = self.centre[rows, :, None], self.size[rows, :, None]
        low, high = (ndtri(np.minimum(tail / chance, 1)) for tail in (np.array(levels), 1 - np.array(levels)))
        logs = logs.copy()
        logs[rows] = np.maximum(np.minimum(logs[rows], centre + size * low), centre - size * high)
        return logs


@dataclass(frozen=True)
class Distribution:
    """Arrays are regions by horizons."""

    centre: Array
    lower: Array
    lower_tail: Array
    upper: Array
    outbreak: Array
    branches: list[Branch]
    spans: Array
    whole: bool
    """Whether outcomes are whole numbers."""
    errors: Array

    @classmethod
    def around(
        cls, median: Array, past: list[PastForecast], sizes: ErrorSizes, nowcast: Nowcast, whole: bool
    ) -> "Distribution":
        signals, doubts = sizes.signals, nowcast.doubts
        counts = np.maximum(median, 0) * sizes.spans
        centre, errors = np.log1p(counts), sizes.past_errors(past)
        expected = sizes.expected(counts, past, errors)
        distrust = FAR_DISAGREEMENT + (NEAR_DISAGREEMENT - FAR_DISAGREEMENT) * sizes.recency
        variance = expected**2 + (distrust * (centre - sizes.simple_forecast)) ** 2
        if signals.cumulative:
            variance += np.nansum(nowcast.variance * nowcast.new**2, axis=1, keepdims=True) / (counts + 1) ** 2
        change = sizes.recency * (centre - np.log1p(np.nan_to_num(signals.level[:, -1:]) * sizes.pattern))
        noisy = sizes.noise(counts) / sizes.prior(counts, sizes.weeks) ** 2

        def branch(chance: Array, level: Array) -> Branch:
            counts = level[:, None] * sizes.pattern
            if signals.cumulative:
                # A total that has stalled by a fault catches up.
                counts = counts + (np.maximum(level - doubts.reported, 0) * doubts.steps)[:, None]
            return Branch(chance, np.log1p(counts), np.clip(expected, sizes.prior(counts, sizes.weeks), LARGEST_PRIOR))

        return cls(
            centre,
            np.hypot(LOWER * np.sqrt(variance), SHARE_OF_FALL * np.minimum(change, 0)),
            LOWER_TAIL + NOISY_LOWER_TAIL * noisy,
            np.hypot((UPPER + NOISY_UPPER * noisy) * np.sqrt(variance), SHARE_OF_RISE * np.maximum(change, 0)),
            _young_growth(signals) * np.sqrt(np.minimum(sizes.weeks, OUTBREAK_WEEKS) * (1 + SEEDING / (counts + 10))),
            [branch(doubts.chance, doubts.expected), branch(doubts.real, doubts.reported)],
            sizes.spans,
            whole,
            errors,
        )

    def quantiles(self, levels: tuple[float, ...]) -> Array:
        """Regions by horizons by levels, in the terms of `Signals.outcome`."""
        scores = ndtri(levels)
        down = self.lower[..., None] * scores * (1 + self.lower_tail[..., None] * scores**2)
        up = np.hypot(self.upper[..., None] * scores, self.outbreak[..., None] * np.abs(scores) ** OUTBREAK_TAIL)
        logs = self.centre[..., None] + np.where(scores > 0, np.minimum(up, LARGEST_LOG_ERROR), down)
        for branch in self.branches:
            logs = branch.added_to(logs, levels)
        counts = np.expm1(logs)
        return (small_counts_rounded(counts) if self.whole else counts) / self.spans[:, None]


def nowcast_quantiles(nowcast: Nowcast, series: Series, levels: tuple[float, ...]) -> Array:
    """Regions by dates by levels, in the series' kind and unit, for the nowcast's last `steps`."""
    recent = np.s_[:, -nowcast.steps :]
    new, reported, doubts = nowcast.new[recent], series.repaired.new[recent], nowcast.doubts
    scores = REVISION_SCALE * stdtrit(REVISION_DEGREES, levels)
    logs = np.log1p(new)[..., None] + np.sqrt(nowcast.variance[recent])[..., None] * scores
    if series.cumulative:
        late = np.maximum(np.expm1(logs) - (new - nowcast.unreported[recent])[..., None], -reported[..., None])
        return np.maximum.accumulate(series.repaired.total[recent][..., None] + np.nancumsum(late, axis=1), axis=1)

    as_read = logs
    for chance, counts in ((doubts.chance, doubts.expected[:, None]), (doubts.real, reported)):
        logs = Branch(chance, np.log1p(counts) + 0 * new, np.full(new.shape, 1e-9)).added_to(logs, levels)
    counts = np.expm1(np.where(nowcast.doubted[recent][..., None], logs, as_read))
    # Reports are only ever added to a period that is called incomplete.
    still_open = np.s_[:, new.shape[1] - nowcast.incomplete :]
    counts[still_open] = np.fmax(counts[still_open], reported[still_open][..., None])
    return counts


def small_counts_rounded(counts: Array) -> Array:
    return np.where(counts < SMALL_COUNT, counts.round(), counts)


def _young_growth(signals: Signals) -> float:
    """Large where most counts so far came in the last two weeks, and last week's growth was beyond chance."""
    week = signals.week
    weekly = week * signals.level[:, -week - 1 :]
    logs, weights = np.log1p(weekly), weekly[:, -1:] / (weekly[:, -1:] + 3)
    growth = mean_over_regions((logs - shift(logs, week))[:, -1:], weights) - np.sqrt(
        2 / (np.nansum(weekly[:, -1]) + 1)
    )
    youth = mean_over_regions(ratio(np.nansum(signals.new[:, -2 * week :], axis=1), signals.total[:, -1]).clip(0, 1))
    return OUTBREAK * float(np.nan_to_num(youth * np.sqrt(growth.clip(0, 1))).item())
