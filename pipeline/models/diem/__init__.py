"""Jason Smith's dynamic information equilibrium model: shocks, then a return to a steady rate of decay."""

import numpy as np

from features import Signals
from features.windows import Array
from pipeline.data.panel import Panel
from pipeline.models.base import Task
from pipeline.models.diem.curve import fit_curve
from pipeline.models.diem.following import find_lead, followed
from pipeline.models.diem.trace import Trace, traces_of
from pipeline.models.smooth import NoFit, SmoothModel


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
