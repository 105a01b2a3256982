"""What the weekly trend missed in weeks like this one. With no such weeks it corrects nothing."""

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.spatial.distance import cdist

from features import weekly
from features.season import YEAR
from features.windows import Array, mean_over_regions
from pipeline.models.ensemble.regressions import Hindcast, ridge_slopes
from pipeline.settings.models import EnsembleSettings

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
    return _shared_error(now, training, settings) + _regional_error(now, training)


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
    root, _ = cho_factor(_kernel(states, states, settings) + np.diag(noise))
    to_now = _kernel(_states(now)[-1:], states, settings)[0]
    return np.array(
        [
            to_now[:count] @ cho_solve((root[:count, :count], False), error[:count, step]) if count else 0.0
            for step, count in enumerate(known.sum(axis=0))
        ]
    )


def _states(past: Hindcast) -> Array:
    """For each week, its place on the year's circle in days, then its scaled features."""
    angle = 2 * np.pi * weekly.season(past.parts)["from_new_year"] / YEAR
    features = weekly.shared(past.parts)
    on_circle = np.vstack([np.sin(angle), np.cos(angle)]) * YEAR / (2 * np.pi)
    return np.vstack([on_circle, *(features[name] / scale for name, scale in STATE_SCALES.items())]).T


def _kernel(these: Array, those: Array, settings: EnsembleSettings) -> Array:
    """Weeks are alike by their state, the more so in the same season, and by their date alone."""
    days_apart = cdist(these[:, :2], those[:, :2]) * settings.season
    alike = np.exp(-cdist(these[:, 2:], those[:, 2:], "sqeuclidean") / 2)
    same_season = np.exp(-((days_apart / SEASON_DAYS) ** 2) / 2)
    return alike * (1 + same_season) + 2 * np.exp(-days_apart / HOLIDAY_DAYS)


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
