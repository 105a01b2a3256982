"""Turns any table into a long one: those with a column for each date, season, region or delay are melted."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pipeline.data import headers
from pipeline.data.cadence import DAY, MONTHLY, shifted
from pipeline.data.headers import says, simplified, static_name
from pipeline.data.kinds import mixes_kinds
from pipeline.data.reading.columns import Roles, infer_roles, place_columns, region_columns, region_ids
from pipeline.data.reading.dates import SEASON, period_ends, with_dates, with_numbered_periods
from pipeline.data.reading.parsing import MISSING, is_date, read_period
from pipeline.data.reading.regions import comparable
from pipeline.data.reading.table import SUPPRESSED, Table
from pipeline.data.reading.targets import forecast_columns, history_columns
from pipeline.messages import UserError, ask, counted, either, log, some, suggestion
from pipeline.settings import Settings

DATE_IN_NAME = r"(?<!\d)((?:19|20)\d\d)[-_.]?(0[1-9]|1[0-2])[-_.]?([0-3]\d)(?!\d)"
YEAR = r"(?:19|20)\d\d"
AGE_BAND = r"(?i)(age[d_ ]*)?([<>≥]=? ?\d+|\d+ ?(\+|(-|–|_|to) ?\d+))\D*"
PLACE_CODE = "[A-Z]{2,3}"
HEADERS = "the headers"
FEWEST_LOWER_CASE_REGIONS, FEWEST_DELAYS = 4, 3


def long_with_roles(table: Table, settings: Settings, history_of: Sequence[str] = ()) -> tuple[Table, Roles]:
    """The rows that are to be read, with one for each date and series, and what each column holds."""
    own, table = table.columns, _seasons_as_rows(_chosen_rows(table, settings))
    if date_headers(table):
        wide, table = table, dates_as_rows(table, _name_of_values(table), settings)
        _require_summable(wide, Roles("date", table.decided.get("region_column", []), []), settings)
        log.info("%s: a column for each date, and a row for each region.", table.name)
        known = {"region_column": ["region"], "value_column": table.columns[-1:], "target_column": None}
        return table, infer_roles(table, "date", settings.model_copy(update={**known, "where": {}}))
    table, date = with_dates(_without_lone_names(table), settings.date_column, settings.year_column)
    table, date = (table, date) if date else with_numbered_periods(table)
    if date is None:
        raise UserError(f"{table.name}: no date among {some(table.columns)}. Add a column of dates, as 2020-04-27.")
    _require_summable(table, roles := infer_roles(table, date, settings), settings)
    table.decided.update(region_column=roles.regions, group_column=list(roles.groups))
    table.decided.update(target_column=roles.target, report_column=roles.report)
    if table.decided.get("year_column") not in own:
        table.decided["year_column"] = None
    for meaning, find, melt in (
        ("delays", _delay_headers, _delays_as_rows),
        ("regions", _region_headers, _regions_as_rows),
    ):
        if names := find(table, roles, settings):
            log.info("%s: %s are %s. --columns targets says otherwise.", table.name, some(names, 3), meaning)
            table.decided["columns"] = meaning
            return melt(table, replace(roles, values=names))
    if len(roles.values) > 1 and not settings.value_column:
        chosen = (
            history_columns(table, roles, history_of) if history_of else forecast_columns(table, roles, settings.target)
        )
        roles = replace(roles, values=chosen)
    log.info("%s: %s.", table.name, roles)
    table.decided["value_column"] = [column for column in roles.values if column in own]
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
    filled = (table.cells.notna() & table.cells.ne("")).to_numpy(bool)
    is_lone = (filled.sum(axis=1) == 1) & (len(table.columns) > 1)
    names = map(str, table.cells[is_lone].to_numpy(object)[filled[is_lone]])
    is_lone[is_lone] = [not (is_date(name) or read_period(name)) for name in names]
    return without_rows(table, is_lone, "nothing but a name")


def without_rows(table: Table, left_out: np.ndarray, lack: str) -> Table:
    if len(rows := table.cells.index[left_out].unique()):
        log.warning("%s: left out %s with %s (%s).", table.name, counted(len(rows), "row"), lack, some(rows, 3))
    return table.where(~left_out)


def _require_summable(table: Table, roles: Roles, settings: Settings) -> None:
    """Labels under an unfamiliar header may be diseases or indicators, which have no total."""
    given = [*map(table.find, [*settings.region_column, *settings.group_column]), *place_columns(table, roles.regions)]
    for column in [*roles.regions, *roles.groups] if settings.totals else []:
        key, columns = ("region_column", roles.regions) if column in roles.regions else ("group_column", roles.groups)
        is_known = (
            column in given or says(column, headers.PARTS) or (says(column, headers.UNLIKE) and column in roles.groups)
        )
        if not is_known and len(labels := table.spellings(column)) > 1:
            can_name_targets = not roles.target and len(roles.values) <= 1
            apart = {"target_column": column} if can_name_targets else {"where": f"{column}={labels[0]}"}
            raise ask(_do_they_add_up(table, f"{some(labels, 3)} in '{column}'"), {key: list(columns)}, apart)


def _do_they_add_up(table: Table, labels: str) -> str:
    return f"{table.name}: do {labels} add up, as places do, or are they different things?"


def _name_of_values(table: Table) -> str:
    """What a wide table counts. As in JHU's files, only the file's name says."""
    word = re.search("confirmed|deaths|recovered|cases", Path(table.name).name.lower())
    return word.group() if word else _title(table) or "value"


def _title(table: Table) -> str:
    path = Path(table.name)
    return path.suffix and re.sub(DATE_IN_NAME, "", path.name.split(".")[0]).strip("-_ ")


def _melted(table: Table, kept: pd.DataFrame, wide: pd.DataFrame, value: str, **labels: Any) -> Table:
    """A row for each cell of `wide`, beside its row of `kept`. Each of `labels` has an item for each of its columns."""
    cells = kept.iloc[np.tile(np.arange(len(kept)), wide.shape[1])]
    added = {name: pd.Index(items).repeat(len(kept)) for name, items in labels.items()}
    values = wide.to_numpy().ravel("F")
    cells = cells.assign(**added, **{value: pd.Series(values, cells.index, values.dtype)})
    return replace(table, cells=cells, title=_title(table) if value == _name_of_values(table) else "")


def _seasons_as_rows(table: Table) -> Table:
    """Of a table with a row for each week or month, and a column for each season or year."""
    label = "season" if any(re.fullmatch(SEASON, column) for column in table.columns) else "year"
    spans = [column for column in table.columns if re.fullmatch(SEASON if label == "season" else YEAR, column)]
    if not spans or table.find(label) or not any(says(c, headers.WEEK, headers.MONTH) for c in table.columns):
        return table
    long = _melted(
        table, table.cells.drop(columns=spans), table.cells[spans], name := _name_of_values(table), **{label: spans}
    )
    return long.where(long.cells[name].notna().to_numpy() & ~long.matches(name, MISSING))


def date_headers(table: Table) -> list[str]:
    """The columns of a table that has one for each date, week or month."""
    periods = [name for name in table.columns if read_period(name) and not re.fullmatch(r"\d+[.,]\d|\d{5}", name)]
    dates = max(list(filter(is_date, table.columns)), periods, key=len)
    # One date in every row only stamps the file.
    others = (
        table.holds_dates(column) and table.distinct(column) > 1 for column in table.columns if column not in dates
    )
    return [] if len(dates) < 2 or table.find(*headers.DATE_NAMES) or any(others) else dates


def dates_as_rows(table: Table, target: str, settings: Settings) -> Table:
    """The same cells under `date`, `region` and `target` or, if a column names each row's target, `value`."""
    dates = date_headers(table)
    header = replace(table, cells=pd.DataFrame({"header": dates}, [1] * len(dates)))
    days = header.dates("header") if is_date(dates[0]) else period_ends(header, "header")
    named = table.require(settings.target_column) if settings.target_column else table.find(*headers.TARGET_NAMES)
    keys = [*filter(None, [named]), *(groups := list(map(table.require, settings.group_column)))]
    fips = None if settings.region_column else table.find("fips")
    others = [column for column in table.columns if column not in {*dates, *keys, fips}]
    columns = list(map(table.require, settings.region_column)) or region_columns(table, others, keys)
    labels = {c: table.numbers(c) for c in table.columns if static_name(c)} | {"region": region_ids(table, columns)}
    if fips:  # JHU writes `01001` as `1001.0`, and places without a code go by name
        ids = zip(table.numbers(fips), labels["region"], strict=True)
        labels["region"] = pd.Categorical([name if np.isnan(code) else f"{code:05.0f}" for code, name in ids])
        labels |= {"region_name": table.text(name)} if (name := table.find("combined_key")) else {}
    else:
        table.decided["region_column"] = columns
    labels |= {c: table.text(c) for c in (*groups, *(c for c in others if says(c, headers.GROUP) and c not in columns))}
    labels |= {"target": table.text(named)} if named else {}
    kept = pd.DataFrame(labels, table.cells.index)
    return _melted(table, kept, table.cells[dates], "value" if named else target, date=days)


