"""Dates rows that have only a week, a month or parts of a date, and puts all dates on one regular grid."""

import re
from dataclasses import replace
from itertools import permutations

import numpy as np
import pandas as pd
from epiweeks import Week

from features.windows import Array
from pipeline.data import headers
from pipeline.data.archive import ALWAYS
from pipeline.data.cadence import CADENCE, DAILY, DAY, MONTHLY, WEEKLY, month_ends
from pipeline.data.headers import is_only, says
from pipeline.data.reading.columns import date_column
from pipeline.data.reading.parsing import is_missing, read_months
from pipeline.data.reading.releases import Column, by_file, date_fault, dates_in
from pipeline.data.reading.table import YEARS, Table, looks_like_date
from pipeline.messages import Answer, UserError, ask, either, log, some

PARTS = (headers.YEAR, headers.MONTH, headers.DAY_OF_MONTH, headers.WEEK)
YEAR_AND_WEEK = r"(?i)^((?:19|20|25)\d\d)[\W_]*(?:(?:[ek]|sun)?w|week|se?|v)?[\W_]*(\d\d?)$"
MARKED_WEEK = r"(?i)(?:19|20)\d\d[\W_]*(?:(?:[ek]|sun)?w|week|se?|v)[\W_]*\d\d?"
SEASON = r"(?:19|20)\d\d ?[-–/] ?(?:19|20)?\d\d"

WEEK_SYSTEMS = {"iso": "ISO weeks, dated by their Sunday", "cdc": "CDC weeks, dated by their Saturday"}
USUAL_SEASON_START = 40
WRONG_YEAR_GAP_DAYS = 300
WRONG_MONTH_GAP_DAYS = 20
MOST_STRAY_DATES = 3
WEEKS_THAT_MAKE_A_HABIT = 4


def with_dates(table: Table, named: str | None = None, named_year: str | None = None) -> tuple[Table, str | None]:
    """The table with dates in place of its weeks, months or parts of dates, and their column if there is one."""
    _refuse_mixed_periods(table)
    table = _with_years_of_seasons(table)
    date = table.require(named) if named else date_column(table)
    # One date in every row may only stamp the file.
    is_stamp = date and not named and table.distinct(date) == 1
    if date and table.holds_dates(date) and not is_stamp:
        table.decided["date_column"] = date
        return table, date
    year, month, day, week = (_part(table, name) for name in PARTS)
    year = table.require(named_year) if named_year else year
    # Beside a year and a month, the numbers under `date` may be the days.
    day = day or (date if date and date != month and np.isin(table.glimpse(date), range(1, 32)).all() else None)
    if year and month and day and (is_stamp or date in (None, day)):
        return table.with_column("date", _calendar_days(table, year, month, day), [year, month, day]), "date"
    is_number = named and date and not looks_like_date(table.spellings(date)).any()
    for column in [date] if date and not is_stamp else [*filter(None, [week, month]), *table.columns]:
        if _holds_periods(table.spellings(column), column, is_named=bool(named)):
            table.decided["date_column"] = column
            return table.with_column(column, period_ends(table, column), [*filter(None, [year])]), column
        if year and (is_number or column in (week, month)) and column != year:
            table.decided.update(date_column=column, year_column=year)
            years, periods = (pd.Series(table.text(c)).astype(str).str.removesuffix(".0") for c in (year, column))
            table = table.with_column(column, (years + "-" + periods).array, [year])
            return table.with_column(column, period_ends(table, column)), column
    return table, date


