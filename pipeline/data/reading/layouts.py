"""Turns any table into a long one: those with a column for each date, season, region or delay are melted."""

import re
from collections.abc import Sequence
from dataclasses import replace
from os.path import commonprefix
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pipeline.data import headers
from pipeline.data.cadence import DAY, MONTHLY, shifted
from pipeline.data.headers import says, simplified, static_name
from pipeline.data.kinds import mixes_kinds
from pipeline.data.reading.columns import (
    Roles,
    forecast_columns,
    history_columns,
    infer_roles,
    is_measurement,
    place_columns,
    region_columns,
    region_ids,
)
from pipeline.data.reading.dates import SEASON, period_ends, with_dates, with_numbered_periods
from pipeline.data.reading.parsing import NO_NUMBER, is_date, read_period
from pipeline.data.reading.regions import comparable
from pipeline.data.reading.table import Table
from pipeline.messages import UserError, ask, either, log, some, suggestion
from pipeline.settings import Settings

DATE_IN_NAME = r"(?<!\d)((?:19|20)\d\d)[-_.]?(0[1-9]|1[0-2])[-_.]?([0-3]\d)(?!\d)"
YEAR = r"(?:19|20)\d\d"
AGE_BAND = r"(?i)(age[d_ ]*)?([<>≥]=? ?\d+|\d+ ?(\+|(-|–|_|to) ?\d+))\D*"
HEADERS = "the headers"
DO_THEY_ADD_UP = "{}: do {} add up, as places do, or are they different things?"


def long_with_roles(table: Table, settings: Settings, history_of: Sequence[str] = ()) -> tuple[Table, Roles]:
    """The rows that are to be read, with one for each date and series, and what each column holds."""
    own, table = table.columns, _seasons_as_rows(_chosen_rows(table, settings))
    if date_headers(table):
        table = dates_as_rows(table, _name_of_values(table))
        settings = settings.model_copy(update={"date_column": "date", "value_column": table.columns[-1:]})
    table, date = with_dates(_without_lone_names(table), settings.date_column, settings.year_column)
    table, date = (table, date) if date else with_numbered_periods(table)
    if date is None:
        raise UserError(f"{table.name}: no date among {some(table.columns)}. Give --date-column, or add one.")
    roles = infer_roles(table, date, settings)
    if settings.totals:
        _require_summable(table, roles, settings)
    decided = table.decided
    decided.update({name: None for name in ("date_column", "year_column") if decided.get(name) not in own})
    decided.update(region_column=[c for c in roles.regions if c in own], group_column=list(roles.groups))
    decided.update(target_column=roles.target, report_column=roles.report)
    delays = _delay_headers(table, roles, settings)
    if names := delays or _region_headers(table, roles, settings):
        decided["columns"] = "delays" if delays else "regions"
        log.info("%s: %s are %s. --columns targets says otherwise.", table.name, some(names, 3), decided["columns"])
        return (_delays_as_rows if delays else _regions_as_rows)(table, replace(roles, values=names))
    if len(roles.values) > 1 and not settings.value_column:
        choose = history_columns if history_of else forecast_columns
        roles = replace(roles, values=choose(table, roles, history_of or settings.target))
    log.info("%s: %s.", table.name, roles)
    decided["value_column"] = [column for column in roles.values if column in own]
    return table, roles


def _chosen_rows(table: Table, settings: Settings) -> Table:
    for name, values in settings.where.items():
        codes, spellings = table.coded(table.require(name))
        labels, wanted = comparable(spellings), comparable(list(map(str, values)))
        if not (is_found := wanted.isin(labels)).all():
            value = str(values[is_found.argmin()])
            raise UserError(f"{table.name}: no row has '{value}' in '{name}'. {suggestion(value, spellings)}")
        table = table.where(labels.isin(wanted)[codes])
    return table


def _without_lone_names(table: Table) -> Table:
    """A row with a name and nothing else is a heading, or what is left of a deleted row."""
    filled = np.array([table.is_filled(column) for column in table.columns])
    if filled.all(axis=1).sum() > 1 or len(filled) == 1:
        return table
    is_lone = filled.sum(axis=0) == 1
    names = map(str, table.cells[is_lone].to_numpy(object)[filled.T[is_lone]])
    is_lone[is_lone] = [not (is_date(name) or read_period(name)) for name in names]
    return table.without(is_lone, "nothing but a name")


