"""Reads a table of static, dated or monthly covariates."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pipeline.data.archive import Archive
from pipeline.data.cadence import DAILY
from pipeline.data.covariates import Covariates, Dated, for_each
from pipeline.data.headers import RELEASE_NAMES, TARGET_NAMES, VALUE_NAMES
from pipeline.data.missing import decoded
from pipeline.data.reading.columns import Roles, is_measurement, region_ids
from pipeline.data.reading.dates import calendar_days, with_dates
from pipeline.data.reading.layouts import date_headers, dates_as_rows
from pipeline.data.reading.regions import match_regions, respelt, unified
from pipeline.data.reading.releases import first_releases, refuse_too_large, rows_of
from pipeline.data.reading.table import Table
from pipeline.messages import UserError, log, some

FLAGS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
MONTHS = range(1, 13)
MOST_GROUPS_A_REGION = 24


def stacked(tables: list[Table]) -> list[Table]:
    """Files with the same columns and no row in common are parts of one table, such as its past and its future."""
    wholes: list[Table] = []
    for table in tables:
        for at, whole in enumerate(wholes):
            if whole.columns == table.columns and with_dates(table)[1] and whole.cells.merge(table.cells).empty:
                cells = pd.concat([whole.cells, table.cells])
                wholes[at] = replace(whole, name=f"{whole.name} or {table.name}", cells=cells)
                break
        else:
            wholes.append(table)
    return wholes


def with_covariates(known: Covariates, table: Table, regions: pd.Index, known_ahead: list[str]) -> Covariates:
    """The covariates already known, and the table's."""
    table, date = _long_and_dated(table)
    table, month = _with_flags_as_numbers(table), table.find("month")
    key_columns, key_of_region = match_regions(table, regions, known.static, date or month)
    keys = region_ids(table, key_columns)
    if date is not None:
        keys = unified(table, key_columns, Roles(date, key_columns, table.columns), regions[:0])
        key_of_region = respelt(key_of_region, keys.categories)
    used = np.asarray(keys.isin(key_of_region))
    table, keys = table.where(used), keys[used].remove_unused_categories()
    rest = [c for c in table.columns if c not in (*key_columns, date, table.find(*RELEASE_NAMES))]
    numeric = [column for column in rest if is_measurement(table, column)]
    if not numeric and (date or month):
        raise UserError(f"{table.name}: no column of numbers among {some(table.columns)}.")
    if spoilt := [c for c in rest if c not in numeric and table.most(c, re.compile(r"[+-]?[\d.,]+ ?[°a-zµ]").match)]:
        log.warning("%s: %s cannot serve as numbers until their cells have no units.", table.name, some(spoilt))
    if date is not None:
        roles = _roles(table, date, key_columns, numeric)
        unread = {table.name: table.cells[roles.unused(table)]}
        dated = {
            str(name): Dated(_archive(rows, unread, name in known_ahead), key_of_region, name in known_ahead)
            for name, rows in rows_of(table, roles, keys).dropna(subset="value").groupby("target", sort=False)
        }
        return replace(known, dated=_together(known.dated, dated, table))
    frame = pd.DataFrame(
        {c: decoded(table.measured(c)) if c in (*numeric, month) else np.asarray(table.text(c)) for c in rest},
        index=np.asarray(keys),
    )
    if month is not None:
        months = for_each(_by_month(table, frame, month, numeric), key_of_region)
        normals = {name: months[name].reindex(columns=MONTHS) for name in numeric}
        return replace(known, monthly=_together(known.monthly, normals, table))
    facts = for_each(_one_row_a_key(table, frame, numeric), key_of_region)
    standard = {table.find("name", "location_name", "region_name"): "name", table.find("population"): "population"}
    facts = facts.rename(columns=standard)
    given = tuple(dict.fromkeys([*known.given_static, *facts.select_dtypes("number")]))
    return replace(known, static=facts.combine_first(known.static), given_static=given)


def _long_and_dated(table: Table) -> tuple[Table, str | None]:
    if date_headers(table):
        return dates_as_rows(table, Path(table.name).name.split(".")[0]), "date"
    table, date = with_dates(table)
    if date is None and (year := table.find("year")):
        return table.with_column("date", calendar_days(table, year), [year]), "date"
    return table, date


def _with_flags_as_numbers(table: Table) -> Table:
    for column in table.columns:
        if table.matches(column, f"(?i){'|'.join(FLAGS)}|").all():
            table = table.with_column(column, [FLAGS.get(text.lower(), np.nan) for text in table.text(column)])
    return table


def _roles(table: Table, date: str, keys: list[str], numeric: list[str]) -> Roles:
    """A table may have a column for each covariate, or name them in one column and give their values in another."""
    names, release = table.find(*TARGET_NAMES), table.find(*RELEASE_NAMES)
    if names in (None, *keys, *numeric) or (value := table.find(*VALUE_NAMES)) is None:
        return Roles(date, keys, numeric, release=release)
    return Roles(date, keys, [value], names, release)


def _archive(rows: pd.DataFrame, unread: dict[str, pd.DataFrame], known_ahead: bool) -> Archive:
    if known_ahead and rows["value"].min() == rows["value"].max() != 0:
        problem = f"'{rows['target'].iloc[0]}' is the same in every row, and a day with no row keeps the last value."
        raise UserError(f"{rows['source'].iloc[0]}: {problem} Add rows with 0 for the other days.")
    refuse_too_large(rows, DAILY)
    return Archive(first_releases(rows, unread), DAILY)


def _together(earlier: dict[str, Any], added: dict[str, Any], table: Table) -> dict[str, Any]:
    if twice := sorted(earlier.keys() & added.keys()):
        raise UserError(f"{table.name}: an earlier file also gives {some(twice)}. Rename one, or join the files.")
    return earlier | added


def _by_month(table: Table, frame: pd.DataFrame, month: str, numeric: list[str]) -> pd.DataFrame:
    if not frame[month].isin(MONTHS).all():
        table.fail(~frame[month].isin(MONTHS).to_numpy(), month, "is not a month from 1 to 12.")
    frame = frame.set_index(frame[month].astype(int), append=True)[numeric]
    repeats = frame.reset_index().duplicated().to_numpy()
    if (clashes := frame.index.duplicated() & ~repeats).any():
        table.fail(clashes, month, "has another value in an earlier row. Keep one, or add a year column.")
    return frame[~repeats].unstack()


def _one_row_a_key(table: Table, frame: pd.DataFrame, numeric: list[str]) -> pd.DataFrame:
    """Rows that split a region into groups, such as ages, become a column for each group."""
    frame = frame[~frame.reset_index(names="").duplicated().to_numpy()]
    if frame.index.is_unique:
        return frame
    for label in frame.columns.difference(numeric):
        grouped = frame.set_index(label, append=True)[numeric]
        if grouped.index.is_unique and frame[label].nunique() <= MOST_GROUPS_A_REGION:
            wide = grouped.unstack()
            return wide.set_axis([f"{column} {group}" for column, group in wide.columns], axis=1)
    repeated = frame.index[frame.index.duplicated()].unique()
    raise UserError(f"{table.name}: different rows for {some(repeated)}. Keep one row a region, or add a date.")
