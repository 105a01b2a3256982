"""Builds an archive from tables of counts, and from folders of snapshots or of regions' files."""

import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from os.path import commonprefix
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pipeline.data import headers
from pipeline.data.archive import ALWAYS, Archive
from pipeline.data.cadence import DAY, WEEKLY
from pipeline.data.headers import says, simplified, static_name
from pipeline.data.missing import decoded
from pipeline.data.reading import regions, releases
from pipeline.data.reading.cases import are_added, one_row_a_case
from pipeline.data.reading.columns import Roles, region_ids
from pipeline.data.reading.files import tables_in
from pipeline.data.reading.grid import on_one_grid, weeks_restart_yearly
from pipeline.data.reading.layouts import DATE_IN_NAME, long_with_roles
from pipeline.data.reading.table import Source, Table
from pipeline.limits import BYTES_TO_FORECAST_A_CELL
from pipeline.messages import UserError, ask, counted, log, some
from pipeline.settings import Settings

FILE_NAME = "the file's name"


class Observations(NamedTuple):
    archive: Archive
    facts: pd.DataFrame
    """What the tables say of each series, such as its population."""
    decided: dict[str, Any]
    """The settings that read them all in the same way."""
    files: list[Path]
    unread: set[str]
    """The tables' columns that were not used, simplified."""


def read_observations(
    sources: Sequence[Source | Table], settings: Settings, *, history_of: Sequence[str] = (), quiet: bool = False
) -> Observations:
    """`history_of` names the targets that the tables are to teach, if they are not to be forecast themselves."""
    files_in = tables_in if settings.region_in_name else _snapshots_in
    files = [file for source in sources for file in (files_in(Path(str(source))) if _is_folder(source) else [source])]
    tables, parts, facts, tallied, known = [], [], [], set[str](), pd.Index([], dtype=str)
    with _each_notice_once(quiet):
        for table, roles in _long_tables(files, settings, history_of):
            places = regions.unified(table, roles.regions, roles, known)
            groups = regions.unified(table, roles.groups, roles, known[:0]) if roles.groups else None
            ids = places if groups is None else regions.series_ids(places, groups)
            rows, known = releases.rows_of(table, roles, ids), known.union(places.categories)
            rows = releases.combined(rows, settings.repeats) if settings.repeats and roles.values else rows
            if not roles.values or (roles.report and are_added(rows, roles.report, settings)):
                rows, tallied = releases.tallied(rows), tallied.union(rows["target"].unique())
            elif roles.report:  # a count so far is a release, out on its own date
                rows["as_of"] -= DAY
            tables.append((table, roles))
            parts.append(rows)
            facts.append(_facts(table, roles, ids, {} if groups is None else {"region": places, "group": groups}))
        rows = _dated_by_name(releases.joined(parts), all(map(_is_folder, sources)) and not settings.region_in_name)
        names_starts = _names_first_days(roles.date, rows, presume=bool(history_of) or not quiet)
        rows, step = on_one_grid(rows, bool(tallied), settings)
    used = WEEKLY if settings.weekly else step
    releases.refuse_too_large(rows, step, BYTES_TO_FORECAST_A_CELL[used] * step / used)
    archive = Archive(
        releases.first_releases(rows, {table.name: table.cells[own.unused(table)] for table, own in tables}),
        step,
        tallied=frozenset(tallied),
        headings={target: text for one in tables for target, text in _headings(*one).items()},
        group_columns=tuple(roles.groups),
        days_to_end=6 * (names_starts and step == WEEKLY),
        blanks=rows[rows["value"].isna()].drop(columns="source"),
    )
    named = rows["region"].cat.categories.union(rows["target"].cat.categories)
    if not quiet:
        regions.tell_about_twins(places)
        if len(empty := named.difference([*archive.regions, *archive.targets])):
            log.warning("No values at all for %s, so no forecast either.", some(empty))
    decided = {name: v for name, v in table.decided.items() if all(one.decided.get(name) == v for one, _ in tables)}
    paths = [Path(file) for file in files if isinstance(file, str | Path)]
    unread = {simplified(column) for one, own in tables for column in own.unused(one)}
    return Observations(archive, reduce(pd.DataFrame.combine_first, facts), decided, paths, unread)


def _is_folder(source: Source | Table) -> bool:
    return isinstance(source, str | Path) and Path(source).is_dir()


def _long_tables(files: list[Any], settings: Settings, history_of: Sequence[str]) -> Iterator[tuple[Table, Roles]]:
    """Rows with no region go, and so do a line list's rows that have no date or are no further case."""
    names = _regions_in_names(files) if settings.region_in_name else []
    own = settings.model_copy(update={"region_column": [FILE_NAME, *settings.region_column]}) if names else settings
    for at, file in enumerate(files):
        table = file if isinstance(file, Table) else Table.read(file, settings)
        table, roles = long_with_roles(table.with_column(FILE_NAME, names[at]) if names else table, own, history_of)
        table.decided.update({"region_column": settings.region_column} if names else {})
        table = releases.without_restated(table, roles) if len(files) == 1 else table
        if (is_blank := np.asarray(region_ids(table, roles.regions) == "")).mean() > 0.25:
            table.fail(is_blank, roles.regions[0], "is blank. Give every row its region, or check --region-column.")
        table = table.without(is_blank, "no region")
        if not roles.values:
            table = table.without(table.dates(roles.date, blank_ok=True).isna(), "no date")
            table = table if settings.count_rows else one_row_a_case(table, roles, settings)
        yield table, roles


