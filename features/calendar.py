"""Where a date falls: in the week, in the year, and in a region's outbreak."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from epiweeks import Week

from features.signals import Columns, Signals
from features.windows import Array, steps_since

WEEKS_BEFORE_SEASON_COUNTS = 60


def cdc_weeks(dates: pd.DatetimeIndex) -> Array:
    """CDC (MMWR) week numbers.

    >>> cdc_weeks(pd.to_datetime(["2025-12-27", "2026-01-03", "2026-01-10"]))
    array([52., 53.,  1.])
    """
    return np.array([Week.fromdate(day.date()).week for day in dates], dtype=float)


def calendar(signals: Signals) -> Columns:
    """The weekday, and the week of the year once a year has been seen: until then it only tells time."""
    columns: Columns = {}
    if signals.step == 1:
        columns["weekday"] = signals.dates.day_of_week.to_numpy(float)[None]
    if len(signals.dates) >= WEEKS_BEFORE_SEASON_COUNTS * signals.week:
        columns["week_of_year"] = cdc_weeks(signals.dates)[None]
    return columns


@dataclass(frozen=True)
class Milestones:
    """Days since the Nth case. Missing until it is reached: a countdown would leak the future."""

    cases: tuple[int, ...] = (1, 10, 100, 1000)

    def __call__(self, signals: Signals) -> Columns:
        columns: Columns = {}
        for nth in self.cases:
            first_reached = np.cumsum(signals.total >= nth, axis=1) == 1
            columns[f"days_since_{nth}"] = steps_since(first_reached & (signals.total >= nth)) * signals.step
        return columns