def with_numbered_periods(table: Table) -> tuple[Table, str | None]:
    """For a table with no familiar header: a column of years, and one that counts up through each of them."""
    whole = {c: numbers for c in table.columns if np.all((numbers := table.glimpse(c)) % 1 == 0)}
    pairs = []
    for year, column in permutations(whole, 2):
        if np.isin(whole[year], YEARS).all() and np.isin(whole[column], range(1, 54)).all():
            periods, rows = np.unique(100 * whole[year] + whole[column], return_counts=True)
            is_even = len(periods) > 2 and np.mean(np.diff(periods) == 1) > 0.8 and rows.max() <= 2 * np.median(rows)
            pairs += [(year, column)] if is_even else []
    if len(pairs) == 1 and whole[pairs[0][1]].max() > 31:
        return with_dates(table, *reversed(pairs[0]))
    answers: list[Answer] = []
    for year, column in pairs:
        as_months: Answer = {"year_column": year, "date_column": column}
        answers += [as_months] if whole[column].max() <= 12 else []
        answers += [{**as_months, "week_system": system} for system in WEEK_SYSTEMS]
    if answers:
        raise ask(f"{table.name}: no column holds dates. Which numbers are the months or the weeks?", *answers)
    return table, None


def _refuse_mixed_periods(table: Table) -> None:
    """Where rows give their first and last day, they must all be days, weeks or months."""
    starts, ends = (
        [c for c in table.columns if says(c, w) and table.holds_dates(c)] for w in (headers.START, headers.END)
    )
    if len(starts) != 1 or len(ends) != 1 or not any(says(c, headers.MEASURE + "|total") for c in table.columns):
        return
    days = (table.dates(ends[0], blank_ok=True) - table.dates(starts[0], blank_ok=True)) / DAY
    periods = pd.cut(days, [-1, 0, 8, 32, 366], labels=["daily", "weekly", "monthly", "annual"]).value_counts()
    if (periods > 0).sum() > 1 and periods[["monthly", "annual"]].any():
        mixture = " and ".join(f"{count:,} {period}" for period, count in periods[periods > 0].items())
        labels = [c for c in table.columns if table.distinct(c) == (periods > 0).sum() and not table.holds_numbers(c)]
        kinds = [f"{c}={label}" for c in labels if not table.holds_dates(c) for label in table.spellings(c)]
        raise ask(f"{table.name}: it mixes {mixture} rows. Keep one kind.", *either("where", kinds))


def _with_years_of_seasons(table: Table) -> Table:
    """A week of the season `2023/2024` is in its first year from the season's first week on, and else in its second."""
    if not (week := _part(table, headers.WEEK)) or _part(table, headers.YEAR) or not table.holds_numbers(week):
        return table
    season = next((c for c in table.columns if table.spellings(c).str.fullmatch(SEASON).all()), None)
    if season is None or np.nanmax(weeks := table.numbers(week)) > 53:
        return table
    years = pd.Series(table.text(season)).astype(str).str[:4].astype(int).to_numpy()
    # A season starts after its longest run of weeks without a row or, if it has none, with its first row.
    starts = []
    for year in np.unique(years):
        own = np.unique(weeks[years == year])
        gaps = np.diff(own, prepend=own[-1] - 52)
        starts.append(own[gaps.argmax()] if gaps.max() > 1 else weeks[years == year][0])
    start = min((start for start in starts if 20 <= start < 50), default=USUAL_SEASON_START)
    log.info("%s: each '%s' starts in week %d.", table.name, season, start)
    return table.with_column("year", years + (weeks < start), [season])


def _part(table: Table, pattern: str) -> str | None:
    """The column for that part of a date. Of `week` and `MMWR week`, the one that says more."""
    worded = [c for c in table.columns if says(c, pattern) and not says(c, headers.MEASURE) and not re.search(r"\d", c)]
    if plain := [column for column in worded if is_only(column, pattern)]:
        return max(plain, key=len)
    return worded[0] if worded and pattern != headers.DAY_OF_MONTH else None


def _holds_periods(text: pd.Series, header: str, is_named: bool) -> bool:
    text = text[~is_missing(text)][:200].str.removesuffix(".0")
    # Six digits could be a count, and `2020.1` a measurement, unless the header says otherwise.
    is_named |= says(header, f"{headers.WEEK}|{headers.MONTH}|{headers.DATE}|period\\w*|time")
    is_named |= not says(header, headers.MEASURE) and len(text) > 8 and text.str.fullmatch(r"20\d\d[0-5]\d").all()
    return not says(header, "season|saison") and bool(looks_like_period(text, is_named).sum() * 2 > len(text))


