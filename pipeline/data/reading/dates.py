"""Dates rows that have only a week number or parts of a date, and tells daily data from weekly."""

import numpy as np
import pandas as pd
from epiweeks import Week

from pipeline.data.archive import DAY
from pipeline.data.reading.columns import date_column
from pipeline.data.reading.releases import Column, date_fault, dates_in
from pipeline.data.reading.table import Table, simplified
from pipeline.messages import UserError, log

WEEK_NAMES = ("epiweek", "mmwr_week", "iso_week", "year_week", "week", "week_number")
YEAR_NAMES = ("epiyear", "mmwr_year", "iso_year", "year")
YEAR_AND_WEEK = r"(?i)^(\d{4})\W*(?:e?w|week)?\W*(\d\d?)$"

WRONG_YEAR_GAP_DAYS = 300
WRONG_MONTH_GAP_DAYS = 20
MOST_STRAY_DATES = 3
WEEKS_THAT_MAKE_A_HABIT = 4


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


def step_of(columns: list[Column]) -> int:
    """Days between dates, on which the files must agree."""
    files = {column.source: [c for c in columns if c.source == column.source] for column in columns}
    steps = {_step(own): name for name, own in files.items() if len(dates_in(own)) > WEEKS_THAT_MAKE_A_HABIT}
    if len(steps) > 1:
        raise UserError(f"{steps[1]} is daily but {steps[7]} is weekly. Forecast them apart.")
    return _step(columns)


def _step(columns: list[Column]) -> int:
    dates = dates_in(columns)
    gaps = np.diff(dates) // DAY
    if len(gaps) == 0:
        return 1
    if (usual := np.median(gaps)) <= 7:
        _refuse_stray_dates(columns, dates, gaps)
    if gaps.min() > 7 or usual > 14:
        raise UserError(f"{columns[0].source}: dates are {usual:g} days apart, not daily or weekly.")
    if usual < 6:
        last_daily = np.flatnonzero(gaps != 7)[-1] + 1
        if len(gaps) - last_daily >= WEEKS_THAT_MAKE_A_HABIT:
            problem = "is where daily dates turn weekly. Keep one row a week throughout, or only the later rows."
            raise date_fault(columns, dates[last_daily], problem)
        return 1
    off_grid = dates[dates.day_of_week != np.bincount(dates.day_of_week).argmax()]
    if len(off_grid):
        problem = f"is a {off_grid[0].day_name()}, unlike the other weekly dates. Correct it."
        raise date_fault(columns, off_grid[0], problem)
    return 7


def _refuse_stray_dates(columns: list[Column], dates: pd.DatetimeIndex, gaps: np.ndarray) -> None:
    """A few dates most of a year from the rest are typos. So are late ones that most regions lack."""
    rows = pd.concat([column.keys["date"] for column in columns]).value_counts()[dates].to_numpy()
    for at in np.flatnonzero(gaps > WRONG_MONTH_GAP_DAYS):
        is_early, is_late = at < MOST_STRAY_DATES, at >= len(gaps) - MOST_STRAY_DATES
        is_thin = is_late and rows[at + 1 :].max() <= np.median(rows[: at + 1][-14:]) / 2
        if is_thin or (gaps[at] > WRONG_YEAR_GAP_DAYS and (is_early or is_late)):
            stray = dates[at] if 2 * at + 1 < len(gaps) else dates[at + 1]
            raise date_fault(
                columns, stray, f"is {gaps[at]:,} days from the other dates. Correct it or remove the row."
            )
