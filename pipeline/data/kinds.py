"""Infers a target's spec from its name and from the values that an origin has seen.

A familiar name may confirm what the values suggest. Without one, the spec lists the kinds that it `could_be`.
"""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import log_ndtr

from features.windows import Array, carry_forward, rolling_max
from pipeline.data import headers
from pipeline.data.cadence import DAILY, MONTHLY, WEEKLY, steps_a_week
from pipeline.data.headers import is_only, says, words_of
from pipeline.data.spec import TargetSpec, years_begun
from pipeline.settings.reading import DeclaredKind, Kind

FEWEST_RISES = 5
ENOUGH, PLENTY, OVERWHELMING = 10, 40, 100
"""Evidence for totals, in bits: ten is what new counts would give by chance once in a thousand times."""
RARE_FALLS = 0.03
LONGEST_RISE_DAYS, LONGEST_RISE_BESIDE_TOTAL_DAYS, LONGEST_SLOW_RISE_DAYS = 70, 42, 182
"""How long a level can rise without a fall: from next to nothing, the same in a file of totals, and from any size."""
BITS_A_FALL = 6
BITS_A_RISE = {DAILY: (0.3, 1.0), WEEKLY: (0.3, 0.07), MONTHLY: (0.6, 0.2)}
"""For each date with a rise, and for each region's. Daily counts are too noisy to keep rising, but a wave of weekly
counts rises for months, in all regions at once."""
STRAY_FRACTIONS = 0.1
"""Counts are still counts with up to this share of fractions, such as imputed cells."""
STRAY_OVERSHOOTS = 0.02
"""A percentage is still one with up to this share of its values over 100, or with a single one."""
FIRST_DAYS_OF_A_YEAR = [(1, 1), (1, 4)]
"""By the calendar, and by epidemiological weeks, the first of which ends on 4 January at the earliest."""


def infer_spec(
    name: str,
    values: Array,
    dates: pd.DatetimeIndex,
    step: int,
    declared: DeclaredKind | None = None,
    beside_total: bool = False,
) -> TargetSpec:
    """`values` are regions by `dates`. `beside_total` says that another target `is_unmarked_total`."""
    seen = values[np.isfinite(values)]
    is_whole = bool(np.sum(seen % 1 != 0) <= STRAY_FRACTIONS * np.sum(seen != 0))
    is_signed = declared != "total" and _is_signed(name, values, may_be_counts=bool(declared) or _says_events(name))
    upper = np.inf if is_signed else _ceiling(name, seen, is_whole, declared == "share")
    is_ratio = upper < np.inf or says(name, headers.SHARE) or _has_phrase(name, headers.RATE)
    is_count = is_whole and not (is_ratio or is_signed or declared in ("rate", "share"))
    spec = TargetSpec(is_count=is_count, lower=-np.inf if is_signed else 0, upper=upper)

    is_total = declared == "total" if declared or is_signed else _is_total(name, values, step, is_whole, beside_total)
    moves = np.diff(carry_forward(values))
    turns = f"the values rise {np.sum(moves > 0):,} times and fall {np.sum(moves < 0):,}"
    if is_total:
        return replace(spec, kind="total", restart=_restart(name, values, dates), evidence="" if declared else turns)
    is_rolling = step == DAILY and declared != "new" and _has_phrase(name, f"{headers.WINDOW}|weekly")
    if declared:
        kind = "level" if declared == "rolling" else declared
        return replace(spec, kind=kind, is_rolling=is_rolling or (declared == "rolling" and step == DAILY))
    spec = replace(spec, is_rolling=is_rolling or (step == DAILY and _has_weekly_window(values)))
    kind, evidence, could_be = _kind_of_amount(name, spec, is_ratio, is_whole, step == DAILY and _is_smooth(values))
    ruled_out = {"rolling": step != DAILY, "share": is_signed or seen.max(initial=0) > 100}
    could_be = [other for other in could_be if not ruled_out.get(other)]
    if is_total is None:
        return replace(spec, kind=kind, evidence=turns, could_be=("total", *(could_be or [kind])))
    return replace(spec, kind=kind, evidence=evidence, could_be=tuple(could_be))


