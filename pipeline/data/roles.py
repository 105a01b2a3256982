"""Works out which column is the date, the region, the target and the counts."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from pipeline.data.table import Table, simplified
from pipeline.messages import UserError, some
from pipeline.settings import Settings

DATE_NAMES = ("date", "target_end_date", "week_ending", "week_ending_date", "week_end", "time_value", "ds")
RELEASE_NAMES = ("as_of", "issue", "release", "release_date")
TARGET_NAMES = ("target", "signal", "variable")
VALUE_NAMES = ("observation", "value", "target_value")
REGION_IDS = ("region", "location", "fips", "geo_value", "unique_id")
PLACE_WORDS = (
    "country|nation$",
    "state|province|jurisdiction",
    "region|location|territory|entity|place|geo",
    "county|admin2|district|city|municipality|fips|zip",
)
"""Widest first."""
STATIC_NAMES = {
    "population": "population",
    "lat": "lat",
    "latitude": "lat",
    "long": "lon",
    "lon": "lon",
    "longitude": "lon",
}
NOT_COUNTS = re.compile(
    r"(?i)(.*[_ -]|forecast|u)?id|index|#|row|no\.?|weight|year|month|day|week|(epi|mmwr)[_ ]?(week|year)|code\d?"
)
ONLY_REGION = "all"


@dataclass(frozen=True)
class Roles:
    date: str
    regions: list[str]
    values: list[str]
    target: str | None = None
    release: str | None = None

    def __str__(self) -> str:
        parts = [f"dates in '{self.date}'"]
        parts += [f"regions in '{' / '.join(self.regions)}'" if self.regions else "one region"]
        parts += [f"releases in '{self.release}'"] if self.release else []
        parts += [f"targets in '{self.target}'"] if self.target else []
        return ", ".join([*parts, f"values in {some(repr(value) for value in self.values)}"])


def infer_roles(table: Table, settings: Settings) -> Roles:
    release = table.find(*RELEASE_NAMES)
    date = table.require(settings.date_column) if settings.date_column else date_column(table)
    if date is None:
        raise UserError(f"{table.name}: no date among {some(table.columns)}. Name it with --date-column.")
    target = table.find(*TARGET_NAMES)
    if target is not None and table.holds_numbers(target):
        target = None
    rest = [column for column in table.columns if column not in (date, release, target)]
    regions = [table.require(name) for name in settings.region_column] or region_columns(table, rest)
    values = [table.require(name) for name in settings.value_column]
    if not values and target and (value := table.find(*VALUE_NAMES)):
        values = [value]
    values = values or [column for column in rest if column not in regions and is_measurement(table, column)]
    values = values if settings.value_column else [v for v in values if simplified(v) not in STATIC_NAMES]
    if not values or (target and len(values) > 1):
        raise UserError(f"{table.name}: can't tell which column holds the counts. Name it with --value-column.")
    return Roles(date, regions, values, target, release)


def date_column(table: Table) -> str | None:
    if named := table.find(*DATE_NAMES):
        return named
    dated = [c for c in table.columns if c != table.find(*RELEASE_NAMES) and table.holds_dates(c)]
    if len(dated) > 1:
        raise UserError(f"{table.name}: {some(dated)} all hold dates. Choose one with --date-column.")
    return dated[0] if dated else None


def is_measurement(table: Table, column: str) -> bool:
    is_code = simplified(column) in map(simplified, REGION_IDS) or simplified(column).endswith("fips")
    return not is_code and not NOT_COUNTS.fullmatch(column) and table.holds_numbers(column)


def place_columns(table: Table, among: list[str]) -> dict[str, int]:
    """Columns named like places, widest first, each with its rank."""
    ranks = {}
    for column in among:
        rank = next((i for i, words in enumerate(PLACE_WORDS) if re.search(words, simplified(column))), None)
        is_bare_word = any(re.fullmatch(f"({words})(id|code|fips)?", simplified(column)) for words in PLACE_WORDS)
        if rank is not None and (is_bare_word or not is_measurement(table, column)):
            ranks[column] = rank
    return dict(sorted(ranks.items(), key=lambda item: item[1]))


def region_columns(table: Table, among: list[str]) -> list[str]:
    places = place_columns(table, among)
    if (key := table.find(*REGION_IDS)) in among and key is not None:
        codes = pd.DataFrame({column: table.text(column).codes for column in {key, *places}})
        names_alone = "" not in table.text(key).categories or len(places) <= 1
        if names_alone and len(codes.drop_duplicates()) == codes[key].nunique():
            return [key]
    # Of a name, its translation and its code, one is enough.
    first_of_rank = {rank: column for column, rank in reversed(places.items())}
    if first_of_rank:
        return [first_of_rank[rank] for rank in sorted(first_of_rank)]
    return [c for c in among if not table.holds_numbers(c) and not table.holds_dates(c)][:1]


def region_ids(table: Table, columns: list[str]) -> pd.Categorical:
    """Key columns joined widest first, as in `US/Alabama`. Blank where all are blank."""
    if not columns:
        return pd.Categorical.from_codes(np.zeros(len(table.cells), dtype=int), [ONLY_REGION])
    if len(columns) == 1:
        return table.text(columns[0])
    parts = pd.DataFrame({column: table.text(column) for column in columns})
    codes, keys = parts.groupby(columns, sort=False).ngroup(), parts.drop_duplicates().itertuples(index=False)
    return pd.Categorical(["/".join(filter(None, key)) for key in keys]).take(codes.to_numpy())
