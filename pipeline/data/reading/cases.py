"""Files that list cases, and so have no row where there were none: line lists, and counts with their zeros left out."""

from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from features.windows import Array, carry_forward
from pipeline.data.cadence import DAILY, DAY, PERIOD, date_grid
from pipeline.data.kinds import infer_kind
from pipeline.data.reading.releases import KEYS, SMALL_COUNT, Column, dates_in
from pipeline.data.reading.table import simplified
from pipeline.messages import UserError, counted, log
from pipeline.settings import Settings

FEWEST_ABSENT = 5


def tallied(column: Column) -> Column:
    """Rows that each add cases, as the count so far in each release."""
    rows = column.keys.assign(value=column.values, row=column.keys.index)
    sums = rows.groupby(KEYS, observed=True).agg(value=("value", "sum"), row=("row", "first")).reset_index()
    so_far = sums.groupby(["date", "region"], observed=True)["value"].cumsum().to_numpy(float)
    return Column(column.source, column.target, sums.set_index("row")[KEYS], so_far, is_tally=True)


def by_report_date(column: Column, report: str, settings: Settings) -> Column:
    """Counts by event date and report date. Each row is either the cases that a report added, or all so far."""
    rows = column.keys.assign(value=column.values).dropna(subset="value").sort_values("as_of", kind="stable")
    rows["change"] = rows.groupby(["date", "region"], observed=True)["value"].diff()
    rows = rows.dropna(subset="change")
    last = rows.drop_duplicates(["date", "region"], keep="last")
    # A count so far rises to its final size and settles there. What each report adds dwindles.
    falls, rises = -rows["change"].clip(upper=0).sum(), rows["change"].clip(lower=0).sum()
    last_change = last["change"].abs().sum() / max(last["value"].sum(), 1e-9)
    keeps_rising = falls <= 0.2 * rises and (rows["value"] > 1).any()
    if keeps_rising and (last_change < 0.25 or len(rows) >= 2 * len(last) >= 20):
        log.info("%s: each row is the count so far on its '%s'.", column.source, report)
        return replace(column, keys=column.keys.assign(as_of=column.keys["as_of"] - DAY))
    if (keeps_rising or (rises > 0 and last_change < 0.1)) and not settings.report_column:
        raise UserError(
            f"{column.source}: does a row hold the cases added on its '{report}', or all reported by then? "
            f"If those added, give --report-column '{report}'. If all, rename that column as_of."
        )
    log.info("%s: each row is the cases added on its '%s'.", column.source, report)
    return tallied(column)


def with_zeros(columns: list[Column], step: int, settings: Settings, ask: bool) -> list[Column]:
    """One file's columns, with rows for the dates that it leaves out if those had no cases.

    They had none if the file hardly ever writes a zero, though the counts beside its gaps are small.
    """
    regions, dates = columns[0].keys["region"].cat.categories, dates_in(columns)
    grid = date_grid(dates[0], dates[-1], step)
    present = np.zeros((len(regions), len(grid)), dtype=bool)
    for column in columns:
        present[_cells(column, grid)] = True
    is_tally = any(column.is_tally for column in columns)
    if not is_tally and (settings.absent == "missing" or present.all()):
        return columns
    totals = [not column.is_tally and _is_total(column, grid, step, settings) for column in columns]
    if not is_tally and settings.absent is None:
        counts = [c for c, is_total in zip(columns, totals, strict=True) if not is_total and c.is_whole]
        if not counts or not _omits_zeros(counts, present, grid, step, ask):
            return columns
        absent = f"{counted(int((~present).sum()), 'absent row')} as {PERIOD[step]}s without cases"
        log.warning("%s: leaves out zeros, so read %s. --absent missing says otherwise.", columns[0].source, absent)
    return [_filled(column, grid, is_total) for column, is_total in zip(columns, totals, strict=True)]


def _cells(column: Column, grid: pd.DatetimeIndex) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    return column.keys["region"].cat.codes.to_numpy(np.intp), grid.get_indexer(column.keys["date"])


def _gridded(column: Column, grid: pd.DatetimeIndex) -> Array:
    values = np.full((len(column.keys["region"].cat.categories), len(grid)), np.nan)
    np.fmax.at(values, _cells(column, grid), column.values)
    return values


def _is_total(column: Column, grid: pd.DatetimeIndex, step: int, settings: Settings) -> bool:
    declared = settings.kind
    if isinstance(declared, dict):
        declared = {simplified(name): kind for name, kind in declared.items()}.get(simplified(column.target))
    if declared:
        return declared == "total"
    verdict = infer_kind(column.target, _gridded(column, grid), step)
    return verdict.kind == "total" and verdict.is_settled


def _omits_zeros(
    counts: list[Column], present: NDArray[np.bool_], grid: pd.DatetimeIndex, step: int, ask: bool
) -> bool:
    largest = np.full(present.shape, np.nan)
    for column in counts:
        np.fmax.at(largest, _cells(column, grid), np.abs(column.values))
    if step == DAILY and len(grid) >= 28:
        # A weekday that never has a row is one without reports, which says nothing about zeros.
        reported = np.isin(grid.day_of_week, grid.day_of_week[present.any(axis=0)])
        present, largest = present[:, reported], largest[:, reported]
    beside_gap = ~np.pad(present, ((0, 0), (1, 1)), constant_values=True)
    beside_gap = (beside_gap[:, :-2] | beside_gap[:, 2:]) & np.isfinite(largest)
    zeros, absent = (largest == 0).sum(), (~present).sum()
    writes_zeros = zeros > min(0.02 * present.sum(), absent / 50)
    if writes_zeros or not beside_gap.any() or absent < max(FEWEST_ABSENT, 0.02 * present.size):
        return False
    if np.median(largest[beside_gap]) <= SMALL_COUNT:
        return True
    if ask and present.mean() < 2 / 3 and beside_gap.sum() > max(present.sum() / 3, FEWEST_ABSENT):
        raise UserError(
            f"{counts[0].source}: {1 - present.mean():.0%} of {PERIOD[step]}s have no row, and zeros are not written. "
            "Give --absent zero if they had no cases, or --absent missing if their counts are unknown."
        )
    return False


def _filled(column: Column, grid: pd.DatetimeIndex, is_total: bool) -> Column:
    """A cell is zero from the first release that reaches its date until it has a row. A total stays as it was."""
    categories, (across, along) = column.keys["region"].cat.categories, _cells(column, grid)
    releases, never = column.keys["as_of"].to_numpy("datetime64[us]").view(np.int64), np.iinfo(np.int64).max
    first = np.full((len(categories), len(grid)), never)
    np.minimum.at(first, (across, along), releases)
    reached = np.minimum.accumulate(first.min(axis=0)[::-1])[::-1]
    reached = np.where(reached == never, releases.max(), reached)
    has_values = np.bincount(across[np.isfinite(column.values)], minlength=len(categories)) > 0
    across, along = np.nonzero((first > reached) & has_values[:, None])
    added = pd.DataFrame(
        {
            "as_of": reached[along].view("datetime64[us]"),
            "date": grid[along],
            "region": pd.Categorical.from_codes(across, categories),
        }
    )
    values = np.nan_to_num(carry_forward(_gridded(column, grid)))[across, along] if is_total else np.zeros(len(added))
    return replace(column, keys=pd.concat([column.keys, added]), values=np.concatenate([column.values, values]))
