"""The forecast: each region's curve carried on, or the curve of a target that leads it, as cases lead deaths."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from features import Signals
from features.windows import Array, shift
from pipeline.data.panel import Panel
from pipeline.models.base import Task
from pipeline.models.diem.curve import Trace, fit_curve, traces_of
from pipeline.models.smooth import NoFit, SmoothModel, whole_week_means

LONGEST_LAG_DAYS = 28
SHORTEST_LAG_DAYS = 3
WEAKEST_LINK = 0.2
"""The least correlation of weekly growth at which one target is taken to lead another."""
RATIO_WEEKS = 8
RATIO_MEMORY = 0.7
RATIO_NOISE = 0.15
DRIFT_SPREAD = 0.03
"""How far a region's weekly drift usually lies from that of all regions."""


@dataclass(frozen=True)
class Lead:
    target: str
    steps: int


def find_lead(signals: Signals, trainable: NDArray[np.bool_]) -> Lead | None:
    """The other target, and the lag, whose weekly growth is most like this one's, if it comes first."""

    def growth(one: Signals) -> Array:
        logs = np.log(whole_week_means(one.new, one.week) * one.week + 10)
        return np.where(trainable, logs - shift(logs, one.week), np.nan)

    def correlation(first: Array, second: Array) -> float:
        both = np.isfinite(first + second)
        if both.sum() < 4 * signals.week:
            return 0.0
        first, second = first[both] - first[both].mean(), second[both] - second[both].mean()
        return first @ second / (np.sqrt((first @ first) * (second @ second)) + 1e-9)

    own, longest = growth(signals), min(LONGEST_LAG_DAYS // signals.step, len(signals.dates) // 2)
    links = {}
    for name in signals.others:
        other = growth(signals.of_other(name))
        by_lag = {steps: correlation(own, shift(other, steps)) for steps in range(-longest, longest + 1)}
        steps = max(by_lag, key=by_lag.__getitem__)
        if steps * signals.step >= SHORTEST_LAG_DAYS and by_lag[steps] >= WEAKEST_LINK:
            links[Lead(name, steps)] = by_lag[steps]
    return max(links, key=links.__getitem__, default=None)


def followed(signals: Signals, lead: Lead, leader_ahead: Array, pooled: NDArray[np.bool_]) -> Array:
    """Counts ahead: the leader's, seen and then forecast, times the ratio. Missing where there is no ratio.

    Each region's drift is drawn towards that of the `pooled` regions.
    """
    week, horizon, leader = signals.week, leader_ahead.shape[1], signals.of_other(lead.target)
    seen = whole_week_means(signals.new, signals.week)[:, ::-week][:, :RATIO_WEEKS] * week
    lagged = shift(whole_week_means(leader.new, leader.week), lead.steps)[:, ::-week][:, :RATIO_WEEKS] * week
    usable = np.isfinite(seen) & (lagged > 0)
    seen, lagged, weeks = np.where(usable, seen, 0), np.where(usable, lagged, 0), -np.arange(seen.shape[1])
    memory = RATIO_MEMORY**-weeks
    usual = (seen @ memory / (lagged @ memory + 1e-9))[:, None]
    expected = usual * lagged
    weights = memory * expected / (2 + RATIO_NOISE**2 * expected)
    residual = np.log((seen + 0.5) / (expected + 0.5))
    middle = (weights @ weeks / (weights.sum(axis=1) + 1e-9))[:, None]
    pull, precision = (weights * (weeks - middle) * residual).sum(axis=1), (weights * (weeks - middle) ** 2).sum(axis=1)
    common = pull[pooled].sum() / (precision[pooled].sum() + DRIFT_SPREAD**-2)
    drift = ((pull + common * DRIFT_SPREAD**-2) / (precision + DRIFT_SPREAD**-2))[:, None]

    ratio = usual * np.exp(drift * ((np.arange(1, horizon + 1) + week // 2) / week - middle))
    # The last half week has no whole week around it yet, so it takes the first forecast.
    centred = np.hstack([leader.level[:, week // 2 :], leader_ahead[:, [0] * (week // 2)], leader_ahead])
    return np.where(usable.any(axis=1, keepdims=True), ratio * shift(centred, lead.steps)[:, -horizon:], np.nan)


class Diem(SmoothModel):
    name = "diem"

    def paths(self, signals: Signals, panel: Panel, task: Task) -> list[Array | NoFit]:
        middles = signals.step * (len(signals.dates) + np.arange(task.horizon)) - (signals.step - 1) / 2
        lead = find_lead(signals, panel.trainable)
        if lead is None:
            return [_path(trace, middles) for trace in traces_of(signals.new, signals.step)]
        leader = signals.of_other(lead.target)
        leading = [_path(trace, middles) for trace in traces_of(leader.new, leader.step)]
        held = np.tile(leader.level[:, -1:], task.horizon)
        ahead = np.array([flat if isinstance(path, NoFit) else path for path, flat in zip(leading, held, strict=True)])
        following = followed(signals, lead, ahead, ~panel.regions.isin(panel.known.held_out))
        return [
            path if np.isfinite(path).all() else _path(trace, middles)
            for path, trace in zip(following, traces_of(signals.new, signals.step), strict=True)
        ]


def _path(trace: Trace, days: Array) -> Array | NoFit:
    """The curve's shape, from the level of the last week seen."""
    try:
        curve = fit_curve(trace)
    except NoFit as reason:
        return reason
    return np.maximum(np.expm1(trace.logs[-1] + curve.at(days) - curve.at(trace.days[-1:])), 0) / trace.week
