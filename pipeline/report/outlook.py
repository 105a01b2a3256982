"""A forecast's outlook as people read it. The page and the workbook have the same rows, order and words."""

from typing import Any

import pandas as pd

from pipeline.data.cadence import DAILY, MONTHLY, PERIOD
from pipeline.forecasting import outlook as answers
from pipeline.forecasting.outlook import ENDED, PEAK_RANGE
from pipeline.forecasting.usual import FEW_CASES, FEWEST_YEARS
from pipeline.forecasting.wording import amount, capitalised, day, ordinal, short_day, week_words
from pipeline.report.view import RunView

KEYS = ["model", "region", "target"]


def outlook_rows(view: RunView) -> pd.DataFrame:
    """The run's `outlook` with `is_sum`, any first `limit` and its `chance_by` the last date, and the peak in words.

    The unusual come first, worst first. Then each overall total, and one group after another by rates or by counts.
    """
    limits = view.rows("exceedance").reindex(columns=[*KEYS, "limit", "chance_by"])
    limits = limits.groupby(KEYS, as_index=False).agg({"limit": "first", "chance_by": "last"})
    rows = view.tables["outlook"].merge(limits, how="left")
    rows.loc[rows["trend"] == ENDED, ["limit", "chance_by"]] = None
    rows[["peak_words", "peak_detail"]] = [_peak_words(view, row) for row in rows.itertuples()]
    rows["is_sum"] = rows["region"].isin(view.sums)
    groups = rows.groupby(["target", rows["region"].map(view.series["group"])])["week"]
    order = {
        "unusual": rows["times_usual"].where(rows["unusual"] != ""),
        "live": rows["trend"] != ENDED,
        "target": -rows["target"].map(view.targets.index),
        "overall": rows["is_sum"] & (rows["week"] == rows.groupby("target")["week"].transform("max")),
        "size": groups.transform("sum"),
        "group": groups.ngroup(),
        **rows[["rate", "week"]],
    }
    return rows.loc[pd.DataFrame(order).sort_values(list(order), ascending=False).index].reset_index(drop=True)


def _peak_words(view: RunView, row: Any) -> tuple[str, str]:
    """What a reader is told first, and the figures of any peak ahead."""
    step, is_count, words = view.step, view.specs[row.target].is_count, capitalised(row.peak_timing)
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


def next_week_words(view: RunView, row: Any) -> str:
    """Such as `next week (18 Jan 2025)` or `new in the 7 days to 18 Jan 2025`."""
    step, spec, date = view.step, view.specs[row.target], short_day(row.week_date, view.step)
    period = f"7 days to {date}" if step == DAILY else f"next {PERIOD[step]} ({date})"
    return ("new in the " if spec.cumulative else "mean of the " * (step == DAILY and spec.is_averaged)) + period


def definitions(view: RunView) -> dict[str, str]:
    """The rules behind the words."""
    settings, week = view.settings, week_words(view.step)
    named = ", ".join(map(str, settings["unusual_years"]))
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
