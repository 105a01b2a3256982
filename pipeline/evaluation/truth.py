"""What forecasts are scored against: a table of `origin, region, target, date, truth, signed, horizon`."""

from collections.abc import Collection

import pandas as pd

from pipeline.data.cadence import shifted, steps_between
from pipeline.data.dataset import Dataset
from pipeline.data.panel import Panel
from pipeline.evaluation.quantiles import CELL
from pipeline.forecasting.tables import observed, observed_sums
from pipeline.messages import UserError, some


def as_truth(outcomes: pd.DataFrame, dataset: Dataset, first_horizon: int = 1) -> pd.DataFrame:
    """From cells and their `value`. The steps past each origin are numbered from `first_horizon`."""
    truth = outcomes[[*CELL, "value"]].dropna(ignore_index=True).rename(columns={"value": "truth"})
    held = set(truth["target"].unique()).intersection(dataset.archive.targets)
    signed = truth["target"].isin([target for target in held if dataset.spec(target).signed])
    steps = steps_between(truth["origin"], truth["date"], dataset.step)
    return truth.assign(signed=signed, horizon=steps + first_horizon)


def sums_in(cells: pd.DataFrame, dataset: Dataset, newest: Panel, targets: Collection[str]) -> list[pd.DataFrame]:
    """For each origin, the cells' values of the sums that the data lacks. Without a `region`, those of every sum."""
    return [
        own.merge(observed_sums(newest, Panel.as_of(dataset, origin), targets))
        for origin, own in cells.groupby("origin")
    ]


def truth_in(
    dataset: Dataset, forecasts: pd.DataFrame, day: pd.Timestamp | None = None, first: int = 1
) -> pd.DataFrame:
    """What was known by that day of the forecasts' cells, sums included, less the periods still being reported."""
    cells, panel = forecasts[CELL].drop_duplicates(), Panel.as_of(dataset, day)
    asked = list(cells["target"].unique())
    if not (targets := [target for target in panel.targets if target in asked]):
        raise UserError(f"The forecasts are of {some(asked)}, and the data of {some(panel.targets)}.")
    last_complete = shifted(panel.dates[-1], -dataset.incomplete, panel.step)
    cells = cells[cells["target"].isin(targets) & (cells["date"] <= last_complete)]
    sums = sums_in(cells[~cells["region"].isin(panel.regions)], dataset, panel, targets)
    return as_truth(pd.concat([cells.merge(observed(panel, targets)), *sums]), panel.known, first)
