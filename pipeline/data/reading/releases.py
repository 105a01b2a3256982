"""Files tables' values by release, date and region, refusing two different values for one cell."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from features.windows import Array
from pipeline import limits
from pipeline.data.archive import ALWAYS
from pipeline.data.cadence import DAY, PERIOD, steps_between
from pipeline.data.headers import VALUE_NAMES, says, simplified
from pipeline.data.missing import SMALL_COUNT
from pipeline.data.reading.columns import ONLY_REGION, Roles
from pipeline.data.reading.table import Table
from pipeline.messages import Answer, UserError, ask, counted, either, log, some

KEYS = ["as_of", "date", "region"]


@dataclass(frozen=True)
class Column:
    """One target's values from one table, beside their keys."""

    source: str
    target: str
    keys: pd.DataFrame
    """`as_of, date, region`, indexed by row number."""
    values: Array
    unread: pd.DataFrame
    """The table's other columns, which may explain a clash."""
    is_tally: bool = False
    """Whether the values were counted from rows of cases, so that a cell with no row had none."""
    heading: str = ""
    """What else the file calls it: the header over a named target's values, and any percent sign in its cells."""

    @cached_property
    def dates(self) -> NDArray[np.datetime64]:
        return self.keys["date"].unique().to_numpy()

    @cached_property
    def may_omit_zeros(self) -> bool:
        is_small = self.values.all() and np.mean(self.values <= SMALL_COUNT) >= 0.5 and not np.nansum(self.values % 1)
        return self.is_tally or bool(is_small)

    def where(self, keep: NDArray[np.bool_]) -> "Column":
        return replace(self, keys=self.keys[keep], values=self.values[keep], unread=self.unread[keep])


def columns_of(table: Table, roles: Roles, regions: pd.Categorical) -> list[Column]:
    """A column for each target. Each row of a line list is one of its `cases`."""
    dates = table.dates(roles.date)
    releases = table.dates(roles.release) if roles.release else ALWAYS.as_unit("us")
    if roles.report:
        # A day's reports are all in only once it has ended.
        releases = np.fmax(table.dates(roles.report, blank_ok=True).to_numpy(), dates.to_numpy()) + DAY.to_numpy()
    keys = pd.DataFrame({"as_of": releases, "date": dates, "region": regions}, index=table.cells.index)
    unread = table.cells.drop(columns=[*roles.keys, *roles.values])
    signs = {name: table.percent_signs(name) for name in roles.values}
    columns = [
        Column(table.name, name, keys, _with_flagged_zeros(table, name), unread, heading="%" * int(signs[name].any()))
        for name in roles.values
    ] or [Column(table.name, "cases", keys, np.ones(len(keys)), unread)]
    if roles.target is None:
        return columns
    targets = table.text(roles.target)
    if (targets == "").any():
        table.fail(targets == "", roles.target, "is blank. Give every row its target.")
    in_percent = set(targets[signs[roles.values[0]]].unique()) if roles.values else set()
    header = "" if simplified(columns[0].target) in map(simplified, VALUE_NAMES) else columns[0].target
    return [
        replace(columns[0], target=name, heading=header + " %" * (name in in_percent)).where(targets == name)
        for name in targets.unique()
    ]


def _with_flagged_zeros(table: Table, column: str) -> Array:
    """In CDC's weekly tables, a blank count with the flag `-` is no cases."""
    values = table.measured(column)
    for flag in table.columns:
        if says(flag, "flags?") and simplified(column).startswith(simplified(flag).partition("flag")[0]):
            values = np.where(np.isnan(values) & table.text(flag).isin(["-", "–", "—"]), 0, values)
    return values


def combined(column: Column, how: str) -> Column:
    """One row for each release, date and series: the sum or the mean of those that it has."""
    rows = column.keys.assign(value=column.values, row=column.keys.index).groupby(KEYS, observed=True)
    values = rows["value"].sum(min_count=1) if how == "sum" else rows["value"].mean()
    keys = rows["row"].first().reset_index().set_index("row")
    return replace(column, keys=keys, values=values.to_numpy(float), unread=keys[[]])


def by_file(columns: list[Column]) -> dict[str, list[Column]]:
    files: dict[str, list[Column]] = {}
    for column in columns:
        files.setdefault(column.source, []).append(column)
    return files


def dates_in(columns: list[Column]) -> pd.DatetimeIndex:
    return pd.DatetimeIndex(np.unique(np.concatenate([column.dates for column in columns])))


def date_fault(columns: list[Column], date: pd.Timestamp, problem: str) -> UserError:
    column = next(column for column in columns if (column.keys["date"] == date).any())
    return UserError(f"{column.source}, row {column.keys['date'].eq(date).idxmax()}: {date.date()} {problem}")


def _regions_in(columns: list[Column]) -> pd.Index:
    return pd.Index(sorted({r for c in columns for r in c.keys["region"].cat.categories}), dtype=str)


