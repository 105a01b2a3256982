"""Jason Smith's dynamic information equilibrium model: shocks, then a return to a steady rate of decay."""

import numpy as np

from features import Signals
from features.windows import Array
from pipeline.data.panel import Panel
from pipeline.models.base import Task
from pipeline.models.diem.curve import Trace
from pipeline.models.diem.following import find_lead, followed
from pipeline.models.diem.region import fit_curve, traces_of
from pipeline.models.smooth import NoFit, SmoothModel


class Diem(SmoothModel):
    name = "diem"

    def paths(self, signals: Signals, panel: Panel, task: Task) -> list[Array | NoFit]:
        lead = find_lead(signals, panel.trainable)
        if lead is None:
            return [_path(trace, task.horizon) for trace in traces_of(signals)]
        leader = signals.of_other(lead.target)
        leading = [_path(trace, task.horizon) for trace in traces_of(leader)]
        held = np.tile(leader.level[:, -1:], task.horizon)
        ahead = np.array([flat if isinstance(path, NoFit) else path for path, flat in zip(leading, held, strict=True)])
        following = followed(signals, lead, ahead, panel.trainable.any(axis=1))
        return [
            path if np.isfinite(path).all() else _path(trace, task.horizon)
            for path, trace in zip(following, traces_of(signals), strict=True)
        ]


def _path(trace: Trace, horizon: int) -> Array | NoFit:
    """The curve's shape, from the level of the last week seen."""
    try:
        curve = fit_curve(trace)
    except NoFit as reason:
        return reason
    step = 7 / trace.week
    middles = np.arange(1, horizon + 1) * step - (step - 1) / 2
    return np.maximum(np.expm1(trace.logs[-1] + curve.at(middles) - curve.at(trace.days[-1:])), 0) / trace.week
