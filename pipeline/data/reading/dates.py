"""Finds a table's dates, and dates the rows that have only a week, a month or parts of a date."""

import re
from contextlib import suppress
from itertools import permutations

import numpy as np
import pandas as pd
from epiweeks import Week

from features.windows import Array
from pipeline.data import headers
from pipeline.data.cadence import month_ends
from pipeline.data.headers import is_only, says
from pipeline.data.reading.parsing import is_date, is_missing, read_period
from pipeline.data.reading.table import YEARS, Table
from pipeline.messages import ask, either, log, some

PARTS = (headers.YEAR, headers.MONTH, headers.DAY_OF_MONTH, headers.WEEK)
SEASON = r"(?:19|20)\d\d ?[-–/] ?(?:19|20)?\d\d"
WEEK_SYSTEMS = {"iso": "ISO weeks, dated by their Sunday", "cdc": "CDC weeks, dated by their Saturday"}
USUAL_SEASON_START = 40


def with_dates(table: Table, named: str | None = None, named_year: str | None = None) -> tuple[Table, str | None]:
    """The table with dates in place of its weeks, months or parts of dates, and their column if there is one."""
    _refuse_mixed_periods(table)
    table = _with_years_of_seasons(table)
    date = table.require(named) if named else _date_column(table)
    is_stamp = date and not named and table.distinct(date) == 1  # one date in every row may only stamp the file
    if date and table.holds_dates(date) and not is_stamp:
        table.decided["date_column"] = date
        return table, date
    year, month, day, week = (_part(table, name) for name in PARTS)
    year = table.require(named_year) if named_year else year
    # Beside a year and a month, the numbers under `date` may be the days.
    day = day or (date if date and date != month and np.isin(table.lenient_numbers(date), range(1, 32)).all() else None)
    if year and month and day and (is_stamp or date in (None, day)):
        return table.with_column("date", calendar_days(table, year, month, day), [year, month, day]), "date"
    for column in [date] if date and not is_stamp else [*filter(None, [week, month]), *table.columns]:
        if not _holds_periods(table, column, is_named=bool(named)):
            is_number = column in (week, month) or (named and not table.most(column, is_date))
            if not (year and is_number) or column == year:
                continue
            years, periods = (pd.Series(table.text(c)).astype(str).str.removesuffix(".0") for c in (year, column))
            table = table.with_column(column, (years + " " + periods).array)
            table.decided["year_column"] = year
        table.decided["date_column"] = column
        return table.with_column(column, period_ends(table, column), [*filter(None, [year])]), column
    return table, date


def with_numbered_periods(table: Table) -> tuple[Table, str | None]:
    """For a table with no familiar header: a column of years, and one that counts up through each of them."""
    numbers, pairs = {column: table.lenient_numbers(column) for column in table.columns}, []
    for column, year in permutations(numbers, 2):
        if np.isin(numbers[year], YEARS).all() and np.isin(numbers[column], range(1, 54)).all():
            periods, rows = np.unique(100 * numbers[year] + numbers[column], return_counts=True)
            if len(periods) > 2 and np.mean(np.diff(periods) == 1) > 0.8 and rows.max() <= 2 * np.median(rows):
                pairs.append((column, year))
    # Numbers that stop at 31 may be the days of a month.
    if len(pairs) > 1 or (pairs and 12 < numbers[pairs[0][0]].max() <= 31):
        answers = ({"year_column": year, "date_column": column} for column, year in pairs)
        raise ask(f"{table.name}: no column holds dates. Which numbers are the months or the weeks?", *answers)
    return with_dates(table, *pairs[0]) if pairs else (table, None)


def _date_column(table: Table) -> str | None:
    """Of several, not one that only stamps the file or says when a row was reported, and a period's end."""
    if named := table.find(*headers.DATE_NAMES):
        return named
    others = [column for column in table.columns if column != table.find(*headers.RELEASE_NAMES)]
    dated = list(filter(table.holds_dates, others)) or [column for column in others if holds_serials(table, column)]
    dated = [column for column in dated if table.distinct(column) > 1] or dated
    if len(dated) == 2 and table.distinct(*dated) == min(map(table.distinct, dated)):
        return max(dated, key=lambda column: table.dates(column, blank_ok=True).max())
    if len(dated) == 2:
        dated = [column for column in dated if not says(column, headers.REPORTED)] or dated
    if len(dated) > 1:
        raise ask(f"{table.name}: {some(dated)} all hold dates.", *either("date_column", dated))
    return dated[0] if dated else None


