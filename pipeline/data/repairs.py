"""Turns reported values into the new counts that models learn from, and lists what it changed."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from features.windows import Array, carry_forward, ratio, rolling_max, rolling_sum, shift, steps_since

BACKLOG_MULTIPLE = 5
SMALLEST_BACKLOG = 20


@dataclass(frozen=True)
class Repaired:
    new: Array
    total: Array
    changes: dict[str, NDArray[np.bool_]]
    """For each rule, the cells that it was applied to."""


def repair_totals(reported: Array, week: int) -> Repaired:
    """Falling totals. The newest total stands, so that no cases are invented.

    A fall that is made good within a week is a dip: the earlier total is held over it. A lasting fall is a
    correction: that step counts no new cases, and earlier totals are capped at the corrected one.
    """
    blanked = np.zeros(reported.shape, dtype=bool)
    blanked[:, -1] = (reported[:, -1] == 0) & (shift(reported, 1)[:, -1] >= SMALLEST_BACKLOG)
    totals = _interpolated(np.where(blanked, np.nan, reported))
    fell = totals < shift(totals, 1)
    ahead = rolling_max(totals[:, ::-1], week + 1)[:, ::-1]
    for date in range(1, totals.shape[1]):
        dip = (totals[:, date] < totals[:, date - 1]) & (ahead[:, date] >= totals[:, date - 1])
        totals[dip, date] = totals[dip, date - 1]
    new, backlog = _without_backlogs(np.maximum(totals - shift(totals, 1), 0), week)
    capped = np.where(np.isnan(totals), np.nan, np.fmin.accumulate(totals[:, ::-1], axis=1)[:, ::-1])
    changes = {"total fell": fell, "total dropped to zero": blanked, "backlog": backlog}
    return Repaired(new, np.maximum(carry_forward(capped), 0), changes)


def repair_counts(reported: Array, week: int) -> Repaired:
    """A negative count corrects earlier ones, so it counts as none."""
    counts = np.maximum(reported, 0)
    new, backlog = _without_backlogs(counts, week)
    return Repaired(new, np.nancumsum(counts, axis=1), {"negative count": reported < 0, "backlog": backlog})


def _interpolated(totals: Array) -> Array:
    """The rise across a gap is shared evenly among its steps."""
    known = np.isfinite(totals)
    if known.all():
        return totals.copy()
    before, after = carry_forward(totals), carry_forward(totals[:, ::-1])[:, ::-1]
    since, until = steps_since(known), steps_since(known[:, ::-1])[:, ::-1]
    return np.where(known, totals, before + (after - before) * ratio(since, since + until))


def _without_backlogs(new: Array, week: int) -> tuple[Array, NDArray[np.bool_]]:
    """A day that dwarfs the days around it, and the whole week before it, is replaced by that week's mean."""
    if week == 1:
        return new, np.zeros(new.shape, dtype=bool)
    following = shift(rolling_max(new[:, ::-1], week), 1)[:, ::-1]
    around = np.fmax(shift(rolling_max(new, 2 * week), 1), following)
    usual = np.fmax(shift(rolling_sum(new, week), 1), shift(rolling_sum(new, 2 * week), 1) / 2)
    skipped_days = shift(steps_since(new > 0), 1)
    backlog = (new > BACKLOG_MULTIPLE * around) & (new > usual * (1 + skipped_days / week)) & (new >= SMALLEST_BACKLOG)
    backlog &= shift(rolling_sum((new > 0).astype(float), 2 * week), 1) >= 2
    return np.where(backlog, usual / week, new), backlog
