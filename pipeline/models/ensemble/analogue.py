"""What the weekly trend missed in weeks like this one. With no such weeks it corrects nothing."""

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from features import weekly
from features.season import YEAR
from features.windows import Array, mean_over_regions
from pipeline.models.ensemble.regressions import Hindcast, ridge_slopes
from pipeline.settings.ensemble import EnsembleSettings

STATE_SCALES = {"shared_growth": 0.25, "shared_growth_4w": 0.25, "shared_height": 1.5, "shared_burden": 1.5}
"""How far apart two weeks can be on each feature and still be alike."""
SEASON_DAYS = 60
"""How far apart in the year two weeks can be and still count as the same season."""
HOLIDAY_DAYS = 20
"""The reach of an effect that belongs to a date, whatever the epidemic's state."""
WILD_ERROR = 0.4
MOST_WEEKS = 1600
REGIONAL_FEATURES = ("noise", "slope", "excess", "recent_excess")
REGIONAL_RIDGE, BORROWED_WEIGHT = 10, 0.1


def analogue(now: Hindcast, training: list[Hindcast], settings: EnsembleSettings) -> Array:
    """The error to expect from the last week of `now`, regions by steps. `training` starts with the target's own."""
    loading = now.parts.loading[:, -1:]
    return loading * _shared_error(now, training, settings) + _regional_error(now, training)


def _shared_error(now: Hindcast, training: list[Hindcast], settings: EnsembleSettings) -> Array:
    """A Gaussian process with one row a week, since all regions live through the same week."""
    error = np.concatenate([past.shared_error for past in training])[:MOST_WEEKS]
    known = np.isfinite(error).cumprod(axis=1)
    # With the best-known weeks first, each step's weeks lead the matrix and one factorisation serves all.
    order = np.argsort(-known.sum(axis=1), kind="stable")
    error, states = error[order], np.concatenate([_states(past) for past in training])[order]
    # An outbreak's first weeks miss wildly, and would otherwise be all that is learnt from them.
    wildness = np.nan_to_num(np.fmax.reduce(np.abs(error) / now.step_scale, axis=1)) / WILD_ERROR
    noise = settings.weekly_analogue_noise * (1 + wildness**4)
    kernel = _kernel(states, states, settings)
    kernel[np.diag_indices_from(kernel)] += noise
    root = cholesky(kernel.T, lower=True, overwrite_a=True, check_finite=False)
    to_now = _kernel(states, _states(now)[-1:], settings)
    solved = solve_triangular(root, np.hstack([to_now, np.nan_to_num(error)], dtype=np.float32), lower=True)
    return solved[:, 0] @ (solved[:, 1:] * known[order])


def _states(past: Hindcast) -> Array:
    """For each week, its day of the year and then its scaled features. Single precision is enough, and much quicker."""
    features = weekly.shared(past.parts)
    scaled = (features[name] / scale for name, scale in STATE_SCALES.items())
    return np.vstack([past.parts.dates.day_of_year, *scaled], dtype=np.float32).T


def _kernel(these: Array, those: Array, settings: EnsembleSettings) -> Array:
    """Weeks are alike by their state, the more so in the same season, and by their date alone."""
    # Days apart are measured across the year's circle, once for each possible difference.
    days_apart = (np.sin(np.pi * np.arange(366) / YEAR) * YEAR / np.pi * settings.season).astype(np.float32)
    by_season, by_date = 1 + np.exp(-((days_apart / SEASON_DAYS) ** 2) / 2), 2 * np.exp(-days_apart / HOLIDAY_DAYS)
    days = np.abs(these[:, :1].astype(np.int16) - those[:, 0].astype(np.int16))
    these, those = these[:, 1:], those[:, 1:]
    distance = (these**2).sum(axis=1)[:, None] / 2 + (those**2).sum(axis=1) / 2 - these @ those.T
    return np.exp(-np.minimum(distance, 30)) * by_season[days] + by_date[days]


def _regional_error(now: Hindcast, training: list[Hindcast]) -> Array:
    """A regression of a region's own error on how it differs from the others."""
    evidence = [
        (_differences(past), past.error - past.shared_error, past.weight * (BORROWED_WEIGHT if number else 1))
        for number, past in enumerate(training)
    ]
    return _differences(now)[:, -1] @ ridge_slopes(evidence, now.step_scale, REGIONAL_RIDGE)


def _differences(past: Hindcast) -> Array:
    columns = weekly.recent(past.parts) | weekly.level(past.parts)
    features = np.stack([columns[name] for name in REGIONAL_FEATURES], axis=2)
    return features - mean_over_regions(features, past.weight[..., None])
