"""Sets a scored run's models side by side, region by region."""

import numpy as np
import pandas as pd

from pipeline.data.reading.regions import by_series
from pipeline.data.spec import TargetSpec
from pipeline.evaluation.scores import CELL
from pipeline.messages import UserError
from pipeline.storage.runs import Run

SERIES = ["region", "target"]
DESCRIBING = ["region", "name", "target", "population", "count", "outlier"]
"""The columns that come before the models'."""
OUTLYING_FACTOR = 2
FEWEST_COUNTS = 20
"""A miss between counts that are both smaller than this is no outlier."""


def residual_table(run: Run) -> pd.DataFrame:
    if "truth" not in run.tables:
        raise UserError("That run was not scored, so it has no residuals. Give the folder of a backtest or a replay.")
    if "group" in run.tables["forecasts"]:
        run = Run(run.record, {name: by_series(table) for name, table in run.tables.items()})
    specs = {target: TargetSpec(**spec) for target, spec in run.record["targets"].items()}
    sums = _new_counts(run, [target for target, spec in specs.items() if spec.cumulative])
    unit = sums["target"].map({target: spec.unit for target, spec in specs.items()})
    sums["residual"] = np.log((sums["value"] + unit) / (sums["truth"] + unit))
    sums["size"] = sums[["value", "truth"]].max(axis=1) / unit
    by_model = sums.pivot_table("residual", SERIES, "model", sort=False).rename_axis(columns=None)
    sizes = sums.pivot_table("size", SERIES, "model", sort=False)
    outlying = (by_model.abs() > np.log(OUTLYING_FACTOR)) & (sizes >= FEWEST_COUNTS)
    judged = [model for model in by_model if model != "baseline"] or ["baseline"]
    table = by_model.round(3).assign(count=sums.groupby(SERIES)["truth"].mean(), outlier=outlying[judged].any(axis=1))
    table = table.reset_index().merge(run.tables["regions"].astype({"region": str}), on="region")
    table = table.sort_values(["outlier", "population", "count"], ascending=False, kind="stable", ignore_index=True)
    return table[[*DESCRIBING, *by_model]]


def summary(table: pd.DataFrame) -> pd.DataFrame:
    """A row for each target and model: its median residual and miss, and the share that it got within the factor."""
    long = table.melt("target", table.columns.drop(DESCRIBING), "model", "residual").dropna()
    long = long.assign(miss=long["residual"].abs(), near=long["residual"].abs() <= np.log(OUTLYING_FACTOR))
    figures = {"bias": ("residual", "median"), "miss": ("miss", "median"), "within_2x": ("near", "mean")}
    return long.groupby(["target", "model"], sort=False).agg(**figures).reset_index()


def _new_counts(run: Run, cumulative: list[str]) -> pd.DataFrame:
    """For each model, origin and series, the new counts over the horizon: its median `value`, and the `truth`."""
    text = dict.fromkeys(SERIES, str)
    rivals = run.tables.get("rivals", run.tables["forecasts"][:0])
    rows = pd.concat([run.tables["forecasts"], rivals[rivals["model"] == run.record["baseline"]]])
    medians = rows[rows["quantile"] == 0.5].astype(text | {"model": str}).drop_duplicates(["model", *CELL])
    cells = medians.merge(run.tables["truth"].astype(text), on=CELL).sort_values("date", kind="stable")
    grouped = cells.groupby(["model", "origin", *SERIES], sort=False)[["value", "truth"]]
    summed, last = grouped.sum().reset_index(), grouped.last().reset_index()
    start = last[["origin", *SERIES]].merge(_last_known(run, last["origin"].unique()).astype(text), how="left")["value"]
    totals = last["target"].isin(cumulative)
    for column in ("value", "truth"):
        summed[column] = summed[column].mask(totals, last[column] - start).clip(lower=0)
    return summed


def _last_known(run: Run, origins: pd.DatetimeIndex) -> pd.DataFrame:
    """Each series' last value before each origin, as published then."""
    known, newest = run.tables.get("known"), run.tables["observations"]
    if known is None:
        known = pd.concat(newest[newest["date"] < origin].assign(origin=origin) for origin in origins)
    return known.sort_values("date").groupby(["origin", *SERIES], as_index=False, observed=True)["value"].last()
