"""Models that forecast a smooth path of new counts, and may fail to in some regions."""

from abc import abstractmethod

import numpy as np

from features import Signals
from features.trend import weekday_pattern
from features.windows import Array, rolling_mean
from pipeline.data.cadence import MONTHLY
from pipeline.data.panel import Panel
from pipeline.messages import UserError
from pipeline.models.base import PointForecast, PointModel, Task
from pipeline.uncertainty.nowcast import revised_signals

HALF_WEEK = 3
"""Days from the middle of a week to its end."""


class NoFit(Exception):
    """Why a model cannot describe a region, in words that complete "it got the baseline:"."""


def require_incidence(panel: Panel, target: str, who: str) -> None:
    """Refuses what a model of transmission cannot describe."""
    if panel.step == MONTHLY:
        raise UserError(
            f"{who} follows an outbreak week by week, so it needs daily or weekly data. "
            "For monthly data, forecast with the default model, a booster or arima."
        )
    if (spec := panel.series[target].spec).signed:
        raise UserError(f"{who} describes infections, but '{target}' holds {spec}. The default model takes those.")


class SmoothModel(PointModel):
    models_transmission = True

    @abstractmethod
    def paths(self, signals: Signals, panel: Panel, task: Task) -> list[Array | NoFit]:
        """For each region, its new counts at each step ahead with no weekday pattern, or why there are none."""

    def point_forecast(self, panel: Panel, task: Task) -> PointForecast:
        if self.models_transmission:
            require_incidence(panel, task.target, self.name)
        signals = revised_signals(panel, task.target)
        paths, fallbacks = np.zeros((len(panel.regions), task.horizon)), {}
        for row, path in enumerate(self.paths(signals, panel, task)):
            if isinstance(path, NoFit):
                fallbacks[panel.regions[row]] = str(path)
            elif not np.isfinite(path).all():
                fallbacks[panel.regions[row]] = "the fit diverged"
            else:
                paths[row] = np.maximum(path, 0)
        fitted = signals.outcomes_of(paths * weekday_pattern(signals, task.horizon))
        # The baseline's rule, but on repaired counts, so that a backlog is not carried forward.
        last_week = np.nan_to_num(panel.signals(task.target).level[:, -1:])
        failed = panel.regions.isin(fallbacks)[:, None]
        return PointForecast(np.where(failed, last_week, fitted), fallbacks=fallbacks)


def whole_week_means(new: Array, week: int) -> Array:
    """The mean count a step over the week that ends at each date. A part week would carry the weekday pattern."""
    means = rolling_mean(new, week).copy()
    means[:, : week - 1] = np.nan
    return means
