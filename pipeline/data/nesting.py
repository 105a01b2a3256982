"""Finds the totals among a file's own regions or groups, such as a national row, so that nothing is counted twice.

Labels can show a total: `All ages`, `Ohio` beside `Ohio/Adams`, `65+` beside `75+`. Values show it whatever its name.
A total shares the noise of its parts, and a region that is merely large does not.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy
from numpy.typing import NDArray

from features.windows import Array

TOTAL_WORD = re.compile(
    r"(?i)(grand )?total(e|es|s)?|overall|national|statewide|(ins)?gesamt|totaal|alle|tous( [aâ]ges)?|tod[oa]s"
    r"|(all|both)([ _-](ages?|age[ _]groups|groups|sexes|genders|races|persons|regions|areas|states|counties|sites))?"
)
RANGE = re.compile(
    r"(?i)(?:a|age[ds]?)?[ _]*(?P<under><=?|≤|under|below)?(?P<over>>=?|≥|over)? *(?P<low>\d{1,3})"
    r"(?:[ _]*(?:-|–|to|bis|\.\.)[ _]*[a<]?(?P<high>\d{1,3}))?(?P<rest>\D*)"
)
OPEN_ENDED = re.compile(r"(?i)\+|plus|over|older|above|more")
UNITS = re.compile(r"(?i)[ _+]|plus|and|or|over|older|above|more|old|y(ea)?rs?|y|jahre|ans|a[nñ]os|mo(nth)?s?")

OWN_ROW_SIZES = (0.8, 1.5)
"""A row under a parent's own name is its total if it is this many times the rest. Mainland France is not, in JHU."""
TOTAL_SIZES = (0.98, 1.5)
"""A total may be larger than its parts, since some cases have no known age or place."""
MOST_NOISE_LEFT = 0.5
"""A total less its parts keeps at most this share of their noise. An unrelated series would have about twice theirs."""
LEAST_EVIDENCE = 6.0
"""As a log likelihood ratio."""
STRAY_DATES = 0.05
PAIRS_SEARCHED = 100_000
"""In a file of many regions, only the largest are tried as sums of some of the others."""


class Span(NamedTuple):
    """A range of ages, in years."""

    low: float
    high: float
    unit: float
    others: tuple[str, ...]
    """The rest of its label, such as a sex."""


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


def lineage(place: str, parent_of: Mapping[str, str]) -> list[str]:
    """The place, and then its ancestors up to ""."""
    line = [place]
    while line[-1] and (parent := parent_of.get(line[-1], "")) not in line:
        line.append(parent)
    return [*filter(None, line), ""]


def overlapping_ranges(labels: Collection[str]) -> dict[str, set[str]]:
    """The ranges left over by the finest set that covers the most ages once, each with those of the set inside it.

    >>> overlapping_ranges(["0-17", "0-4", "18-64", "65+", "65-74", "75+"]) == {"0-4": set(), "65+": {"65-74", "75+"}}
    True
    """
    spans = {label: span for label in labels if (span := _span(label))}
    # Codes such as 01-02 look like ranges, but none of them has an open end or a unit.
    if not any(re.search(r"[^\d/-]", label) for label in spans):
        return {}
    left_over = {}
    for others in {span.others for span in spans.values()}:
        alike = sorted((label for label in spans if spans[label].others == others), key=lambda label: spans[label])
        chains: list[tuple[float, int, list[str]]] = [(0, 0, [])]
        for label in alike:
            low, high, unit, _ = spans[label]
            years, count, chain = max(one for one in chains if not one[2] or spans[one[2][-1]].high <= low)
            chains.append((round(years + high - low + unit, 6), count + 1, [*chain, label]))
        chosen = max(chains)[2]
        for label in set(alike).difference(chosen):
            low, high, *_ = spans[label]
            left_over[label] = {part for part in chosen if low <= spans[part].low and spans[part].high <= high}
    return left_over


