"""Models that forecast a smooth path of new counts, and may fail to in some regions."""

from abc import abstractmethod
from collections.abc import Callable

import numpy as np

from features import Signals
from features.reporting import last_date, weekday_pattern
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
        fix = "For monthly data, forecast with the default model, a booster or arima."
        raise UserError(f"{who} follows an outbreak week by week, so it needs daily or weekly data. {fix}")
    if (spec := panel.series[target].spec).signed:
        raise UserError(f"{who} describes infections, but '{target}' holds {spec}. The default model takes those.")


class SmoothModel(PointModel):
    models_transmission = True

    @abstractmethod
    def path_maker(self, signals: Signals, panel: Panel, task: Task) -> Callable[[int], Array]:
        """From a region's row, its new counts at each step ahead with no weekday pattern. Either may raise `NoFit`."""

    def point_forecast(self, panel: Panel, task: Task) -> PointForecast:
        if self.models_transmission:
            require_incidence(panel, task.target, self.name)
        signals, fallbacks = revised_signals(panel, task.target), {}
        # The baseline's rule, but on repaired counts, so that a backlog is not carried forward.
        medians = np.tile(np.nan_to_num(panel.signals(task.target).level[:, -1:]), task.horizon)
        try:
            path_of = self.path_maker(signals, panel, task)
        except NoFit as reason:
            return PointForecast(medians, fallbacks=dict.fromkeys(panel.regions, str(reason)))
        for row, pattern in enumerate(weekday_pattern(signals, *last_date(signals), task.horizon)):
            try:
                if not np.isfinite(path := path_of(row) * pattern).all():
                    raise NoFit("the fit diverged")
                medians[row] = signals.outcomes_of(np.maximum(path[None], 0))[0]
            except NoFit as reason:
                fallbacks[panel.regions[row]] = str(reason)
        return PointForecast(medians, fallbacks=fallbacks)


def week_sums(new: Array, week: int) -> Array:
    """The count in the week that ends at each date. A part week would carry the weekday pattern."""
    return np.where(np.arange(new.shape[1]) < week - 1, np.nan, week * rolling_mean(new, week))