def looks_like_period(text: pd.Series, digits_ok: bool = False) -> np.ndarray:
    """Which cells are a year with its week or month."""
    is_period = text.str.match(YEAR_AND_WEEK) | read_months(text).notna()
    return np.asarray(is_period & (digits_ok | ~text.str.fullmatch(r"[\d., ]+")))


def period_ends(table: Table, column: str) -> pd.DatetimeIndex:
    """The last day of each row's week or month. `2020-03` is a month unless the header or another cell rules it out."""
    text = table.text(column)
    spellings = pd.Series(text.categories).str.removesuffix(".0")
    if (is_year := spellings.str.fullmatch(r"\d{4}-?").to_numpy()).any():
        problem = "is a whole year: the file mixes annual rows with monthly or weekly ones. Keep one kind."
        table.fail(is_year[text.codes], column, problem)
    months, blank = read_months(spellings), is_missing(spellings).to_numpy()
    are_weeks = table.settings.week_system or says(column, headers.WEEK) or spellings.str.fullmatch(MARKED_WEEK).any()
    if not says(column, headers.MONTH) and (are_weeks or np.sum(months.isna() & ~blank) > 0.1 * len(months)):
        return _week_ends(table, column)
    if (unread := months.isna() & ~blank).any():
        may_be_weeks = not says(column, headers.MONTH) and spellings[~blank].str.match(YEAR_AND_WEEK).all()
        as_weeks = either("week_system", WEEK_SYSTEMS if may_be_weeks else [])
        table.fail(unread[text.codes], column, "is not a month. Write months as 2020-04.", *as_weeks)
    in_order = months.take(pd.unique(text.codes))
    # `Jan-20` is a month, unless `Jan-21` comes next.
    if not spellings.str.contains(r"\d{4}").any() and 2 * np.sum(np.diff(in_order.month) == 0) >= len(in_order):
        table.fail(~blank[text.codes], column, "has no year. Write dates as 2020-04-27.")
    return months.take(text.codes)


def with_year_ends(table: Table, year: str) -> Table:
    """A year's figure is dated by its last day, since it cannot be known sooner."""
    return table.with_column("date", month_ends(_calendar_days(table, year, None, None)), [year])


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


def _week_ends(table: Table, column: str) -> pd.DatetimeIndex:
    """Weeks are CDC's under a plain English header, and else ISO's, unless only the other has all these weeks."""
    text = table.text(column)
    spellings = pd.Series(text.categories).str.removesuffix(".0")
    numbers = spellings.str.extract(YEAR_AND_WEEK).astype(float).to_numpy()[text.codes]
    years, weeks = _week_years(*np.nan_to_num(numbers).T), np.nan_to_num(numbers[:, 1])
    codes, pairs = pd.factorize((100 * years + weeks).astype(int))
    stated = [name for name, words in (("iso", r"iso\w*"), ("cdc", r"(epi|mmwr|cdc)\w*")) if says(column, words)]
    stated = ["cdc"] if spellings.str.contains("(?i)sun").any() else stated
    is_plain = is_only(column, "(week|wk)(num|number|no)?|date") and not spellings.str.contains(r"\d-?W").any()
    # The January days of a week 53 may be filed under their calendar year, which has no such week.
    in_january = (pairs % 100 == 53) & np.isin(pairs - 52, pairs)
    strict, ends, is_filled = {}, {}, ~is_missing(spellings).to_numpy()[text.codes]
    for system in ["cdc", "iso"] if is_plain else ["iso", "cdc"]:
        strict[system], earlier = (pd.DatetimeIndex([_week_end(p, system) for p in ps]) for ps in (pairs, pairs - 100))
        ends[system] = strict[system].where(strict[system].notna() | ~in_january, earlier).take(codes)
    unread = {system: dates.isna() & is_filled for system, dates in ends.items()}
    chosen = [table.settings.week_system] if table.settings.week_system else stated or ends
    system = min(chosen, key=lambda system: (unread[system].sum(), strict[system].isna().sum()))
    if unread[system].any():
        others = either("week_system", [other for other in ends if not unread[other].any()])
        name = "an ISO week" if system == "iso" else "a CDC week"
        table.fail(unread[system], column, f"is not {name} of its year. Correct it.", *others)
    log.info("%s: '%s' holds %s.", table.name, column, WEEK_SYSTEMS[system])
    table.decided["week_system"] = system
    return ends[system]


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


