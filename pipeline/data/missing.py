"""What stands in for a value: a code for a missing one, or no row at all.

Each depends on the other values, so each is settled at an origin, from the rows that it can see.
"""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from features.windows import Array, carry_forward, rolling_mean, steps_since
from pipeline import limits
from pipeline.data.archive import Archive
from pipeline.data.cadence import DAILY, DAY, date_grid

SMALL_COUNT = 5
FEWEST_ABSENT = 5
ABSENT_A_STRAY_ZERO = 20
BATCH_WEEKS = 8
NEVER_ZERO = 20
"""A series at this level has no steps without cases, so a gap in it is missing."""
LONGEST_WAIT = 14 * DAY
"""After so long without a release, no report is taken to be on its way."""

Mask = NDArray[np.bool_]


def decoded(values: Array) -> Array:
    """Codes are missing: -99 if nothing else is negative, and so are -9 and -1 among large values.

    >>> [decoded(np.array(values)).tolist() for values in ([500, -1, 480], [500, -1, -3])]
    [[500.0, nan, 480.0], [500, -1, -3]]
    """
    if not (negative := values < 0).any():
        return values
    coded = np.isin(values, [-99, -99.9, *([-9, -1] if np.nanmedian(values) >= 50 else [])])
    return np.where(coded, np.nan, values) if coded[negative].all() else values


def leaves_out_zeros(largest: Array, written: Mask, dates: pd.DatetimeIndex, step: int) -> bool | None:
    """True if most gaps are in series that never write a zero, though the counts beside the gaps are small. None if
    those are large and the gaps are everywhere.

    `largest` is each row's largest count, regions by dates, and `written` marks the cells that have a row.
    """
    if step == DAILY and len(dates) >= 28:
        # A weekday that never has a row is one without reports, which says nothing about zeros.
        reported = np.isin(dates.day_of_week, dates.day_of_week[written.any(axis=0)])
        written, largest = written[:, reported], largest[:, reported]
    gaps = np.sum(~written, axis=1)
    is_zeroless = ABSENT_A_STRAY_ZERO * np.sum(largest == 0, axis=1) < gaps
    written, largest = written[is_zeroless], largest[is_zeroless]
    absent = ~np.pad(written, ((0, 0), (1, 1)), constant_values=True)
    beside_gap = (absent[:, :-2] | absent[:, 2:]) & np.isfinite(largest)
    if absent.sum() < max(FEWEST_ABSENT, 0.02 * written.size, gaps.sum() / 2) or not beside_gap.any():
        return False
    if np.median(largest[beside_gap]) <= SMALL_COUNT:
        return True
    is_everywhere = written.mean() < 2 / 3 and beside_gap.sum() > max(written.sum() / 3, FEWEST_ABSENT)
    return None if is_everywhere and is_zeroless.mean() >= 0.5 else False


def may_be_zero(largest: Array) -> Mask:
    """The cells that have small counts before or after them. A large series that stops has not gone to zero, and
    nor has one that usually writes its zeros.
    """

    def level_before(values: Array) -> Array:
        return carry_forward(np.where(np.isfinite(values), rolling_mean(np.nan_to_num(values), 4), np.nan))

    is_large = np.fmin(level_before(largest), level_before(largest[:, ::-1])[:, ::-1]) >= NEVER_ZERO
    return ~is_large & (np.sum(largest == 0, axis=1) < np.isnan(largest).sum(axis=1))[:, None]


def between_batches(largest: Array, written: Mask) -> Mask:
    """The absent days of a series that, in a daily table, has all its counts on one or two weekdays."""
    weeks = min(largest.shape[1] // 7, BATCH_WEEKS)
    if weeks < 3 or written[:, -7 * weeks :].mean(axis=1).max() < 0.7:
        return np.zeros_like(written)
    batches = (largest[:, -7 * weeks :] > 0).reshape(-1, weeks, 7).sum(axis=1)
    is_batched = (batches.max(axis=1) >= weeks - 1) & ((batches > 0).sum(axis=1) <= 2)
    is_silent = (batches == 0)[:, np.arange(-largest.shape[1], 0) % 7]
    # A week that lacks its batch is missing, and so are the days after it.
    is_covered = steps_since(largest > 0) < 7
    return is_batched[:, None] & is_silent & is_covered & ~written


def zero_rows(archive: Archive, target: str, cells: Mask, origin: pd.Timestamp, is_total: bool) -> pd.DataFrame:
    """Those of `cells` (regions by the archive's dates) are zero until they have a row. A total stays as it was.

    A list of cases, or of counts that are small in all, says as much of the dates from its last row to the origin.
    """
    rows, values = archive.rows[archive.rows["target"] == target], archive.grid(target)
    ended, newest = origin - (archive.days_to_end + 1) * DAY, rows["as_of"].max()
    is_list = target in archive.tallied or np.nansum(values[:, -4:], axis=0).mean() < NEVER_ZERO
    runs_on = is_list and origin - newest > LONGEST_WAIT
    dates = date_grid(archive.dates[0], ended if runs_on else archive.dates[-1], archive.step)
    limits.refuse_past(limits.MAX_GRID_CELLS, len(values) * len(dates), "Regions x dates", "Check --as-of.")
    cells = np.pad(cells, ((0, 0), (0, len(dates) - cells.shape[1])), "edge")

    never = np.iinfo(np.int64).max
    first = np.full(cells.shape, never)
    releases = rows["as_of"].to_numpy("datetime64[us]").view(np.int64)
    np.minimum.at(first, (rows["region"].cat.codes, dates.get_indexer(rows["date"])), releases)
    # A cell is known to be empty from the first release that reaches its date.
    reached = np.minimum(np.minimum.accumulate(first.min(axis=0)[::-1])[::-1], releases.max())
    across, along = np.nonzero(cells & (first > reached) & np.isfinite(values).any(axis=1, keepdims=True))
    held = np.nan_to_num(carry_forward(values))[across, np.minimum(along, values.shape[1] - 1)]
    zeros = {
        "as_of": reached[along].view("datetime64[us]"),
        "date": dates[along],
        "region": pd.Categorical.from_codes(across, dtype=rows["region"].dtype),
        "target": pd.Categorical([target], dtype=rows["target"].dtype).repeat(len(along)),
        "value": held * is_total,
    }
    return pd.DataFrame(zeros)
