"""Infers a target's spec from its name and from the values that an origin has seen.

A familiar name may confirm what the values suggest. Without one, the spec lists the kinds that it `could_be`.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import log_ndtr

from features.windows import Array, carry_forward, rolling_max
from pipeline.data import headers
from pipeline.data.cadence import DAILY, MONTHLY, WEEKLY, steps_a_week
from pipeline.data.headers import is_only, says
from pipeline.data.spec import TargetSpec, years_begun
from pipeline.settings.reading import DeclaredKind, Kind

FEWEST_RISES, FREQUENT_FALLS, RARE_FALLS = 5, 0.12, 0.03
ANY, ENOUGH, PLENTY, OVERWHELMING, NEVER = -np.inf, 10.0, 40.0, 100.0, np.inf
"""Evidence for totals, in bits: ten is what new counts would give by chance once in a thousand times."""
BITS_A_FALL, BITS_A_RISE = 6, {DAILY: (0.3, 1.0), WEEKLY: (0.3, 0.07), MONTHLY: (0.6, 0.2)}
"""For each date with a rise, and for each region's. A wave of weekly counts rises for months, everywhere at once."""
LONGEST_RISE_DAYS, LONGEST_SLOW_RISE_DAYS = {False: 70, True: 42}, 182
"""How long a level can rise without a fall: from next to nothing, alone or beside a total, and from any size."""
STRAY_FRACTIONS, STRAY_OVERSHOOTS = 0.1, 0.02
"""The share of counts that may be fractions, and of percentages that may pass 100."""


def infer_spec(
    name: str,
    values: Array,
    dates: pd.DatetimeIndex,
    step: int,
    declared: DeclaredKind | None = None,
    beside_total: bool = False,
) -> TargetSpec:
    """`values` are regions by `dates`. `beside_total` says that the file has running totals with no word for them."""
    seen, moves = values[np.isfinite(values)], np.diff(carry_forward(values))
    is_whole = bool(np.sum(seen != seen.round()) <= STRAY_FRACTIONS * np.sum(seen != 0))
    is_signed = declared != "total" and _is_signed(name, values, may_be_counts=bool(declared) or _says_events(name))
    upper = np.inf if is_signed else _ceiling(name, seen, is_whole, declared == "share")
    is_ratio = upper < np.inf or says(name, headers.SHARE, headers.RATE)
    is_count = is_whole and not (is_ratio or is_signed or declared in ("rate", "share"))
    spec = TargetSpec(is_count=is_count, lower=-np.inf if is_signed else 0, upper=upper)

    turns = "" if declared else f"the values rise {np.sum(moves > 0):,} times and fall {np.sum(moves < 0):,}"
    is_total: bool | None = declared == "total"
    if not (declared or is_signed):
        is_total = _is_total(name, values, dates, step, is_whole, beside_total)
    if is_total:
        return replace(spec, kind="total", restart=_restart(name, values, dates), evidence=turns)
    is_rolling = declared == "rolling" or (declared != "new" and says(name, headers.WINDOW, "weekly"))
    spec = replace(spec, is_rolling=step == DAILY and (is_rolling or (not declared and _has_weekly_window(values))))
    if declared:
        return replace(spec, kind="level" if declared == "rolling" else declared)
    kind, evidence, could_be = _kind_of_amount(name, spec, is_ratio, is_whole, step == DAILY and _is_smooth(values))
    ruled_out = {"rolling": step != DAILY, "share": is_signed or seen.max(initial=0) > 100}
    could_be = tuple(other for other in could_be if not ruled_out.get(other))
    if is_total is None:
        evidence, could_be = turns, ("total", *(could_be or [kind]))
    return replace(spec, kind=kind, evidence=evidence, could_be=could_be)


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
    moves = {name: np.diff(carry_forward(values)) for name, values in parts.items()}
    turns = {name: (np.sum(move > 0), np.sum(move < 0)) for name, move in moves.items()}
    totals = (name for name, (rises, falls) in turns.items() if rises >= 20 and falls <= RARE_FALLS * rises)
    others = (name for name, (rises, falls) in turns.items() if falls >= 10 + rises / 4)
    return next(zip(totals, others, strict=False), None)


def _says_level(name: str) -> bool:
    return says(name, headers.LEVEL) and not says(name, headers.SAYS_NEW, headers.ARRIVALS, "current (week|month)")


def _says_events(name: str) -> bool:
    """An incidence may be a count or a rate, and cases in hospital may be those who arrived or those who are there."""
    is_new = says(name, headers.SAYS_NEW) and not says(name, "incidence")
    is_counted = says(name, headers.EVENTS) and not says(name, headers.PATIENTS)
    return is_new or is_counted or says(name, headers.ARRIVALS) or is_only(name, headers.NUMBER)


def _kind_of_amount(
    name: str, spec: TargetSpec, is_ratio: bool, is_whole: bool, is_smooth: bool
) -> tuple[Kind, str, tuple[DeclaredKind, ...]]:
    """The likeliest kind of what is no running total, the evidence, and the kinds that it could be if that is weak."""
    if is_ratio:
        return "share" if spec.upper < np.inf else "rate", "it is named or written like one", ()
    is_events, is_rolling = _says_events(name), spec.is_rolling
    if _says_level(name) or (says(name, headers.PATIENTS) and is_smooth and not (is_events or is_rolling)):
        return "level", "by its name", ()
    likeliest: Kind = "new" if is_events else "rate" if not is_whole else "level" if is_smooth else "new"
    if is_rolling or says(name, headers.AVERAGE):
        kind: Kind = "rate" if likeliest == "rate" else "level"
        return (
            kind,
            "each value covers the days before it",
            () if is_events else ("rolling" if is_rolling else "level", "rate"),
        )
    # Beside `cases`, a word that we do not know may mean `active` or `in the last week`.
    if (
        is_events
        and is_whole
        and (is_only(name, f"({headers.NEW}|daily|{headers.EVENTS}|{headers.NUMBER})+") or not is_smooth)
    ):
        return "new", "it is named like a count of events, and holds whole numbers", ()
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


