"""Simulates a model's errors: how they persist over horizons, and how much of them regions share.

An error, in standard deviations, is the sum of a part common to all regions, a part common to the regions of one
parent, the region's own part, and counting noise. The first three persist, a little more smoothly than a random walk.
Their shares, and how much of them lasts for one step only, are measured on the model's past errors.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from features import Signals
from features.hindcast import STEP_ERROR
from features.windows import Array

PRIOR_COMMON, PRIOR_PARENT, PRIOR_TRANSIENT = 0.65, 0.15, 0.05
"""The shares that are taken where there are no past errors."""
PRIOR_FORECASTS = 3
LARGEST_ERROR = 3
REVISION_CORRELATION = 0.5


@dataclass(frozen=True)
class PathParameters:
    """Errors at horizons g < h, d days apart, correlate as exp(-(fading log(h/g))^smoothness - (d/days)^smoothness)."""

    fading: float = 0.3
    days: float = 140
    smoothness: float = 1.35


FITTED_PATHS = PathParameters()
"""`benchmarks/peaks.py` fits them again."""


@dataclass(frozen=True)
class ErrorProcess:
    signal: Array
    """Regions by horizons: the share of the variance that is not counting noise."""
    parents: NDArray[np.intp]
    step: int
    cumulative: bool
    common: float
    parent: float = PRIOR_PARENT
    transient: float = PRIOR_TRANSIENT
    """The share that lasts for one step only, as a holiday's dip does."""
    parameters: PathParameters = FITTED_PATHS

    @classmethod
    def fitted(cls, median: Array, signal: Array | None, errors: Array | None, signals: Signals) -> "ErrorProcess":
        """`errors` are past forecasts by regions by horizons, each over its expected size, and NaN where unknown."""
        if signal is None:
            counts = np.maximum(median, 0) * [signals.span(step + 1) for step in range(median.shape[1])]
            growth = STEP_ERROR**2 * np.arange(1, median.shape[1] + 1) / signals.week
            signal = growth * counts / (growth * counts + 1) + 1e-6
        parents = np.zeros(len(median), np.intp) if signals.parents is None else signals.parents
        # Errors have more in common than changes have, since those are partly noise.
        prior = min(PRIOR_COMMON, 3 * _correlation_of_changes(signals))
        typical = cls(signal, parents, signals.step, signals.cumulative, prior)
        if errors is None or not np.nansum(np.abs(errors)):
            return typical

        known = np.isfinite(errors)
        errors = np.nan_to_num(errors / np.nanmean(np.abs(errors))).clip(-LARGEST_ERROR, LARGEST_ERROR)
        loadings = (
            np.sqrt(signal[:, np.minimum(np.arange(errors.shape[2]) * signals.week, signal.shape[1] - 1)]) * known
        )
        errors = errors / np.sqrt(np.average(errors**2, weights=loadings**4))
        evidence = known.any(axis=1).mean(axis=1).sum()

        def shrunk(found: float, prior: float, weight: float = evidence) -> float:
            """As roots, since a share near zero is measured more exactly than a large one."""
            found = prior if np.isnan(found) else np.clip(found, 0, 0.98)
            return float(np.average(np.sqrt([found, prior]), weights=[weight, PRIOR_FORECASTS]) ** 2)

        common = shrunk(_correlation_within(np.ones_like(parents), errors, loadings), prior)
        siblings = shrunk(_correlation_within(parents, errors, loadings), common + PRIOR_PARENT * (1 - common))
        transient = (
            np.nan if signals.cumulative or signals.step == 1 else _transient_share(errors, loadings, signals.step)
        )
        transient = shrunk(transient, PRIOR_TRANSIENT, evidence * np.sqrt(median.size))
        return replace(typical, common=common, parent=max(siblings - common, 0), transient=transient)

    def simulate(self, rows: NDArray[np.intp], count: int, seed: int) -> Array:
        """These regions by steps by draws, standard normal. Step 0 is the revision of the newest data."""
        horizon = self.signal.shape[1] + 1

        def draws(*stream: int, steps: int = horizon) -> Array:
            return np.random.default_rng([seed, *stream]).standard_normal((steps, count), np.float32)

        walk, noise = self._mixing
        common = self.common**0.5 * draws(0, 0)
        of_parent = {parent: self.parent**0.5 * draws(1, parent) for parent in set(self.parents[rows]) - {0}}
        errors = np.empty((len(rows), horizon, count), np.float32)
        signal = np.pad(self.signal[rows], [(0, 0), (1, 0)], constant_values=1)[..., None].astype(np.float32)
        for at, row in enumerate(rows):
            own = draws(2, row, steps=2 * horizon)
            own_share = float(1 - self.common - self.parent * (self.parents[row] > 0))
            shocks = common + of_parent.get(self.parents[row], 0) + own_share**0.5 * own[horizon:]
            errors[at] = np.sqrt(signal[at]) * (walk @ shocks) + np.sqrt(1 - signal[at]) * (noise @ own[:horizon])
        return errors

    @cached_property
    def _mixing(self) -> tuple[Array, Array]:
        """Matrices that turn independent shocks into the persistent part and the counting noise."""
        noise = np.eye(self.signal.shape[1])
        persistence = _persistence(len(noise), self.step, self.parameters)
        walk = np.linalg.cholesky((1 - self.transient) * persistence + self.transient * noise)
        parts = (part.cumsum(axis=0) if self.cumulative else part for part in (walk, noise))
        walk, noise = ((part / np.linalg.norm(part, axis=1, keepdims=True)).astype(np.float32) for part in parts)
        walk, noise = (np.pad(part, (1, 0)) for part in (walk, noise))
        walk[0, :2] = (1 - REVISION_CORRELATION**2) ** 0.5, REVISION_CORRELATION
        return walk, noise


