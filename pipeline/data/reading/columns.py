"""Works out which column is the date, the region, the target and the counts."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from pipeline.data.reading.table import Table, simplified, words_of
from pipeline.messages import UserError, some
from pipeline.settings import Settings

DATE_NAMES = ("date", "target_end_date", "week_ending", "week_ending_date", "week_end", "time_value", "ds")
RELEASE_NAMES = ("as_of", "release_date", "issue", "release")
TARGET_NAMES = ("target", "signal", "variable")
VALUE_NAMES = ("observation", "value", "target_value")
REGION_IDS = ("region", "location", "fips", "geo_value", "unique_id")
STATIC_NAMES = {"population": r"population|pop(ulation|data)?\d*", "lat": "lat|latitude", "lon": "lon|long|longitude"}
NOT_COUNTS = re.compile(
    r"(?i)(.*[_ -]|forecast|u)?id|index|#|row|no\.?|weight|issue|lag|code\d?"
    r"|((epi|mmwr|iso)[_ ]?)?(year|month|week|day|weekday)"
)

PLACE_WORDS = (
    "country|countries|nation",
    "state|province|jurisdiction",
    "region|subregion|location|territory|entity|place|geo|geography",
    "county|admin|district|city|municipality|fips|zip",
)
"""Widest first."""
ONLY_REGION = "all"


def date_column(table: Table) -> str | None:
    if named := table.find(*DATE_NAMES):
        return named
    dated = [c for c in table.columns if c != table.find(*RELEASE_NAMES) and table.holds_dates(c)]
    if len(dated) > 1:
        raise UserError(f"{table.name}: {some(dated)} all hold dates. Choose one with --date-column.")
    return dated[0] if dated else None


def static_name(column: str) -> str | None:
    """What a column is called among the facts about regions, if it is one of them."""
    return next((name for name, form in STATIC_NAMES.items() if re.fullmatch(form, simplified(column))), None)


def is_measurement(table: Table, column: str) -> bool:
    is_code = simplified(column) in map(simplified, REGION_IDS) or simplified(column).endswith("fips")
    return not is_code and not NOT_COUNTS.fullmatch(column) and table.holds_numbers(column)


def place_columns(table: Table, among: list[str]) -> dict[str, int]:
    """Columns named like places, widest first, each with its rank."""
    ranks: dict[str, int] = {}
    for column in among:
        words = words_of(column)
        for rank, names in enumerate(PLACE_WORDS):
            is_bare = re.fullmatch(f"({names})(id|code|fips|name)?", "".join(words))
            mentions = any(re.fullmatch(names, word) for word in words) and words[-1] not in ("type", "level")
            if is_bare or (mentions and not is_measurement(table, column)):
                ranks.setdefault(column, rank)
    return dict(sorted(ranks.items(), key=lambda item: item[1]))


def region_columns(table: Table, among: list[str], keys: Sequence[str] = ()) -> list[str]:
    """The columns that name a region. `keys`, such as the date, tell one region's rows apart."""
    places = place_columns(table, among)
    if (key := table.find(*REGION_IDS)) in among and key is not None:
        names_alone = "" not in table.text(key).categories or len(places) <= 1
        if names_alone and _distinct(table, key, *places) == _distinct(table, key):
            return [key]
    chosen: list[str] = []
    for column, rank in places.items():
        # Of a name, its translation and its code, one is enough.
        if rank in map(places.get, chosen):
            needed = _distinct(table, *keys, *chosen, column) > _distinct(table, *keys, *chosen)
        else:
            needed = not _groups(table, column, chosen)
        chosen += [column] if needed else []
    return chosen or _label_column(table, among, keys)


def _distinct(table: Table, *columns: str) -> int:
    codes = pd.DataFrame({column: table.text(column).codes for column in columns})
    return len(codes.drop_duplicates()) if columns else 1


def _groups(table: Table, column: str, regions: list[str]) -> bool:
    """Whether the column only gathers these regions into larger ones, as a WHO region does countries."""
    if not regions or _distinct(table, *regions, column) > _distinct(table, *regions):
        return False
    named = table.where(np.asarray(table.text(column) != ""))
    return _distinct(named, column) < _distinct(named, *regions)


def _label_column(table: Table, among: list[str], keys: Sequence[str]) -> list[str]:
    """With no column named like a place: the label that best explains why dates repeat, if they do."""
    rows, dates = len(table.cells), _distinct(table, *keys)
    if dates > 0.75 * rows:
        return []
    labels = [c for c in among if not is_measurement(table, c) and not table.holds_dates(c)]
    # A row number tells every row apart, and is no region.
    labels = [c for c in labels if _distinct(table, c) < rows or (dates == 1 and not table.holds_numbers(c))]
    return sorted(labels, key=lambda label: -_distinct(table, *keys, label))[:1]


def region_ids(table: Table, columns: list[str]) -> pd.Categorical:
    """Key columns joined widest first, as in `US/Alabama`. Blank where all are blank."""
    if not columns:
        return pd.Categorical.from_codes(np.zeros(len(table.cells), dtype=int), [ONLY_REGION])
    if len(columns) == 1:
        return table.text(columns[0])
    parts = pd.DataFrame({column: table.text(column) for column in columns})
    codes, keys = parts.groupby(columns, sort=False).ngroup(), parts.drop_duplicates().itertuples(index=False)
    return pd.Categorical(["/".join(filter(None, key)) for key in keys]).take(codes.to_numpy())


@dataclass(frozen=True)
class Roles:
    date: str
    regions: list[str]
    values: list[str]
    target: str | None = None
    release: str | None = None
    groups: Sequence[str] = ()

    def __str__(self) -> str:
        parts = [f"dates in '{self.date}'"]
        parts += [f"regions in '{' / '.join(self.regions)}'" if self.regions else "one region"]
        parts += [f"groups in '{' / '.join(self.groups)}'"] if self.groups else []
        parts += [f"releases in '{self.release}'"] if self.release else []
        parts += [f"targets in '{self.target}'"] if self.target else []
        return ", ".join([*parts, f"values in {some(map(repr, self.values), 12)}"])


def infer_roles(table: Table, settings: Settings) -> Roles:
    release = table.find(*RELEASE_NAMES)
    date = table.require(settings.date_column) if settings.date_column else date_column(table)
    if date is None:
        raise UserError(f"{table.name}: no date among {some(table.columns)}. Name it with --date-column.")
    target = table.find(*TARGET_NAMES)
    if target is not None and table.holds_numbers(target):
        target = None
    groups = [table.require(name) for name in settings.group_column]
    keys = [column for column in (date, release, target, *groups) if column is not None]
    rest = [column for column in table.columns if column not in keys]
    regions = [table.require(name) for name in settings.region_column] or region_columns(table, rest, keys)
    values = [table.require(name) for name in settings.value_column]
    if not values and target and (value := table.find(*VALUE_NAMES)):
        values = [value]
    values = values or [column for column in rest if column not in regions and is_measurement(table, column)]
    values = values if settings.value_column else [v for v in values if not static_name(v)]
    if not values or (target and len(values) > 1):
        raise UserError(f"{table.name}: can't tell which column holds the counts. Name it with --value-column.")
    return Roles(date, regions, values, target, release, groups)
