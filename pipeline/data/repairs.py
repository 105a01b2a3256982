"""Turns reported values into the new counts that models learn from, and lists what it changed."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from features.windows import (
    Array,
    Positions,
    carry_forward,
    interpolated,
    rolling_mean,
    rolling_sum,
    shift,
    steps_since,
)
from pipeline.data.spec import TargetSpec

BACKLOG_MULTIPLE = 3
SMALLEST_BACKLOG = 20
BLANK_WEEKS, CLOSED_WEEKS = 4, 8
NEVER_SILENT = 30
"""At this many counts a day, a day with none is a day without a report."""


@dataclass(frozen=True)
class Repaired:
    new: Array
    total: Array
    changes: dict[str, NDArray[np.bool_]]
    """For each rule, the cells that it was applied to."""
    closed: NDArray[np.bool_]
    """The days of the week on which a region never reports, as in data for working days only. They count as none."""

    def without_backlogs_of(self, daily: "Repaired", week_ends: Positions) -> "Repaired":
        """Weekly counts less the backlogs among their days. A batch with few days beside it may be a real rise."""
        by_day = np.array([daily.changes["backlog"], daily.new > 0, daily.new])
        backlogs, reports, sums = rolling_sum(by_day, 7)[..., week_ends]
        new = np.where((backlogs > 0) & (reports > 7 // 2), np.minimum(sums, self.new), self.new)
        return replace(self, new=new, changes=self.changes | {"backlog": new < self.new})


def repair(values: Array, spec: TargetSpec, dates: pd.DatetimeIndex, week: int) -> Repaired:
    """In the models' terms. A total that restarts each year is repaired as if it had run on."""
    if not spec.cumulative:
        return repair_counts(spec.transform(values), week, spec.adds_over_time)
    if spec.restart is None:
        return repair_totals(spec.transform(values), week)
    repaired = repair_totals(spec.transform(continued := spec.continued(values, dates)), week)
    return replace(repaired, total=np.maximum(repaired.total - carry_forward(continued - values) / spec.unit, 0))


def repair_totals(reported: Array, week: int) -> Repaired:
    """Falling totals. The newest total stands, so that no cases are invented.

    A fall that is made good within a week is a dip: the earlier total is held over it. A lasting fall is a
    correction: that step counts no new cases, and earlier totals are capped at the corrected one. If it undoes most of
    the step before, that total was mistyped, and is bridged.
    """
    blanked, closed = _blank_totals(reported, week), _never_reported(reported, week)
    totals = np.where(blanked, np.nan, reported)
    totals = interpolated(np.where(closed & np.isfinite(interpolated(totals)), carry_forward(totals), totals))
    fell = totals < shift(totals, 1)
    rows, dates = np.nonzero(fell)
    while len(rows):
        ahead = totals[rows[:, None], np.minimum(dates[:, None] + np.arange(week + 1), totals.shape[1] - 1)]
        dip = (ahead[:, 0] < totals[rows, dates - 1]) & (np.fmax.reduce(ahead, axis=1) >= totals[rows, dates - 1])
        rows, dates = rows[dip], dates[dip]
        totals[rows, dates] = totals[rows, dates - 1]
        rows, dates = rows[dates + 1 < totals.shape[1]], dates[dates + 1 < totals.shape[1]] + 1
    mistyped = (shift(totals, -1) < totals) & (shift(totals, -1) >= shift(totals, 1))
    mistyped &= totals - shift(totals, -1) > shift(totals, -1) - shift(totals, 1)
    totals = np.where(mistyped, (shift(totals, 1) + shift(totals, -1)) / 2, totals)
    new, backlog = _without_backlogs(np.maximum(totals - shift(totals, 1), 0), week)
    capped = np.where(np.isnan(totals), np.nan, np.fmin.accumulate(totals[:, ::-1], axis=1)[:, ::-1])
    changes = {"total fell": fell, "total dropped to zero": blanked, "backlog": backlog}
    return Repaired(new, np.maximum(carry_forward(capped), 0), changes, closed)


