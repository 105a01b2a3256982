"""Runs one model on one target."""

import sys
from dataclasses import replace
from functools import lru_cache

import numpy as np
from threadpoolctl import ThreadpoolController

from features.matrix import LookAheadError
from features.windows import Array
from pipeline import limits
from pipeline.data.panel import Panel, Series
from pipeline.forecasting.forecast import Forecast
from pipeline.messages import UserError
from pipeline.models import Model, Prediction, Task
from pipeline.uncertainty.nowcast import complete_part

BYTES_A_ROW = 150


def forecast_target(
    model: Model, panel: Panel, target: str, horizon: int, levels: tuple[float, ...], threads: int
) -> Forecast:
    panel = panel.on(target)
    if panel.is_empty:
        raise UserError(f"No values of '{target}' were published by {panel.origin.date()}.")
    reported, panel = panel, complete_part(panel)
    task = Task(target, horizon + panel.steps_missed, levels, threads)
    fix = f"The data ends on {panel.dates[-1].date()}; lower --horizon or move the origin."
    limits.refuse_past(limits.MAX_HORIZON_DAYS, task.horizon * panel.step, "Days to forecast", fix)
    rows = len(panel.regions) * task.horizon * len(levels)
    fix = "Lower --horizon or use fewer quantiles."
    limits.refuse_past(limits.MAX_FORECAST_ROWS, rows, "Forecast rows", fix)
    limits.refuse_past_memory(rows * BYTES_A_ROW, f"A forecast of {rows:,} rows", fix)
    # Threaded linear algebra would fight the workers for cores, and round differently at each --jobs.
    try:
        with _thread_pools(len(sys.modules)).limit(limits=1):
            prediction = model.predict(panel, task)
    except LookAheadError as error:
        raise UserError(f"{model.name}: {error}") from None
    if not np.isfinite(prediction.quantiles).all():
        raise ValueError(f"{model.name} returned missing or infinite values for '{target}'")
    if panel is not reported:
        prediction = _at_least(reported.series[target], prediction, panel, task)
    return Forecast.of(panel, task, prediction, model.settings.seed)


@lru_cache(maxsize=1)
def _thread_pools(modules_loaded: int) -> ThreadpoolController:
    """The search for them is slow, and only an import can add one."""
    return ThreadpoolController()


def _at_least(reported: Series, prediction: Prediction, panel: Panel, task: Task) -> Prediction:
    """Incomplete periods can only grow. Where they are already above the median, the whole forecast rises with them."""
    signals, spec = panel.signals(task.target), panel.series[task.target].spec
    so_far = np.nan_to_num(spec.transform(reported.spec.inverse(reported.repaired.new[:, len(panel.dates) :])))
    known = so_far.shape[1]
    least = signals.outcomes_of(np.pad(np.maximum(so_far, 0), [(0, 0), (0, task.horizon - known)]))
    medians = prediction.quantiles[:, :known, task.levels.index(0.5)]
    rise = np.maximum((least[:, :known].sum(axis=1) + 1) / (medians.sum(axis=1) + 1), 1)

    def quantiles_at(levels: tuple[float, ...]) -> Array:
        return np.maximum(prediction.at(task.levels, levels) * rise[:, None, None], least[..., None])

    return replace(prediction, quantiles=quantiles_at(task.levels), quantiles_at=quantiles_at)
