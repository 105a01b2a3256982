"""Builds an archive from tables of counts, in whatever layout, and from folders of snapshots."""

import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from difflib import get_close_matches
from os.path import commonprefix
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pipeline.data.archive import ALWAYS, Archive
from pipeline.data.cadence import WEEKLY
from pipeline.data.headers import PARTS, UNLIKE, says, static_name
from pipeline.data.missing import decoded
from pipeline.data.reading.cases import by_report_date, one_row_a_case, tallied
from pipeline.data.reading.columns import Roles, infer_roles, place_columns, region_ids
from pipeline.data.reading.dates import days_to_end, looks_like_period, on_one_grid, with_dates, with_numbered_periods
from pipeline.data.reading.files import tables_in
from pipeline.data.reading.layouts import (
    DATE_IN_NAME,
    dates_as_rows,
    delay_headers,
    delays_as_rows,
    has_dates_as_columns,
    name_of_values,
    region_headers,
    regions_as_rows,
    seasons_as_rows,
)
from pipeline.data.reading.regions import comparable, refuse_ages_as_dates, respelt, series_ids, unified
from pipeline.data.reading.releases import (
    Column,
    blank_cells,
    by_file,
    columns_of,
    combined,
    dates_in,
    first_releases,
    refuse_too_large,
)
from pipeline.data.reading.table import Table, looks_like_date
from pipeline.data.reading.targets import forecast_columns, history_columns
from pipeline.limits import BYTES_TO_FORECAST_A_CELL
from pipeline.messages import UserError, ask, counted, either, log, some, suggestion
from pipeline.settings import Settings


def snapshots_in(folder: Path) -> list[Path]:
    """The tables in a folder that have a date in their name, or in the name of their own folder, newest first."""
    tables = [*tables_in(folder), *(path for inner in sorted(folder.glob("[!.]*/")) for path in tables_in(inner))]
    dated = [path for path in tables if _date_in(str(path.relative_to(folder)))]
    if not dated:
        problem = f"{folder} is neither a contest nor a folder of snapshots, named like counts_2025-01-15.csv."
        raise ask(f"{problem} Is each file a region?", {"region_in_name": True}) if tables_in(folder) else ask(problem)
    if undated := [path.name for path in tables if path not in dated]:
        log.warning("%s: left out %s, with no date in the name.", folder, some(undated))
    return sorted(dated, key=lambda path: str(_date_in(str(path))), reverse=True)


def regions_in_names(files: Sequence[Path]) -> list[str]:
    """Each file's name, less the words that all begin or end with. Files of one name go by their folders.

    >>> regions_in_names([Path("flu_new-york_latest.csv"), Path("flu_ohio_latest.csv")])
    ['new-york', 'ohio']
    """
    names = [re.sub(r"\.\w+(\.gz)?$", "", file.name) for file in files]
    if len(set(names)) == 1:
        return names if len(files) == 1 else [file.resolve().parent.name for file in files]
    words = [re.split(r"([-_. ]+)", name) for name in names]
    start, end = (len(commonprefix(parts)) for parts in (words, [one[::-1] for one in words]))  # noqa: RUF071
    return ["".join(one[start : len(one) - end]) or name for one, name in zip(words, names, strict=True)]


def _date_in(name: str) -> pd.Timestamp | None:
    found = re.findall(DATE_IN_NAME, "/".join(Path(name).parts[-2:]))
    day = pd.to_datetime("-".join(found[-1]), errors="coerce") if found else pd.NaT
    return None if pd.isna(day) else day.as_unit("us")


