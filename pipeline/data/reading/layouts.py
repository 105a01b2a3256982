"""Turns wide tables, with a column for each date or for each region, into long ones."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from pipeline.data import headers
from pipeline.data.headers import says, simplified, static_name
from pipeline.data.kinds import mixes_kinds
from pipeline.data.reading.columns import Roles, region_columns, region_ids
from pipeline.data.reading.dates import SEASON, looks_like_period, period_ends
from pipeline.data.reading.parsing import is_missing
from pipeline.data.reading.table import Table, looks_like_date
from pipeline.settings import Settings

DATE_IN_NAME = r"(?<!\d)((?:19|20)\d\d)[-_.]?(0[1-9]|1[0-2])[-_.]?([0-3]\d)(?!\d)"
YEAR = r"(?:19|20)\d\d"
AGE_BAND = r"(?i)(age[d_ ]*)?([<>≥]=? ?\d+|\d+ ?(\+|(-|–|_|to) ?\d+))\D*"
NOTES = r"(foot)?notes?|comments?|remarks?|source"
PLACE_CODE = "[A-Z]{2,3}"
FEWEST_LOWER_CASE_REGIONS = 4


def name_of_values(table: Table) -> str:
    """What a wide table counts. As in JHU's files, only the file's name says."""
    path = Path(table.name)
    if word := re.search("confirmed|deaths|recovered|cases", path.name.lower()):
        return word.group()
    return (path.suffix and re.sub(DATE_IN_NAME, "", path.name.split(".")[0]).strip("-_ ")) or "value"


def seasons_as_rows(table: Table) -> Table:
    """A table with a row for each week or month and a column for each season or year, as a long one."""
    label = "season" if any(re.fullmatch(SEASON, column) for column in table.columns) else "year"
    spans = [column for column in table.columns if re.fullmatch(SEASON if label == "season" else YEAR, column)]
    if not spans or table.find(label) or not any(says(c, f"{headers.WEEK}|{headers.MONTH}") for c in table.columns):
        return table
    cells = table.cells.melt(table.cells.columns.drop(spans), spans, label, "the cells", ignore_index=False)
    long = replace(table, cells=cells.rename(columns={"the cells": name_of_values(table)}))
    return long.where(~np.asarray(is_missing(pd.Series(long.text(long.columns[-1])).astype(str))))


def has_dates_as_columns(table: Table) -> bool:
    if table.find(*headers.DATE_NAMES) or len(dates := _date_headers(table)) < 2:
        return False
    return not any(table.holds_dates(column) for column in table.columns if column not in dates)


def _date_headers(table: Table) -> list[str]:
    names = pd.Series(table.columns, dtype=str)
    return list(max(names[looks_like_date(names)], names[looks_like_period(names)], key=len))


def dates_as_rows(table: Table, target: str, settings: Settings) -> Table:
    """The same cells under `date`, `region` and `target` or, if a column names each row's target, `value`."""
    dates = _date_headers(table)
    header = replace(table, cells=pd.DataFrame({"header": dates}, [1] * len(dates)))
    days = header.dates("header") if looks_like_date(pd.Series(dates)).all() else period_ends(header, "header")
    labels = pd.DataFrame({c: table.numbers(c) for c in table.columns if static_name(c)}, table.cells.index)
    named = table.require(settings.target_column) if settings.target_column else table.find(*headers.TARGET_NAMES)
    groups = [table.require(name) for name in settings.group_column]
    keys = [*filter(None, [named]), *groups]
    others = [column for column in table.columns if column not in (*dates, *keys)]
    columns = [table.require(name) for name in settings.region_column]
    if not columns and (fips := table.find("fips")):
        labels["region"] = _county_ids(table, fips, [column for column in others if column != fips])
        if name := table.find("combined_key"):
            labels["region_name"] = table.text(name)
    else:
        labels["region"] = region_ids(table, columns or region_columns(table, others, keys))
    for column in (*groups, *(c for c in others if says(c, headers.GROUP) and c not in columns)):
        labels[column] = table.text(column)
    if named:
        labels["target"] = table.text(named)
    cells = labels.iloc[np.tile(np.arange(len(labels)), len(dates))]
    values = pd.concat([table.cells[date] for date in dates]).array
    return replace(table, cells=cells.assign(date=days.repeat(len(labels)), **{"value" if named else target: values}))


def _county_ids(table: Table, fips: str, others: list[str]) -> pd.Categorical:
    """Five-digit FIPS codes, which JHU writes as `1001.0`. Places without one go by name."""
    codes = table.numbers(fips)
    names = np.asarray(region_ids(table, region_columns(table, others)))
    return pd.Categorical(
        [name if np.isnan(code) else f"{code:05.0f}" for code, name in zip(codes, names, strict=True)]
    )


def region_headers(table: Table, roles: Roles, settings: Settings) -> list[str]:
    """The columns of numbers, if they are one quantity in several places: their headers name no quantity."""
    if roles.regions or roles.target or not roles.values:
        return []
    names, are_codes = roles.values, np.mean([bool(re.fullmatch(PLACE_CODE, name)) for name in roles.values]) >= 0.8
    if are_codes and not settings.value_column:
        # Among such codes `ID` is Idaho and `NO` is Norway, unless they only number the rows.
        codes = [
            c for c in table.columns if re.fullmatch(PLACE_CODE, c) and c not in roles.keys and table.holds_numbers(c)
        ]
        names = [c for c in table.columns if c in names or (c in codes and (np.diff(table.glimpse(c)) != 1).any())]
    if settings.columns:
        return names if settings.columns == "regions" else []
    chosen = [*settings.target, *(settings.kind if isinstance(settings.kind, dict) else [])]
    if len(names) < 2 or settings.value_column or {*map(simplified, chosen)} & {*map(simplified, names)}:
        return []
    are_several = len(names) >= FEWEST_LOWER_CASE_REGIONS
    is_name = [not name[0].islower() or (are_several and bool(re.fullmatch(r"\D{2,}", name))) for name in names]
    measures = [says(re.sub(r"(?i)\bnew\b", "", name), f"{headers.MEASURE}|{headers.SHARE}") for name in names]
    if np.mean(is_name) < 0.8 or np.mean(measures) > (0.3 if are_codes else 0.1):
        return []
    # Totals beside new counts are two quantities, whatever they are called.
    order = np.argsort(table.dates(roles.date), kind="stable")
    return [] if mixes_kinds({name: table.glimpse(name)[order] for name in names}) else names + _blank(table)


def _blank(table: Table) -> list[str]:
    """Regions without a value yet are kept, so that they are reported."""
    return [c for c in table.columns if is_missing(table.spellings(c)).all() and not says(c, NOTES)]


def regions_as_rows(table: Table, roles: Roles) -> tuple[Table, Roles]:
    """Headers that are bands of age become groups, and any others regions."""
    names, target = roles.values, name_of_values(table)
    cells = table.cells[roles.keys].iloc[np.tile(np.arange(len(table.cells)), len(names))]
    values = pd.concat([table.cells[name] for name in names]).array
    cells = cells.assign(**{"the headers": np.repeat(names, len(table.cells)), target: values})
    if np.mean([bool(re.fullmatch(AGE_BAND, name)) for name in names]) > 0.5:
        return replace(table, cells=cells), replace(roles, groups=[*roles.groups, "the headers"], values=[target])
    return replace(table, cells=cells), replace(roles, regions=["the headers"], values=[target])
