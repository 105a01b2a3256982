"""What the pretrained model has missed on the data in hand, in weeks like this one. With none it corrects nothing.

What all regions missed together is a Gaussian process with one row a week, since all live through the same week.
Trees, which see a row for each region, would take that week for many. A ridge regression adds each region's own part.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from features.hindcast import Hindcast
from features.season import YEAR
from features.windows import Array

STATE_SCALES = {"growth_2": 1, "growth_6": 2.4, "height": 3, "burden": 3, "past_record": 3}
"""How far apart two weeks can be on each shared feature and still be alike."""
SEASON_DAYS = 60
"""How far apart in the year two weeks can be and still count as the same season."""
HOLIDAY_DAYS = 20
"""The reach of an effect that belongs to a date, whatever the epidemic's state."""
WILD_ERROR = 1.2
RIDGE_PENALTY, RIDGE_SHARE, MOST_WEEKS = 30, 0.8, 1200
TRUSTED_WEEKS, TRUSTED_ROWS = 250, 1000
"""With fewer, the correction is shrunk: a season or two say little of the next."""


class Weeks(NamedTuple):
    states: Array
    errors: Array
    """Weeks by steps, in logs, and averaged over regions."""


def states_of(hindcast: Hindcast, pretrained: Array) -> Array:
    """For each week: its day of the year, the `pretrained` trees' mean correction, the last error, and its state."""
    made = hindcast.ahead(1)
    first = hindcast.days(0)[0], pretrained, made.distances["shared"]["shared_last_error"][0]
    scaled = [made.state["shared"][f"shared_{name}"][0] / scale for name, scale in STATE_SCALES.items()]
    return np.nan_to_num(np.column_stack(np.broadcast_arrays(*first, *scaled))).astype(np.float32)


def analogue(now: Array, past: Sequence[Weeks], noise: float) -> Array:
    """The error to expect at each step from a week whose state is `now`. The first of the `past` is preferred."""
    errors = np.concatenate([weeks.errors[::-1] for weeks in past])[:MOST_WEEKS]
    states = np.concatenate([weeks.states[::-1] for weeks in past])[:MOST_WEEKS]
    known = np.isfinite(errors).any(axis=1)
    errors, states = np.nan_to_num(errors[known]), states[known]
    # An outbreak's first weeks miss wildly, and would otherwise be all that is learnt from them.
    wildness = np.abs(errors / np.sqrt(np.arange(1, errors.shape[1] + 1))).max(axis=1) / WILD_ERROR
    kernel = _kernel(states, states)
    kernel[np.diag_indices_from(kernel)] += noise * (1 + wildness**4)
    weights = cho_solve(cho_factor(kernel.T, overwrite_a=True), _kernel(states, now[None]))[:, 0]
    return np.tanh(len(errors) / TRUSTED_WEEKS) * weights @ errors


def ridge(rows: Array, errors: Array, weights: Array) -> Array:
    """The slopes of the errors on the rows. Errors count in proportion to their size, as suits a median."""
    roots = np.sqrt(weights / np.maximum(np.abs(errors), 1), dtype=rows.dtype)
    rows, errors = rows * roots[:, None], errors.astype(rows.dtype) * roots
    slopes = np.linalg.solve(rows.T @ rows + RIDGE_PENALTY * np.eye(rows.shape[1]), rows.T @ errors)
    return RIDGE_SHARE * np.tanh(weights.sum() / TRUSTED_ROWS) * slopes


def _kernel(these: Array, those: Array) -> Array:
    """Weeks are alike by their state, the more so in the same season, and by their date alone."""
    (own, rows), (other, columns) = (np.unique(states[:, 0], return_inverse=True) for states in (these, those))
    days = np.abs(np.sin(np.pi / YEAR * (own[:, None] - other))) * (YEAR / np.pi)
    by_day = 1 + np.exp(-((days / SEASON_DAYS) ** 2) / 2), 2 * np.exp(-days / HOLIDAY_DAYS)
    by_season, by_date = (pairs.take(columns, axis=1)[rows] for pairs in by_day)
    linear, these, those = these[:, 1:3] @ those[:, 1:3].T, these[:, 3:], those[:, 3:]
    distance = (these**2).sum(axis=1)[:, None] / 2 + (those**2).sum(axis=1) / 2 - these @ those.T
    return (np.exp(-np.minimum(distance, 30)) + linear) * by_season + by_date
