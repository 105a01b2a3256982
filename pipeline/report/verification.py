"""Whether what a workbook said came true: its trends, its peaks and its alerts. It is read as it was sent."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from pipeline.contests.base import in_our_spelling
from pipeline.contests.workbook import read_workbook, sheets_of, under_headings
from pipeline.data.cadence import date_grid, shifted, steps_a_week
from pipeline.data.dataset import Dataset
from pipeline.data.spec import TargetSpec
from pipeline.evaluation.backtest import truth_in
from pipeline.forecasting import outlook
from pipeline.forecasting.outlook import PEAK_RANGE, TREND_STEPS, TRENDS
from pipeline.forecasting.usual import few_cases
from pipeline.report.sheet import AT_ANY_TIME, DETAILS, USUAL, WHEN

KEYS = ["region", "target"]
Claims = Iterator[tuple[str, np.ndarray]]
"""What was said, and whether it came true in each series of which it was said and for which the data can tell yet."""


def verified(workbooks: Iterable[Path], dataset: Dataset) -> pd.DataFrame:
    """For each kind of thing `said`: of how many `series`, and the share in which it `happened`."""
    rows = [(words, one) for path in workbooks for words, outcomes in _claims(path, dataset) for one in outcomes]
    outcomes = pd.DataFrame(rows, columns=["said", "outcome"]).groupby("said", sort=False)["outcome"]
    return outcomes.agg(series="size", happened="mean").reset_index()


def _claims(path: Path, dataset: Dataset) -> Claims:
    sheets, cells = sheets_of(path), read_workbook(path)
    model = min(cells["model"].unique(), key=lambda name: name == "baseline")
    if (said := _table(sheets["Summary"], dataset, model)).empty:
        return
    if "Details" in sheets:
        said = said.combine_first(_table(sheets["Details"], dataset, model))
    dated, step = _table(sheets["Forecast"], dataset, model, ["Date"]), dataset.step
    margin = re.search(r"more than ([\d.]+)% above", " ".join(map(str, sheets["Notes"].to_numpy().ravel())))
    # A week before the latest is needed too, for what running totals added.
    dates = date_grid(shifted(cells["date"].min(), -steps_a_week(step) - 1, step), cells["date"].max(), step)
    wanted = said.index.to_frame(index=False).merge(pd.DataFrame({"date": dates}), how="cross")
    for target, truth in truth_in(dataset, wanted.assign(origin=cells["origin"].iloc[0])).groupby("target"):
        values = truth.pivot(index="region", columns="date", values="truth").reindex(columns=dates)
        own, limits = said.xs(target, level="target").reindex(values.index), dated.query("target == @target")
        limits = limits.reindex(columns=["Date", "Threshold"]).pivot_table("Threshold", "region", "Date", "first")
        limits = limits.reindex(index=values.index, columns=dates[steps_a_week(step) + 1 :]).apply(_numbers)
        spec = dataset.spec(str(target)).scaled_to(values.to_numpy())
        yield from _of_target(own, values, limits.to_numpy(), step, spec, float(margin[1]) if margin else 10)


def _of_target(
    said: pd.DataFrame, values: pd.DataFrame, limits: np.ndarray, step: int, spec: TargetSpec, steady_percent: float
) -> Claims:
    """What came is taken as a single path, and judged by the outlook's own rules."""

    def column(name: str) -> pd.Series:
        return said.get(DETAILS.get(name, name), pd.Series(np.nan, said.index))

    horizon, dates = limits.shape[1], pd.DatetimeIndex(values.columns)
    complete = outlook.reported_weeks(values, step, spec).where(values.notna()).to_numpy()
    latest, weeks = np.split(complete[:, -horizon - 1 :, None], [1], axis=1)
    judged, next_week = (weeks[:, [min(steps, horizon) - 1]] for steps in (TREND_STEPS[step], steps_a_week(step)))
    trends, trend = outlook.trend_chances(latest, judged, steady_percent, spec.is_count), column("Trend").astype(str)
    for name in TRENDS:
        yield name, trends[name][(trend.str.lower() == name) & np.isfinite(judged + latest).ravel(), 0] > 0

    is_whole = np.isfinite(weeks).all(axis=(1, 2))
    timing = column(WHEN).astype(str).str.lower().where(is_whole).str
    so_far = _numbers(column("peak_so_far")).fillna(pd.Series(latest.ravel(), said.index)).to_numpy()
    is_past = timing.contains("peaked|past") & ~timing.contains("next")
    yield "the peak is past", (weeks.max(axis=(1, 2)) <= so_far)[is_past]
    beyond = outlook.peak_outside(latest, weeks, step)["peak_beyond"]
    yield "still rising at the horizon", beyond[timing.contains("beyond")] > 0
    peak = outlook.peak(outlook.new_counts(values.to_numpy(), dates, spec)[:, -horizon:, None], dates[-horizon:])
    for what, name, parse in (("size", "peak", pd.to_numeric), ("date", "peak_date", pd.to_datetime)):
        low, high = (parse(column(f"{name}_{end}"), errors="coerce") for end in ("low", "high"))
        is_said = timing.contains("around|within|beyond") & low.notna()
        yield f"the peak's {what}, in its {PEAK_RANGE:.0%} range", ((low <= peak[name]) & (high >= peak[name]))[is_said]

    above = next_week.ravel() > np.maximum(_numbers(column(USUAL)).to_numpy(), few_cases(spec))
    passed = (values.to_numpy()[:, -horizon:] > limits).any(axis=1)
    for what, chances, happened in (
        ("above usual", _numbers(column("above_usual")).where(np.isfinite(next_week.ravel())), above),
        ("above the threshold", _numbers(column(AT_ANY_TIME)).where(is_whole), passed),
    ):
        yield what, happened[chances > 0.5]
        yield f"not {what}", ~happened[chances <= 0.5]


def _numbers(cells: pd.Series) -> pd.Series:
    return pd.to_numeric(cells, errors="coerce").astype(float)


def _table(cells: pd.DataFrame, dataset: Dataset, model: str, also: Iterable[str] = ()) -> pd.DataFrame:
    """By series id and target, from under the headings."""
    if (rows := under_headings(cells, "Target")) is None or "Target" not in rows:
        return pd.DataFrame(index=pd.MultiIndex.from_arrays([[], []], names=KEYS))
    rows = rows[rows["Target"] != ""]
    rows = rows[rows["Model"] == model] if "Model" in rows else rows
    names = {"Region id" if "Region id" in rows else "Region": "region", "Group": "group", "Target": "target"}
    keys = in_our_spelling(rows.filter(names).rename(columns=names).astype(str), dataset)
    return rows.join(keys).drop_duplicates([*KEYS, *also]).set_index(KEYS)
