"""Gives a date to rows that have only a week number, or a year, month and day in separate columns."""

import numpy as np
import pandas as pd
from epiweeks import Week

from pipeline.data.headers import date_column
from pipeline.data.table import Table, simplified
from pipeline.messages import log

WEEK_NAMES = ("epiweek", "mmwr_week", "iso_week", "year_week", "week", "week_number")
YEAR_NAMES = ("epiyear", "mmwr_year", "iso_year", "year")
YEAR_AND_WEEK = r"(?i)^(\d{4})\W*(?:e?w|week)?\W*(\d\d?)$"


def with_dates(table: Table, named: str | None = None) -> Table:
    """The table with a `date` column in place of those parts. `named` is the user's choice of column."""
    date = table.require(named) if named else date_column(table)
    year, month, day = table.find(*YEAR_NAMES), table.find("month"), table.find("day")
    if date is None and year and month and day:
        return _dated(table, _calendar_days(table, year, month, day), [year, month, day])
    week = date or table.find(*WEEK_NAMES)
    if week is None or table.holds_dates(week):
        return table
    spellings = table.text(week).categories
    if date and not (spellings.str.contains("(?i)w").all() or simplified(week) in map(simplified, WEEK_NAMES)):
        return table
    if spellings.str.match(YEAR_AND_WEEK).any():
        return _dated(table, _week_ends(table, week, None), [week, *filter(None, [year])], date)
    return _dated(table, _week_ends(table, week, year), [week, year], date) if year else table


def with_period_ends(table: Table, year: str, month: str | None) -> Table:
    """A year's or a month's figure is dated by its last day, since it cannot be known sooner."""
    ends = _calendar_days(table, year, month, None) + pd.offsets.MonthEnd()
    return _dated(table, ends, [year, *filter(None, [month])])


def _dated(table: Table, dates: pd.DatetimeIndex, parts: list[str], name: str | None = None) -> Table:
    return table.with_column(name or "date", dates, instead_of=parts)


def _calendar_days(table: Table, year: str, month: str | None, day: str | None) -> pd.DatetimeIndex:
    parts = {
        "year": table.numbers(year),
        "month": table.numbers(month) if month else 12,
        "day": table.numbers(day) if day else 1,
    }
    days = pd.DatetimeIndex(pd.to_datetime(pd.DataFrame(parts), errors="coerce"))
    if days.hasnans:
        table.fail(days.isna(), day or month or year, "makes no date with the rest of its row. Correct it.")
    return days


def _week_ends(table: Table, week: str, year: str | None) -> pd.DatetimeIndex:
    """CDC's weeks, unless the header says ISO or the cells are in ISO's form, `2025-W01`."""
    text = pd.Series(table.text(week)).astype(str)
    header = simplified(week)
    is_iso = "iso" in header or (text.str.contains(r"\d-?W").all() and not header.startswith(("epi", "mmwr")))
    codes, spellings = pd.factorize(pd.Series(table.text(year)).astype(str) + "-" + text if year else text)
    numbers = spellings.str.extract(YEAR_AND_WEEK).astype(float).to_numpy()
    ends = pd.DatetimeIndex([_week_end(year, week, is_iso) for year, week in numbers]).take(codes)
    if ends.hasnans:
        system = "an ISO week" if is_iso else "a CDC week"
        table.fail(ends.isna(), week, f"is not {system} of its year. Name the column epiweek or iso_week to choose.")
    reading = "ISO weeks, dated by their Sunday" if is_iso else "CDC weeks, dated by their Saturday"
    log.info("%s: '%s' holds %s.", table.name, week, reading)
    return ends


def _week_end(year: float, week: float, is_iso: bool) -> np.datetime64:
    try:
        return np.datetime64(Week(int(year), int(week), "iso" if is_iso else "cdc").enddate())
    except ValueError:
        return np.datetime64("NaT", "D")