def refuse_too_large(columns: list[Column], step: int, bytes_to_use_a_cell: float = 0) -> None:
    """A small file can span a vast grid, so this comes before anything is laid out on it."""
    regions, dates, source = len(_regions_in(columns)), dates_in(columns), columns[0].source
    if dates[-1] - dates[0] > limits.MAX_SPAN_DAYS * DAY:
        middle = dates[len(dates) // 2]
        stray = dates[0] if middle - dates[0] > dates[-1] - middle else dates[-1]
        raise date_fault(columns, stray, f"takes the dates past the limit of {limits.MAX_SPAN_DAYS:,} days. Check it.")
    limits.refuse_past(limits.MAX_REGIONS, regions, f"{source}: regions", "Check --region-column.")
    span, targets = steps_between(dates[0], dates[-1], step) + 1, len({column.target for column in columns})
    limits.refuse_past(limits.MAX_GRID_CELLS, regions * span, f"{source}: regions x dates", "Use fewer.")
    size = f"{counted(regions, 'region')} by {counted(span, PERIOD[step])} ({dates[0].date()} to {dates[-1].date()})"
    limits.refuse_past_memory(
        regions * span * (targets * limits.BYTES_TO_READ_A_CELL + bytes_to_use_a_cell),
        f"{source}: {size} by {counted(targets, 'column')}",
        "Keep fewer regions, dates or columns.",
    )


def first_releases(columns: list[Column]) -> pd.DataFrame:
    """The rows of an `Archive`: blanks, repeats and values that a release left unchanged are dropped."""
    regions, dates, source = _regions_in(columns), dates_in(columns), columns[0].source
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


def blank_cells(columns: list[Column]) -> pd.DataFrame:
    return pd.concat([c.keys[np.isnan(c.values)].assign(target=c.target) for c in columns], ignore_index=True).astype(
        {"region": "category", "target": "category"}
    )


def _changes(columns: list[Column], regions: pd.Index, dates: pd.DatetimeIndex) -> pd.DataFrame:
    def cells_of(keys: pd.DataFrame) -> np.ndarray:
        across = regions.get_indexer(keys["region"].cat.categories)[keys["region"].cat.codes]
        return across * len(dates) + dates.get_indexer(keys["date"])

    cells = np.concatenate([cells_of(column.keys) for column in columns])
    values = np.concatenate([column.values for column in columns])
    releases = pd.Series(np.concatenate([column.keys["as_of"].to_numpy("datetime64[us]") for column in columns]))
    newest = np.full(len(regions) * len(dates), np.nan)
    first_row, changes, repeats = np.zeros(len(newest), dtype=np.intp), [], 0
    for _, rows in sorted(releases.groupby(releases).indices.items()):
        rows = rows[np.isfinite(values[rows])]
        own_cells, own_values = cells[rows], values[rows]
        first_row[own_cells[::-1]] = rows[::-1]
        repeated = first_row[own_cells] != rows
        again = rows[repeated]
        if len(clashes := again[values[again] != values[first_row[cells[again]]]]):
            raise _clash(columns, first_row[cells[clashes[0]]], clashes[0])
        repeats += len(again)
        rows = rows[~repeated & (own_values != newest[own_cells])]
        newest[cells[rows]] = values[rows]
        changes.append(rows[np.argsort(cells[rows], kind="stable")])
    if repeats:
        log.warning("%s: dropped %s of '%s'.", columns[0].source, counted(repeats, "exact repeat"), columns[0].target)
    kept = np.concatenate(changes)
    return pd.DataFrame({"as_of": releases.to_numpy()[kept], "cell": cells[kept], "value": values[kept]})


def _clash(columns: list[Column], *positions: int) -> UserError:
    rows = pd.concat([column.keys.assign(source=column.source, value=column.values) for column in columns])
    first, second = (rows.iloc[position] for position in positions)
    other_file = "" if first.source == second.source else f"{second.source}, "
    text = (
        f"{first.source}, row {first.name} and {other_file}row {second.name} give '{columns[0].target}' in "
        f"{first.region} on {first.date.date()} as {first.value:.12g} and {second.value:.12g}."
    )
    if other_file:
        by_name = [{"region_in_name": True}] * (first.region == ONLY_REGION)
        return ask(f"{text} Keep one{', unless each file is a region' * len(by_name)}.", *by_name)
    column = next(column for column in columns if column.source == first.source)
    pair = column.unread.loc[[first.name, second.name]].astype(str).fillna("")
    labels = [name for name in pair if pair[name].nunique() > 1 and _tells_apart(column, name)]
    differing = some((f"'{name}' ({some(pair[name].unique(), 2)})" for name in labels), 3)
    answers: list[Answer] = [
        *either("region_column" if first.region == ONLY_REGION else "group_column", labels),
        *either("where", [f"{name}={pair[name].iloc[0]}" for name in labels]),
        *either("repeats", ["sum", "mean"]),
        {"count_rows": True},
    ]
    fix = f"They differ in {differing}. Tell them apart" if labels else "Keep one"
    return ask(f"{text} {fix}, combine them or, if each row is one case, count the rows.", *answers)


def _tells_apart(column: Column, name: str) -> bool:
    """Whether a column that was not read is a label, and no two rows with the same one clash."""
    rows = column.keys.assign(label=column.unread[name].array, value=column.values).dropna(subset="value")
    return 2 * rows["label"].nunique() <= len(rows) and not rows.drop_duplicates().duplicated([*KEYS, "label"]).any()
