"""The forecast: each region's curve carried on, or the curve of a target that leads it, as cases lead deaths."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from features import Signals
from features.pooled import lagged_correlation, leader_of
from features.windows import Array, ratio, shift
from pipeline.data.panel import Panel
from pipeline.models.base import Task
from pipeline.models.diem.curve import fit_curve, traces_of
from pipeline.models.smooth import NoFit, SmoothModel, week_sums

LONGEST_LAG_DAYS = 28
RATIO_WEEKS, RATIO_MEMORY, RATIO_NOISE = 8, 0.7, 0.15
DRIFT_SPREAD = 0.03
"""How far a region's weekly drift usually lies from that of all regions."""


class Diem(SmoothModel):
    name = "diem"

    def path_maker(self, signals: Signals, panel: Panel, task: Task) -> Callable[[int], Array]:
        own = _own_paths(signals, task.horizon)
        if (name := leader_of(signals)) is None:
            return own
        leader = signals.of_other(name)
        ahead, path_of = np.tile(leader.level[:, -1:], task.horizon), _own_paths(leader, task.horizon)
        for row in range(len(ahead)):
            with suppress(NoFit):
                ahead[row] = path_of(row)
        following = _following(signals, leader, ahead, lag_of(signals.training, name))
        return lambda row: following[row] if np.isfinite(following[row]).all() else own(row)


def lag_of(signals: Signals, leader: str) -> int:
    """The steps after which this target's weekly growth is most like the leader's."""
    logs = np.log([week_sums(new, signals.week) + 10 for new in (signals.new, signals.others[leader])])
    own, other = logs - shift(logs, signals.week)
    lags = range(1, min(LONGEST_LAG_DAYS // signals.step, len(signals.dates) // 2) + 1)
    return max(lags, key=lambda lag: lagged_correlation(other, own, lag))


def _following(signals: Signals, leader: Signals, ahead: Array, lag: int) -> Array:
    """The leader's counts, seen and then `ahead`, times a ratio that drifts. Missing where there is no ratio."""
    week, horizon = signals.week, ahead.shape[1]
    sums = np.array([week_sums(signals.new, week), shift(week_sums(leader.new, week), lag)])[..., ::-week]
    seen, lagged = np.where(np.isfinite(sums).all(axis=0), sums, 0)[..., :RATIO_WEEKS]
    weeks = -np.arange(seen.shape[1])
    memory = RATIO_MEMORY**-weeks
    usual = ratio(seen @ memory, lagged @ memory)[:, None]
    expected = np.nan_to_num(usual) * lagged
    weights = memory * expected / (2 + RATIO_NOISE**2 * expected)
    middle = (weights @ weeks / (weights.sum(axis=1) + 1e-9))[:, None]
    pull = (weights * (weeks - middle) * np.log((seen + 0.5) / (expected + 0.5))).sum(axis=1)
    precision = (weights * (weeks - middle) ** 2).sum(axis=1)
    # Each region's drift is drawn toward that of all those that a validation split allows.
    allowed = np.isfinite(signals.labels).any(axis=1)
    common = pull @ allowed / (precision @ allowed + DRIFT_SPREAD**-2)
    drift = ((pull + common * DRIFT_SPREAD**-2) / (precision + DRIFT_SPREAD**-2))[:, None]
    # The last half week has no whole week around it yet, so it takes the first forecast.
    centred = np.hstack([leader.level[:, week // 2 :], ahead[:, [0] * (week // 2)], ahead])
    weeks_on = (np.arange(1, horizon + 1) + week // 2) / week - middle
    return usual * np.exp(drift * weeks_on) * shift(centred, lag)[:, -horizon:]


def _own_paths(signals: Signals, horizon: int) -> Callable[[int], Array]:
    """The curve's shape, from the level of the last week seen."""
    middles = signals.step * (len(signals.dates) + np.arange(horizon)) - (signals.step - 1) / 2
    traces = traces_of(signals.new, signals.step)

    def path(row: int) -> Array:
        curve = fit_curve(trace := traces[row])
        return np.maximum(np.expm1(trace.logs[-1] + curve.at(middles) - curve.at(trace.days[-1:])), 0) / trace.week

    return path
