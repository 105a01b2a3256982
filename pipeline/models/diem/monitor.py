"""The surge alarm. It is replayed a day at a time, so that each alarm rests only on data up to its day."""

from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from features.windows import Array
from pipeline.data.cadence import steps_a_week
from pipeline.data.repairs import repair
from pipeline.data.spec import TargetSpec
from pipeline.models.diem.curve import Curve, Trace, fit_curve, traces_of
from pipeline.models.smooth import HALF_WEEK, NoFit

TOLERATED_NOISE = 3.5
DAYS_OUTSIDE = 3
"""Daily data must be above the path for this many days running."""
PATH_AGE_DAYS = 10
"""New data is held against a curve at least this old, which has not yet bent to meet it."""
SPENT_PUSH = 0.05
"""A surge is over when the shocks add less than this to the log count in a week."""
SHORTEST_SURGE_DAYS = 14
QUIET_DAYS_FOR_A_RATE = 21


@dataclass
class Watch:
    """One region's alarm, fed its trace as that grows. Days count from `start`."""

    start: pd.Timestamp
    unit: float
    """What one of the trace's counts stands for."""
    trace: Trace = field(init=False)
    curve: Curve | None = None
    """The fit to the whole trace."""
    alarms: list[float] = field(default_factory=list)
    """The last day of data behind each."""
    under_way: bool = False
    curves: dict[float, Curve] = field(default_factory=dict)
    """A fit for each week, by the last day of its trace."""

    def see(self, trace: Trace) -> None:
        today, first_look = trace.days[-1], not self.curves
        tolerance = TOLERATED_NOISE * trace.noise[-1]
        rising = self._above_path(trace, tolerance)
        if today >= max(self.curves, default=-np.inf) + 7:
            curve = self.curves[today] = fit_curve(trace)
            spent = curve.push(today, 7) < SPENT_PUSH
            # The curve can end a shock too soon, so the counts must have stopped climbing too.
            climbing = trace.logs[-1] - trace.logs[-1 - trace.week] > trace.noise[-1]
            young = today + HALF_WEEK < max(self.alarms, default=-np.inf) + SHORTEST_SURGE_DAYS
            held = rising or climbing or young
            rising |= not spent and curve.push(today, 14) > 2 * tolerance
            # An outbreak begins inside its first shock, and that needs no alarm.
            self.under_way = (first_look or self.under_way) and (held or not spent)
        if rising and trace.large[-1] and not self.under_way:
            self.alarms.append(today + HALF_WEEK)
            self.under_way = True

    def _above_path(self, trace: Trace, tolerance: float) -> bool:
        day = next((day for day in reversed(self.curves) if day <= trace.days[-1] - PATH_AGE_DAYS), None)
        newest = slice(-min(DAYS_OUTSIDE, trace.week), None)
        return day is not None and all(trace.logs[newest] - self.curves[day].at(trace.days[newest]) > tolerance)

    @property
    def status(self) -> str:
        """Whether the rate can be believed."""
        if self.curve is None or (part := self.trace.fitted_part()).large.mean() < 0.5:
            return "too small"
        quiet_days = (part.large & ~self.curve.within_shocks(part.days)).sum() * 7 / part.week
        never_decayed = self.curve.rate == 0 and len(self.curve.shocks) > 1
        return "crowded" if quiet_days < QUIET_DAYS_FOR_A_RATE or never_decayed else "ok"

    def dates(self, days: Array | list[float]) -> pd.DatetimeIndex:
        return self.start + pd.to_timedelta(np.round(days), unit="D")


def watch_rows(reported: Array, spec: TargetSpec, dates: pd.DatetimeIndex, step: int) -> list[Watch]:
    """A watch for each row of reported values. Repairs look ahead, so they too are made afresh each day."""
    watches = [Watch(dates[0], spec.unit) for _ in reported]
    for end in range(1, len(dates) + 1):
        repaired = repair(reported[:, :end], spec, dates[:end], steps_a_week(step))
        for watch, trace in zip(watches, traces_of(repaired.new, step), strict=True):
            watch.trace = trace
            with suppress(NoFit):
                watch.see(trace.fitted_part())
    for watch in watches:
        with suppress(NoFit):
            watch.curve = fit_curve(watch.trace)
    return watches