def repair_counts(reported: Array, week: int, is_new: bool = True) -> Repaired:
    """A negative count corrects earlier ones, so it counts as none. Only new counts are zero on a closed day."""
    closed = _never_reported(reported, week) & is_new
    counts = np.where(closed, 0, np.maximum(reported, 0))
    new, backlog = _without_backlogs(counts, week)
    return Repaired(new, np.nancumsum(counts, axis=1), {"negative count": reported < 0, "backlog": backlog}, closed)


def batches_spread(new: Array, week: int) -> Array:
    """Each batch shared among the silent days before it. Silent days at the end are left missing.

    >>> batches_spread(np.array([[100.0, 0, 0, 330, 0]]), 7)
    array([[100., 110., 110., 110.,  nan]])
    """

    def shared_with(silent: NDArray[np.bool_]) -> Array:
        totals = interpolated(np.where(silent, np.nan, np.nancumsum(new, axis=1)))
        return np.where(np.isnan(new), np.nan, np.diff(totals, axis=1, prepend=0))

    expected = np.fmax(rolling_mean(new, week), shared_with(new == 0))
    return shared_with((new == 0) & (expected >= NEVER_SILENT))


def _blank_totals(reported: Array, week: int) -> NDArray[np.bool_]:
    """Zeros that follow a sizable total, unless they have gone on for over a month."""
    zero = reported == 0
    dropped = zero & (carry_forward(np.where(zero, np.nan, reported)) >= SMALLEST_BACKLOG)
    since = (reported[:, ::-1] > 0).argmax(axis=1, keepdims=True)
    return dropped & ((np.arange(reported.shape[1])[::-1] > since) | (since <= BLANK_WEEKS * week))


def _never_reported(reported: Array, week: int) -> NDArray[np.bool_]:
    """One to three days of the week without a value in recent weeks, where the other days nearly always have one."""
    weeks, dates = min(reported.shape[1] // week, CLOSED_WEEKS), reported.shape[1]
    if week == 1 or weeks < 2:
        return np.zeros(reported.shape, dtype=bool)
    present = np.isfinite(reported[:, -weeks * week :]).reshape(-1, weeks, week).mean(axis=1)
    closed = (present == 0) & ((present >= 0.7).sum(axis=1, keepdims=True) >= 4)
    started = np.arange(dates) > np.isfinite(reported).argmax(axis=1, keepdims=True)
    return closed[:, np.arange(-dates, 0) % week] & np.isnan(reported) & started


def _without_backlogs(new: Array, week: int) -> tuple[Array, NDArray[np.bool_]]:
    """A day far above any from two weeks before to one week after is cut down to the largest of them.

    A day that follows silent days may also be as large as all that they left unreported.
    """
    if week == 1:
        return new, np.zeros(new.shape, dtype=bool)
    rows, dates = np.nonzero(new > BACKLOG_MULTIPLE * np.fmax(shift(new, 1), 0) + SMALLEST_BACKLOG)
    padded = np.pad(new, [(0, 0), (2 * week, week)], constant_values=np.nan)
    around = sliding_window_view(padded, 3 * week + 1, axis=1)[rows, dates]
    before, nearby = around[:, : 2 * week], np.fmax.reduce(np.delete(around, 2 * week, axis=1), axis=1)
    days_covered = np.fmin(steps_since(before > 0)[:, -1], 2 * week) + 1
    usual = np.fmax(nearby, days_covered * rolling_mean(before, 2 * week)[:, -1])
    large = new[rows, dates] > BACKLOG_MULTIPLE * usual + SMALLEST_BACKLOG
    cut = new.copy()
    cut[rows[large], dates[large]] = np.maximum(usual[large], SMALLEST_BACKLOG)
    return cut, cut < new
