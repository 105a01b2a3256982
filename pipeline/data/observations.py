"""Builds an archive from long or wide tables, refusing what cannot be one regular series a region."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from features.windows import Array
from pipeline import limits
from pipeline.data.archive import ALWAYS, DAY, Archive
from pipeline.data.roles import STATIC_NAMES, Roles, infer_roles, region_ids
from pipeline.data.table import Table, simplified
from pipeline.data.wide import is_wide, lengthened
from pipeline.messages import UserError, counted, log, some
from pipeline.settings import Settings

STRAY_DATE_GAP_DAYS = 180


@dataclass(frozen=True)
class Column:
    """One target's values from one table, beside their keys."""

    source: str
    target: str
    keys: pd.DataFrame
    """`as_of, date, region`, indexed by row number."""
    values: Array


def read_observations(tables: Sequence[Table], settings: Settings) -> tuple[Archive, pd.DataFrame]:
    """The archive, and the facts about regions (population, position) that the tables carry."""
    columns, facts = [], pd.DataFrame()
    for table in tables:
        if is_wide(table):
            table, roles = lengthened(table, settings)
        else:
            roles = infer_roles(table, settings)
        table = _without_unnamed_regions(table, roles)
        log.info("%s: %s.", table.name, roles)
        regions = region_ids(table, roles.regions)
        columns += columns_of(table, roles, regions)
        facts = facts.combine_first(_facts(table, regions, table.dates(roles.date)))
    step = _step(columns)
    archive = Archive(first_releases(columns), step)
    blank = {region for column in columns for region in column.keys["region"].unique()} - set(archive.regions)
    if blank:
        log.warning("No values at all for %s, so no forecast either.", some(sorted(blank)))
    return archive, facts


def _without_unnamed_regions(table: Table, roles: Roles) -> Table:
    unnamed = np.asarray(region_ids(table, roles.regions) == "")
    if unnamed.all():
        table.fail(unnamed, roles.regions[0], "is blank, like every region. Choose with --region-column.")
    if unnamed.mean() > 0.25:
        table.fail(unnamed, roles.regions[0], "is blank. Give every row its region.")
    if unnamed.any():
        rows = table.cells.index[unnamed]
        log.warning("%s: left out %s with no region (%s).", table.name, counted(len(rows), "row"), some(rows, 3))
    return table.where(~unnamed) if unnamed.any() else table


def columns_of(table: Table, roles: Roles, regions: pd.Categorical) -> list[Column]:
    keys = pd.DataFrame({"date": table.dates(roles.date), "region": regions}, index=table.cells.index)
    keys["as_of"] = table.dates(roles.release) if roles.release else ALWAYS.as_unit("us")
    if roles.target is None:
        return [Column(table.name, name, keys, table.numbers(name)) for name in roles.values]
    targets, values = table.text(roles.target), table.numbers(roles.values[0])
    if (targets == "").any():
        table.fail(targets == "", roles.target, "is blank. Give every row its target.")
    return [Column(table.name, name, keys[targets == name], values[targets == name]) for name in targets.unique()]


def _facts(table: Table, regions: pd.Categorical, dates: pd.DatetimeIndex) -> pd.DataFrame:
    """Each region's earliest value only, since a later row could carry later knowledge."""
    named = {STATIC_NAMES[simplified(c)]: c for c in table.columns if simplified(c) in STATIC_NAMES}
    facts = pd.DataFrame({name: table.numbers(column) for name, column in named.items()}, index=regions)
    if label := table.find("location_name", "region_name"):
        facts["name"] = np.asarray(table.text(label))
    if facts.columns.empty:
        return pd.DataFrame()
    facts = facts.iloc[np.argsort(dates, kind="stable")].groupby(level=0, observed=True).nth(0)
    return facts.set_axis(facts.index.astype(str))