def _region_headers(table: Table, roles: Roles, settings: Settings) -> list[str]:
    """The columns of numbers, if they are one quantity in several places: their headers name no quantity."""
    if roles.regions or roles.target or not (names := roles.values):
        return []
    codes = [column for column in table.columns if re.fullmatch(PLACE_CODE, column) and column not in roles.keys]
    if (are_codes := np.mean([name in codes for name in names]) >= 0.8) and not settings.value_column:
        # Among such codes `ID` is Idaho and `NO` is Norway, unless they only number the rows.
        codes = [c for c in codes if table.holds_numbers(c) and (np.diff(table.lenient_numbers(c)) != 1).any()]
        names = [column for column in table.columns if column in (*names, *codes)]
    # Regions without a number yet are kept, so that they are reported.
    others = [c for c in roles.unused(table) if not (settings.value_column or c in names or says(c, headers.NOTES))]
    marked = [c for c in others if (table.matches(c, MISSING) | table.matches(c, SUPPRESSED)).all()]
    if settings.columns:
        return names + marked if settings.columns == "regions" else []
    chosen = [*settings.target, *(settings.kind if isinstance(settings.kind, dict) else [])]
    if len(names) < 2 or settings.value_column or {*map(simplified, chosen)} & {*map(simplified, names)}:
        return []
    are_several = len(names) >= FEWEST_LOWER_CASE_REGIONS
    is_name = [not name[0].islower() or (are_several and bool(re.fullmatch(r"\D{2,}", name))) for name in names]
    measures = [says(re.sub(r"(?i)\bnew\b", "", name), headers.MEASURE, headers.SHARE) for name in names]
    if np.mean(is_name) < 0.8 or np.mean(measures) > (0.3 if are_codes else 0.1):
        return []
    # Totals beside new counts are two quantities, whatever they are called.
    order = np.argsort(table.dates(roles.date), kind="stable")
    if mixes_kinds({name: table.lenient_numbers(name)[order] for name in names}):
        return []
    if settings.totals:
        raise ask(_do_they_add_up(table, some(names, 3)), *either("columns", ["regions", "targets"]))
    return names + marked