def _require_summable(table: Table, roles: Roles, settings: Settings) -> None:
    """Labels under an unfamiliar header may be diseases or indicators, which have no total."""
    known = [*map(table.find, [*settings.region_column, *settings.group_column]), *place_columns(table, roles.regions)]
    known += [column for column in roles.groups if says(column, headers.UNLIKE)]
    for key, columns in {"region_column": roles.regions, "group_column": [*roles.groups]}.items():
        for column in columns:
            if column not in known and not says(column, headers.PARTS) and len(labels := table.spellings(column)) > 1:
                can_name_targets = not roles.target and len(roles.values) <= 1
                apart = {"target_column": column} if can_name_targets else {"where": f"{column}={labels[0]}"}
                raise ask(DO_THEY_ADD_UP.format(table.name, f"{some(labels, 3)} in '{column}'"), {key: columns}, apart)


def _name_of_values(table: Table) -> str:
    """What a wide table counts. As in JHU's files, only the file's name says."""
    word = re.search("confirmed|deaths|recovered|cases", Path(table.name).name.lower())
    return word.group() if word else _title(table) or "value"


def _title(table: Table) -> str:
    path = Path(table.name)
    return path.suffix and re.sub(DATE_IN_NAME, "", path.name.split(".")[0]).strip("-_ ")


def _melted(table: Table, kept: list[str], wide: pd.DataFrame, value: str, **labels: Any) -> Table:
    """A row for each cell of `wide`, with the `kept` columns. Each of `labels` has an item for each of its columns."""
    cells = table.cells[kept].astype("category").iloc[np.tile(np.arange(len(wide)), wide.shape[1])]
    added = {name: pd.Index(items).repeat(len(wide)) for name, items in labels.items()}
    values = wide.to_numpy().ravel("F")
    cells = cells.assign(**added, **{value: pd.Series(values, cells.index, values.dtype)})
    return replace(table, cells=cells, title=_title(table) if value == _name_of_values(table) else "")


def _seasons_as_rows(table: Table) -> Table:
    """Of a table with a row for each week or month, and a column for each season or year."""
    label = "season" if any(re.fullmatch(SEASON, column) for column in table.columns) else "year"
    spans = [column for column in table.columns if re.fullmatch(SEASON if label == "season" else YEAR, column)]
    if not spans or table.find(label) or not table.saying(headers.WEEK, headers.MONTH):
        return table
    kept, name = [column for column in table.columns if column not in spans], _name_of_values(table)
    long = _melted(table, kept, table.cells[spans], name, **{label: spans})
    return long.where(long.is_filled(name))


def date_headers(table: Table) -> list[str]:
    """The columns of a table that has one for each date, week or month."""
    periods = [name for name in table.columns if read_period(name) and not re.fullmatch(r"\d+[.,]\d|\d{5}", name)]
    dates = max(list(filter(is_date, table.columns)), periods, key=len)
    # One date in every row only stamps the file.
    others = (table.holds_dates(c) and table.distinct(c) > 1 for c in table.columns if c not in dates)
    return [] if len(dates) < 2 or table.find(*headers.DATE_NAMES) or any(others) else dates


def dates_as_rows(table: Table, target: str) -> Table:
    """The same cells under `date` and `target` or, if a column names each row's target, `value`."""
    dates = date_headers(table)
    header = replace(table, cells=pd.DataFrame({"header": dates}, [1] * len(dates)))
    days = header.dates("header") if is_date(dates[0]) else period_ends(header, "header")
    kept = [c for c in table.columns if c not in dates and (static_name(c) or not is_measurement(table, c))]
    if fips := table.find("fips"):  # JHU writes `01001` as `1001.0`, and places without a code go by name
        names = region_ids(table, region_columns(table, [column for column in kept if column != fips]))
        ids = np.where(np.isnan(codes := table.numbers(fips)), names, np.char.mod("%05.0f", codes))
        table, kept = table.with_column("region", ids), [*dict.fromkeys([*kept, "region"])]
    return _melted(table, kept, table.cells[dates], "value" if table.find(*headers.TARGET_NAMES) else target, date=days)


