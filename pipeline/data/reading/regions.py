"""Matches region ids across spellings and across tables."""

import re
from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from itertools import combinations

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.data.reading.columns import ONLY_REGION, Roles, is_measurement, place_columns, region_ids
from pipeline.data.reading.parsing import month_number
from pipeline.data.reading.table import Table
from pipeline.messages import UserError, counted, log, some

GROUP_MARK = " | "
BAND = r"\d\d? ?[-–] ?\d\d?"


def series_ids(regions: Iterable[str], groups: Iterable[str]) -> pd.Categorical:
    """What a region's group goes by inside the pipeline, where each series has one id.

    >>> list(series_ids(["Bayern", "Berlin"], ["60+", ""]))
    ['Bayern | 60+', 'Berlin']
    """
    codes, pairs = pd.MultiIndex.from_arrays([regions, groups]).factorize()
    return pd.Categorical([GROUP_MARK.join(filter(None, pair)) for pair in pairs]).take(codes)


def parents_of(places: Sequence[str], given: Mapping[str, str]) -> dict[str, str]:
    """Each place's parent, and each parent's. The widest have the parent "".

    Those not `given` come from ids. A slash marks a level only if two ids agree up to a slash of that level.

    >>> parents_of(["Dallas/Fort Worth", "Austin", "01001"], {})
    {'Dallas/Fort Worth': '', 'Austin': '', '01001': '01', '01': ''}
    >>> parents_of(["TX/Dallas/Fort Worth", "TX/Austin"], {"TX": "South"})
    {'TX/Dallas/Fort Worth': 'TX', 'TX': 'South', 'South': '', 'TX/Austin': 'TX'}
    """
    prefixes = pd.Series([place[: slash.start()] for place in places for slash in re.finditer("/", place)], dtype=str)
    levels = set(prefixes[prefixes.duplicated()].str.count("/") + 1)
    parent_of: dict[str, str] = {}
    for place in places:
        while place and place not in parent_of:
            parts = place.split("/")
            implied = "/".join(parts[: max((level for level in levels if level < len(parts)), default=0)])
            parent_of[place] = given.get(place) or (place[:2] if re.fullmatch(r"\d{5}", place) else implied)
            place = parent_of[place]
    return parent_of


def by_series(table: pd.DataFrame) -> pd.DataFrame:
    """The table with any groups folded into `region`, as series ids."""
    if "group" not in table or "region" not in table:
        return table
    ids = series_ids(table["region"].astype(str), table["group"].astype(str).fillna(""))
    return table.drop(columns="group").assign(region=pd.Series(ids, table.index).astype(str))


def comparable(ids: Iterable[str]) -> pd.Index:
    """Ids without what spreadsheets and word processors do to them.

    >>> comparable(["01001", "1001.0", "Cox’s\\u00a0 Bazar "]).tolist()
    ['1001', '1001', "cox's bazar"]
    """
    text = pc.utf8_lower(pc.utf8_trim_whitespace(pc.utf8_normalize(pa.array(pd.Index(ids, dtype=str)), "NFKD")))
    for spelt, plain in ((r"\s\s+", " "), ("[‘’`]", "'"), ("[‐–—]", "-"), (r"^0*(\d+)(\.0+)?$", r"\1")):
        text = pc.replace_substring_regex(text, spelt, plain)
    return pd.Index(text, dtype=str)


def respelt(ids: pd.Series, known: pd.Index) -> pd.Series:
    """Ids in the spelling that `known` has, where only their spelling differs."""
    exact, names = set(known.tolist()), list(ids.unique())
    if exact.issuperset(names):
        return ids
    spelling = dict(zip(comparable(known).tolist(), known.tolist(), strict=True))
    pairs = zip(names, comparable(names).tolist(), strict=True)
    return ids.map({name: name if name in exact else spelling.get(plain, name) for name, plain in pairs})


def unified(table: Table, columns: Sequence[str], roles: Roles, known: pd.Index) -> pd.Categorical:
    """The ids in these columns, spelt as the `known` ones are.

    Spellings of one id that never share a date, or all in a line list, take the commonest of them.
    """
    for column in columns:
        _refuse_ages_as_dates(table, column)
    ids = region_ids(table, columns)
    spellings, plain = ids.categories, comparable(ids.categories)
    for name in plain[plain.duplicated()].unique():
        rows = pd.DataFrame({"id": ids, "date": table.text(roles.date)})[ids.isin(spellings[plain == name])]
        if not roles.values or rows.drop_duplicates()["date"].is_unique:
            usual, *others = rows["id"].astype(str).sort_values().value_counts().index
            log.info("%s: read %s as '%s'.", table.name, some(map(repr, others)), usual)
            ids = ids.remove_categories(others).fillna(usual)
    return pd.Categorical(respelt(pd.Series(ids.categories), known)).take(ids.codes)


def tell_about_twins(ids: pd.Categorical) -> None:
    """A name with a row or two, beside a near twin with many, is likely a slip."""
    names, is_common = ids.categories, np.bincount(ids.codes, minlength=len(ids.categories)) > 2
    alike = list(names[comparable(names).str.rstrip(".,;").duplicated(keep=False)])
    for name in names[~is_common][:20]:
        twins = get_close_matches(name, names[is_common].tolist(), 1, 0.8)
        alike += [*twins, name] if twins and re.findall(r"\d+", name) == re.findall(r"\d+", twins[0]) else []
    if alike:
        log.warning("These are forecast apart, though only their spelling differs: %s.", some(dict.fromkeys(alike), 6))


def _refuse_ages_as_dates(table: Table, column: str) -> None:
    """A spreadsheet turns the band `5-9` into `05-Sep`. Where both occur, one group would be counted as two."""
    labels = table.spellings(column)
    bands = {frozenset(map(int, re.findall(r"\d+", band))): band for band in labels[labels.str.fullmatch(BAND)]}
    for label in labels[~labels.str.fullmatch(BAND)] if bands else []:
        numbers = {int(one) % 100 if one.isdigit() else month_number(one) for one in re.findall(r"\w+", label.lower())}
        if None not in numbers and (band := next((bands[ends] for ends in bands if ends <= numbers), None)):
            problem = f"is what a spreadsheet makes of '{band}' by taking it for a date. Write it as '{band}'."
            table.fail(np.asarray(table.text(column) == label), column, problem)


def match_regions(
    table: Table, regions: pd.Index, static: pd.DataFrame, time: str | None
) -> tuple[list[str], pd.Series]:
    """The key columns that match most regions, and each matched region's key in them.

    A table with a `time` column and no place applies to every region.
    """
    labels = [c for c in table.columns if c != time and not is_measurement(table, c) and not table.holds_dates(c)]
    places = place_columns(table, table.columns)
    candidates = [[column] for column in dict.fromkeys([*places, *labels])]
    candidates += [list(pair) for size in range(2, 6) for pair in combinations(list(places)[:5], size)]
    ids = pd.Series(regions, index=regions)
    other_names = [static[c].reindex(regions).dropna() for c in static.select_dtypes(exclude="number")]
    best: tuple[tuple[int, bool, int], list[str], pd.Series] = ((0, False, 0), [], ids[:0])
    for columns in candidates:
        keys = region_ids(table, columns)
        is_state = re.search("(?i)state", columns[0]) and places.get(columns[-1]) == max(places.values(), default=0)
        states = [ids.map(parents_of(list(regions), {}))] if is_state else []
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
