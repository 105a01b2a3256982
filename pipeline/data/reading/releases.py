"""Files tables' values by release, date and region, refusing two different values for one cell.

`rows` are a frame of `as_of, date, region, target, value, source`, indexed by their row numbers in that source.
"""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from pandas.api.types import union_categoricals

from features.windows import Array
from pipeline import limits
from pipeline.data.archive import ALWAYS, without_unused
from pipeline.data.cadence import DAY, PERIOD, steps_between
from pipeline.data.headers import simplified
from pipeline.data.reading.columns import ONLY_REGION, Roles
from pipeline.data.reading.table import Table
from pipeline.messages import UserError, ask, counted, either, log, some

CELL = ["target", "region", "date"]
LABELS = ("region", "target", "source")


def without_restated(table: Table, roles: Roles) -> Table:
    """Without the rows that only repeat the release before, as most of a file of whole releases do."""
    if not (roles.release and roles.values):
        return table
    ranks = pd.factorize(table.days(roles.release), sort=True)[0]
    keys = table.combinations(*(key for key in roles.keys if key != roles.release))
    keys *= len(ranks) + 1
    keys += ranks.astype(np.int32)[table.coded(roles.release)[0]]
    order = keys.argsort(kind="stable")
    # Two rows for one cell in one release are left for `first_releases` to judge.
    restated = ((keys := np.diff(keys[order])) == 1) & keys.all()
    for cells in (np.asarray(table.cells[column])[order] for column in roles.values):
        restated &= cells[1:] == cells[:-1]
    keep = np.ones(len(order), dtype=bool)
    keep[order[1:]] = ~restated
    return table.where(keep)


def rows_of(table: Table, roles: Roles, regions: pd.Categorical) -> pd.DataFrame:
    """Each row of a line list is one of its `cases`."""
    dates = table.dates(roles.date)
    releases = table.dates(roles.release) if roles.release else ALWAYS.as_unit("us")
    if roles.report:  # a day's reports are all in only once it has ended
        releases = np.fmax(table.dates(roles.report, blank_ok=True).to_numpy(), dates.to_numpy()) + DAY.to_numpy()
    if roles.target and (is_blank := table.text(roles.target) == "").any():
        table.fail(is_blank, roles.target, "is blank. Give every row its target.")
    keys = pd.DataFrame({"as_of": releases, "date": dates, "region": regions}, table.cells.index)
    keys["source"] = pd.Categorical([table.name]).repeat(len(keys))
    values = {name: _with_flagged_zeros(table, name) for name in roles.values} or {"cases": np.ones(len(keys))}
    targets = (table.text(roles.target) if roles.target else pd.Categorical([one]).repeat(len(keys)) for one in values)
    return joined([keys.assign(target=target, value=own) for target, own in zip(targets, values.values(), strict=True)])


def _with_flagged_zeros(table: Table, column: str) -> Array:
    """In CDC's weekly tables, a blank count with the flag `-` is no cases."""
    values = table.measured(column)
    for flag in table.saying("flags?"):
        if simplified(column).startswith(simplified(flag).partition("flag")[0]):
            values = np.where(np.isnan(values) & table.matches(flag, "[-–—]"), 0, values)
    return values


def joined(parts: list[pd.DataFrame]) -> pd.DataFrame:
    labels = {name: union_categoricals([part[name] for part in parts], sort_categories=True) for name in LABELS}
    return pd.concat(part[["as_of", "date", "value"]] for part in parts).assign(**labels)


def combined(rows: pd.DataFrame, how: str) -> pd.DataFrame:
    """One row for each release, date and series: the sum or the mean of those that it has."""
    cells = rows.reset_index(names="row").groupby(["as_of", *CELL], observed=True)
    values = cells["value"].sum(min_count=1) if how == "sum" else cells["value"].mean()
    return cells[["row", "source"]].first().assign(value=values).reset_index().set_index("row")


def tallied(rows: pd.DataFrame) -> pd.DataFrame:
    """Rows that each add cases, as the count so far in each release."""
    sums = combined(rows, "sum").fillna({"value": 0})
    return sums.assign(value=sums.groupby(CELL, observed=True)["value"].cumsum().to_numpy())


def dates_in(rows: pd.DataFrame) -> pd.DatetimeIndex:
    return pd.DatetimeIndex(rows["date"].unique()).sort_values()