def holds_serials(table: Table, column: str) -> bool:
    """Dates as `20200427` under any header, or as a spreadsheet's serial numbers under one that says date."""
    form = r"\d.*" if is_only(column, headers.DATE) else r"20\d{6}"
    return table.most(column, lambda text: re.fullmatch(form, text) and is_date(text))


def _refuse_mixed_periods(table: Table) -> None:
    """Where rows give their first and last day, they must all be days, weeks or months."""
    starts, ends = ([*filter(table.holds_dates, table.saying(word))] for word in (headers.START, headers.END))
    if len(starts) != 1 or len(ends) != 1 or not table.saying(headers.MEASURE, "total"):
        return
    days = (table.dates(ends[0], blank_ok=True) - table.dates(starts[0], blank_ok=True)).days
    periods = pd.cut(days, [-1, 0, 8, 32, 366], labels=["daily", "weekly", "monthly", "annual"]).value_counts()
    if len(periods := periods[periods > 0]) > 1 and days.max() > 8:
        mixture = " and ".join(f"{count:,} {period}" for period, count in periods.items())
        labels = [c for c in table.columns if table.distinct(c) == len(periods) and not table.holds_numbers(c)]
        kinds = [f"{c}={label}" for c in labels if not table.holds_dates(c) for label in table.spellings(c)]
        raise ask(f"{table.name}: it mixes {mixture} rows. Keep one kind.", *either("where", kinds))


def _with_years_of_seasons(table: Table) -> Table:
    """A week of the season `2023/2024` is in its first year from the season's first week on, and else in its second."""
    if not (week := _part(table, headers.WEEK)) or _part(table, headers.YEAR) or not table.holds_numbers(week):
        return table
    season = next((column for column in table.columns if table.matches(column, SEASON).all()), None)
    if season is None or np.nanmax(weeks := table.numbers(week)) > 53:
        return table
    # A season starts after the longest run of weeks without a row or, if there is none, with the first row.
    years, numbers = pd.Series(table.text(season)).astype(str).str[:4].astype(int).to_numpy(), np.unique(weeks)
    gaps = np.diff(numbers, prepend=numbers[-1] - 52)
    firsts = [numbers[gaps.argmax()]] if gaps.max() > 1 else pd.Series(weeks).groupby(years).first()
    start = min((first for first in firsts if 20 <= first < 50), default=USUAL_SEASON_START)
    log.info("%s: each '%s' starts in week %d.", table.name, season, start)
    return table.with_column("year", years + (weeks < start), [season])


def _part(table: Table, pattern: str) -> str | None:
    """The column for that part of a date. Of `week` and `MMWR week`, the one that says more."""
    worded = [c for c in table.saying(pattern) if not says(c, headers.MEASURE, r"\d+")]
    plain = sorted((column for column in worded if is_only(column, pattern)), key=len, reverse=True)
    return next(iter(plain if pattern == headers.DAY_OF_MONTH else plain or worded), None)


def _holds_periods(table: Table, column: str, is_named: bool) -> bool:
    """Six digits could be a count, and `2020.1` a measurement, unless the header says otherwise."""
    is_named |= says(column, headers.WEEK, headers.MONTH, headers.DATE, r"period\w*|time")
    if not is_named and table.holds_numbers(column):
        is_many = not says(column, headers.MEASURE) and table.distinct(column) > 8
        return is_many and bool(table.spellings(column).str.fullmatch(r"20\d\d[0-5]\d(\.0)?|").all())
    return not says(column, "season|saison") and table.most(column, read_period)


def calendar_days(table: Table, year: str, month: str | None = None, day: str | None = None) -> pd.DatetimeIndex:
    """A year alone is dated by its last day, since its figure cannot be known sooner."""
    parts = {"year": (year, 0), "month": (month, 12), "day": (day, 31)}
    numbers = {name: table.numbers(column) if column else last for name, (column, last) in parts.items()}
    if (days := pd.DatetimeIndex(pd.to_datetime(pd.DataFrame(numbers), errors="coerce"))).hasnans:
        table.fail(days.isna(), day or year, "makes no date with the rest of its row. Correct it.")
    return days