def read_observations(
    tables: Iterable[Table],
    settings: Settings,
    *,
    are_snapshots: bool = False,
    history_of: Sequence[str] = (),
    quiet: bool = False,
) -> tuple[Archive, pd.DataFrame, dict[str, Any]]:
    """The archive, the tables' facts about each series (such as its population), and the settings that read them all.

    `history_of` names the targets that the tables are to teach, if they are not to be forecast themselves.
    """
    columns: list[Column] = []
    marks: set[str] = set()
    decided: list[dict[str, Any]] = []
    facts, written = pd.DataFrame(), pd.Series(index=pd.Index([], dtype=str), dtype=float)
    with _each_notice_once(quiet):
        for table in tables:
            table, roles = long_with_roles(table, settings, history_of)
            table = _without_unplaced_rows(table, roles, quiet)
            table = table if roles.values else one_row_a_case(table, roles, settings)
            for column in (*roles.regions, *roles.groups):
                refuse_ages_as_dates(table, column)
            dates = table.dates(roles.date)
            regions = unified(region_ids(table, roles.regions), dates, table.name, merge_all=not roles.values)
            regions = pd.Categorical(respelt(pd.Series(regions), written.index)).remove_unused_categories()
            written = written.add(pd.Series(regions).value_counts().rename(str), fill_value=0)
            groups = unified(region_ids(table, roles.groups), dates, table.name) if roles.groups else None
            if groups is not None and not quiet:
                _tell_about_twins(pd.Series(groups).value_counts().rename(str), "groups")
            ids = regions if groups is None else series_ids(regions, groups)
            columns += _counts(table, roles, ids, settings)
            facts = facts.combine_first(_facts(table, roles, ids, regions, groups))
            marks.update(*(table.withheld_marks(column) for column in roles.values))
            decided.append(table.decided)
        columns = _dated_by_name(columns, are_snapshots)
        lag = days_to_end(roles.date, columns, presume=bool(history_of) or not quiet)
        columns, step = on_one_grid(columns, settings.weekly)
    used = WEEKLY if settings.weekly else step
    refuse_too_large(columns, step, BYTES_TO_FORECAST_A_CELL[used] * step / used)
    archive = Archive(
        first_releases(columns),
        step,
        tallied=frozenset(column.target for column in columns if column.is_tally),
        headings={column.target: column.heading for column in columns if column.heading},
        group_columns=tuple(roles.groups),
        withheld_marks=tuple(sorted(marks)),
        days_to_end=lag if step == WEEKLY else 0,
        blanks=blank_cells(columns),
    )
    if not quiet:
        _tell_about_twins(written, "regions")
        every = {name for column in columns for name in column.keys["region"].cat.categories}
        every |= {column.target for column in columns}
        if blank := sorted(every.difference(archive.regions, archive.targets, [""])):
            log.warning("No values at all for %s, so no forecast either.", some(blank))
    shared = {name: value for name, value in decided[0].items() if all(one.get(name) == value for one in decided)}
    return archive, facts, {name: value for name, value in shared.items() if value}


@contextmanager
def _each_notice_once(quiet: bool) -> Iterator[None]:
    """What holds for many files, as it does for snapshots, is said of the first. If `quiet`, only warnings are."""
    said = set()

    def is_worth_saying(record: logging.LogRecord) -> bool:
        gist = re.sub(r"^.*?: |[\d,]+ ", "", record.getMessage())
        is_new = gist not in said
        said.add(gist)
        return is_new and (record.levelno > logging.INFO or not quiet)

    log.addFilter(is_worth_saying)
    try:
        yield
    finally:
        log.removeFilter(is_worth_saying)


