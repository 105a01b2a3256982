"""What all regions' forecasts missed together in weeks like this one. With no such weeks it corrects nothing.

It is a Gaussian process with one row a week, since all regions live through the same week. Trees, which see a row
for each region, would take that week for many.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from features.hindcast import Hindcast
from features.season import YEAR
from features.windows import Array

STATE_SCALES = {"shared_growth_2": 1, "shared_growth_6": 2.4, "shared_height": 3, "shared_burden": 3}
"""How far apart two weeks can be on each feature and still be alike."""
SEASON_DAYS = 60
"""How far apart in the year two weeks can be and still count as the same season."""
HOLIDAY_DAYS = 20
"""The reach of an effect that belongs to a date, whatever the epidemic's state."""
TREES_VARIANCE = 3
"""The prior variance of the share by which the pretrained trees overdo their correction here."""
WILD_ERROR = 0.7
MOST_WEEKS = 1200


class Weeks(NamedTuple):
    states: Array
    errors: Array
    """Weeks by steps, in logs, and averaged over regions."""


def states_of(hindcast: Hindcast, pretrained: Array) -> Array:
    """For each week: its day of the year, the `pretrained` trees' mean correction, and its scaled features."""
    state = hindcast.ahead(1).state
    scaled = [state["shared"][name][0] / scale for name, scale in STATE_SCALES.items()]
    return np.nan_to_num(np.column_stack(np.broadcast_arrays(state["season"]["days"][0], pretrained, *scaled)))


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
    return np.linalg.solve(kernel, _kernel(states, now[None]))[:, 0] @ errors


def _kernel(these: Array, those: Array) -> Array:
    """Weeks are alike by their state, the more so in the same season, and by their date alone."""
    these, those = these.astype(np.float32), those.astype(np.float32)
    days = np.abs(np.sin(np.pi / YEAR * (these[:, :1] - those[:, 0]))) * (YEAR / np.pi)
    by_season, by_date = 1 + np.exp(-((days / SEASON_DAYS) ** 2) / 2), 2 * np.exp(-days / HOLIDAY_DAYS)
    by_trees, these, those = TREES_VARIANCE * np.outer(these[:, 1], those[:, 1]), these[:, 2:], those[:, 2:]
    distance = (these**2).sum(axis=1)[:, None] / 2 + (those**2).sum(axis=1) / 2 - these @ those.T
    return (np.exp(-np.minimum(distance, 30)) + by_trees) * by_season + by_date