def kind_named(description: str) -> Kind:
    """The kind that a contest's own description of a target declares.

    >>> [kind_named(text) for text in ("cum death", "ed visits in proportion", "ILI per 100,000", "beds", "inc hosp")]
    ['total', 'share', 'rate', 'level', 'new']
    """
    said: dict[Kind, bool] = {
        "total": says(description, headers.CUMULATIVE),
        "share": says(description, f"{headers.PERCENT}|{headers.PROPORTION}"),
        "rate": _has_phrase(description, headers.RATE),
        "level": _says_level(description),
    }
    return next((kind for kind in said if said[kind]), "new")


def is_unmarked_total(name: str, spec: TargetSpec) -> bool:
    """Whether the values alone showed a running total. The file's other columns that only rise are then totals too."""
    return spec.cumulative and bool(spec.evidence) and not says(name, f"{headers.CUMULATIVE}|total\\w*")


def mixes_kinds(parts: dict[str, Array]) -> tuple[str, str] | None:
    """The names of one part that rises like a running total and of one that cannot be one, if there are both."""
    moves = {name: np.diff(carry_forward(values)) for name, values in parts.items()}
    turns = {name: (np.sum(move > 0), np.sum(move < 0)) for name, move in moves.items()}
    totals = (name for name, (rises, falls) in turns.items() if rises >= 20 and falls <= RARE_FALLS * rises)
    others = (name for name, (rises, falls) in turns.items() if falls >= 10 + rises / 4)
    return next(zip(totals, others, strict=False), None)


