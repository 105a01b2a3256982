"""Builds an archive from long or wide tables, refusing what cannot be one regular series a region."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from pipeline.data.archive import Archive
from pipeline.data.reading.columns import (
    DATE_NAMES,
    TARGET_NAMES,
    Roles,
    infer_roles,
    region_columns,
    region_ids,
    static_name,
)
from pipeline.data.reading.dates import step_of, with_dates
from pipeline.data.reading.regions import comparable, respelt, series_ids, unified
from pipeline.data.reading.releases import Column, columns_of, first_releases
from pipeline.data.reading.table import Table, looks_like_date
from pipeline.messages import counted, log, some
from pipeline.settings import Settings


def read_observations(tables: Sequence[Table], settings: Settings) -> tuple[Archive, pd.DataFrame]:
    """The archive, and the facts about regions (population, position) that the tables carry."""
    columns: list[Column] = []
    facts, named = pd.DataFrame(), pd.Index([], dtype=str)
    for table in tables:
        table, roles = _long_with_roles(table, settings)
        table = _without_unnamed_regions(table, roles)
        dates = table.dates(roles.date)
        regions = unified(region_ids(table, roles.regions), dates, table.name)
        regions = pd.Categorical(respelt(pd.Series(regions), named)).remove_unused_categories()
        named = named.union(regions.categories)
        found = _facts(table, regions, dates)
        if roles.groups:
            groups = region_ids(table, list(roles.groups))
            ids = series_ids(regions, groups)
            keys = pd.DataFrame({"region": regions, "group": groups}, ids).drop_duplicates().astype(str)
            found, regions = keys.set_axis(keys.index.astype(str)).join(found, on="region"), ids
        columns += columns_of(table, roles, regions)
        facts = facts.combine_first(found)
    step = step_of(columns)
    archive = Archive(first_releases(columns), step)
    if len(blank := named.difference([*archive.regions, *facts.get("region", [])])):
        log.warning("No values at all for %s, so no forecast either.", some(blank))
    if len(alike := named[comparable(named).duplicated(keep=False)]):
        log.warning("These are forecast as separate regions, though only their spelling differs: %s.", some(alike))
    return archive, facts


def _long_with_roles(table: Table, settings: Settings) -> tuple[Table, Roles]:
    if is_wide(table):
        # As in JHU's files, the file's name is all that says what is counted.
        name = Path(table.name)
        word = re.search("confirmed|deaths|recovered|cases", name.name.lower())
        target = word.group() if word else name.name.split(".")[0] if name.suffix else "value"
        table = lengthened(table, target, settings.region_column)
        roles = Roles("date", ["region"], table.columns[-1:], table.find("target"))
        log.info("%s: a column for each date, and a row for each region.", table.name)
        return table, roles
    table = with_dates(table, settings.date_column)
    roles = infer_roles(table, settings)
    log.info("%s: %s.", table.name, roles)
    return table, roles


def _without_unnamed_regions(table: Table, roles: Roles) -> Table:
    unnamed = np.asarray(region_ids(table, roles.regions) == "")
    if unnamed.all():
        table.fail(unnamed, roles.regions[0], "is blank, like every region. Choose with --region-column.")
    if unnamed.mean() > 0.25:
        table.fail(unnamed, roles.regions[0], "is blank. Give every row its region.")
    if unnamed.any():
        rows = table.cells.index[unnamed].unique()
        log.warning("%s: left out %s with no region (%s).", table.name, counted(len(rows), "row"), some(rows, 3))
    return table.where(~unnamed) if unnamed.any() else table


def _facts(table: Table, regions: pd.Categorical, dates: pd.DatetimeIndex) -> pd.DataFrame:
    """Each region's earliest value only, since a later row could carry later knowledge."""
    named = {name: column for column in table.columns if (name := static_name(column))}
    facts = pd.DataFrame({name: table.numbers(column) for name, column in named.items()}, index=regions)
    if label := table.find("location_name", "region_name", "name"):
        facts["name"] = table.text(label)
    if facts.columns.empty:
        return pd.DataFrame()
    facts = facts.iloc[np.argsort(dates, kind="stable")].groupby(level=0, observed=True).nth(0)
    return facts.astype(dict.fromkeys({"name"} & set(facts), str)).set_axis(facts.index.astype(str))


def _date_headers(table: Table) -> list[str]:
    headers = pd.Series(table.columns, dtype=str)
    return list(headers[looks_like_date(headers)])


def is_wide(table: Table) -> bool:
    if table.find(*DATE_NAMES) or len(dates := _date_headers(table)) < 2:
        return False
    return not any(table.holds_dates(column) for column in table.columns if column not in dates)


def lengthened(table: Table, target: str, region_names: Sequence[str] = ()) -> Table:
    """The same cells under `date`, `region` and `target`, or `value` if a column names each row's target."""
    dates = _date_headers(table)
    days = replace(table, cells=pd.DataFrame({"header": dates}, [1] * len(dates))).dates("header")
    labels = pd.DataFrame({c: table.numbers(c) for c in table.columns if static_name(c)}, table.cells.index)
    keys = list(filter(None, [table.find(*TARGET_NAMES)]))
    others = [column for column in table.columns if column not in (*dates, *keys)]
    columns = [table.require(name) for name in region_names]
    if not columns and (fips := table.find("fips")):
        labels["region"] = _county_ids(table, fips, [column for column in others if column != fips])
        if name := table.find("combined_key"):
            labels["region_name"] = table.text(name)
    else:
        labels["region"] = region_ids(table, columns or region_columns(table, others, keys))
    if keys:
        labels["target"] = table.text(keys[0])
    cells = labels.iloc[np.tile(np.arange(len(labels)), len(dates))]
    values = pd.concat([table.cells[date] for date in dates]).array
    return replace(table, cells=cells.assign(date=days.repeat(len(labels)), **{"value" if keys else target: values}))


def _county_ids(table: Table, fips: str, others: list[str]) -> pd.Categorical:
    """Five-digit FIPS codes, which JHU writes as `1001.0`. Places without one go by name."""
    codes = table.numbers(fips)
    names = np.asarray(region_ids(table, region_columns(table, others)))
    return pd.Categorical(
        [name if np.isnan(code) else f"{code:05.0f}" for code, name in zip(codes, names, strict=True)]
    )
