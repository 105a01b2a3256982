"""Reads covariate files and matches their rows to regions."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from features.windows import Array, carry_forward, rolling_mean
from pipeline.data.archive import DAY, Archive
from pipeline.data.observations import columns_of, first_releases
from pipeline.data.roles import (
    ONLY_REGION,
    RELEASE_NAMES,
    Roles,
    date_column,
    is_measurement,
    place_columns,
    region_ids,
)
from pipeline.data.table import Table
from pipeline.messages import UserError, counted, log, some

MOST_GROUPS_A_REGION = 24


@dataclass(frozen=True)
class Dated:
    """A covariate that changes with time, filed under its own file's keys."""

    archive: Archive
    key_of_region: pd.Series
    known_ahead: bool = False

    def known_on(self, origin: pd.Timestamp) -> "Dated":
        if self.known_ahead:
            return replace(self, archive=self.archive.where(self.archive.rows["as_of"] <= origin))
        return replace(self, archive=self.archive.known_on(origin))

    def values(self, regions: pd.Index, dates: pd.DatetimeIndex, step: int) -> Array:
        """Each step's mean, regions by dates. A gap takes the last value before it."""
        if self.archive.rows.empty:
            return np.full((len(regions), len(dates)), np.nan)
        days = pd.date_range(min(self.archive.rows["date"].min(), dates[0] - step * DAY), dates[-1])
        daily = self.archive.grid(self.archive.targets[0], self.archive.regions, days)
        stepped = carry_forward(rolling_mean(daily, step))[:, days.get_indexer(dates)]
        return _by_region(stepped, self.archive.regions, self.key_of_region.reindex(regions))


@dataclass(frozen=True)
class Covariates:
    static: pd.DataFrame = field(default_factory=pd.DataFrame)
    """Numbers and labels, indexed by region. `name` is the name to show."""
    dated: dict[str, Dated] = field(default_factory=dict)
    monthly: dict[str, pd.DataFrame] = field(default_factory=dict)
    """Normals: regions by the months 1 to 12."""

    def joined(self, table: Table, regions: pd.Index, known_ahead: list[str]) -> "Covariates":
        """These covariates and the table's."""
        date, month, year = date_column(table), table.find("month"), table.find("year")
        key_columns, key_of_region = _match(table, regions, self.static, timed=bool(date or month or year))
        keys = region_ids(table, key_columns)
        used = np.asarray(keys.isin(key_of_region))
        table, keys = table.where(used), keys[used].remove_unused_categories()
        release = table.find(*RELEASE_NAMES)
        rest = [c for c in table.columns if c not in (*key_columns, date, release)]
        numeric = [column for column in rest if is_measurement(table, column)]
        if date is None and year is not None:
            date, table = _dated_by_period(table, year, month)
        if date is not None:
            dated = {
                column.target: Dated(Archive(first_releases([column]), 1), key_of_region, column.target in known_ahead)
                for column in columns_of(table, Roles(date, key_columns, numeric, release=release), keys)
                if np.isfinite(column.values).any()
            }
            if not dated:
                raise UserError(f"{table.name}: no column of numbers among {some(table.columns)}.")
            return replace(self, dated=self.dated | dated)
        frame = pd.DataFrame(
            {c: table.numbers(c) if c in (*numeric, month) else np.asarray(table.text(c)) for c in rest},
            index=np.asarray(keys),
        )
        if month is not None:
            normals = {
                column: _spread_to_regions(frame.pivot_table(column, frame.index, month), key_of_region)
                for column in numeric
            }
            return replace(
                self, monthly=self.monthly | {n: v.reindex(columns=range(1, 13)) for n, v in normals.items()}
            )
        facts = _spread_to_regions(_one_row_a_key(table, frame, numeric), key_of_region)
        standard = {table.find("name", "location_name", "region_name"): "name", table.find("population"): "population"}
        return replace(self, static=facts.rename(columns=standard).combine_first(self.static))


def _dated_by_period(table: Table, year: str, month: str | None) -> tuple[str, Table]:
    """A year's or a month's figure is dated by its last day, since it cannot be known sooner."""
    parts = {"year": table.numbers(year), "month": table.numbers(month) if month else 12, "day": 1}
    ends = pd.to_datetime(pd.DataFrame(parts), errors="coerce") + pd.offsets.MonthEnd()
    return year, replace(table, cells=table.cells.assign(**{year: ends.to_numpy()}))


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


def _by_region(values: Array, keys: pd.Index, key_of_region: pd.Series) -> Array:
    return np.vstack([values, np.full(values.shape[1], np.nan)])[keys.get_indexer(key_of_region)]


def _spread_to_regions(frame: pd.DataFrame, key_of_region: pd.Series) -> pd.DataFrame:
    return frame.reindex(key_of_region).set_axis(key_of_region.index)


def comparable(ids: Iterable[str]) -> pd.Index:
    """Ids as spreadsheets mangle them, so that `01001` meets `1001.0`."""
    return pd.Index(ids, dtype=str).str.strip().str.lower().str.replace(r"^0*(\d+?)(\.0+)?$", r"\1", regex=True)


def respelt(ids: pd.Series, known: pd.Index) -> pd.Series:
    """Ids in the spelling that `known` has, where only their spelling differs."""
    spelling, names = dict(zip(comparable(known), known, strict=True)), ids.unique()
    pairs = zip(names, comparable(names), strict=True)
    return ids.map({name: name if name in known else spelling.get(plain, name) for name, plain in pairs})


def _match(table: Table, regions: pd.Index, static: pd.DataFrame, timed: bool) -> tuple[list[str], pd.Series]:
    """The key columns that match most regions, and each matched region's key in them."""
    labels = [c for c in table.columns if not is_measurement(table, c) and not table.holds_dates(c)]
    labels = [c for c in labels if c not in (table.find("month"), table.find("year"), date_column(table))]
    places = list(place_columns(table, table.columns))
    candidates = [[column] for column in dict.fromkeys([*places, *labels])]
    candidates += [places[:depth] for depth in range(2, len(places) + 1)]
    if not candidates and timed:
        return [], pd.Series(ONLY_REGION, index=regions)
    ids = pd.Series(regions, index=regions)
    other_names = [static[c].reindex(regions).dropna() for c in static.select_dtypes(exclude="number")]
    best: tuple[tuple[int, bool, int], list[str], pd.Series] = ((0, False, 0), [], ids[:0])
    for columns in candidates:
        keys = region_ids(table, columns)
        # A county's FIPS code starts with its state's.
        states = [ids[ids.str.fullmatch(r"\d{5}")].str[:2]] if re.search("(?i)state", columns[0]) else []
        for names in (ids, *states, *other_names):
            matched = respelt(names, keys.categories)
            matched = matched[matched.isin(keys.categories) & matched.ne("")]
            rank = (len(matched), bool(keys[keys.isin(matched)].value_counts().max() <= 1), matched.nunique())
            if rank > best[0]:
                best = (rank, columns, matched)
    _, columns, matched = best
    if matched.empty:
        theirs = some(region_ids(table, candidates[0]).categories, 3) if candidates else "no ids"
        raise UserError(f"{table.name}: no row matches a region. It has {theirs}; the data has {some(regions, 3)}.")
    if len(missing := regions.difference(matched.index)):
        log.warning("%s: no rows for %s: %s.", table.name, counted(len(missing), "region"), some(missing))
    return columns, matched
