"""PolicyLab's county model: R by the renewal equation, and a mixed-effects regression that projects it."""

from features import Signals
from features.windows import Array
from pipeline.data.panel import Panel
from pipeline.models.base import Task
from pipeline.models.rt_mixed.projection import project
from pipeline.models.smooth import NoFit, SmoothModel


class RtMixed(SmoothModel):
    name = "rt-mixed"

    def paths(self, signals: Signals, panel: Panel, task: Task) -> list[Array | NoFit]:
        days = task.horizon * signals.step
        try:
            daily = project(signals, panel, self.settings, days).counts[:, -days:]
        except NoFit as reason:
            return [reason] * len(panel.regions)
        return list(daily.reshape(len(daily), task.horizon, -1).sum(axis=2))
