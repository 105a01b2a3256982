"""Tells running totals from new counts, and counts from rates."""

import re
from dataclasses import dataclass

import numpy as np
from scipy.special import log_ndtr

from features.windows import Array, carry_forward, rolling_max
from pipeline.data.cadence import DAILY, MONTHLY, WEEKLY, steps_a_week
from pipeline.data.headers import AVERAGE, MEASURE, SHARE, says, words_of
from pipeline.data.spec import TargetSpec
from pipeline.data.spec import unit_of as unit_of
from pipeline.settings.reading import Kind

CUMULATIVE = r"cum|a?c?[ck]umul\w*"
NEW = r"new|inc|incident|incidence|increase|nuovi|nuevos|novos|neue?|nouveaux|nouvelles|nieuwe"
PER_PERIOD = r"daily|day|weekly|monthly"
LEVEL = rf"{SHARE}|{AVERAGE}|beds?|occup\w*|census|current\w*|active|prevalence|inpatients?|belegt\w*|attual\w*"
SELDOM_SUMMED = r"admissions?|visits?|hosp|hospitali\w+|patients?|icu|w?ili|ricoverati|ospedal\w+|intensiv\w*|rea|uci"

FEWEST_RISES = 5
ENOUGH, PLENTY, OVERWHELMING = 10, 40, 100
"""Evidence for totals, in bits: ten is what new counts would give by chance once in a thousand times."""
RARE_FALLS = 0.03
LONG_RISE, LONG_UNBROKEN_RISE = 60, 21
BITS_A_FALL = 6
BITS_A_RISE = {DAILY: (0.3, 1.0), WEEKLY: (0.3, 0.07), MONTHLY: (0.6, 0.2)}
"""For each date with a rise, and for each region's. Daily counts are too noisy to keep rising, but a wave of weekly
counts rises for months, in all regions at once."""


@dataclass(frozen=True)
class Verdict:
    kind: Kind
    is_settled: bool = True
    """If not, `kind` is only a guess, and the user is asked."""
    is_certain: bool = False
    """If so, no later data could overturn it."""


def infer_kind(name: str, values: Array, step: int) -> Verdict:
    """By the target's name where it says, and by whether the values fall as seldom as only totals do."""
    held = carry_forward(values)
    moves = np.diff(held, axis=1)
    rises, falls = moves[moves > 0], -moves[moves < 0]
    if says(name, CUMULATIVE):
        # A sum over the last 14 days is often called cumulative.
        return Verdict("new" if len(falls) > max(20, len(rises) / 2) else "total", is_certain=True)
    is_proportion = np.any(held % 1 > 0) and np.nanmax(held) <= 1
    if says(name, LEVEL) or is_proportion:
        return Verdict("new", is_certain=says(name, LEVEL))
    if len(falls) >= 0.12 * len(rises) and not (len(falls) == 1 and falls.sum() < 0.2 * rises.sum()):
        return Verdict("new", is_certain=len(falls) >= FEWEST_RISES or _says_new(name))

    evidence = _evidence_for_totals(values, held, step)
    if _says_new(name):
        return Verdict("new", is_settled=evidence < OVERWHELMING, is_certain=evidence < OVERWHELMING)
    # A total soon makes good a large fall, unless it is a blank written as zero. A wave past its peak does not.
    soon = rolling_max(held[:, ::-1], steps_a_week(step) + 1)[:, ::-1][:, 1:]
    lasting = np.where((moves < 0) & (soon > 0), np.maximum(held[:, :-1] - soon, 0), 0)
    if lasting.sum() >= 0.2 * rises.sum():
        # A wave ebbs. A long rise that ends in one step is a total that starts again, as with each season.
        was_reset = evidence >= PLENTY and lasting[soon < 0.2 * held[:, :-1]].sum() > 0.8 * lasting.sum()
        return Verdict("total") if was_reset else Verdict("new", is_settled=evidence < PLENTY)
    could_be_percent = np.any(held % 1 > 0) and np.nanmax(held) <= 100
    is_doubtful = bool(says(name, SELDOM_SUMMED) or could_be_percent)
    guess: Kind = "total" if step == DAILY and not is_doubtful else "new"
    # Over so few steps, either reading gives much the same forecast.
    if len(rises) < FEWEST_RISES:
        return Verdict(guess, is_settled=guess == "total" or len(rises) < 2 or evidence < ENOUGH)
    # Patients in hospital can rise for weeks with only a few falls, but a total's corrections are rarer still.
    falls_rarely = len(falls) <= RARE_FALLS * len(rises)
    if evidence < (OVERWHELMING if is_doubtful else ENOUGH) or (is_doubtful and not falls_rarely):
        return Verdict(guess, is_settled=guess == "total" and len(falls) == 0)
    # Active cases look just like a total until the first patients recover.
    has_lasted = (moves > 0).any(axis=0).sum() >= (LONG_RISE if len(falls) else LONG_UNBROKEN_RISE)
    return Verdict("total", is_certain=bool(evidence >= PLENTY and falls_rarely and has_lasted))


def _says_new(name: str) -> bool:
    """
    >>> [_says_new(name) for name in ("new_cases", "deathIncrease", "Day-Deaths", "New York", "cases_by_day")]
    [True, True, True, False, False]
    """
    text = " ".join(words_of(name))
    return bool(re.search(rf"\b({NEW})$|\b({NEW}|{PER_PERIOD}) ?({MEASURE})\b|newadm|\bneu(infek|erkrank)", text))


def _evidence_for_totals(values: Array, held: Array, step: int) -> float:
    """How surprising it would be, in bits, for new counts to fall so seldom."""
    moves, before = np.diff(held, axis=1), held[:, :-1]
    by_date, by_region = BITS_A_RISE[step]
    bits = by_date * (moves > 0).any(axis=0).sum() + by_region * (moves > 0).sum() - BITS_A_FALL * (moves < 0).sum()
    # Poisson noise alone would often undo a rise that is small beside it.
    kept = (moves >= 0) & (before >= 1) & np.isfinite(values[:, 1:]) & (before % 1 == 0)
    return float(bits - log_ndtr((moves[kept] + 0.5) / np.sqrt(2 * before[kept])).sum() / np.log(2))


def spec_of(name: str, values: Array, kind: Kind, is_declared: bool) -> TargetSpec:
    seen = values[np.isfinite(values)]
    is_whole = np.sum(seen % 1 != 0) <= 0.1 * np.sum(seen != 0)
    upper = ceiling(name, seen, kind == "share")
    is_ratio = upper < np.inf or says(name, f"{SHARE}|rates?")
    if kind == "new" and not is_declared:
        kind = "share" if upper < np.inf else "rate" if is_ratio else "level" if says(name, LEVEL) else kind
        kind = "rate" if kind == "new" and not is_whole else kind
    return TargetSpec(kind, bool(is_whole and not is_ratio and kind not in ("rate", "share")), upper=upper)


def ceiling(name: str, seen: Array, is_share: bool) -> float:
    largest, fractional = seen.max(initial=0), bool(np.any(seen % 1))
    if largest > 100 or (says(name, "change|growth|increase|baseline|index|per") and not says(name, "cent")):
        return np.inf
    if says(name, "%|pct|perc|percent|percentage|prozent|pourcentage|porcentaje|cent"):
        return 100.0
    is_proportion = is_share or (fractional and says(name, "prop|proportion|share|fraction|frac|occupancy|anteil"))
    if is_proportion:
        return 1.0 if largest <= 1 else 100.0
    return 100.0 if fractional and (says(name, "positivity|coverage|uptake") or (seen == 100).sum() > 1) else np.inf