def _week_end(year_and_week: int, system: str) -> np.datetime64:
    try:
        return np.datetime64(Week(*divmod(int(year_and_week), 100), system).enddate())
    except ValueError:
        return np.datetime64("NaT", "D")


def days_to_end(header: str, columns: list[Column], presume: bool) -> int:
    """Six if weekly dates name their week's first day: by the header or, if we may `presume`, by being Mondays."""
    dates = dates_in(columns)
    is_monday = presume and dates[-1].day_of_week == 0 and all((c.keys["as_of"] == ALWAYS).all() for c in columns)
    is_start = says(header, headers.START) or is_only(header, "weekof") or (is_monday and not says(header, headers.END))
    return 6 * (is_start and not _restarts_yearly(dates))


def on_one_grid(columns: list[Column], to_weeks: bool = False) -> tuple[list[Column], int]:
    """The columns with every date on a daily, weekly or monthly grid, and its step. The files must agree on it."""
    files = by_file(columns)
    steps = {_step(own): name for name, own in files.items() if len(dates_in(own)) > WEEKS_THAT_MAKE_A_HABIT}
    if len(steps) > 1:
        first, second = (f"{steps[step]} is {CADENCE[step]}" for step in sorted(steps)[:2])
        raise UserError(f"{first} but {second}. Forecast them apart.")
    dates, step = dates_in(columns), _step(columns)
    # Samples that are taken about once a week, on any day, are daily data with gaps.
    is_scattered = np.bincount(dates.day_of_week).max() < 0.8 * len(dates) and not _restarts_yearly(dates)
    if step == DAILY or (step == WEEKLY and to_weeks and is_scattered):
        return columns, DAILY
    moved = pd.Series(month_ends(dates) if step == MONTHLY else _on_one_weekday(columns, dates), dates)
    if (moved == dates).all():
        return columns, step
    redated = [replace(c, keys=c.keys.assign(date=moved.reindex(c.keys["date"]).to_numpy())) for c in columns]
    return [column.where(column.keys["date"].notna().to_numpy()) for column in redated], step


def _step(columns: list[Column]) -> int:
    dates = dates_in(columns)
    gaps = np.diff(dates) // DAY
    if len(gaps) == 0:
        return DAILY
    usual, is_sparse = np.median(gaps), any(column.may_omit_zeros for column in columns)
    if (dates.is_month_end | (dates.day == dates[0].day)).all() and gaps.min() in range(28, 32):
        _refuse_stray_dates(columns, dates, gaps, is_sparse=True)
        return MONTHLY
    if usual <= 7:
        _refuse_stray_dates(columns, dates, gaps, is_sparse)
    if usual < 6:
        last_daily = np.flatnonzero(gaps != 7)[-1] + 1
        if len(gaps) - last_daily >= WEEKS_THAT_MAKE_A_HABIT:
            problem = "is where daily dates turn weekly. Keep one row a week throughout, or only the later rows."
            raise date_fault(columns, dates[last_daily], problem)
        return DAILY
    if np.mean(gaps % 7 == 0) < 0.5 and len(set(gaps)) > 4 and gaps.max() > 3 * gaps.min():
        return DAILY
    if gaps.min() > 7 or (usual > 14 and not is_sparse):
        raise UserError(f"{columns[0].source}: dates are {usual:g} days apart, not daily, weekly or monthly.")
    return WEEKLY


