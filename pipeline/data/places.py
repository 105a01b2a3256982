"""Finds the columns that name a region, and joins them into its id."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from pipeline.data.headers import REGION_IDS, is_measurement
from pipeline.data.table import Table, words_of

PLACE_WORDS = (
    "country|countries|nation",
    "state|province|jurisdiction",
    "region|subregion|location|territory|entity|place|geo|geography",
    "county|admin|district|city|municipality|fips|zip",
)
"""Widest first."""
ONLY_REGION = "all"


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
