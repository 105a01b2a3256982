"""Whether what a workbook said came true: its trends, its peaks and its alerts. It is read as it was sent."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from features.windows import Array
from pipeline.contests.base import in_our_spelling
from pipeline.contests.workbook import read_workbook
from pipeline.data.cadence import date_grid, shifted, steps_a_week
from pipeline.data.dataset import Dataset
from pipeline.data.spec import TargetSpec
from pipeline.evaluation.truth import truth_in
from pipeline.forecasting.outlook import PEAK_RANGE, TREND_STEPS, TRENDS, new_counts, reported_weeks, trend_chances
from pipeline.forecasting.usual import few_cases
from pipeline.report.sheet import AT_ANY_TIME, DETAILS, USUAL, WHEN

KEYS = ["region", "target"]
Claim = tuple[str, pd.Series, NDArray[np.bool_], NDArray[np.bool_]]
"""Its words, and by series: whether it was made, whether it came true, and whether the data can tell yet."""


def verified(workbooks: Iterable[Path], dataset: Dataset) -> pd.DataFrame:
    """For each kind of thing `said`: of how many `series`, and the share in which it `happened`."""
    rows = [
        (words, outcome)
        for path in workbooks
        for words, said, came, known in _claims(path, dataset)
        for outcome in came[said.to_numpy() & known]
    ]
    outcomes = pd.DataFrame(rows, columns=["said", "came"]).groupby("said", sort=False)["came"]
    return outcomes.agg(series="size", happened="mean").reset_index()


def _claims(path: Path, dataset: Dataset) -> Iterator[Claim]:
    sheets, cells = pd.read_excel(path, None, header=None, dtype=object, na_filter=False), read_workbook(path)
    model = min(cells["model"].unique(), key=lambda name: name == "baseline")
    said = _table(sheets["Summary"], dataset, model)
    if said.empty:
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
    said: pd.DataFrame, values: pd.DataFrame, limits: Array, step: int, spec: TargetSpec, steady_percent: float
) -> Iterator[Claim]:
    def number(heading: str) -> pd.Series:
        return _numbers(said.get(heading, pd.Series(np.nan, said.index)))

    horizon, words = limits.shape[1], said.reindex(columns=["Trend", WHEN]).fillna("").astype(str)
    complete = reported_weeks(values, step, spec).where(values.notna())
    latest, weeks = np.split(complete.to_numpy()[:, -horizon - 1 :], [1], axis=1)
    judged, next_week = (weeks[:, min(steps, horizon) - 1] for steps in (TREND_STEPS[step], steps_a_week(step)))
    trends = trend_chances(latest[..., None], judged[:, None, None], steady_percent, spec.is_count)
    for name in TRENDS:
        yield name, words["Trend"].str.lower() == name, trends[name][:, 0] > 0, np.isfinite(judged + latest[:, 0])

    is_whole, timing = np.isfinite(weeks).all(axis=1), words[WHEN].str.lower()
    so_far = number(DETAILS["peak_so_far"]).fillna(pd.Series(latest[:, 0], said.index)).to_numpy()
    is_past = timing.str.contains("peaked|past") & ~timing.str.contains("next")
    yield "the peak is past", is_past, weeks.max(axis=1) <= so_far, is_whole
    at_end = weeks.argmax(axis=1) >= horizon - 1 - steps_a_week(step) // 2
    yield "still rising at the horizon", timing.str.contains("beyond"), at_end, is_whole
    new = new_counts(values.to_numpy(), pd.DatetimeIndex(values.columns), spec)[:, -horizon:]
    is_ahead, ends = timing.str.contains("around|within|beyond"), ("low", "high")
    low, high = (number(DETAILS[f"peak_{end}"]).to_numpy() for end in ends)
    held = (low <= new.max(axis=1)) & (new.max(axis=1) <= high)
    yield f"the peak's size, in its {PEAK_RANGE:.0%} range", is_ahead, held, is_whole & np.isfinite(low)
    dates = said.reindex(columns=[DETAILS[f"peak_date_{end}"] for end in ends]).apply(pd.to_datetime, errors="coerce")
    (low, high), came = dates.to_numpy().T, values.columns[-horizon:][new.argmax(axis=1)]
    held = (low <= came) & (came <= high)
    yield f"the peak's date, in its {PEAK_RANGE:.0%} range", is_ahead, held, is_whole & pd.notna(low)

    above = next_week > np.maximum(number(USUAL).to_numpy(), few_cases(spec))
    passed = (values.to_numpy()[:, -horizon:] > limits).any(axis=1)
    for what, chances, came, known in (
        ("above usual", number(DETAILS["above_usual"]), above, np.isfinite(next_week)),
        ("above the threshold", number(AT_ANY_TIME), passed, is_whole),
    ):
        yield what, chances > 0.5, came, known
        yield f"not {what}", chances <= 0.5, ~came, known


def _numbers(cells: pd.Series) -> pd.Series:
    return pd.to_numeric(cells, errors="coerce").astype(float)


def _table(cells: pd.DataFrame, dataset: Dataset, model: str, also: Iterable[str] = ()) -> pd.DataFrame:
    """By series id and target, from under the headings."""
    is_below = cells.eq("Target").any(axis=1).cummax()
    if not is_below.any():
        return pd.DataFrame(index=pd.MultiIndex.from_arrays([[], []], names=KEYS))
    rows = cells[is_below][1:].set_axis(cells[is_below].iloc[0], axis=1)
    rows = rows.loc[rows["Target"] != "", ~rows.columns.duplicated()]
    rows = rows[rows["Model"] == model] if "Model" in rows else rows
    names = {"Region id" if "Region id" in rows else "Region": "region", "Group": "group", "Target": "target"}
    keys = in_our_spelling(rows.filter(names).rename(columns=names).astype(str), dataset)
    return rows.join(keys).drop_duplicates([*KEYS, *also]).set_index(KEYS)