def _step(columns: list[Column]) -> int:
    """Days between dates. A date far from the rest, or off a weekly grid, is taken for a typo."""
    dates = pd.DatetimeIndex(np.unique(np.concatenate([c.keys["date"].unique() for c in columns])))
    gaps = np.diff(dates) // DAY
    if len(gaps) == 0:
        return 1

    def refuse(date: pd.Timestamp, problem: str) -> UserError:
        column = next(c for c in columns if (c.keys["date"] == date).any())
        return UserError(f"{column.source}, row {column.keys['date'].eq(date).idxmax()}: {date.date()} {problem}")

    widest = int(gaps.argmax())
    before, after = widest + 1, len(gaps) - widest
    stray = dates[widest] if before < after else dates[widest + 1]
    if np.median(gaps) <= 7 and gaps[widest] > STRAY_DATE_GAP_DAYS and min(before, after) <= 3:
        raise refuse(stray, f"is {gaps[widest]:,} days from the other dates. Correct it or remove the row.")
    if gaps.sum() > limits.MAX_SPAN_DAYS:
        raise refuse(stray, f"makes the data span over the limit of {limits.MAX_SPAN_DAYS:,} days. Check it.")
    if gaps.min() > 7 or np.median(gaps) > 14:
        raise UserError(f"{columns[0].source}: dates are {np.median(gaps):g} days apart, not daily or weekly.")
    if np.median(gaps) < 6:
        return 1
    off_grid = dates[dates.day_of_week != np.bincount(dates.day_of_week).argmax()]
    if len(off_grid):
        raise refuse(off_grid[0], f"is a {off_grid[0].day_name()}, unlike the other weekly dates. Correct it.")
    return 7


def first_releases(columns: list[Column]) -> pd.DataFrame:
    """The rows of an `Archive`: blanks, repeats and values that a release left unchanged are dropped."""
    regions = pd.Index(sorted({r for c in columns for r in c.keys["region"].cat.categories}), dtype=str)
    dates = pd.DatetimeIndex(np.unique(np.concatenate([c.keys["date"].unique() for c in columns])))
    source = columns[0].source
    limits.refuse_past(limits.MAX_REGIONS, len(regions), f"{source}: regions", "Check --region-column.")
    span = (dates[-1] - dates[0]) // (DAY * int(min(np.diff(dates) // DAY, default=1))) + 1
    limits.refuse_past(limits.MAX_GRID_CELLS, len(regions) * span, f"{source}: regions x dates", "Use fewer.")
    targets = sorted({column.target for column in columns})
    parts = [_changes([c for c in columns if c.target == name], regions, dates) for name in targets]
    rows = pd.concat([part.assign(target=code) for code, part in enumerate(parts)], ignore_index=True)
    if rows.empty:
        raise UserError(f"{source}: every value is blank.")
    rows = rows.sort_values("as_of", kind="stable", ignore_index=True)
    across, along = np.divmod(rows.pop("cell").to_numpy(), len(dates))
    return rows.assign(
        date=dates[along],
        region=pd.Categorical.from_codes(across, regions).remove_unused_categories(),
        target=pd.Categorical.from_codes(rows["target"], targets).remove_unused_categories(),
    )


def _changes(columns: list[Column], regions: pd.Index, dates: pd.DatetimeIndex) -> pd.DataFrame:
    def cells_of(keys: pd.DataFrame) -> np.ndarray:
        across = regions.get_indexer(keys["region"].cat.categories)[keys["region"].cat.codes]
        return across * len(dates) + dates.get_indexer(keys["date"])

    cells = np.concatenate([cells_of(column.keys) for column in columns])
    values = np.concatenate([column.values for column in columns])
    releases = pd.Series(np.concatenate([column.keys["as_of"] for column in columns]))
    newest = np.full(len(regions) * len(dates), np.nan)
    changes, repeats = [], 0
    for _, rows in sorted(releases.groupby(releases).indices.items()):
        rows = rows[np.isfinite(values[rows])]
        rows = rows[np.argsort(cells[rows], kind="stable")]
        repeated = np.diff(cells[rows], prepend=-1) == 0
        clashes = np.flatnonzero(repeated & (np.diff(values[rows], prepend=np.nan) != 0))
        if len(clashes):
            raise _clash(columns, rows[clashes[0] - 1], rows[clashes[0]])
        repeats += int(repeated.sum())
        rows = rows[~repeated & (values[rows] != newest[cells[rows]])]
        newest[cells[rows]] = values[rows]
        changes.append(rows)
    if repeats:
        log.warning("%s: dropped %s of '%s'.", columns[0].source, counted(repeats, "exact repeat"), columns[0].target)
    kept = np.concatenate(changes)
    return pd.DataFrame({"as_of": releases.to_numpy()[kept], "cell": cells[kept], "value": values[kept]})


def _clash(columns: list[Column], *positions: int) -> UserError:
    rows = pd.concat([column.keys.assign(source=column.source, value=column.values) for column in columns])
    first, second = (rows.iloc[position] for position in positions)
    return UserError(
        f"{first.source}, row {first.name} and {second.source}, row {second.name} give '{columns[0].target}' in "
        f"{first.region} on {first.date.date()} as {first.value:g} and {second.value:g}. "
        "Keep one, or list every column that tells regions apart with --region-column."
    )