def _has_phrase(name: str, pattern: str) -> bool:
    """Searches a name's words and numbers."""
    tokens = re.findall(r"\d+|[^\W\d_]+|/", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
    return bool(re.search(pattern, " ".join(tokens)))


def _says_level(name: str) -> bool:
    is_flow = _says_new(name) or says(name, headers.ARRIVALS) or _has_phrase(name, "current (week|month)")
    return says(name, headers.LEVEL) and not is_flow


def _says_events(name: str) -> bool:
    """An incidence may be a count or a rate, and cases in hospital may be those who arrived or those who are there."""
    is_new = _says_new(name) and not says(name, "incidence")
    is_counted = says(name, headers.EVENTS) and not says(name, headers.PATIENTS)
    return is_new or is_counted or says(name, headers.ARRIVALS) or is_only(name, headers.NUMBER)


def _is_smooth(daily: Array) -> bool:
    """Arrivals vary from day to day at least as much as Poisson counts do. A level varies far less."""
    jitter = np.diff(daily, 2) ** 2 / np.where(daily[:, 1:-1] >= 10, 6 * daily[:, 1:-1], np.nan)
    # Poisson counts' median is 0.45, and falls under this limit by chance about once in 300 times.
    cells = np.isfinite(jitter).sum()
    return bool(cells >= 14 and np.nanmedian(jitter) < min(0.25, 0.45 * np.exp(-8 / np.sqrt(cells))))


def _kind_of_amount(
    name: str, spec: TargetSpec, is_ratio: bool, is_whole: bool, is_smooth: bool
) -> tuple[Kind, str, list[DeclaredKind]]:
    """The likeliest kind of what is no running total, the evidence, and the kinds that it could be if that is weak."""
    if is_ratio:
        return ("share", "it is named or written like one", []) if spec.upper < np.inf else ("rate", "by its name", [])
    is_events = _says_events(name)
    if _says_level(name) or (says(name, headers.PATIENTS) and is_smooth and not (is_events or spec.is_rolling)):
        return "level", "by its name", []
    likeliest: Kind = "rate" if not (is_whole or is_events) else "level" if is_smooth and not is_events else "new"
    if spec.is_rolling or says(name, headers.AVERAGE):
        could_be: list[DeclaredKind] = [] if is_events else ["rolling" if spec.is_rolling else "level", "rate"]
        return "rate" if likeliest == "rate" else "level", "each value covers the days before it", could_be
    # Beside `cases`, a word that we do not know may mean `active` or `in the last week`.
    is_plain = is_only(name, f"({headers.NEW}|daily|{headers.EVENTS}|{headers.NUMBER})+")
    if is_events and is_whole and (is_plain or not is_smooth):
        return "new", "it is named like a count of events, and holds whole numbers", []
    doubt = "the values are smoother than new counts" if is_whole else "the values are not whole numbers"
    return likeliest, doubt if is_events else "its name does not say", ["new", "level", "rolling", "rate", "share"]


def _ceiling(name: str, seen: Array, is_whole: bool, is_share: bool) -> float:
    """100 for a percentage, 1 for a proportion, and else infinite."""
    largest, is_comparison = seen.max(initial=0), says(name, headers.COMPARISON) and not says(name, "cent")
    if np.sum(seen > 100) > max(1, STRAY_OVERSHOOTS * len(seen)) or (not is_share and (is_comparison or largest > 105)):
        return np.inf
    if says(name, headers.PERCENT):
        return 100.0
    if largest <= 1 and (is_share or (not is_whole and says(name, f"{headers.PROPORTION}|occupancy"))):
        return 1.0
    is_named = says(name, f"{headers.PROPORTION}|positivity|coverage|uptake")
    # Occupancy may be a number of beds, unless it stays just short of 100.
    is_pressed = np.sum(seen == 100) > 1 or (says(name, "occup\\w*") and np.sum(seen > 85) > len(seen) / 2)
    return 100.0 if is_share or is_named or (is_pressed and not is_whole and largest <= 100) else np.inf


def _is_signed(name: str, values: Array, may_be_counts: bool) -> bool:
    """Corrections are a few negative counts. A signed quantity is negative often, or has been for its last steps."""
    negatives = np.sum(values < 0)
    is_often = negatives > max(3, 0.1 * np.isfinite(values).sum())
    is_now = not may_be_counts and np.mean((values[:, -3:] < 0).sum(axis=1) == 3) >= 0.25
    return bool(negatives and (says(name, headers.SIGNED) or is_often or is_now))


def _has_weekly_window(values: Array) -> bool:
    """What enters a seven-day sum leaves it a week later, so its changes are anticorrelated at that lag alone."""
    moves = np.diff(values) / np.sqrt(np.abs(values[:, 1:]) + 1)
    if np.isfinite(moves).sum() < 56 or moves.shape[1] < 14:
        return False
    same, next_day, next_week = (np.nansum(moves[:, lag:] * moves[:, : moves.shape[1] - lag]) for lag in (0, 1, 7))
    return bool(next_week < -0.3 * same and next_day > -0.25 * same)


def _is_total(name: str, values: Array, step: int, is_whole: bool, beside_total: bool) -> bool | None:
    """Whether the values are running totals. None if they have only risen, and that is too little to go on."""
    held = carry_forward(values)
    moves = np.diff(held, axis=1)
    rises, falls = moves[moves > 0], -moves[moves < 0]
    # A sum over the last 14 days is often called cumulative.
    if says(name, headers.CUMULATIVE) and len(falls) <= max(20, len(rises) / 2):
        return True
    is_named = (
        _says_level(name) or _has_phrase(name, headers.WINDOW) or says(name, f"{headers.SHARE}|{headers.AVERAGE}")
    )
    often_falls = len(falls) >= 0.12 * len(rises) and not (len(falls) == 1 and falls.sum() < 0.2 * rises.sum())
    if is_named or often_falls or (not is_whole and np.nanmax(held) <= 1):
        return False

    bits = _evidence_for_totals(values, held, step)
    is_counts = is_whole and (_says_events(name) or is_only(name, "totals?"))
    # A total soon makes good a large fall, unless it starts again from nothing. A wave past its peak ebbs.
    soon = rolling_max(held[:, ::-1], steps_a_week(step) + 1)[:, ::-1][:, 1:]
    lasting = np.where((moves < 0) & (soon > 0), np.maximum(held[:, :-1] - soon, 0), 0)
    restarts = lasting[(lasting > 0) & (soon < 0.2 * held[:, :-1])]
    if _says_new(name):
        return None if bits >= OVERWHELMING else False
    if lasting.sum() >= 0.2 * rises.sum():
        is_habit = len(restarts) == len(falls) > len(values) and bits >= ENOUGH
        was_reset = (bits >= PLENTY or is_habit) and restarts.sum() > 0.8 * lasting.sum()
        return True if was_reset else None if bits >= PLENTY else False
    if len(rises) < FEWEST_RISES:
        # Over so few steps, either reading gives much the same forecast.
        return True if is_counts and step == DAILY else None if len(rises) > 1 and bits >= ENOUGH else False
    if is_counts:
        # While growth is exponential, new counts seldom fall either, least of all over a week or two.
        early, late = np.array_split(np.nansum(moves, axis=0), 2)
        is_exponential = late.mean() > 2 * early.mean() and not says(name, "total|confirmed")
        needed = ENOUGH if not is_exponential else PLENTY if moves.shape[1] >= 14 else OVERWHELMING
        return bits >= needed or (beside_total and len(falls) <= RARE_FALLS * len(rises)) or None
    longest = LONGEST_RISE_BESIDE_TOTAL_DAYS if beside_total else LONGEST_RISE_DAYS
    longest = longest if rises.sum() >= 0.8 * np.nansum(held[:, -1]) else LONGEST_SLOW_RISE_DAYS
    is_long = np.isfinite(values).any(axis=0).sum() * step >= longest
    return bool(is_long and bits >= OVERWHELMING and len(falls) <= RARE_FALLS * len(rises)) or None


def _says_new(name: str) -> bool:
    """
    >>> [_says_new(name) for name in ("new_cases", "deathIncrease", "Day-Deaths", "New York", "cases_by_day")]
    [True, True, True, False, False]
    """
    new, text = headers.NEW, " ".join(words_of(name))
    pattern = rf"\b({new})$|\b({new}|daily|day|weekly|monthly) ?({headers.MEASURE})\b|newadm|\bneu(infek|erkrank)"
    return bool(re.search(pattern, text))


def _evidence_for_totals(values: Array, held: Array, step: int) -> float:
    """How surprising it would be, in bits, for new counts to fall so seldom."""
    moves, before = np.diff(held, axis=1), held[:, :-1]
    by_date, by_region = BITS_A_RISE[step]
    bits = by_date * (moves > 0).any(axis=0).sum() + by_region * (moves > 0).sum() - BITS_A_FALL * (moves < 0).sum()
    # Poisson noise alone would often undo a rise that is small beside it.
    kept = (moves >= 0) & (before >= 1) & np.isfinite(values[:, 1:]) & (before % 1 == 0)
    return float(bits - log_ndtr((moves[kept] + 0.5) / np.sqrt(2 * before[kept])).sum() / np.log(2))


def _restart(name: str, values: Array, dates: pd.DatetimeIndex) -> tuple[int, int] | None:
    """The month and day on which a total has started again in every year so far, or on which its name says it will."""
    total = np.nansum(carry_forward(values), axis=0)
    restarted = (total[1:] < 0.3 * total[:-1]) & (total[:-1] >= 10)
    # A total that is back at its old level a step later had a blank written as zero.
    restarted &= np.append(total[2:], 0) < 0.9 * total[:-1]
    days = [(day.month, day.day) for day in dates[1:][restarted]]
    is_named = says(name, "ytd|year\\w*|season\\w*")
    if not days and not _has_phrase(name, "ytd|year to date"):
        return None
    own_days = sorted({*days, *((month, 1) for month, _ in days)}) if is_named or len(days) > 1 else []
    for day in [*FIRST_DAYS_OF_A_YEAR, *own_days]:
        if np.array_equal(np.diff(years_begun(dates, day)) > 0, restarted):
            return day
    return None