def _regions_as_rows(table: Table, roles: Roles) -> tuple[Table, Roles]:
    """Headers that are bands of age become groups, and any others regions."""
    names, target = roles.values, _name_of_values(table)
    long = _melted(table, table.cells[roles.keys], table.cells[names], target, **{HEADERS: names})
    if np.mean([bool(re.fullmatch(AGE_BAND, name)) for name in names]) > 0.5:
        return long, replace(roles, groups=[*roles.groups, HEADERS], values=[target])
    return long, replace(roles, regions=[HEADERS], values=[target])


def _delay_headers(table: Table, roles: Roles, settings: Settings) -> list[str]:
    """The columns of a reporting triangle: they are numbered, and each stops at an earlier date than the last."""
    numbered = {name: [*map(int, numbers)] for name in roles.values if (numbers := re.findall(r"\d+", name))}
    # `>10w` comes after `10w`.
    names = roles.values if settings.value_column else sorted(numbered, key=lambda name: (numbered[name], len(name)))
    if settings.columns or roles.release or len(names) < FEWEST_DELAYS:
        return names if settings.columns == "delays" else []
    dates = table.dates(roles.date, blank_ok=True)
    newest = pd.Series([dates[np.isfinite(table.lenient_numbers(name))].max() for name in names])
    return names if (newest.diff() < 0 * DAY).sum() >= max(len(names) - 2, 2) else []


def _delays_as_rows(table: Table, roles: Roles) -> tuple[Table, Roles]:
    """Each column is a release, one step after the one before. It holds what was added or, if none dwindles, all."""
    counts, dates = pd.DataFrame({name: table.measured(name) for name in roles.values}), table.dates(roles.date)
    if (whole := counts.dropna().sum()).min() < 0.9 * whole.iloc[0]:
        counts = counts.cumsum(axis=1)
    target = re.sub(r"[\W\d_]+$", "", os.path.commonprefix(roles.values)) or _name_of_values(table)  # noqa: RUF071
    step = np.diff(np.unique(dates)).min() // DAY
    later = [shifted(dates, delay, MONTHLY if step >= 28 else step) + DAY for delay in range(counts.shape[1])]
    long = _melted(table, table.cells[roles.keys], counts, target).with_column("as_of", np.concatenate(later))
    return long.where(long.cells[target].notna().to_numpy()), replace(roles, values=[target], release="as_of")