def date_fault(rows: pd.DataFrame, date: pd.Timestamp, problem: str) -> UserError:
    first = rows[rows["date"] == date].iloc[0]
    return UserError(f"{first.source}, row {first.name}: {date.date()} {problem}")


def refuse_too_large(rows: pd.DataFrame, step: int, bytes_to_use_a_cell: float = 0) -> None:
    """A small file can span a vast grid, so this comes before anything is laid out on it."""
    dates, source = dates_in(rows), rows["source"].iloc[0]
    regions, targets = len(rows["region"].cat.categories), rows["target"].nunique()
    if dates[-1] - dates[0] > limits.MAX_SPAN_DAYS * DAY:
        stray = dates[abs(dates - dates[len(dates) // 2]).argmax()]
        raise date_fault(rows, stray, f"takes the dates past the limit of {limits.MAX_SPAN_DAYS:,} days. Check it.")
    span = steps_between(dates[0], dates[-1], step) + 1
    limits.refuse_past(limits.MAX_REGIONS, regions, f"{source}: regions", "Check --region-column.")
    limits.refuse_past(limits.MAX_GRID_CELLS, regions * span, f"{source}: regions x dates", "Use fewer.")
    size = f"{counted(regions, 'region')} by {counted(span, PERIOD[step])} ({dates[0].date()} to {dates[-1].date()})"
    needed = regions * span * (targets * limits.BYTES_TO_READ_A_CELL + bytes_to_use_a_cell)
    limits.refuse_past_memory(needed, f"{source}: {size} by {counted(targets, 'column')}", "Keep fewer of them.")


def first_releases(rows: pd.DataFrame, unread: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """The rows of an `Archive`: blanks, repeats and values that a release left unchanged are dropped.

    `unread` has each source's other columns, which may explain a clash.
    """
    if (filled := rows.dropna(subset="value")).empty:
        raise UserError(f"{rows['source'].iloc[0]}: every value is blank.")
    codes = [pd.factorize(filled[key], sort=True)[0] for key in (*CELL, "as_of")]
    sizes = [own.max() + 1 for own in codes]
    order = np.argsort(keys := np.ravel_multi_index(codes, sizes), kind="stable")
    is_again, is_same_cell = (np.diff(keys[order] // unit, prepend=-1) == 0 for unit in (1, sizes[-1]))
    is_unchanged = is_same_cell & (np.diff(filled["value"].to_numpy()[order], prepend=np.nan) == 0)
    if len(clashes := np.flatnonzero(is_again & ~is_unchanged)):
        at = clashes[order[clashes].argmin()]
        raise _clash(filled.iloc[order[at - 1]], filled.iloc[order[at]], unread)
    if len(repeats := filled["source"].iloc[order[is_again]]):
        log.warning("%s: dropped %s.", some(repeats.unique()), counted(len(repeats), "exact repeat"))
    kept = filled.iloc[order[~is_unchanged]].drop(columns="source")
    kept = kept.sort_values("as_of", kind="stable", ignore_index=True)
    return kept.assign(**{name: without_unused(kept[name].array) for name in ("region", "target")})


def _clash(first: pd.Series, second: pd.Series, unread: Mapping[str, pd.DataFrame]) -> UserError:
    other_file, is_alone = "" if first.source == second.source else f"{second.source}, ", first.region == ONLY_REGION
    text = f"{first.source}, row {first.name} and {other_file}row {second.name} give '{first.target}' in {first.region}"
    text += f" on {first.date.date()} as {first.value:.12g} and {second.value:.12g}."
    if other_file:
        unless = ", unless each file is a region" * is_alone
        return ask(f"{text} Keep one{unless}.", *[{"region_in_name": True}] * is_alone)
    others = unread[first.source]
    pair = others[~others.index.duplicated()].loc[[first.name, second.name]].astype(str).fillna("")
    sizes = others.loc[:, pair.nunique() > 1].nunique()
    labels = list(sizes[2 * sizes <= len(others)].nsmallest(2).index)
    answers = either("region_column" if is_alone else "group_column", labels)
    answers += either("where", [f"{name}={pair[name].iloc[0]}" for name in labels]) + either("repeats", ["sum", "mean"])
    differing = some(f"'{name}' ({some(pair[name])})" for name in labels)
    fix = f"They differ in {differing}. Tell them apart" if labels else "Keep one"
    return ask(f"{text} {fix}, combine them or, if each is one case, count the rows.", *answers, {"count_rows": True})