def long_with_roles(table: Table, settings: Settings, history_of: Sequence[str] = ()) -> tuple[Table, Roles]:
    """The rows that are to be read, with one for each date and series, and what each column holds."""
    own, table = table.columns, seasons_as_rows(_chosen_rows(table, settings))
    if has_dates_as_columns(table):
        wide, table = table, dates_as_rows(table, name_of_values(table), settings)
        _require_summable(wide, Roles("date", table.decided.get("region_column", []), []), settings)
        log.info("%s: a column for each date, and a row for each region.", table.name)
        known = {"date_column": "date", "region_column": ["region"], "value_column": table.columns[-1:]}
        return table, infer_roles(table, settings.model_copy(update=known | {"target_column": None, "where": {}}))
    table, date = with_dates(_without_lone_names(table), settings.date_column, settings.year_column)
    if date is None:
        table, date = with_numbered_periods(table)
    roles = infer_roles(table, settings.model_copy(update={"date_column": date}))
    _require_summable(table, roles, settings)
    table.decided.update(region_column=roles.regions, group_column=list(roles.groups))
    table.decided.update(target_column=roles.target, report_column=roles.report)
    if table.decided.get("year_column") not in own:
        table.decided["year_column"] = None
    if names := delay_headers(table, roles, settings):
        log.info("%s: a column for each delay, %s. --columns targets says otherwise.", table.name, some(names, 3))
        table.decided["columns"] = "delays"
        return delays_as_rows(table, replace(roles, values=names))
    if names := region_headers(table, roles, settings):
        if settings.totals and not settings.columns:
            question = f"{table.name}: do {some(names, 3)} add up, as places do, or are they different things?"
            raise ask(question, *either("columns", ["regions", "targets"]))
        log.info("%s: a column for each of %s. --columns targets says otherwise.", table.name, some(names, 3))
        table.decided["columns"] = "regions"
        return regions_as_rows(table, replace(roles, values=names))
    if roles.values and history_of and not settings.value_column:
        roles = replace(roles, values=history_columns(table, roles, history_of))
    elif roles.values and not settings.value_column:
        roles = replace(roles, values=forecast_columns(table, roles, settings.target))
    log.info("%s: %s.", table.name, roles)
    table.decided["value_column"] = [column for column in roles.values if column in own]
    return table, roles


def _require_summable(table: Table, roles: Roles, settings: Settings) -> None:
    """Labels under an unfamiliar header may be diseases or indicators, which have no total."""
    given = [*map(table.find, [*settings.region_column, *settings.group_column]), *place_columns(table, roles.regions)]
    for column in [*roles.regions, *roles.groups] if settings.totals else []:
        is_known = column in given or says(column, PARTS) or (says(column, UNLIKE) and column in roles.groups)
        if not is_known and table.distinct(column) > 1:
            key, columns = ("region", roles.regions) if column in roles.regions else ("group", roles.groups)
            labels = table.spellings(column)
            can_name_targets = not roles.target and len(roles.values) <= 1
            raise ask(
                f"{table.name}: do {some(labels, 3)} in '{column}' add up, as places do, or are they different things?",
                {f"{key}_column": list(columns)},
                {"target_column": column} if can_name_targets else {"where": f"{column}={labels[0]}"},
            )


def _chosen_rows(table: Table, settings: Settings) -> Table:
    for name, wanted in settings.where.items():
        cells = table.text(table.require(name))
        labels = comparable(cells.categories)
        for value in wanted:
            if comparable([str(value)])[0] not in labels:
                nearest = suggestion(str(value), cells.categories)
                raise UserError(f"{table.name}: no row has '{value}' in '{name}'. {nearest}")
        table = table.where(labels.isin(comparable([str(value) for value in wanted]))[cells.codes])
    return table


def _without_lone_names(table: Table) -> Table:
    """A row with a name and nothing else is a heading, or what is left of a deleted row."""
    filled = table.cells.notna() & table.cells.ne("")
    if filled.all().sum() > 1 or len(table.columns) == 1:
        return table
    if not (is_lone := filled.to_numpy(bool).sum(axis=1) == 1).any():
        return table
    text = table.cells[is_lone].to_numpy(object)[filled[is_lone].to_numpy()]
    text = pd.Series([str(cell) for cell in text], dtype=str)
    is_lone[is_lone] = ~(looks_like_date(text) | looks_like_period(text, digits_ok=True))
    if len(rows := table.cells.index[is_lone]):
        log.warning(
            "%s: left out %s with nothing but a name (%s).", table.name, counted(len(rows), "row"), some(rows, 3)
        )
    return table.where(~is_lone)


