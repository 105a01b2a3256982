"""Infers a target's spec from its name and from the values that an origin has seen.

A familiar name may confirm what the values suggest. Without one, the spec lists the kinds that it `could_be`.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import log_ndtr

from features.windows import Array, carry_forward, rolling_max
from pipeline.data import headers
from pipeline.data.cadence import DAILY, steps_a_week
from pipeline.data.headers import is_only, says
from pipeline.data.spec import TargetSpec, years_begun
from pipeline.settings.reading import DeclaredKind, Kind

FEWEST_RISES, FREQUENT_FALLS, RARE_FALLS = 5, 0.12, 0.03
ENOUGH, PLENTY, OVERWHELMING = 10, 40, 100
"""Evidence for totals, in bits: ten is what new counts would give by chance once in a thousand times."""
LONGEST_RISE_DAYS, LONGEST_SLOW_RISE_DAYS = {False: 70, True: 42}, 182
"""How long a level can rise without a fall: from next to nothing, alone or beside a total, and from any size."""
STRAY_FRACTIONS, STRAY_OVERSHOOTS = 0.1, 0.02
"""The share of counts that may be fractions, and of percentages that may pass 100."""


def infer_spec(
    name: str, values: Array, dates: pd.DatetimeIndex, step: int, declared: DeclaredKind | None, beside_total: bool
) -> TargetSpec:
    """`values` are regions by `dates`. `beside_total` says that the file has running totals with no word for them."""
    seen, restart = values[np.isfinite(values)], _restart(name, values, dates)
    is_whole = bool(np.sum(seen != seen.round()) <= STRAY_FRACTIONS * np.sum(seen != 0))
    is_signed = declared != "total" and _is_signed(name, values, bool(declared) or _says_events(name))
    upper = np.inf if is_signed else _ceiling(name, seen, is_whole, declared == "share")
    is_ratio = upper < np.inf or says(name, headers.SHARE, headers.RATE) or declared in ("rate", "share")
    spec = TargetSpec(is_count=is_whole and not (is_ratio or is_signed), lower=-np.inf if is_signed else 0, upper=upper)
    if declared == "total":
        return replace(spec, kind="total", restart=restart)
    is_windowed = says(name, headers.WINDOW, "weekly")
    is_rolling = step == DAILY and (declared == "rolling" or (declared != "new" and is_windowed))
    if declared:
        return replace(spec, kind="level" if declared == "rolling" else declared, is_rolling=is_rolling)

    turns = "the values rise {:,} times and fall {:,}".format(*_turns(values))
    if is_total := not is_signed and _is_total(name, values, step, is_whole, bool(restart), beside_total):
        return replace(spec, kind="total", restart=restart, evidence=turns)
    is_rolling |= step == DAILY and _has_weekly_window(values)
    kind, evidence, could_be = _kind_of_amount(name, is_whole, is_rolling, step == DAILY and _is_smooth(values))
    if is_ratio:
        kind, evidence, could_be = "share" if upper < np.inf else "rate", "it is named or written like one", ()
    ruled_out = {"rolling": step != DAILY, "share": is_signed or seen.max(initial=0) > 100}
    could_be = tuple(other for other in could_be if not ruled_out.get(other))
    if is_total is None:
        evidence, could_be = turns, ("total", *(could_be or [kind]))
    return replace(spec, kind=kind, is_rolling=is_rolling, evidence=evidence, could_be=could_be)


def kind_named(description: str) -> Kind:
    """The kind that a contest's own description of a target declares.

    >>> [kind_named(text) for text in ("cum death", "ed visits in proportion", "ILI per 100,000", "beds", "inc hosp")]
    ['total', 'share', 'rate', 'level', 'new']
    """
    words: dict[Kind, str] = {"total": headers.CUMULATIVE, "share": headers.FRACTION, "rate": headers.RATE}
    said = (kind for kind in words if says(description, words[kind]))
    return next(said, "level" if _says_level(description) else "new")


def mixes_kinds(parts: dict[str, Array]) -> tuple[str, str] | None:
    """The names of one part that rises like a running total and of one that cannot be one, if there are both."""
    turns = {name: _turns(values) for name, values in parts.items()}
    totals = (name for name, (rises, falls) in turns.items() if rises >= 20 and falls <= RARE_FALLS * rises)
    others = (name for name, (rises, falls) in turns.items() if falls >= 10 + rises / 4)
    return next(zip(totals, others, strict=False), None)


def _turns(values: Array) -> tuple[int, int]:
    moves = np.diff(carry_forward(values))
    return int(np.sum(moves > 0)), int(np.sum(moves < 0))


def _says_level(name: str) -> bool:
    return says(name, headers.LEVEL) and not says(name, headers.SAYS_NEW, headers.ARRIVALS, "current (week|month)")


def _says_events(name: str) -> bool:
    """An incidence may be a count or a rate, and cases in hospital may be those who arrived or those who are there."""
    is_new = says(name, headers.SAYS_NEW) and not says(name, "incidence")
    is_counted = says(name, headers.EVENTS) and not says(name, headers.PATIENTS)
    return is_new or is_counted or says(name, headers.ARRIVALS) or is_only(name, headers.NUMBER)


def _kind_of_amount(name: str, is_whole: bool, is_rolling: bool, is_smooth: bool) -> tuple[Kind, str, tuple]:
    """The likeliest kind of what is no total or ratio, the evidence, and the kinds that it could be if that is weak."""
    is_events, is_mean = _says_events(name), is_rolling or says(name, headers.AVERAGE)
    if _says_level(name) or (says(name, headers.PATIENTS) and is_smooth and not (is_events or is_rolling)):
        return "level", "by its name", ()
    if is_events and is_mean:
        return "level", "each value covers the days before it", ()
    # Beside `cases`, a word that we do not know may mean `active` or `in the last week`.
    is_plain = is_only(name, f"({headers.NEW}|daily|{headers.EVENTS}|{headers.NUMBER})+")
    if is_events and is_whole and (is_plain or not is_smooth):
        return "new", "it is named like a count of events, and holds whole numbers", ()
    likeliest: Kind = "new" if is_events else "rate" if not is_whole else "level" if is_smooth or is_mean else "new"
    doubt = "the values are smoother than new counts" if is_whole else "the values are not whole numbers"
    return likeliest, doubt if is_events else "its name does not say", ("new", "level", "rolling", "rate", "share")


def _is_smooth(daily: Array) -> bool:
    """Arrivals vary from day to day at least as much as Poisson counts do. A level varies far less."""
    jitter = np.diff(daily, 2) ** 2 / np.where(daily[:, 1:-1] >= 10, 6 * daily[:, 1:-1], np.nan)
    # Poisson counts' median is 0.45, and falls under this limit by chance about once in 300 times.
    cells = np.isfinite(jitter).sum()
    return bool(cells >= 14 and np.nanmedian(jitter) < min(0.25, 0.45 * np.exp(-8 / np.sqrt(cells))))


def _has_weekly_window(values: Array) -> bool:
    """What enters a seven-day sum leaves it a week later, so its changes are anticorrelated at that lag alone."""
    moves = np.diff(values) / np.sqrt(np.abs(values[:, 1:]) + 1)
    same, next_day, next_week = (np.nansum(moves[:, lag:] * moves[:, : -lag or None]) for lag in (0, 1, 7))
    is_long = np.isfinite(moves).sum() >= 56 and moves.shape[1] >= 14
    return bool(is_long and next_week < -0.3 * same and next_day > -0.25 * same)


def _ceiling(name: str, seen: Array, is_whole: bool, is_declared: bool) -> float:
    """100 for a percentage, 1 for a proportion, and else infinite."""
    largest = seen.max(initial=0)
    is_named = says(name, headers.FRACTION, "positivity|coverage|uptake") and not says(name, headers.COMPARISON)
    # Occupancy may be a number of beds, unless it stays under 1 or just short of 100.
    is_pressed = np.sum(seen == 100) > 1 or (says(name, r"occup\w*") and (largest <= 1 or np.median(seen) > 85))
    is_share = is_declared or (is_pressed and not is_whole and largest <= 100) or (is_named and largest <= 105)
    if not is_share or np.sum(seen > 100) > max(1, STRAY_OVERSHOOTS * len(seen)):
        return np.inf
    return 1.0 if largest <= 1 and (is_declared or not is_whole) and not says(name, headers.PERCENT) else 100.0


def _is_signed(name: str, values: Array, may_be_counts: bool) -> bool:
    """Corrections are a few negative counts. A signed quantity is negative often, or has been for its last steps."""
    is_now = not may_be_counts and np.mean((values[:, -3:] < 0).sum(axis=1) == 3) >= 0.25
    most = 0 if is_now or says(name, headers.SIGNED) else max(3, 0.1 * np.isfinite(values).sum())
    return bool(np.sum(values < 0) > most)


def _is_total(name: str, values: Array, step: int, is_whole: bool, restarts: bool, beside_total: bool) -> bool | None:
    """Whether the values are running totals. None if they seldom fall, and that is too little to go on."""
    held = carry_forward(values)
    moves, before = np.diff(held), np.where(np.isfinite(values[:, 1:]), held[:, :-1], 0)
    rises, falls, gain = np.sum(moves > 0), np.sum(moves < 0), moves[moves > 0].sum()
    # A sum over the last 14 days is often called cumulative.
    if says(name, headers.CUMULATIVE) and falls <= max(20, rises / 2):
        return True
    # New counts fall at about every other step. A step that stays level counts for totals as a rise does.
    if falls > max(1, FREQUENT_FALLS * max(rises, np.sum(before > 0))) or (not is_whole and np.nanmax(held) <= 1):
        return False

    # How surprising it would be for new counts to fall so seldom. Poisson noise alone would often undo a small rise,
    # but a wave of weekly counts rises for months, everywhere at once.
    kept = (moves >= 0) & (before >= 1) & (before == before.round())
    bits = 0.3 * (moves > 0).any(axis=0).sum() + (1 if step == DAILY else 0.07) * rises - 6 * falls
    bits -= log_ndtr((moves[kept] + 0.5) / np.sqrt(2 * before[kept])).sum() / np.log(2)
    longest = LONGEST_RISE_DAYS[beside_total] if gain >= 0.8 * np.nansum(held[:, -1]) else LONGEST_SLOW_RISE_DAYS
    days = np.isfinite(values).any(axis=0).sum() * step
    is_overwhelming = bits >= OVERWHELMING and falls <= RARE_FALLS * rises
    if _says_level(name) or says(name, headers.WINDOW, headers.SHARE, headers.AVERAGE):
        return None if is_overwhelming and is_whole and days > LONGEST_RISE_DAYS[False] else False
    if says(name, headers.SAYS_NEW):
        return None if is_overwhelming and rises else False
    # A total soon makes good a large fall. A wave past its peak ebbs.
    soon = rolling_max(held[:, ::-1], steps_a_week(step) + 1)[:, ::-1][:, 1:]
    ebbs = (before - soon)[(before > soon) & (soon > 0) & (moves < 0)].sum() > 0.2 * gain and not restarts
    # While growth is exponential, new counts seldom fall either, least of all over a week or two.
    early, late = np.array_split(np.nansum(moves, axis=0), 2)
    is_exponential = late.sum() > 2 * early.sum() and not says(name, "total|confirmed")
    needed = ENOUGH if not is_exponential else PLENTY if days > 14 * step else OVERWHELMING
    is_counts = is_whole and (_says_events(name) or is_only(name, "totals?"))
    seldom_falls = rises >= FEWEST_RISES and falls <= max(1, FREQUENT_FALLS * rises)
    if ebbs:
        return None if (seldom_falls and bits >= PLENTY) or (is_counts and beside_total) else False
    # Over a few days, either reading gives much the same forecast.
    is_brief = step == DAILY and not falls and 0 < rises < FEWEST_RISES
    if is_counts and (beside_total or is_brief or (seldom_falls and (restarts or bits >= needed))):
        return True
    if is_overwhelming and days >= longest:
        return True
    return None if seldom_falls or (rises > 1 and bits >= ENOUGH) else False


def _restart(name: str, values: Array, dates: pd.DatetimeIndex) -> tuple[int, int] | None:
    """The month and day on which a total has started again in every year so far, or on which its name says it will."""
    total = np.nansum(carry_forward(values), axis=0)
    # A total that is back at its old level a step later had a blank written as zero.
    restarted = (total[1:] < 0.3 * total[:-1]) & (total[:-1] >= 10) & (np.append(total[2:], 0) < 0.9 * total[:-1])
    if not (days := [(day.month, day.day) for day in dates[1:][restarted]]) and not says(name, "ytd|year to date"):
        return None
    # The first epidemiological week ends on 4 January at the earliest.
    starts = [(1, 1), (1, 4)]
    if len(days) > 1 or says(name, r"ytd|year\w*|season\w*"):
        starts += sorted({*days, *((month, 1) for month, _ in days)})
    return next((day for day in starts if np.array_equal(np.diff(years_begun(dates, day)) > 0, restarted)), None)