def _restarts_yearly(dates: pd.DatetimeIndex) -> bool:
    """Whether weeks are counted from each 1 January, and so change their weekday every year."""
    inside = dates[dates.day_of_year < 364]
    return len(set(inside.day_of_year % 7)) == 1 and len(set(dates.day_of_week)) > 1 and dates[0].year < dates[-1].year


def _on_one_weekday(columns: list[Column], dates: pd.DatetimeIndex) -> pd.DatetimeIndex:
    if _restarts_yearly(dates):
        # A 53rd week of a day or two is a part week, and so no total.
        is_53rd = (dates.day_of_year > 364) & dates.year.isin(dates.year[dates.day_of_year.isin(range(358, 365))])
        whole = dates.where(~is_53rd)
        last = whole.dropna()[-1]
        log.info("%s: weeks restart each year. Each is dated by its %s.", columns[0].source, last.day_name())
        return whole + pd.to_timedelta((last.day_of_week - dates.day_of_week) % 7, unit="D")
    weekday = np.bincount(dates.day_of_week).argmax()
    nearest = dates + pd.to_timedelta((weekday - dates.day_of_week + 3) % 7 - 3, unit="D")
    # A date that is three days late is also four days early.
    other = nearest + pd.to_timedelta(7 * np.sign((dates - nearest).days), unit="D")
    nearest = nearest.where(~((abs(dates - nearest) == 3 * DAY) & nearest.isin(dates) & ~other.isin(dates)), other)
    strays = pd.Series(nearest, dates)[nearest != dates]
    for stray, meant in strays.items():
        is_taken = any(
            c.keys[c.keys["date"].isin([stray, meant])].duplicated(["as_of", "region"]).any() for c in columns
        )
        if is_taken or len(strays) > max(1, len(dates) // 10):
            raise date_fault(columns, stray, f"is a {stray.day_name()}, unlike the other weekly dates. Correct it.")
    if len(strays):
        readings = some(f"{stray.date()} as {meant.date()}" for stray, meant in strays.items())
        log.warning("%s: read %s, since the other dates are %ss.", columns[0].source, readings, nearest[0].day_name())
    return nearest


def _refuse_stray_dates(columns: list[Column], dates: pd.DatetimeIndex, gaps: np.ndarray, is_sparse: bool) -> None:
    """A few dates most of a year from the rest are typos. So are late ones that most regions lack.

    Where few rows are to be expected anyway, a late date is a typo if it follows a silence far longer than any before.
    """
    if not len(wide := np.flatnonzero(gaps > (2 if columns[0].is_tally else WRONG_MONTH_GAP_DAYS))):
        return
    weights = [pd.Series(c.values if c.is_tally else 1, c.keys["date"]) for c in columns]
    rows = pd.concat(weights).groupby(level=0).sum().to_numpy()
    for at in wide:
        is_early, is_late = at < MOST_STRAY_DATES, at >= len(gaps) - MOST_STRAY_DATES
        usual, longest = np.median(rows[: at + 1][-14:]), gaps[:at][-14:].max(initial=0) or np.inf
        if is_sparse:
            is_thin = gaps[at] > max(10 * longest, WRONG_MONTH_GAP_DAYS)
            is_unlikely = gaps[at] > max(2 * longest, 14 / usual) and usual >= 2
            is_thin |= columns[0].is_tally and is_unlikely and rows[at + 1 :].max() <= max(usual / 5, 1)
        else:
            is_thin = rows[at + 1 :].max() <= usual / 2
        if (is_thin and is_late) or (gaps[at] > WRONG_YEAR_GAP_DAYS and (is_early or is_late)):
            stray = dates[at] if 2 * at + 1 < len(gaps) else dates[at + 1]
            problem = f"is {gaps[at]:,} days from the other dates. Correct it or remove the row."
            raise date_fault(columns, stray, problem)