def _without_unplaced_rows(table: Table, roles: Roles, quiet: bool) -> Table:
    """Rows with no region go, and so do a line list's rows with no date."""
    lacking = {"region": np.asarray(region_ids(table, roles.regions) == "")}
    if lacking["region"].all():
        table.fail(lacking["region"], roles.regions[0], "is blank, like every region. Choose with --region-column.")
    if lacking["region"].mean() > 0.25:
        table.fail(lacking["region"], roles.regions[0], "is blank. Give every row its region.")
    if not roles.values:
        lacking["date"] = table.dates(roles.date, blank_ok=True).isna()
    for what, blank in lacking.items():
        if not quiet and len(rows := table.cells.index[blank].unique()):
            log.warning("%s: left out %s with no %s (%s).", table.name, counted(len(rows), "row"), what, some(rows, 3))
    unplaced = np.any(list(lacking.values()), axis=0)
    if unplaced.all():
        table.fail(unplaced, roles.date, "is blank, like every date. Choose with --date-column.")
    return table.where(~unplaced) if unplaced.any() else table


def _counts(table: Table, roles: Roles, ids: pd.Categorical, settings: Settings) -> list[Column]:
    columns = columns_of(table, roles, ids)
    if not roles.values:
        return [tallied(column) for column in columns]
    columns = [combined(column, settings.repeats) for column in columns] if settings.repeats else columns
    return [by_report_date(column, roles.report, settings) for column in columns] if roles.report else columns


def _facts(
    table: Table, roles: Roles, ids: pd.Categorical, regions: pd.Categorical, groups: pd.Categorical | None
) -> pd.DataFrame:
    """Each series' earliest row only, since a later one could carry later knowledge. A case's row has no such facts."""
    named = {name: c for c in table.columns if roles.values and (name := static_name(c)) and table.holds_numbers(c)}
    facts = {name: decoded(table.measured(column)) for name, column in named.items()}
    if label := table.find("location_name", "region_name", *(["name"] if roles.values else [])):
        facts["name"] = table.text(label)
    if groups is not None:
        facts |= {"region": regions, "group": groups}
    if not facts:
        return pd.DataFrame()
    rows = pd.DataFrame(facts, index=ids).iloc[np.argsort(table.dates(roles.date), kind="stable")]
    first = rows[~rows.index.duplicated()]
    return first.astype(dict.fromkeys(first.select_dtypes("category"), str)).set_axis(first.index.astype(str))


def _dated_by_name(columns: list[Column], are_snapshots: bool) -> list[Column]:
    """Files are releases if they come from a folder, or if they differ only in the date in their name and overlap."""
    days = {column.source: _date_in(column.source) for column in columns}
    if not are_snapshots:
        alike = len(days) > 1 and all(days.values()) and len({re.sub(DATE_IN_NAME, "", name) for name in days}) == 1
        if not alike or sum(len(dates_in(own)) for own in by_file(columns).values()) == len(dates_in(columns)):
            return columns
    first, last = min(filter(None, days.values())), max(filter(None, days.values()))
    log.info("Read %s as releases, from %s to %s.", counted(len(days), "file"), first.date(), last.date())
    return [
        replace(c, keys=c.keys.assign(as_of=c.keys["as_of"].mask(c.keys["as_of"] == ALWAYS, days[c.source])))
        for c in columns
    ]


def _tell_about_twins(rows: pd.Series, what: str) -> None:
    """`rows` counts each name's rows. One with a row or two, beside a near twin with many, is likely a slip."""
    names = pd.Index(rows.index[rows > 0], dtype=str).sort_values()
    letters = comparable(names).str.rstrip(".,;")
    alike, common = list(names[letters.duplicated(keep=False)]), rows.index[rows > 2]
    for name in names.difference(common)[:20]:
        twins = get_close_matches(name, common, 1, 0.8)
        alike += [*twins, name] if twins and re.findall(r"\d+", name) == re.findall(r"\d+", twins[0]) else []
    if alike:
        spellings = some(dict.fromkeys(alike), 6)
        log.warning("These are forecast as separate %s, though only their spelling differs: %s.", what, spellings)
