"""Puts the dates of `rows` (see `releases`) on one daily, weekly or monthly grid."""

import numpy as np
import pandas as pd

from pipeline.data.cadence import CADENCE, DAILY, DAY, MONTHLY, WEEKLY, month_ends
from pipeline.data.missing import SMALL_COUNT
from pipeline.data.reading.releases import CELL, date_fault, dates_in
from pipeline.messages import UserError, ask, log, some
from pipeline.settings import Settings

WRONG_YEAR_GAP_DAYS, WRONG_MONTH_GAP_DAYS = 300, 20
MOST_STRAY_DATES = 3
FEWEST_WEEKS = 4  # that show a weekly cadence


def on_one_grid(rows: pd.DataFrame, is_tally: bool, settings: Settings) -> tuple[pd.DataFrame, int]:
    """The rows on their grid, and its step. The files must agree on it. `is_tally` says that cases were counted."""
    files = rows.groupby("source") if len(rows["source"].cat.categories) > 1 else []
    if len(steps := {_step(own, is_tally): name for name, own in files if own["date"].nunique() > FEWEST_WEEKS}) > 1:
        first, second = (f"{steps[step]} is {CADENCE[step]}" for step in sorted(steps)[:2])
        raise UserError(f"{first} but {second}. Forecast them apart.")
    dates, step = dates_in(rows), _step(rows, is_tally)
    turn = len(dates) - np.argmax(np.append(np.diff(dates)[::-1] != 7 * DAY, True))
    if step == DAILY and len(dates) - turn >= FEWEST_WEEKS and not settings.absent:
        text = date_fault(rows, dates[turn - 1], "is where daily dates turn weekly.").message
        raise ask(f"{text} Keep only the later rows, unless each covers the days since the last.", {"absent": "zero"})
    # Samples that are taken about once a week, on any day, are daily data with gaps.
    is_scattered = np.bincount(dates.day_of_week).max() < 0.8 * len(dates) and not weeks_restart_yearly(dates)
    if step == DAILY or (step == WEEKLY and settings.weekly and is_scattered):
        return rows, DAILY
    moved = month_ends(dates) if step == MONTHLY else _on_one_weekday(rows, dates)
    return rows.assign(date=moved[dates.get_indexer(rows["date"])]).dropna(subset="date"), step


def _step(rows: pd.DataFrame, is_tally: bool) -> int:
    dates = dates_in(rows)
    if not len(gaps := np.diff(dates) // DAY):
        return DAILY
    usual, is_small = np.median(gaps), rows["value"].between(1, SMALL_COUNT)
    is_sparse = is_tally or (rows["value"].ne(0).all() and is_small.groupby(rows["target"].array).mean().max() >= 0.5)
    is_monthly = (dates.is_month_end | (dates.day == dates[0].day)).all() and gaps.min() in range(28, 32)
    if is_monthly or usual <= 7:
        _refuse_stray_dates(rows, gaps, is_sparse or is_monthly, is_tally)
    if is_monthly:
        return MONTHLY
    if usual < 6 or (np.mean(gaps % 7 == 0) < 0.5 and len(set(gaps)) > 4 and gaps.max() > 3 * gaps.min()):
        return DAILY
    if gaps.min() > 7 or (usual > 14 and not is_sparse):
        raise UserError(f"{rows['source'].iloc[0]}: dates are {usual:g} days apart, not daily, weekly or monthly.")
    return WEEKLY


def weeks_restart_yearly(dates: pd.DatetimeIndex) -> bool:
    """Whether weeks are counted from each 1 January, and so change their weekday every year."""
    inside = dates[dates.day_of_year < 364]
    return len(set(inside.day_of_year % 7)) == 1 and len(set(dates.day_of_week)) > 1 and dates[0].year < dates[-1].year


def _on_one_weekday(rows: pd.DataFrame, dates: pd.DatetimeIndex) -> pd.DatetimeIndex:
    source = rows["source"].iloc[0]
    if weeks_restart_yearly(dates):
        # A 53rd week of a day or two is a part week, and so no total.
        is_53rd = (dates.day_of_year > 364) & dates.year.isin(dates.year[dates.day_of_year.isin(range(358, 365))])
        last = dates[~is_53rd][-1]
        log.info("%s: weeks restart each year. Each is dated by its %s.", source, last.day_name())
        return dates.where(~is_53rd) + (last - dates).days % 7 * DAY
    off = (np.bincount(dates.day_of_week).argmax() - dates.day_of_week.to_numpy() + 3) % 7 - 3
    # A date that is three days late is also four days early.
    nearest, other = dates + off * DAY, dates + (off - 7 * np.sign(off)) * DAY
    nearest = nearest.where(~((abs(off) == 3) & nearest.isin(dates) & ~other.isin(dates)), other)
    strays = dict(zip(dates[off != 0], nearest[off != 0], strict=True))
    for stray, meant in strays.items():
        if rows[rows["date"].isin([stray, meant])].duplicated(["source", "as_of", *CELL[:2]]).any():
            raise date_fault(rows, stray, f"is a {stray.day_name()}, in the same week as {meant.date()}. Correct it.")
    if strays:
        readings = some(f"{stray.date()} as {meant.date()}" for stray, meant in strays.items())
        log.warning("%s: read %s, since the other dates are %ss.", source, readings, nearest[0].day_name())
    return nearest


def _refuse_stray_dates(rows: pd.DataFrame, gaps: np.ndarray, is_sparse: bool, is_tally: bool) -> None:
    """A few dates most of a year from the rest are typos. So are late ones that most regions lack.

    Where few rows are to be expected anyway, a late date is a typo if it follows a silence far longer than any before.
    """
    for at in np.flatnonzero(gaps > (2 if is_tally else WRONG_MONTH_GAP_DAYS)):
        if not ((is_late := at >= len(gaps) - MOST_STRAY_DATES) or at < MOST_STRAY_DATES):
            continue
        sizes = rows.groupby("date")["value"].agg("sum" if is_tally else "size")
        usual, after = sizes.iloc[: at + 1].tail(14).median(), sizes.iloc[at + 1 :].max()
        longest, is_thin = gaps[:at][-14:].max(initial=0) or np.inf, after <= usual / 2
        if is_sparse:
            is_unlikely = (
                is_tally and usual >= 2 and gaps[at] > max(2 * longest, 14 / usual) and after <= max(usual / 5, 1)
            )
            is_thin = is_unlikely or gaps[at] > max(10 * longest, WRONG_MONTH_GAP_DAYS)
        if (is_thin and is_late) or gaps[at] > WRONG_YEAR_GAP_DAYS:
            problem = f"is {gaps[at]:,} days from the other dates. Correct it or remove the row."
            raise date_fault(rows, sizes.index[at + (2 * at + 1 >= len(gaps))], problem)