def _ceiling(name: str, seen: Array, is_whole: bool, is_share: bool) -> float:
    """100 for a percentage, 1 for a proportion, and else infinite."""
    largest, is_comparison = seen.max(initial=0), says(name, headers.COMPARISON)
    if np.sum(seen > 100) > max(1, STRAY_OVERSHOOTS * len(seen)) or (not is_share and (is_comparison or largest > 105)):
        return np.inf
    may_be_proportion = is_share or (not is_whole and says(name, headers.FRACTION, "occupancy"))
    if largest <= 1 and may_be_proportion and not says(name, headers.PERCENT):
        return 1.0
    is_named = says(name, headers.FRACTION, "positivity|coverage|uptake")
    # Occupancy may be a number of beds, unless it stays just short of 100.
    is_pressed = np.sum(seen == 100) > 1 or (says(name, r"occup\w*") and np.sum(seen > 85) > len(seen) / 2)
    return 100.0 if is_share or is_named or (is_pressed and not is_whole and largest <= 100) else np.inf


def _is_signed(name: str, values: Array, may_be_counts: bool) -> bool:
    """Corrections are a few negative counts. A signed quantity is negative often, or has been for its last steps."""
    negatives = np.sum(values < 0)
    is_often = negatives > max(3, 0.1 * np.isfinite(values).sum())
    is_now = not may_be_counts and np.mean((values[:, -3:] < 0).sum(axis=1) == 3) >= 0.25
    return bool(negatives and (says(name, headers.SIGNED) or is_often or is_now))


def _is_total(
    name: str, values: Array, dates: pd.DatetimeIndex, step: int, is_whole: bool, beside_total: bool
) -> bool | None:
    """Whether the values are running totals. None if they seldom fall, and that is too little to go on."""
    held = carry_forward(values)
    moves, before = np.diff(held), np.where(np.isfinite(values[:, 1:]), held[:, :-1], 0)
    rises, falls, gain = np.sum(moves > 0), np.sum(moves < 0), moves[moves > 0].sum()
    # A sum over the last 14 days is often called cumulative.
    if says(name, headers.CUMULATIVE) and falls <= max(20, rises / 2):
        return True
    days_of_rise = np.sum(moves > 0, axis=1).max(initial=0) * step
    if _says_level(name) and is_whole and not falls and days_of_rise > LONGEST_RISE_DAYS[False]:
        return None
    is_named = _says_level(name) or says(name, headers.WINDOW, headers.SHARE, headers.AVERAGE)
    # New counts fall at about every other step. A step that stays level counts for totals as a rise does.
    often_falls = falls > max(1, FREQUENT_FALLS * max(rises, np.sum(before > 0)))
    if is_named or often_falls or (not is_whole and np.nanmax(held) <= 1):
        return False

    # How surprising it would be for new counts to fall so seldom. Poisson noise alone would often undo a small rise.
    by_date, by_region = BITS_A_RISE[step]
    kept = (moves >= 0) & (before >= 1) & (before == before.round())
    bits = by_date * (moves > 0).any(axis=0).sum() + by_region * rises - BITS_A_FALL * falls
    bits -= log_ndtr((moves[kept] + 0.5) / np.sqrt(2 * before[kept])).sum() / np.log(2)
    # A total soon makes good a large fall. A wave past its peak ebbs.
    soon = rolling_max(held[:, ::-1], steps_a_week(step) + 1)[:, ::-1][:, 1:]
    lost = (before - soon)[(before > soon) & (soon > 0) & (moves < 0)].sum()
    is_counts = is_whole and (_says_events(name) or is_only(name, "totals?"))
    mostly_rises = falls < FREQUENT_FALLS * rises or (falls == 1 and -moves[moves < 0].sum() < 0.2 * gain)

    # The evidence that it takes to settle on totals, and to ask.
    if says(name, headers.SAYS_NEW):
        settles, asks = NEVER, OVERWHELMING if mostly_rises else NEVER
    elif beside_total and is_counts:
        settles, asks = ANY if lost <= 0.1 * gain else NEVER, ANY
    elif not mostly_rises:
        settles, asks = NEVER, ENOUGH if lost < 0.2 * gain else NEVER
    elif lost >= 0.2 * gain:
        settles, asks = ENOUGH if _restart(name, values, dates) else NEVER, PLENTY
    elif rises < FEWEST_RISES:  # over so few days, either reading gives much the same forecast
        settles, asks = ANY if is_counts and step == DAILY else NEVER, ENOUGH if rises > 1 else NEVER
    elif is_counts:
        # While growth is exponential, new counts seldom fall either, least of all over a week or two.
        early, late = np.array_split(np.nansum(moves, axis=0), 2)
        is_exponential = late.mean() > 2 * early.mean() and not says(name, "total|confirmed")
        settles, asks = ENOUGH if not is_exponential else PLENTY if len(dates) > 14 else OVERWHELMING, ANY
    else:
        longest = LONGEST_RISE_DAYS[beside_total] if gain >= 0.8 * np.nansum(held[:, -1]) else LONGEST_SLOW_RISE_DAYS
        is_long = np.isfinite(values).any(axis=0).sum() * step >= longest
        settles, asks = OVERWHELMING if is_long and falls <= RARE_FALLS * rises else NEVER, ANY
    return True if bits >= settles else None if bits >= asks else False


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
