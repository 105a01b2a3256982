"""Finds the series that a template's rows are about, be they named by key columns or inside an id."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from itertools import combinations, permutations

import numpy as np
import pandas as pd

from pipeline.data.headers import simplified
from pipeline.data.reading.columns import Roles, region_columns, region_ids
from pipeline.data.reading.layouts import YEAR
from pipeline.data.reading.regions import comparable, respelt, series_ids
from pipeline.data.reading.table import Table
from pipeline.messages import OpenQuestion, Unsettled, UserError, either, log, some

DATES_IN_IDS = (
    rf"{YEAR}[-/._]\d\d?[-/._]\d\d?",
    rf"\d\d?[-/.]\d\d?[-/.](?:{YEAR}|\d\d)",
    rf"\d\d?[- ]?[A-Z][a-z]{{2,8}}[- ]?(?:{YEAR}|\d\d)",
    rf"{YEAR}[01]\d[0-3]\d",
)
PERIODS_IN_IDS = (rf"{YEAR}[-_/ X]{{0,3}}[WM]?\d\d?", rf"\d\d?[-_/ X]{{1,3}}{YEAR}")
"""A year, and a week's or a month's number. They are tried after days, of whose spellings they are parts."""
IN_IDS, IDS_SAMPLED = (*DATES_IN_IDS, *PERIODS_IN_IDS), 100


def split_ids(ids: pd.Series, patterns: Iterable[str]) -> tuple[pd.Series, pd.Series] | None:
    """What the first pattern that is in every id matches there, and the rest of each id.

    >>> [part.item() for part in split_ids(pd.Series(["2013_2022-11-01"]), DATES_IN_IDS)]
    ['2022-11-01', '2013_ ']
    """
    for pattern in patterns:
        whole = rf"^(.*\D|)({pattern})(\D.*|)$"
        if re.match(whole, ids.iloc[0]) and (parts := ids.str.extract(whole)).notna().all(axis=None):
            return parts[1], parts[0] + " " + parts[2]
    return None


def keyed_as_asked(training: Table, roles: Roles, forms: Sequence[Table]) -> Roles:
    """The training file's roles, with the keys of the template and the test file if those have other ones.

    A single other label for the same series, such as a code, changes nothing.
    """
    keys = [*roles.regions, *roles.groups]
    if all(any(form.find(key) for form in forms) for key in keys):
        return roles
    ids = (pd.Series(form.spellings(column)) for form in forms for column in form.columns)
    parts = (split_ids(some_ids.iloc[:: len(some_ids) // IDS_SAMPLED + 1], IN_IDS) for some_ids in ids)
    phrases = [_phrases(words) for part in parts if part for words in _words(part[1])]

    def is_asked(column: str) -> bool:
        if column in roles.values or training.distinct(*keys, column) > training.distinct(*keys):
            return False
        labels = set(map(tuple, _words(training.spellings(column))))
        return any(form.find(column) for form in forms) or 2 * sum(bool(labels & own) for own in phrases) > len(phrases)

    def tell_rows_apart(columns: list[str]) -> bool:
        return training.distinct(*replace(roles, regions=columns, groups=()).keys) == training.distinct(*roles.keys)

    asked = list(filter(is_asked, training.columns))
    if set(keys) <= set(asked) or not tell_rows_apart(asked):
        return roles
    for column in [column for column in asked if column not in keys]:
        asked = fewer if tell_rows_apart(fewer := [other for other in asked if other != column]) else asked
    if len(asked) < 2 and not set(asked) & set(keys):
        return roles
    log.info("%s: the template's keys define the series: %s.", training.name, some(asked))
    regions = [column for column in roles.regions if column in asked] or asked[:1]
    return replace(roles, regions=regions, groups=[column for column in asked if column not in regions])


def _phrases(words: list[str]) -> set[tuple[str, ...]]:
    return {tuple(words[start:end]) for start, end in combinations(range(len(words) + 1), 2)}


@dataclass(frozen=True)
class Keys:
    """How the training file names its series."""

    training: Table
    roles: Roles
    series: pd.Index

    @property
    def columns(self) -> list[str]:
        return [*self.roles.regions, *self.roles.groups]

    def of_rows(self, table: Table, labels: list[str]) -> pd.Series:
        """Each row's series. One that the training file lacks is named as the table names it."""
        if all(map(table.find, self.columns)):
            series = self._from_columns(table)
        elif len(self.series) == 1:
            series = pd.Series(self.series.repeat(len(table.cells)))
        elif labels:
            series = self._from_words(table, labels)
        else:
            raise UserError(f"{table.name}: no column names the region, as {some(self.columns)} does in training.")
        if (blank := series.eq("").to_numpy()).any():
            table.fail(blank, labels[0], "is blank. Give every row its region.")
        if (is_new := ~series.isin(self.series)).mean() > 0.5:
            raise UserError(
                f"{table.name}: most rows name no series of the training file. It has "
                f"{some(series[is_new].unique(), 3)}, and {self.training.name} has {some(self.series, 3)}."
            )
        new = [name for name in series[is_new].unique() if name not in table.settings.rename]
        if new and (unasked := list(self.series.difference(series))):
            raise Unsettled(*(_renaming(table, name, unasked) for name in new))
        return series

    def _from_columns(self, table: Table) -> pd.Series:
        ids = region_ids(table, [table.require(column) for column in self.roles.regions])
        if self.roles.groups:
            ids = series_ids(ids, region_ids(table, [table.require(column) for column in self.roles.groups]))
        return respelt(pd.Series(ids).astype(str), self.series)

    def _from_words(self, table: Table, labels: list[str]) -> pd.Series:
        """By the labels, and the spelling of the training file's keys, under which most rows are known."""
        readings = []
        for columns in dict.fromkeys(map(tuple, [region_columns(table, labels), labels, *([c] for c in labels)])):
            names = region_ids(table, columns)
            words = _words(names.categories)
            # Such as the X of `Italy X 04/08/2020`.
            filler = {word for word in set(words[0]).intersection(*words) if not word.isdigit()}
            for spelling in self._spellings(hint=" ".join([*columns, names.categories[0]])):
                known = pd.Series(spelling.index, _without(_words(spelling), filler))
                found = known[~known.index.duplicated(keep=False)].reindex(_without(words, filler))
                named = found.reset_index(drop=True).fillna(pd.Series(names.categories.str.strip(" _-/")))
                readings.append((found.notna().to_numpy()[names.codes].sum(), named.to_numpy()[names.codes]))
        return pd.Series(max(readings, key=lambda reading: reading[0])[1], dtype=str).replace(table.settings.rename)

    def _spellings(self, hint: str) -> Iterator[pd.Series]:
        """Ways to name each series, likeliest first: the training file's own ids, its keys in any order, a label."""
        series = self._from_columns(self.training)
        firsts = self.training.where(~series.duplicated().to_numpy())
        cells = pd.DataFrame({c: np.asarray(firsts.text(c)) for c in firsts.columns}, series.unique(), dtype=str)
        others = [column for column in cells if column not in (*self.roles.keys, *self.roles.values)]
        yield from (parts[1] for column in others if (parts := split_ids(cells[column], IN_IDS)))
        # Where two keys take the same values, only the order of their names tells `store_item` from `item_store`.
        for order in permutations(sorted(self.columns, key=lambda key: simplified(hint).find(simplified(key)))):
            yield cells[list(order)].agg(" ".join, axis=1)
        yield from (cells[column] for column in others)


def _renaming(table: Table, name: str, unasked: list[str]) -> OpenQuestion:
    text = (
        f"{table.name}: '{name}' is not in the training file. Is it one of these, or a new series under its own name?"
    )
    others = get_close_matches(name, unasked, n=5, cutoff=0)
    return OpenQuestion(text, either("rename", [f"{name}={other}" for other in (*others, name)]))


def _words(names: Iterable[str]) -> list[list[str]]:
    """
    >>> _words(["S01_Côte"]) == _words(["s 1/côte"])
    True
    """
    return [[word.lstrip("0") or "0" for word in re.findall(r"[^\W\d_]+|\d+", name)] for name in comparable(names)]


def _without(names: Sequence[list[str]], filler: set[str]) -> pd.Index:
    return pd.Index([" ".join(word for word in words if word not in filler) for words in names])
