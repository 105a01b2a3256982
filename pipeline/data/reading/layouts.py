"""Turns wide tables, with a column for each date, season, region or delay, into long ones."""

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pipeline.data import headers
from pipeline.data.cadence import DAY, MONTHLY, shifted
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
PLACE_CODE = "[A-Z]{2,3}"
FEWEST_LOWER_CASE_REGIONS = 4
FEWEST_DELAYS = 3


def name_of_values(table: Table) -> str:
    """What a wide table counts. As in JHU's files, only the file's name says."""
    path = Path(table.name)
    if word := re.search("confirmed|deaths|recovered|cases", path.name.lower()):
        return word.group()
    return (path.suffix and re.sub(DATE_IN_NAME, "", path.name.split(".")[0]).strip("-_ ")) or "value"


def _melted(table: Table, kept: pd.DataFrame, wide: pd.DataFrame, value: str, labels: Mapping[str, Any]) -> Table:
    """A row for each cell of `wide`, beside its row of `kept`. Each of `labels` has an item for each of its columns."""
    cells = kept.iloc[np.tile(np.arange(len(kept)), wide.shape[1])]
    added = {name: pd.Index(items).repeat(len(kept)) for name, items in labels.items()}
    return replace(table, cells=cells.assign(**added, **{value: pd.concat([wide[c] for c in wide]).array}))


def seasons_as_rows(table: Table) -> Table:
    """A table with a row for each week or month and a column for each season or year, as a long one."""
    label = "season" if any(re.fullmatch(SEASON, column) for column in table.columns) else "year"
    spans = [column for column in table.columns if re.fullmatch(SEASON if label == "season" else YEAR, column)]
    if not spans or table.find(label) or not any(says(c, f"{headers.WEEK}|{headers.MONTH}") for c in table.columns):
        return table
    long = _melted(table, table.cells.drop(columns=spans), table.cells[spans], name_of_values(table), {label: spans})
    return long.where(~np.asarray(is_missing(pd.Series(long.text(long.columns[-1])).astype(str))))


def has_dates_as_columns(table: Table) -> bool:
    if table.find(*headers.DATE_NAMES) or len(dates := _date_headers(table)) < 2:
        return False
    return not any(table.holds_dates(column) for column in table.columns if column not in dates)


def _date_headers(table: Table) -> list[str]:
    names = pd.Series(table.columns, dtype=str)
    return list(
        max(
            names[looks_like_date(names)],
            names[looks_like_period(names, digits_ok=True) & ~names.str.contains(r"^\d+[.,]\d$|^\d{5}$")],
            key=len,
        )
    )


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
        table.decided["region_column"] = columns = columns or region_columns(table, others, keys)
        labels["region"] = region_ids(table, columns)
    for column in (*groups, *(c for c in others if says(c, headers.GROUP) and c not in columns)):
        labels[column] = table.text(column)
    if named:
        labels["target"] = table.text(named)
    return _melted(table, labels, table.cells[dates], "value" if named else target, {"date": days})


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
    return [c for c in table.columns if is_missing(table.spellings(c)).all() and not says(c, headers.NOTES)]


def regions_as_rows(table: Table, roles: Roles) -> tuple[Table, Roles]:
    """Headers that are bands of age become groups, and any others regions."""
    names, target = roles.values, name_of_values(table)
    long = _melted(table, table.cells[roles.keys], table.cells[names], target, {"the headers": names})
    if np.mean([bool(re.fullmatch(AGE_BAND, name)) for name in names]) > 0.5:
        return long, replace(roles, groups=[*roles.groups, "the headers"], values=[target])
    return long, replace(roles, regions=["the headers"], values=[target])


def delay_headers(table: Table, roles: Roles, settings: Settings) -> list[str]:
    """The columns of a reporting triangle: they are numbered, and each stops at an earlier date than the last."""
    numbered = {name: [*map(int, numbers)] for name in roles.values if (numbers := re.findall(r"\d+", name))}
    # `>10w` comes after `10w`.
    names = roles.values if settings.value_column else sorted(numbered, key=lambda name: (numbered[name], len(name)))
    if settings.columns or roles.release or len(names) < FEWEST_DELAYS:
        return names if settings.columns == "delays" else []
    dates = table.dates(roles.date, blank_ok=True)
    newest = pd.Series([dates[np.isfinite(table.glimpse(name))].max() for name in names])
    return names if (newest.diff() < 0 * DAY).sum() >= max(len(names) - 2, 2) else []


def delays_as_rows(table: Table, roles: Roles) -> tuple[Table, Roles]:
    """Each column is a release, one step after the one before. It holds what was added or, if none dwindles, all."""
    counts = pd.DataFrame({name: table.measured(name) for name in roles.values})
    whole = counts.dropna().sum()
    if whole.min() < 0.9 * whole.iloc[0]:
        counts = counts.cumsum(axis=1)
    target = re.sub(r"[\W\d_]+$", "", os.path.commonprefix(roles.values)) or name_of_values(table)  # noqa: RUF071
    long = _melted(table, table.cells[roles.keys], counts, target, {})
    dates = table.dates(roles.date)
    step = min(np.diff(dates.unique().sort_values()).min() // DAY, 28)
    later = [shifted(dates, delay, MONTHLY if step == 28 else step) + DAY for delay in range(counts.shape[1])]
    long = long.with_column("as_of", np.concatenate(later))
    return long.where(np.isfinite(long.glimpse(target))), replace(roles, values=[target], release="as_of")
