"""Date arithmetic for daily, weekly and monthly data.

A cadence is its `step`: 1 or 7 days, or 30, which stands for a calendar month. A month is dated by its last day, so
that no origin inside it can see it.
"""

from typing import Any, TypeVar

import pandas as pd

DAILY, WEEKLY, MONTHLY = 1, 7, 30
DAY = pd.Timedelta(days=1)
WEEK_ENDS = {"cdc": 5, "iso": 6}
"""By week system, its last weekday: Saturday or Sunday."""
PERIOD = {DAILY: "day", WEEKLY: "week", MONTHLY: "month"}
CADENCE = {DAILY: "daily", WEEKLY: "weekly", MONTHLY: "monthly"}
STEPS_A_YEAR = {DAILY: 365.25, WEEKLY: 365.25 / 7, MONTHLY: 12.0}

Dates = TypeVar("Dates", pd.Timestamp, pd.DatetimeIndex, pd.Series)


def steps_a_week(step: int) -> int:
    """One where a step is longer than a week."""
    return max(7 // step, 1)


def date_grid(first: pd.Timestamp, last: pd.Timestamp, step: int) -> pd.DatetimeIndex:
    """Every date of the cadence from `first`, which must be one, up to `last`."""
    return pd.date_range(first, last, freq="ME" if step == MONTHLY else step * DAY)


def dates_after(last: pd.Timestamp, count: int, step: int) -> pd.DatetimeIndex:
    """
    >>> list(dates_after(pd.Timestamp("2024-01-31"), 2, MONTHLY).strftime("%F"))
    ['2024-02-29', '2024-03-31']
    """
    return date_grid(last, shifted(last, count, step), step)[1:]


def shifted(dates: Dates, steps: int, step: int) -> Dates:
    """That many steps later, or earlier if negative. A month's first day stays a first, and its last a last."""
    if step == MONTHLY:
        return dates + DAY + pd.DateOffset(months=steps) - DAY
    return dates + steps * step * DAY


def steps_between(start: Any, end: Any, step: int) -> Any:
    """Whole days or weeks, or calendar months, from `start` to `end`. Either may be one date or many.

    From an origin to a date of the grid, it is that date's horizon less one.

    >>> [steps_between(pd.Timestamp("2024-01-01"), pd.Timestamp("2024-02-29"), step) for step in CADENCE]
    [59, 8, 1]
    """
    if step != MONTHLY:
        return (end - start) // (step * DAY)
    start, end = (getattr(dates, "dt", dates) for dates in (start, end))
    return 12 * (end.year - start.year) + end.month - start.month


def month_ends(dates: Dates) -> Dates:
    return dates + pd.offsets.MonthEnd(0)
