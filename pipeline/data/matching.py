"""Finds which of a covariate table's columns hold the regions of the data."""

import re
from itertools import combinations

import pandas as pd

from pipeline.data.headers import is_measurement
from pipeline.data.ids import respelt
from pipeline.data.places import ONLY_REGION, place_columns, region_ids
from pipeline.data.table import Table
from pipeline.messages import UserError, counted, log, some


def match_regions(
    table: Table, regions: pd.Index, static: pd.DataFrame, time: str | None
) -> tuple[list[str], pd.Series]:
    """The key columns that match most regions, and each matched region's key in them.

    A table with a `time` column and no place applies to every region.
    """
    labels = [c for c in table.columns if c != time and not is_measurement(table, c) and not table.holds_dates(c)]
    places = list(place_columns(table, table.columns))
    candidates = [[column] for column in dict.fromkeys([*places, *labels])]
    candidates += [list(pair) for size in range(2, len(places[:5]) + 1) for pair in combinations(places[:5], size)]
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
            if len(matched) < max(best[0][0], 1):
                continue
            rank = (len(matched), bool(keys[keys.isin(matched)].value_counts().max() <= 1), matched.nunique())
            if rank > best[0]:
                best = (rank, columns, matched)
    _, columns, matched = best
    if matched.empty and time and not places and (not labels or table.cells[time].is_unique):
        return [], pd.Series(ONLY_REGION, index=regions)
    if matched.empty:
        theirs = some(region_ids(table, candidates[0]).categories, 3) if candidates else "no ids"
        raise UserError(f"{table.name}: no row matches a region. It has {theirs}; the data has {some(regions, 3)}.")
    if len(missing := regions.difference(matched.index)):
        log.warning("%s: no rows for %s: %s.", table.name, counted(len(missing), "region"), some(missing))
    return columns, matched