def period_ends(table: Table, column: str) -> pd.DatetimeIndex:
    """The last day of each row's week or month. Where nothing shows which `202403` is, the user is asked."""
    (codes, spellings), settings = table.coded(column), table.settings
    if (is_year := spellings.str.fullmatch(r"\d{4}(\.0)?").to_numpy()).any():
        problem = "is a whole year: the file mixes annual rows with monthly or weekly ones. Keep one kind."
        table.fail(is_year[codes], column, problem)
    years, numbers, marks = map(np.array, zip(*(read_period(text) or (0, 0, "") for text in spellings), strict=True))
    is_filled, is_month = ~is_missing(spellings).to_numpy(), (numbers >= 1) & (numbers <= 12)
    says_months = says(column, headers.MONTH) or "month" in marks or (settings.months and "week" not in marks)
    says_weeks = settings.week_system or says(column, headers.WEEK) or "week" in marks
    if not says_months and (says_weeks or np.sum(is_filled & ~is_month) > 0.1 * len(numbers)):
        return _week_ends(table, column, years[codes], numbers[codes])
    as_weeks = either("week_system", [] if says_months else WEEK_SYSTEMS)
    if (unread := is_filled & ~is_month).any():
        table.fail(unread[codes], column, "is not a month. Write months as 2020-04.", *as_weeks)
    # `2024-03` is how months are written, and a year that ends with 12 has no weeks.
    ends_with_12 = 89 in np.diff(np.unique(100 * years + numbers))
    if not (says_months or ends_with_12 or spellings.str.contains(r"\d[-/]\d").any()):
        table.fail(is_filled[codes], column, "could be a week or a month.", *as_weeks, {"months": True})
    # `Jan-20` is a month, unless `Jan-21` comes next.
    if not spellings.str.contains(r"\d{4}").any() and 2 * np.sum(np.diff(numbers) == 0) >= len(numbers):
        table.fail(is_filled[codes], column, "has no year. Write dates as 2020-04-27.")
    table.decided["months"] = not says(column, headers.MONTH)
    firsts = pd.to_datetime({"year": years, "month": numbers, "day": 1}, errors="coerce")
    return month_ends(pd.DatetimeIndex(firsts).as_unit("us")).take(codes)


def _week_ends(table: Table, column: str, years: Array, weeks: Array) -> pd.DatetimeIndex:
    """Weeks are CDC's under a plain English header, and else ISO's, unless only the other has all these weeks."""
    codes, pairs = pd.factorize(100 * _week_years(years, weeks) + weeks)
    stated = [name for name, words in (("iso", r"iso\w*"), ("cdc", r"(epi|mmwr|cdc)\w*")) if says(column, words)]
    stated = ["cdc"] if table.matches(column, "(?i).*sun.*").any() else stated
    is_plain = is_only(column, "(week|wk)(num|number|no)?|date") and not table.matches(column, r".*\d[- ]?W.*").any()
    given = [table.settings.week_system] if table.settings.week_system else stated
    ends = {system: _last_days(pairs, system) for system in (["cdc", "iso"] if is_plain else ["iso", "cdc"])}
    # The January days of a week 53 may be filed under their calendar year, which has no such week.
    in_january = (pairs % 100 == 53) & np.isin(pairs - 52, pairs)
    mended = {s: own.where(own.notna() | ~in_january, _last_days(pairs - 100, s)) for s, own in ends.items()}
    system = min(given or ends, key=lambda system: (mended[system].isna().sum(), ends[system].isna().sum()))
    days = mended[system].take(codes)
    if (unread := days.isna() & table.is_filled(column)).any():
        others = either("week_system", [other for other in ends if not mended[other].take(codes)[unread].hasnans])
        table.fail(unread, column, f"is no {system.upper()} week of its year. Correct it.", *others)
    log.info("%s: '%s' holds %s.", table.name, column, WEEK_SYSTEMS[system])
    table.decided["week_system"] = system
    return days


def _week_years(years: Array, weeks: Array) -> Array:
    """The year that each week belongs to. Some files give the calendar year, which differs around New Year.

    >>> _week_years(np.array([1992, 1993, 1993]), np.array([52, 53, 1])).tolist()
    [1992, 1992, 1993]
    """
    starts = np.diff(100 * years + weeks, prepend=-1) != 0
    year, week = years[starts], weeks[starts]
    turns = (np.roll(year, -1) == np.roll(year, 1) + 1) & (np.roll(week, 1) >= 51) & (np.roll(week, -1) <= 2)
    turns[[0, -1]] = False
    ends_old = turns & (week >= 52) & (year == np.roll(year, -1))
    starts_new = turns & (week == 1) & (year == np.roll(year, 1))
    return (year - ends_old + starts_new)[starts.cumsum() - 1]


def _last_days(years_and_weeks: Array, system: str) -> pd.DatetimeIndex:
    days = [pd.NaT] * len(years_and_weeks)
    for at, number in enumerate(years_and_weeks):
        with suppress(ValueError):
            days[at] = Week(*divmod(int(number), 100), system).enddate()
    return pd.DatetimeIndex(days)
