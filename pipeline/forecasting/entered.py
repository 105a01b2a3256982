"""A forecast made from finished quantiles, such as a blend of entries, so that paths can be drawn through them."""

from dataclasses import replace

import numpy as np
import pandas as pd

from pipeline.data.dataset import Dataset
from pipeline.data.panel import Panel
from pipeline.forecasting.forecast import forecast_target
from pipeline.forecasting.question import Format, Question
from pipeline.models import Model, Prediction, Task
from pipeline.uncertainty.quantiles import interpolated_quantiles


def as_entry(table: pd.DataFrame, asked: Question, dataset: Dataset, seed: int, format: Format) -> pd.DataFrame:
    """One round of one model's forecast table, in a contest's `format`."""
    rows, forecasts = table[table["origin"] == asked.origin], {}
    for target, _ in asked.path_horizons:
        if len(own := rows[rows["target"] == target]):
            panel = Panel.as_of(dataset, asked.origin)
            made = forecast_target(_Entered(own), panel, target, asked.horizon, asked.levels, 1)
            forecasts[target] = replace(made, seed=seed)
    return format(rows, asked, forecasts)


class _Entered(Model):
    """One target's finished quantiles as a model. Dates that it lacks take the nearest, and regions get zeros."""

    name = "entry"

    def __init__(self, rows: pd.DataFrame) -> None:
        super().__init__()
        self.table = rows.pivot(index=["region", "date"], columns="quantile", values="value")

    def predict(self, panel: Panel, task: Task) -> Prediction:
        series = panel.series[task.target]
        table = self.table.reindex(pd.MultiIndex.from_product([panel.regions, panel.dates_ahead(task.horizon)]))
        table = table.groupby(level=0).bfill().groupby(level=0).ffill().fillna(0)
        values = table.to_numpy().reshape(len(panel.regions), task.horizon, -1)
        values = series.spec.transform(values)
        if series.cumulative:
            steps = np.arange(1, task.horizon + 1) + panel.staleness(task.target)[:, None]
            values = (values - series.repaired.total[:, -1, None, None]) / steps[..., None]
        return Prediction(interpolated_quantiles(values, tuple(table.columns), task.levels))
