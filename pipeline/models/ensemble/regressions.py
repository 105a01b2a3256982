"""Two linear corrections of the weekly trend: from other targets that move first, and from the series' own past.

Each is fitted on one hindcast's errors, and gives back a function that corrects any hindcast of the same target.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from features import Signals, weekly
from features.weekly import Decomposition
from features.windows import Array, Positions, ewma, lagged, mean_over_regions, shift
from pipeline.models.ensemble.trend import familiarity

TYPICAL_ERROR = 0.15
"""A week ahead, in logs. Larger errors count in proportion to their size, not its square, as suits a median."""
DELAY_WEIGHTS = (0.14, 0.27, 0.27, 0.18, 0.09, 0.04, 0.01)
"""By weeks from a leader's count to the target's: Poisson's, with a mean of two."""
RATIO_MEMORY, RATIO_RIDGE, LARGEST_RATIO_SHARE = 0.3, 10, 0.7
LEAD_MEMORIES = (0.3, 0.7)
"""A target's lead is measured against its last week or two, and against its last month."""
LARGEST_LEAD, LEAD_RIDGE = 1.0, 1

ROWS, PASSES = 6000, 3
REGIONAL_RIDGE, SHARED_RIDGE = 3, 0.1
SHORT_WEEKS = 60
"""A history this short has seen only one phase of an epidemic, and its ridge is ten times as strong."""
PRIOR_WEEKS = 10
SMOOTH, NOISY = 0.47, 0.68
"""Between these values of `noisiness`, the share of the autoregression's correction that is applied rises to 1."""


@dataclass(frozen=True)
class Hindcast:
    """The trend's forecast from every week of a set of series, beside what followed."""

    signals: Signals
    parts: Decomposition
    steps: Positions
    change: Array
    """The change in level that is forecast: regions by weeks by steps."""
    usual: Array | None = None
    """The seasonal pattern, which runs on to the last step."""

    @cached_property
    def outcome(self) -> Array:
        """The change that followed, where it is known."""
        seen = self.parts.seen
        logs = np.where(seen, self.parts.logs, np.nan)
        start = np.where(seen & (seen.cumsum(axis=1) > 1), self.parts.level, np.nan)
        return np.stack([shift(logs, -step) - start for step in self.steps], axis=2)

    @cached_property
    def error(self) -> Array:
        return self.outcome - self.change

    @cached_property
    def shared_error(self) -> Array:
        """Weeks by steps."""
        return mean_over_regions(self.error, self.weight[..., None])[0]

    @property
    def weight(self) -> Array:
        return self.parts.reliability

    @property
    def step_scale(self) -> Array:
        """How errors grow with the step."""
        return self.steps**0.7


Corrector = Callable[[Hindcast], Array]
"""Gives what to add to a hindcast's `change`."""


def fit_leader(training: Hindcast, hindcast: Callable[[Signals], Hindcast]) -> Corrector:
    """Bends the trend toward what other targets have done, as far as that has foretold it before.

    First comes the best forecast as a ratio to another target's delayed counts, as deaths are to cases. What is
    left is regressed on how far each has just moved beyond this one.
    """

    def others_of(own: Hindcast) -> list[Hindcast]:
        return [hindcast(own.signals.of_other(name)) for name in own.signals.others]

    others = others_of(training)
    pulls = np.array([_pull(training, other) for other in others])
    error, scale = np.nan_to_num(training.error), training.step_scale
    weight = training.weight[..., None] * np.isfinite(training.error) / np.maximum(np.abs(error), TYPICAL_ERROR * scale)
    moments, grams = (np.sum(weight / scale * pulls * by, axis=(1, 2, 3)) for by in (error, pulls))
    shares = np.clip(moments / (grams + RATIO_RIDGE), 0, LARGEST_RATIO_SHARE)
    leader = int(np.argmax(shares * moments))
    left = training.error - shares[leader] * pulls[leader]
    slopes = ridge_slopes([(_leads(training, others), left, training.weight)], training.step_scale, LEAD_RIDGE)
    # A target that seems to push this one the other way is following it, not leading it.
    by_target = slopes.reshape(len(others), -1, len(training.steps))
    slopes = (by_target * (by_target.sum(axis=1, keepdims=True) > 0)).reshape(slopes.shape)

    def correct(own: Hindcast) -> Array:
        around = others if own is training else others_of(own)
        return shares[leader] * _pull(own, around[leader]) + _leads(own, around) @ slopes

    return correct


def _pull(own: Hindcast, leader: Hindcast) -> Array:
    """How far the forecast as a ratio to the leader's delayed counts lies from the trend's."""
    counts, both = np.exp(leader.parts.logs), own.parts.seen & leader.parts.seen
    forecast = np.exp(leader.parts.level[..., None] + leader.change)

    def delayed(step: int) -> Array:
        """Weeks that are still to come take the leader's own trend."""
        weeks = [
            lagged(counts, lag - step) if lag >= step else forecast[..., own.steps.searchsorted(step - lag)]
            for lag in range(len(DELAY_WEIGHTS))
        ]
        return np.tensordot(DELAY_WEIGHTS, weeks, 1)

    came, due = (ewma(values * both, RATIO_MEMORY) + 1e-9 for values in (np.exp(own.parts.logs), delayed(0)))
    ahead = np.log(np.stack([delayed(step) * came / due for step in own.steps], axis=2))
    pull = np.clip(ahead - own.parts.level[..., None] - own.change, -LARGEST_LEAD, LARGEST_LEAD)
    return pull * (both * leader.weight)[..., None]


