"""A forecast's outlook as people read it. The page and the workbook have the same rows, order and words."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from pipeline.data.cadence import DAILY, MONTHLY, PERIOD
from pipeline.forecasting import outlook as answers
from pipeline.forecasting.outlook import ENDED, PEAK_RANGE, PEOPLE, WEEK_RANGE, week_words
from pipeline.forecasting.thresholds import FEW_CASES, FEWEST_YEARS
from pipeline.report.view import RunView
from pipeline.report.wording import amount, capitalised, day, ordinal, short_day

KEYS = ["model", "region", "target"]
LATER_COLUMNS = {"unusual": "", "years_left_out": "", "times_usual": 0, "peak_so_far": None}
"""Older runs lack these."""


def outlook_rows(view: RunView) -> pd.DataFrame:
    """The run's `outlook` in order, with `is_sum`, any `reason` for a review, any first `limit` and its `chance_by`
    the last date, and the peak in words.
    """
    rows, tables = view.tables["outlook"], view.tables
    rows = rows.assign(**{name: blank for name, blank in LATER_COLUMNS.items() if name not in rows})
    exceedance = tables.get("exceedance", rows[:0]).reindex(columns=[*KEYS, "limit", "chance_by"])
    limits = exceedance.groupby(KEYS, as_index=False).agg({"limit": "first", "chance_by": "last"})
    review = tables.get("review", rows[:0]).reindex(columns=["region", "target", "reason"])
    rows = rows.merge(limits, how="left").merge(review, how="left")
    rows.loc[rows["trend"] == ENDED, ["limit", "chance_by"]] = None
    rows[["peak_words", "peak_detail"]] = [_peak_words(view, row) for row in rows.itertuples()]
    return _ordered(view, rows.assign(is_sum=rows["region"].isin(view.sums)))


def _ordered(view: RunView, rows: pd.DataFrame) -> pd.DataFrame:
    """The unusual, worst first. Then each overall total, and one group after another by rates, or else by counts."""
    groups = rows["week"].groupby([rows["target"], rows["region"].map(view.series["group"])])
    keys = {
        "unusual": rows["times_usual"].where(rows["unusual"] != ""),
        "live": rows["trend"] != ENDED,
        "target": -rows["target"].map(view.targets.index),
        "overall": rows["is_sum"] & (rows["week"] == rows["week"].groupby(rows["target"]).transform("max")),
        "size": groups.transform("sum"),
        "group": groups.ngroup(),
        "rate": rows["rate"],
        "week": rows["week"],
    }
    return rows.loc[pd.DataFrame(keys).sort_values(list(keys), ascending=False).index].reset_index(drop=True)


def _peak_words(view: RunView, row: Any) -> tuple[str, str]:
    """What a reader is told first, and the figures of any peak ahead."""
    step, is_count, words = view.step, view.is_count(row.target), capitalised(row.peak_timing)
    if has_peaked := pd.notna(row.peak_so_far):
        verb = "May have peaked" if row.peak_timing == answers.MAYBE_PAST else "Peaked"
        span = {DAILY: "the 7 days to ", MONTHLY: ""}.get(step, "the week of ")
        words = f"{verb} in {span}{day(row.peak_so_far_date, step)} at {amount(row.peak_so_far, is_count)}"
    if row.peak_timing not in (answers.WITHIN, answers.MAYBE_BEYOND, answers.BEYOND):
        return words, ""
    size, low, high = (amount(one, is_count) for one in (row.peak, row.peak_low, row.peak_high))
    size += f"{' on one day' * (step == DAILY)} ({low}\N{NO-BREAK SPACE}to\N{NO-BREAK SPACE}{high})"
    if row.peak_timing != answers.WITHIN:
        return words, f"highest by {short_day(view.last_date, step)}: {size}"
    dates = " to ".join(short_day(one, step) for one in (row.peak_date_low, row.peak_date_high))
    when = f"{day(row.peak_date, step)} ({dates})"
    return (words, f"next around {when} at {size}") if has_peaked else (f"Peaks around {when}", f"at {size}")


def definitions(view: RunView) -> dict[str, str]:
    """The rules behind the words."""
    settings, week = view.run.record["settings"], week_words(view.step)
    named = ", ".join(map(str, settings.get("unusual_years", ())))
    return {
        "Trend": f"Rising or falling means more than {settings['steady_percent']:g}% above or below the latest {week}, "
        "and steady is within that. A count must also move by more than twice its square root, as chance alone seldom "
        "does. It is unclear if none of the three is more likely than not. A series that has ended has no outlook.",
        "Usual": f"The {ordinal(settings['seasonal_percentile'])} percentile of the same time of year in past years, "
        f"leaving out {f'{named} and ' * bool(named)}any that were far from the others. It takes {FEWEST_YEARS} years.",
        "Unusual": f"The latest {week} is over {answers.UNUSUAL_FACTOR} times the usual, or the next has a chance of "
        f"over {answers.UNUSUAL_CHANCE:.0%} of being above it. {FEW_CASES} cases or fewer are never above it.",
        "Peak": f"That of the latest wave, unless the median climbs clearly by {day(view.last_date, view.step)}. A "
        f"peak ahead has {PEAK_RANGE:.0%} ranges. It is above every median, as its date is uncertain.",
    }


@dataclass(frozen=True)
class OutlookTable:
    """The page's rows for one target."""

    view: RunView
    target: str
    rows: pd.DataFrame
    week_range = WEEK_RANGE

    @property
    def per(self) -> int:
        return self.view.run.record["settings"].get("per") or PEOPLE

    @property
    def latest_heading(self) -> str:
        return f"Latest {'total' if self.view.run.record['cumulative'][self.target] else PERIOD[self.view.step]}"

    @property
    def next_heading(self) -> str:
        """Such as `next week (18 Jan 2025)` or `new in the 7 days to 18 Jan 2025`."""
        step, spec = self.view.step, self.view.spec(self.target)
        date = short_day(self.rows["week_date"].iloc[0], step)
        period = f"7 days to {date}" if step == DAILY else f"next {PERIOD[step]} ({date})"
        if spec["kind"] == "total":
            return f"new in the {period}"
        return f"mean of the {period}" if step == DAILY and spec.get("is_averaged") else period


def outlook_tables(view: RunView) -> list[OutlookTable]:
    """Those with the most unusual series come first. Empty unless the run is a forecast that has an outlook."""
    if "outlook" not in view.tables:
        return []
    rows = outlook_rows(view)
    rows = rows[rows["model"] == view.models(view.targets[0])[0]]
    return [OutlookTable(view, str(target), own) for target, own in rows.groupby("target", sort=False)]


def needing_a_look(view: RunView, outlooks: list[OutlookTable]) -> pd.DataFrame:
    """`region, target, reason, is_unusual`: what is unusual, worst first, and then the review."""
    unusual = [one.rows.loc[one.rows["unusual"] != "", ["region", "target", "unusual"]] for one in outlooks]
    parts = [rows.rename(columns={"unusual": "reason"}).assign(is_unusual=True) for rows in unusual]
    review = view.tables.get("review", pd.DataFrame(columns=["region", "target", "reason"]))
    return pd.concat([*([pd.concat(parts).sort_index()] if parts else []), review.assign(is_unusual=False)])