def _persistence(horizon: int, step: int, fitted: PathParameters = FITTED_PATHS) -> Array:
    """The correlation between horizons. They are counted from the middle of the last week seen."""
    days = step * np.arange(1, horizon + 1) + max(7 - step, 0) / 2
    near, far = np.minimum.outer(days, days), np.maximum.outer(days, days)
    distances = np.array([fitted.fading * np.log(far / near), (far - near) / fitted.days])
    return np.exp(-(distances**fitted.smoothness).sum(axis=0))


def _correlation_of_changes(signals: Signals) -> float:
    """Between two regions' changes over a fortnight, in the last two years. A short history adds a margin."""
    logs = np.log1p(signals.week * np.maximum(signals.level[:, :: -2 * signals.week][:, :52], 0))
    changes = np.nan_to_num(np.diff(logs))
    sizes = np.linalg.norm(changes, axis=1)
    scores, regions = changes[sizes > 0] / sizes[sizes > 0, None], np.count_nonzero(sizes)
    found = ((scores.sum(axis=0) ** 2).sum() - regions) / (regions * (regions - 1)) if regions > 1 else 1
    return min(max(found, 0) + 1 / logs.shape[1] ** 2, 1)


def _correlation_within(groups: NDArray[np.intp], errors: Array, loadings: Array) -> float:
    """Between two regions of one group, by least squares on all such pairs. Group 0 is no group."""
    members = (groups == np.unique(groups[groups > 0])[:, None]).astype(float)

    def over_pairs(values: Array) -> float:
        return float(((members @ values) ** 2 - members @ values**2).sum())

    return _ratio(over_pairs(errors * loadings), over_pairs(loadings**2))


def _transient_share(errors: Array, loadings: Array, step: int) -> float:
    """From how much less the errors of neighbouring horizons correlate than persistence and counting noise explain."""
    pairs, before, after = loadings[..., 1:] * loadings[..., :-1], errors[..., :-1], errors[..., 1:]
    found = _ratio((pairs * before * after).sum(), (pairs * (before**2 + after**2) / 2).sum())
    expected = _ratio((pairs**2 * np.diag(_persistence(errors.shape[2], step), 1)).sum(), pairs.sum())
    return 1 - _ratio(found, expected)


def _ratio(top: float, bottom: float) -> float:
    return top / bottom if bottom > 1e-9 else np.nan