def _leads(own: Hindcast, others: list[Hindcast]) -> Array:
    """Regions by weeks by leads: the gap to each other target, less the usual gap of late."""
    leads = []
    for other in others:
        both, gap = (own.parts.seen & other.parts.seen).astype(float), other.parts.level - own.parts.level
        for memory in LEAD_MEMORIES:
            usual = ewma(gap * both, memory) / (ewma(both, memory) + 1e-9)
            leads.append(np.clip(gap - usual, -LARGEST_LEAD, LARGEST_LEAD) * both * other.weight)
    return np.stack(leads, axis=2)


def fit_autoregression(training: Hindcast, share: float) -> Corrector:
    """Learns how much of a move is noise, how long the rest lasts, and how closely the season is followed.

    It is a median regression for each step, by reweighted least squares. A region's differences from the others
    have a row for each region and week. What all share has, in effect, little more than one a week, and so a
    stronger ridge.
    """
    usable = np.isfinite(training.error[..., 0])
    week_count = max(usable.any(axis=0).sum(), 1)
    every = max(usable.sum() // ROWS, 1)
    regions, weeks = (positions[::every] for positions in np.nonzero(usable))
    shared_ridge = SHARED_RIDGE * (1 + (3 * SHORT_WEEKS / week_count) ** 2) * max(usable.sum() / week_count, 1) ** 0.75
    seen, slopes = _Regressors.of(training), []
    ridge = np.diag(np.where(seen.regional, REGIONAL_RIDGE, shared_ridge))
    for number, step in enumerate(training.steps):
        rows, error = seen.at(number, regions, weeks), training.error[regions, weeks, number]
        weight, error = every * training.weight[regions, weeks] * np.isfinite(error), np.nan_to_num(error)
        fitted = np.zeros(len(ridge))
        for _ in range(PASSES):
            weighted = rows.T * (weight / np.maximum(1, np.abs(error - rows @ fitted) / (TYPICAL_ERROR * step**0.5)))
            fitted = np.linalg.solve(weighted @ rows + ridge, weighted @ error)
        slopes.append(fitted)

    def correct(own: Hindcast) -> Array:
        regressors = seen if own is training else _Regressors.of(own)
        applies = familiarity(np.where(own.parts.seen, own.parts.logs, np.nan))
        return share * applies[..., None] * regressors.times(np.array(slopes))

    return correct


def autoregression_share(training: Hindcast) -> float:
    """The trend suits smooth waves, where a linear fit only blurs it. Noisy series need the autoregression."""
    weeks = len(training.parts.dates)
    # Month by month, a wave is over in a few steps, and no trend lasts.
    noisy = training.signals.step > 7 or np.interp(weekly.noisiness(training.parts), [SMOOTH, NOISY], [0, 1])
    return float(noisy) * weeks / (weeks + PRIOR_WEEKS)


@dataclass(frozen=True)
class _Regressors:
    state: Array
    """Regions by weeks by features."""
    ahead: Array
    """Those that depend on the step: regions by weeks by steps by features."""
    regional: Array
    """For each feature, whether it is a region's difference from the others."""

    @classmethod
    def of(cls, past: Hindcast) -> "_Regressors":
        weights = past.weight * (past.parts.seen + 1e-6)

        def shared(values: Array) -> Array:
            return past.parts.loading[..., None] * np.einsum("rw,rwf->wf", weights / weights.sum(axis=0), values)

        means = np.stack(list(weekly.recent_means(past.parts, past.usual).values()), axis=2)
        width, pooled, change = means.shape[2], shared(means), shared(past.change)
        # Small counts are noisier, so they get slopes of their own.
        small = (1 - past.weight)[..., None]
        regional = np.dstack([means - pooled, means * small, small])
        state = np.dstack([regional, pooled, weekly.roughness(past.parts), np.full(weights.shape, 0.3)])
        seasonal = weekly.seasonal_change(past.parts, past.usual, past.steps)
        ahead = np.stack([seasonal, change, past.change - change], axis=3)
        return cls(state, ahead, np.array([True] * regional.shape[2] + [False] * (width + 4) + [True]))

    def at(self, step: int, regions: Positions, weeks: Positions) -> Array:
        return np.hstack([self.state[regions, weeks], self.ahead[regions, weeks, step]])

    def times(self, slopes: Array) -> Array:
        on_state, on_ahead = np.split(slopes, [self.state.shape[2]], axis=1)
        return self.state @ on_state.T + np.einsum("rwsf,sf->rws", self.ahead, on_ahead)


def ridge_slopes(evidence: Sequence[tuple[Array, Array, Array]], step_scale: Array, penalty: float) -> Array:
    """A ridge regression for each step ahead, in which wild errors count for less: features by steps.

    Each piece of evidence is features, errors at each step, and weights, all by regions and weeks.
    """
    steps, width = len(step_scale), evidence[0][0].shape[2]
    gram, moment = np.tile(penalty * np.eye(width), (steps, 1, 1)), np.zeros((steps, width))
    for features, error, weight in evidence:
        weight = np.nan_to_num(weight[..., None] / np.maximum(1, np.abs(error) / (TYPICAL_ERROR * step_scale)))
        weight = weight.reshape(-1, steps)
        rows = features.reshape(len(weight), width)
        gram += np.array([(rows.T * column) @ rows for column in weight.T])
        moment += (weight * np.nan_to_num(error).reshape(-1, steps)).T @ rows
    return np.linalg.solve(gram, moment[..., None])[..., 0].T
