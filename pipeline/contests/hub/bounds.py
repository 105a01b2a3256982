"""Keeps values to a hub's bounds and precision."""

import numpy as np
import pandas as pd

from features.windows import Array
from pipeline.contests.hub.config import HubConfig, ModelTask

PROPORTION_DECIMALS = 6


def bounded(values: Array, populations: Array, task: ModelTask, target: str, kind: str) -> Array:
    """Counts are whole, and stay below the population where that is known."""
    rules, is_proportion = task.outputs[kind].value, task.targets[target].get("target_units") == "proportion"
    values = np.clip(values, rules.get("minimum", 0), rules.get("maximum", 1 if is_proportion else None))
    if task.counts(target):
        return np.fmin(values, populations - 1).round()
    return values.round(0 if rules["type"] == "integer" else PROPORTION_DECIMALS)


def bounded_forecasts(forecasts: pd.DataFrame, config: HubConfig) -> pd.DataFrame:
    values = forecasts["value"].to_numpy(copy=True)
    populations = config.populations.reindex(forecasts["region"]).to_numpy()
    for (origin, target), rows in forecasts.groupby(["origin", "target"]).indices.items():
        if task := config.rounds[origin].quantile_task(target):
            values[rows] = bounded(values[rows], populations[rows], task, target, "quantile")
    return forecasts.assign(value=values)
