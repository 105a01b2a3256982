"""Tells daily data from weekly, and refuses dates that fit neither."""

import numpy as np
import pandas as pd

from pipeline.data.archive import DAY
from pipeline.data.releases import Column, date_fault, dates_in
from pipeline.messages import UserError

WRONG_YEAR_GAP_DAYS = 300
WRONG_MONTH_GAP_DAYS = 20
MOST_STRAY_DATES = 3
WEEKS_THAT_MAKE_A_HABIT = 4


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