def _region_headers(table: Table, roles: Roles, settings: Settings) -> list[str]:
    """The columns of numbers, if they are one quantity in several places: their headers name no quantity."""
    names, named = roles.values, [*settings.target, *(settings.kind if isinstance(settings.kind, dict) else [])]
    if roles.regions or roles.target or settings.columns == "targets":
        return []
    if not settings.columns:
        is_name = [not name[0].islower() or (len(names) > 3 and not re.search(r"\d", name)) for name in names]
        measures = [says(re.sub(r"(?i)\bnew\b|^..$", "", name), headers.MEASURE, headers.SHARE) for name in names]
        are_targets = len(names) < 2 or {*map(simplified, named)} & {*map(simplified, names)} or settings.value_column
        if are_targets or np.mean(is_name) < 0.8 or np.mean(measures) > 0.1:
            return []
        # Totals beside new counts are two quantities, whatever they are called.
        order = np.argsort(table.dates(roles.date), kind="stable")
        if mixes_kinds({name: table.lenient_numbers(name)[order] for name in names}):
            return []
        if settings.totals:
            raise ask(DO_THEY_ADD_UP.format(table.name, some(names, 3)), *either("columns", ["regions", "targets"]))
    # Among codes, `ID` is Idaho and `NO` is Norway. Regions without a number yet are kept, so that they are reported.
    others = [] if settings.value_column else roles.unused(table)
    codes = [c for c in others if all(re.fullmatch("[A-Z]{2,3}", name) for name in (c, *names[:3]))]
    marked = [c for c in others if not says(c, headers.NOTES) and table.matches(c, NO_NUMBER).all()]
    return [*dict.fromkeys([*names, *codes, *marked])]


def _regions_as_rows(table: Table, roles: Roles) -> tuple[Table, Roles]:
    """Headers that are bands of age become groups, and any others regions."""
    names, target = roles.values, _name_of_values(table)
    long = _melted(table, roles.keys, table.cells[names], target, **{HEADERS: names})
    if np.mean([bool(re.fullmatch(AGE_BAND, name)) for name in names]) > 0.5:
        return long, replace(roles, groups=[*roles.groups, HEADERS], values=[target])
    return long, replace(roles, regions=[HEADERS], values=[target])


def _delay_headers(table: Table, roles: Roles, settings: Settings) -> list[str]:
    """The columns of a reporting triangle: they are numbered, and each stops at an earlier date than the last."""
    numbered = {name: [*map(int, numbers)] for name in roles.values if (numbers := re.findall(r"\d+", name))}
    # `>10w` comes after `10w`.
    names = roles.values if settings.value_column else sorted(numbered, key=lambda name: (numbered[name], len(name)))
    if settings.columns or roles.release or len(names) < 3:
        return names if settings.columns == "delays" else []
    dates = table.dates(roles.date, blank_ok=True)
    newest = pd.Series([dates[np.isfinite(table.lenient_numbers(name))].max() for name in names])
    return names if (newest.diff() < 0 * DAY).sum() >= max(len(names) - 2, 2) else []


def _delays_as_rows(table: Table, roles: Roles) -> tuple[Table, Roles]:
    """Each column is a release, one step after the one before. It holds what was added or, if none dwindles, all."""
    counts, dates = pd.DataFrame({name: table.measured(name) for name in roles.values}), table.dates(roles.date)
    if (whole := counts.dropna().sum()).min() < 0.9 * whole.iloc[0]:
        counts = counts.cumsum(axis=1)
    target = re.sub(r"[\W\d_]+$", "", commonprefix(roles.values)) or _name_of_values(table)  # noqa: RUF071
    step = np.diff(np.unique(dates)).min() // DAY
    later = [shifted(dates, delay, MONTHLY if step >= 28 else step) + DAY for delay in range(counts.shape[1])]
    long = _melted(table, roles.keys, counts, target).with_column("as_of", np.concatenate(later))
    return long.where(long.is_filled(target)), replace(roles, values=[target], release="as_of")
