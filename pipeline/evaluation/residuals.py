"""Sets a scored run's models side by side, region by region."""

import numpy as np
import pandas as pd

from pipeline.data.reading.regions import by_series
from pipeline.data.spec import TargetSpec
from pipeline.evaluation.quantiles import CELL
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
    tables = {name: by_series(table) for name, table in run.tables.items()}
    specs = {target: TargetSpec(**spec) for target, spec in run.record["targets"].items()}
    sums = _new_counts(tables, run.record["baseline"], [target for target, spec in specs.items() if spec.cumulative])
    unit = sums["target"].map({target: spec.unit for target, spec in specs.items()})
    sums["residual"] = np.log((sums["value"] + unit) / (sums["truth"] + unit))
    sums["size"] = sums[["value", "truth"]].max(axis=1) / unit
    by_model = sums.pivot_table("residual", SERIES, "model", sort=False).rename_axis(columns=None)
    sizes = sums.pivot_table("size", SERIES, "model", sort=False)
    outlying = (by_model.abs() > np.log(OUTLYING_FACTOR)) & (sizes >= FEWEST_COUNTS)
    judged = [model for model in by_model if model != "baseline"] or ["baseline"]
    table = by_model.round(3).assign(count=sums.groupby(SERIES)["truth"].mean(), outlier=outlying[judged].any(axis=1))
    table = table.reset_index().merge(tables["regions"], on="region")
    table = table.sort_values(["outlier", "population", "count"], ascending=False, kind="stable", ignore_index=True)
    return table[[*DESCRIBING, *by_model]]


def summary(table: pd.DataFrame) -> pd.DataFrame:
    """A row for each target and model: its median residual and miss, and the share that it got within the factor."""
    long = table.melt("target", table.columns.drop(DESCRIBING), "model", "residual").dropna()
    long = long.assign(miss=long["residual"].abs(), near=long["residual"].abs() <= np.log(OUTLYING_FACTOR))
    figures = {"bias": ("residual", "median"), "miss": ("miss", "median"), "within_2x": ("near", "mean")}
    return long.groupby(["target", "model"], sort=False).agg(**figures).reset_index()


def _new_counts(tables: dict[str, pd.DataFrame], baseline: str, cumulative: list[str]) -> pd.DataFrame:
    """For each model, origin and series, the new counts over the horizon: its median `value`, and the `truth`."""
    rivals, seen = tables.get("rivals", tables["forecasts"][:0]), tables["observations"]
    rows = pd.concat([tables["forecasts"], rivals[rivals["model"] == baseline]]).query("quantile == 0.5")
    cells = rows.drop_duplicates(["model", *CELL]).merge(tables["truth"], on=CELL).sort_values("date", kind="stable")
    grouped = cells.groupby(["model", "origin", *SERIES], sort=False)[["value", "truth"]]
    if (known := tables.get("known")) is None:
        known = pd.concat(seen[seen["date"] < origin].assign(origin=origin) for origin in cells["origin"].unique())
    # A running total's new counts are what it added to its last value, as published by the origin.
    start = known.sort_values("date").groupby(["origin", *SERIES])["value"].last()
    added = (last := grouped.last()).sub(start.reindex(last.index.droplevel("model")).to_numpy(), axis=0)
    is_total = pd.Series(last.index.isin(cumulative, "target"), last.index)
    return grouped.sum().mask(is_total, added, axis=0).clip(lower=0).reset_index()
