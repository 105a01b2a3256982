"""One model's forecast of one target, in the input's own terms."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from features.windows import Array
from pipeline import limits
from pipeline.data.panel import Panel
from pipeline.messages import UserError
from pipeline.models import Model, Prediction, Task

COLUMNS = ["model", "origin", "region", "target", "date", "quantile", "value"]
DECIMALS = 3


@dataclass(frozen=True)
class TargetForecast:
    panel: Panel
    task: Task
    prediction: Prediction
    values: Array
    """Regions by dates by levels."""

    @property
    def dates(self) -> pd.DatetimeIndex:
        return self.panel.dates_ahead(self.task.horizon)[self.panel.steps_missed :]

    @property
    def cumulative(self) -> bool:
        return self.panel.series[self.task.target].cumulative

    @property
    def floor(self) -> Array:
        """The least that each region can come to: its last total, or zero."""
        series = self.panel.series[self.task.target]
        last = series.repaired.total[:, -1] * series.unit
        return last if series.cumulative else np.zeros_like(last)

    def table(
        self, model: str, regions: Sequence[str] | None = None, dates: Sequence[pd.Timestamp] | None = None
    ) -> pd.DataFrame:
        """Rows of the forecast table, for these regions and dates or for all."""
        in_regions = np.ones(len(self.values), bool) if regions is None else self.panel.regions.isin(regions)
        in_dates = np.ones(len(self.dates), bool) if dates is None else self.dates.isin(dates)
        keys = {"region": self.panel.regions[in_regions], "date": self.dates[in_dates], "quantile": self.task.levels}
        table = pd.MultiIndex.from_product(keys.values(), names=list(keys)).to_frame(index=False)
        values = self.values[in_regions][:, in_dates].ravel()
        return table.assign(model=model, origin=self.panel.origin, target=self.task.target, value=values)[COLUMNS]


def forecast_target(
    model: Model, panel: Panel, target: str, horizon: int, levels: tuple[float, ...], threads: int
) -> TargetForecast:
    panel = panel.on(target)
    if panel.is_empty:
        raise UserError(f"No values of '{target}' were published by {panel.origin.date()}.")
    task = Task(target, horizon + panel.steps_missed, levels, threads)
    fix = f"The data ends on {panel.dates[-1].date()}; lower --horizon or move the origin."
    limits.refuse_past(limits.MAX_HORIZON_DAYS, task.horizon * panel.step, "Days to forecast", fix)
    rows = len(panel.regions) * task.horizon * len(levels)
    limits.refuse_past(limits.MAX_FORECAST_ROWS, rows, "Forecast rows", "Lower --horizon or use fewer quantiles.")
    # Threaded linear algebra would fight the workers for cores, and round differently at each --jobs.
    with threadpool_limits(1):
        prediction = model.predict(panel, task)
    if not np.isfinite(prediction.quantiles).all():
        raise ValueError(f"{model.name} returned missing or infinite values for '{target}'")
    values = _in_input_terms(prediction.quantiles, panel, task)
    return TargetForecast(panel, task, prediction, values[:, panel.steps_missed :])


def decimals_for(unit: float) -> int:
    return DECIMALS - int(np.floor(np.log10(unit)))


def _in_input_terms(quantiles: Array, panel: Panel, task: Task) -> Array:
    series = panel.series[task.target]
    rates = np.sort(np.maximum(quantiles, 0), axis=2)
    decimals = decimals_for(series.unit)
    if not series.cumulative:
        return (rates * series.unit).round(decimals)
    # A region that has stopped reporting has also been adding to its total since.
    steps = np.arange(1, task.horizon + 1) + panel.staleness(task.target)[:, None]
    added = np.maximum.accumulate(rates * steps[..., None], axis=1)
    return (series.repaired.total[:, -1] * series.unit)[:, None, None] + (added * series.unit).round(decimals)
