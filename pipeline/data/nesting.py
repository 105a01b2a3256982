"""Finds the totals among a file's own regions or groups, such as a national row, so that nothing is counted twice.

Labels can show a total: `All ages`, `Ohio` beside `Ohio/Adams`, `65+` beside `75+`. Values show it whatever its name.
A total shares the noise of its parts, and a region that is merely large does not.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from itertools import pairwise

import numpy as np
import pandas as pd
import scipy
from numpy.typing import ArrayLike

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
LOOSE_SIZES, FEWEST_OTHERS = (0.8, 1.25), 4
"""One of a few regions may well be as large as the rest, but one of many is likely their total."""
MOST_NOISE_LEFT = 0.5
"""A total less its parts keeps at most this share of their noise. An unrelated series would have about twice theirs."""
LEAST_EVIDENCE, SUBTOTAL_ERROR = 6.0, 0.05
PAIRS_SEARCHED = 100_000  # of many regions, only the largest are tried as totals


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
    breakdowns: dict[str, list[tuple[float, float, float, str]]] = defaultdict(list)
    for label in labels:
        for part in label.split("/"):
            if span := _span(part):
                breakdowns[label.replace(part, "")].append((*span, label))
    left_over = {}
    # Codes such as 01-02 look like ranges, but none of them has an open end or a unit.
    for spans in (spans for spans in breakdowns.values() if any(re.search(r"[^\d/-]", span[-1]) for span in spans)):
        chains: list[tuple[float, int, float, list[str]]] = [(0, 0, 0, [])]
        for low, high, unit, label in sorted(spans):
            years, count, _, chain = max(one for one in chains if one[2] <= low)
            chains.append((round(years + high - low + unit, 6), count + 1, high, [*chain, label]))
        chosen = [span for span in spans if span[-1] in max(chains)[-1]]
        for low, high, _, label in set(spans).difference(chosen):
            left_over[label] = {part[-1] for part in chosen if low <= part[0] and part[1] <= high}
    return left_over


def _span(text: str) -> tuple[float, float, float] | None:
    """The first and last age of a range, and the unit that it is written in, all in years."""
    if not (found := RANGE.fullmatch(text)) or UNITS.sub("", found["rest"]):
        return None
    unit, low = 1 / 12 if re.search(r"(?i)mo(?!re)", found["rest"]) else 1, float(found["low"])
    high = 9999 if found["over"] or OPEN_ENDED.search(found["rest"]) else float(found["high"] or 0)
    low, high = (0, low) if found["under"] else (low, high)
    return (low * unit, high * unit, unit) if low < high else None


def own_totals(
    values: pd.DataFrame, parent_of: Mapping[str, str], declared: str | None = None, subtotals: bool = True
) -> dict[str, set[str]]:
    """The rows that are not to be added to the rest, each with the rows that it is the sum of, if any.

    `values` are new counts or levels, labels by dates. No part is itself a total. `subtotals` are those of only some
    of their siblings, which take far longer to find.
    """
    rows = dict(zip(values.index, values.to_numpy(), strict=True))
    sizes = dict(zip(rows, np.nansum(values, axis=1), strict=True))
    totals = overlapping_ranges(rows)
    named = _named_totals(rows.keys() - totals.keys(), declared)
    parts = rows.keys() - totals.keys() - named.keys()
    under: dict[str, set[str]] = defaultdict(set)
    children: dict[str, set[str]] = defaultdict(set)
    for label in rows:
        for place, parent in pairwise(lineage(label, parent_of)):
            under[place].add(label)
            children[parent].add(place)

    # A row under a parent's own name is its total if it is about the size of the rest, or if nearly all such rows are.
    depths = {label: len(lineage(label, parent_of)) for label in parts & children.keys()}
    for depth in sorted(set(depths.values()), reverse=True):
        inside = {label: under[label] & parts - {label} for label in depths if depths[label] == depth}
        fitting = [one for one in inside if _is_sized(rows[one], [rows[part] for part in inside[one]], OWN_ROW_SIZES)]
        totals |= inside if len(fitting) >= 0.75 * len(inside) else {label: inside[label] for label in fitting}
        parts -= totals.keys()

    # The smallest come first, so that a country is compared with districts and not with their provinces too.
    by_size = sorted(rows, key=lambda label: sizes[label] / max(np.isfinite(rows[label]).sum(), 1))
    largest = {parent_of.get(label, ""): label for label in by_size if label in parts}
    searched = {*by_size[-(PAIRS_SEARCHED // len(rows)) :], *largest.values(), *named} - (totals.keys() & children)
    for label in filter(searched.__contains__, by_size):
        siblings = sorted(children[parent_of.get(label, "")] - {label})
        units = [unit for one in siblings if (unit := sorted(under[one] & parts))]
        if found := _summands(rows[label], units, rows, subtotals):
            totals[label] = found
            parts.discard(label)

    for label, matches in named.items():
        # `Overall` is the sum of the ages, so `Female` and `Male` beside them are a second breakdown.
        totals |= {other: set() for other in matches & parts - totals.setdefault(label, matches)}
    # A province with one district is a copy of it, and so are counties that each carry their district's count.
    summed, first_alike = set().union(*totals.values()), dict[bytes, str]()
    for label in [*sorted(parts & summed), *sorted(parts - summed)]:
        twin = first_alike.setdefault((row := np.nan_to_num(rows[label])).tobytes(), label)
        # Sparse series may be alike by chance.
        if twin != label and label not in summed and len(set(row)) > 4 and np.count_nonzero(np.diff(row)) > 10:
            totals[label] = {twin}
    return {label: inside.difference(totals) for label, inside in totals.items()}


def possible_total(values: pd.DataFrame, totals: Mapping[str, set[str]]) -> str | None:
    """The largest row, if it is about the size of all the others and nothing has shown whether it is their total."""
    parts = values.drop(list(totals))
    if len(parts) <= FEWEST_OTHERS or any(len(inside) == len(parts) for inside in totals.values()):
        return None
    largest = parts.mean(axis=1).fillna(0).idxmax()
    return largest if _is_sized(parts.loc[largest].to_numpy(), parts.drop(largest), LOOSE_SIZES) else None


def _is_sized(total: Array, parts: ArrayLike, sizes: tuple[float, float]) -> bool:
    """Whether the total, on its own dates, is between these multiples of its parts."""
    rest = np.nansum(np.reshape(parts, (-1, len(total)))[:, np.isfinite(total)])
    return bool(sizes[0] * rest <= np.nansum(total) <= sizes[1] * rest)


def _named_totals(labels: set[str], declared: str | None) -> dict[str, set[str]]:
    """Each label such as `Total`, `Ohio/All` or `All ages/Male`, with the labels that it stands for."""
    named = {}
    for label in sorted(labels):
        words = [".*" if TOTAL_WORD.fullmatch(part) else re.escape(part) for part in label.split("/")]
        if ".*" in words or label == declared:
            named[label] = set(filter(re.compile(".*" if label == declared else "/".join(words)).fullmatch, labels))
    return {label: inside for label, matches in named.items() if (inside := matches - set(named))}


def _summands(row: Array, units: list[list[str]], rows: Mapping[str, Array], subtotals: bool) -> set[str]:
    """The labels of all the units, or of some of them, that add up to this row. Empty if none do."""
    if not units or not (total := np.nan_to_num(row)).any():
        return set()
    labels, sizes = np.array([part for unit in units for part in unit]), [len(unit) for unit in units]
    values, dates = np.array([rows[label] for label in labels]), np.isfinite(row)
    sums = np.add.reduceat(parts := np.nan_to_num(values), np.cumsum(sizes) - sizes)
    is_exact = total.sum() > 2 and np.allclose(total[dates], sums.sum(axis=0)[dates])
    choices = [(np.ones(len(labels), dtype=bool), dates, 0.0)]
    if subtotals and not is_exact and (fits := sums @ dates <= total.sum() / TOTAL_SIZES[0]).any():
        weights = dates / np.sqrt(np.abs(total) + 1)
        fits[fits] = scipy.optimize.nnls((sums[fits] * weights).T, total * weights, maxiter=100 * len(fits))[0] > 0.5
        # Some subset fits loosely by chance, so it must be all but exact, and its gaps are no evidence.
        whole = dates & np.isfinite(values[chosen := np.repeat(fits, sizes)]).all(axis=0)
        if np.abs(total - sums[fits].sum(axis=0))[whole].sum() <= SUBTOTAL_ERROR * total[whole].sum():
            choices.append((chosen, whole, min(fits.sum(), (~fits).sum()) * np.log(len(units))))
    for chosen, on, penalty in sorted(choices, key=lambda one: np.abs(total - one[0] @ parts)[dates].sum()):
        own = parts[chosen][:, on]
        if own.any(axis=1).sum() > 1 and (is_exact or _evidence(total[on], own) > LEAST_EVIDENCE + penalty):
            return set(labels[chosen].tolist())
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