def _span(label: str) -> Span | None:
    parts = label.split("/")
    for at, part in enumerate(parts):
        if not (found := RANGE.fullmatch(part)) or UNITS.sub("", found["rest"]):
            continue
        unit = 1 / 12 if re.search(r"(?i)mo(?!re)", found["rest"]) else 1
        low, high = float(found["low"]), float(found["high"] or 0)
        if found["under"]:
            low, high = 0, low
        elif found["over"] or OPEN_ENDED.search(found["rest"]):
            high = 9999
        if low < high:
            return Span(low * unit, high * unit, unit, (*parts[:at], *parts[at + 1 :]))
    return None


def own_totals(values: pd.DataFrame, parent_of: Mapping[str, str]) -> dict[str, set[str]]:
    """The rows that are not to be added to the rest, each with the rows that it is the sum of, if any.

    `values` are new counts or levels, labels by dates. No part is itself a total.
    """
    rows = dict(zip(values.index, np.nan_to_num(values.to_numpy()), strict=True))
    reported = dict(zip(values.index, values.notna().to_numpy(), strict=True))
    totals = overlapping_ranges(rows)
    named = _named_totals({label: row for label, row in rows.items() if label not in totals})
    under: dict[str, set[str]] = defaultdict(set)
    children: dict[str, set[str]] = defaultdict(set)
    for label in rows:
        for place, parent in pairwise(lineage(label, parent_of)):
            under[place].add(label)
            children[parent].add(place)
    parts = set(rows) - set(totals) - set(named)

    # A row under a parent's own name is its total if it is about the size of the rest, or if nearly all such rows are.
    for depth in sorted({len(lineage(label, parent_of)) for label in parts & set(children)}, reverse=True):
        alike = {label for label in parts & set(children) if len(lineage(label, parent_of)) == depth}
        inside = {label: under[label] & parts - {label} for label in alike}
        rests = {label: sum(rows[part] @ reported[label] for part in inside[label]) for label in alike}
        low, high = OWN_ROW_SIZES
        fitting = {label for label, rest in rests.items() if low * rest <= rows[label].sum() <= high * rest}
        totals |= {label: inside[label] for label in (alike if len(fitting) >= 0.75 * len(alike) else fitting)}
        parts -= set(totals)

    # The smallest come first, so that a country is compared with districts and not with their provinces too.
    by_size = sorted(rows, key=lambda label: rows[label].sum() / max(reported[label].sum(), 1))
    largest = {parent_of.get(label, ""): label for label in by_size if label in parts}
    searched = {*by_size[-(PAIRS_SEARCHED // len(rows)) :], *largest.values(), *named}
    for label in filter(searched.__contains__, by_size):
        if label in totals and label in children:
            continue
        siblings = sorted(children[parent_of.get(label, "")] - {label})
        units = [unit for sibling in siblings if (unit := sorted(under[sibling] & parts))]
        if found := _summands(label, units, rows, reported):
            totals[label] = found
            parts.discard(label)
    return _resolved(totals, named, parts, rows)


def _named_totals(rows: Mapping[str, Array]) -> dict[str, set[str]]:
    """Each label such as `Total`, `Ohio/All` or `All ages/Male`, with the labels that it stands for."""
    named = {}
    for label in rows:
        if any(wild := [TOTAL_WORD.fullmatch(part) for part in label.split("/")]):
            words = (".*" if is_wild else re.escape(part) for part, is_wild in zip(label.split("/"), wild, strict=True))
            named[label] = set(filter(re.compile("/".join(words)).fullmatch, rows))
    return {label: inside for label, matches in named.items() if (inside := matches - set(named))}


def _resolved(
    totals: dict[str, set[str]], named: dict[str, set[str]], parts: set[str], rows: Mapping[str, Array]
) -> dict[str, set[str]]:
    """With the rows that count the same cases again, though they lie outside the totals that were found."""
    for label, inside in named.items():
        if label not in totals:
            totals[label] = inside
            continue
        # `Overall` is the sum of the ages, so `Female` and `Male` beside them are a second breakdown.
        for other in inside & parts - totals[label]:
            totals[other] = set()
    first_alike: dict[bytes, str] = {}
    for label in [*sorted(parts & set().union(*totals.values())), *sorted(parts.difference(*totals.values()))]:
        # A province with one district is a copy of it, and so are counties that each carry their district's count.
        # Sparse series may be alike by chance.
        twin = first_alike.setdefault(rows[label].tobytes(), label)
        is_copy = twin != label and len(set(rows[label])) > 4 and np.count_nonzero(np.diff(rows[label])) > 10
        if is_copy and not any(label in inside for inside in totals.values()):
            totals[label] = {twin}
    return {label: inside.difference(totals) for label, inside in totals.items()}


def _summands(
    label: str, units: list[list[str]], rows: Mapping[str, Array], reported: Mapping[str, NDArray[np.bool_]]
) -> set[str]:
    """The rows of all the units, or of some of them, that add up to this one. Empty if none do."""
    total, dates = rows[label], reported[label]
    if not units or not total.any():
        return set()
    parts = np.array([rows[part][dates] for unit in units for part in unit])
    is_exact = total.sum() > 2 and np.allclose(total[dates], parts.sum(axis=0))
    choices = [([part for unit in units for part in unit], dates, 0.0)]
    sums = np.array([np.sum([rows[part] for part in unit], axis=0) for unit in units])
    if not is_exact and len(fits := np.flatnonzero(sums @ dates <= total.sum() / TOTAL_SIZES[0])):
        weights = dates / np.sqrt(np.abs(total) + 1)
        shares, _ = scipy.optimize.nnls((sums[fits] * weights).T, total * weights, maxiter=100 * len(fits))
        chosen = [part for at in fits[shares > 0.5] for part in units[at]]
        # Some subset fits by chance, so it must never pass the total, and its gaps are no evidence.
        whole = np.all([dates, *(reported[part] for part in chosen)], axis=0)
        is_over = sums[fits[shares > 0.5]].sum(axis=0) > total + 1
        if chosen and np.sum(is_over & whole) <= STRAY_DATES * whole.sum():
            count = np.sum(shares > 0.5)
            choices.append((chosen, whole, min(count, len(units) - count) * np.log(len(units))))
    for labels, on, penalty in sorted(
        choices, key=lambda one: np.abs(total - sum(rows[p] for p in one[0]))[dates].sum()
    ):
        parts = np.array([rows[part][on] for part in labels])
        if parts.any(axis=1).sum() > 1 and (is_exact or _evidence(total[on], parts) > LEAST_EVIDENCE + penalty):
            return set(labels)
    return set()


def _evidence(total: Array, parts: Array) -> float:
    """The log likelihood ratio that the total holds the parts' noise, against its having noise of its own.

    The parts' noise is how far they stray from fixed shares of their sum, so a wave that all share proves nothing.
    """
    summed = parts.sum(axis=0)
    seen = (total != 0) | (summed != 0)
    if seen.sum() < 2 or not 0 < TOTAL_SIZES[0] * summed.sum() <= total.sum() <= TOTAL_SIZES[1] * summed.sum():
        return 0.0
    total, parts, summed = total[seen], parts[:, seen], summed[seen]
    shares, size = parts.sum(axis=1) / summed.sum(), np.abs(total) + np.abs(summed)
    # Changes, since a slow drift would count as many independent dates.
    scale = size[1:] + size[:-1]
    noise = (np.diff(parts - np.outer(shares, summed)) ** 2).sum(axis=0) / max(1 - shares @ shares, 0.05) / scale
    ratios = []
    for factor in (1, total.sum() / summed.sum()):
        left = (np.diff(total - factor * summed) ** 2 + 1 / 3) / scale  # the third stands for rounding
        usual = np.argsort(left)[: len(left) - len(left) // 10]  # a part may miss a report
        ratios.append(left[usual].sum() / max(noise[usual].sum(), 1e-12))
    # A true total is seldom below its parts, and a region of the same size is so on half the dates.
    weight = 0.4 if np.mean(total < summed - 1) > 0.2 else 1
    return weight * len(scale) / 2 * float(-np.log(min(ratios))) if min(ratios) < MOST_NOISE_LEFT else 0.0
