"""The forecast to beat: last week, carried forward."""

import numpy as np

from features.windows import Array, carry_forward, rolling_mean, shift
from pipeline.data.cadence import steps_a_week
from pipeline.data.panel import Panel
from pipeline.models.base import PointForecast, PointModel, Task


class Baseline(PointModel):
    name = "baseline"
    plain = True

    def point_forecast(self, panel: Panel, task: Task) -> PointForecast:
        return PointForecast(last_week_carried_forward(panel, task))


def last_week_carried_forward(panel: Panel, task: Task) -> Array:
    """From the values as reported, without repairs, so that it is the yardstick that everyone else uses."""
    series, week = panel.series[task.target], steps_a_week(panel.step)
    if series.cumulative:
        totals = series.spec.continued(series.reported, panel.dates) if series.spec.restart else series.reported
        level = carry_forward((totals - shift(totals, week)) / week)[:, -1] / series.unit
    else:
        level = series.spec.transform(carry_forward(rolling_mean(series.reported, week))[:, -1])
    level = np.where(np.isnan(level), panel.signals(task.target).level[:, -1], level)
    return np.tile(np.maximum(np.nan_to_num(level), 0)[:, None], task.horizon)