def _snapshots_in(folder: Path) -> list[Path]:
    """The tables in a folder that have a date in their name, or in the name of their own folder, newest first."""
    tables = [path for inner in (folder, *sorted(folder.glob("[!.]*/"))) for path in tables_in(inner)]
    if not (dated := [path for path in tables if _date_in(str(path.relative_to(folder)))]):
        problem = f"{folder} is neither a contest nor a folder of snapshots, named like counts_2025-01-15.csv."
        raise ask(f"{problem} Is each file a region?", {"region_in_name": True}) if tables_in(folder) else ask(problem)
    if undated := [path.name for path in tables if path not in dated]:
        log.warning("%s: left out %s, with no date in the name.", folder, some(undated))
    return sorted(dated, key=lambda path: str(_date_in(str(path))), reverse=True)


def _regions_in_names(files: Sequence[Any]) -> list[str]:
    """Each file's name, less the words that all begin or end with. Files of one name go by their folders.

    >>> _regions_in_names(["flu_new-york_latest.csv", "flu_ohio_latest.csv"])
    ['new-york', 'ohio']
    """
    if not (files and all(isinstance(file, str | Path) for file in files)):
        raise UserError("--region-in-name needs files, each named for its region.")
    names = [re.sub(r"\.\w+(\.gz)?$", "", Path(file).name) for file in files]
    if len(set(names)) == 1:
        return names if len(files) == 1 else [Path(file).resolve().parent.name for file in files]
    words = [re.split(r"([-_. ]+)", name) for name in names]
    start, end = (len(commonprefix(parts)) for parts in (words, [one[::-1] for one in words]))  # noqa: RUF071
    return ["".join(one[start : len(one) - end]) or name for one, name in zip(words, names, strict=True)]


def _date_in(name: str) -> pd.Timestamp | None:
    found = re.findall(DATE_IN_NAME, "/".join(Path(name).parts[-2:]))
    day = pd.to_datetime("-".join(found[-1]), errors="coerce") if found else pd.NaT
    return None if pd.isna(day) else day.as_unit("us")


def _dated_by_name(rows: pd.DataFrame, are_snapshots: bool) -> pd.DataFrame:
    """Files are releases if they come from a folder, or if they differ only in the date in their name and overlap."""
    days = pd.DatetimeIndex(map(_date_in, names := rows["source"].cat.categories))
    are_alike = len(names) > 1 and not days.hasnans and len({re.sub(DATE_IN_NAME, "", name) for name in names}) == 1
    if not (are_snapshots or (are_alike and rows.groupby("date")["source"].nunique().max() > 1)):
        return rows
    log.info("Read %s as releases, from %s to %s.", counted(len(days), "file"), days.min().date(), days.max().date())
    return rows.assign(as_of=np.where(rows["as_of"] == ALWAYS, days[rows["source"].cat.codes], rows["as_of"]))


def _names_first_days(header: str, rows: pd.DataFrame, presume: bool) -> bool:
    """Whether weekly dates begin their weeks: by the header or, if we may `presume`, by being Mondays."""
    dates = releases.dates_in(rows)
    is_monday = np.mean(dates.day_of_week == 0) > 0.5 and rows["as_of"].max() == ALWAYS
    is_first = says(header, headers.START) or (presume and is_monday and not says(header, headers.END))
    return bool(is_first and not weeks_restart_yearly(dates))


@contextmanager
def _each_notice_once(quiet: bool) -> Iterator[None]:
    """What holds for many files, as it does for snapshots, is said of the first. If `quiet`, only warnings are."""
    first: dict[str, logging.LogRecord] = {}

    def is_worth_saying(record: logging.LogRecord) -> bool:
        gist = re.sub(r"^.*?: |[\d,]+ ", "", record.getMessage())
        return first.setdefault(gist, record) is record and (record.levelno > logging.INFO or not quiet)

    log.addFilter(is_worth_saying)
    try:
        yield
    finally:
        log.removeFilter(is_worth_saying)


def _headings(table: Table, roles: Roles) -> dict[str, str]:
    """What else the table calls its targets: its title, a `%` in the cells, and the header over named ones' values."""
    signs = {column: table.matches(column, ".*%") for column in roles.values}
    if not (roles.target and roles.values):
        return {column: table.title + " %" * bool(signs[column].any()) for column in signs}
    header = "" if roles.values[0] == table.find(*headers.VALUE_NAMES) else roles.values[0]
    in_percent = set(table.text(roles.target)[signs[roles.values[0]]].unique())
    return {name: header + " %" * (name in in_percent) for name in table.spellings(roles.target)}


def _facts(table: Table, roles: Roles, ids: pd.Categorical, keys: dict[str, Any]) -> pd.DataFrame:
    """Each series' earliest row only, since a later one could carry later knowledge. A case's row has no such facts."""
    named = {name: c for c in table.columns if roles.values and (name := static_name(c)) and table.holds_numbers(c)}
    facts = {name: decoded(table.measured(column)) for name, column in named.items()} | keys
    if label := table.find("location_name", "region_name", "combined_key", *(["name"] if roles.values else [])):
        facts["name"] = table.text(label)
    if not facts:
        return pd.DataFrame()
    first = pd.Series(table.dates(roles.date)).groupby(ids).idxmin()
    return pd.DataFrame({name: np.asarray(values[first]) for name, values in facts.items()}, first.index.astype(str))
