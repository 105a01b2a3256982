"""The default model."""

import numpy as np

from pipeline.data.panel import Panel
from pipeline.models.base import Task
from pipeline.models.baseline import last_week_carried_forward
from pipeline.models.lightgbm import LightGBM
from pipeline.models.point import Centre, PointModel

BOOSTER_SHARE = 0.25


class Ensemble(PointModel):
    name = "ensemble"

    def centre(self, panel: Panel, task: Task) -> Centre:
        flat, boosted = (last_week_carried_forward(panel, task), LightGBM(self.settings).centre(panel, task).median)
        median = np.expm1((1 - BOOSTER_SHARE) * np.log1p(flat) + BOOSTER_SHARE * np.log1p(boosted))
        return Centre(median, {"baseline": flat, "lightgbm": boosted})
