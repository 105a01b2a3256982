"""Picks the few forecasts that deserve a human look, and lists the repairs made to the data."""

import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from features import Signals
from features.windows import Array, carry_forward, shift, steps_since
from pipeline.data.cadence import PERIOD, steps_a_week
from pipeline.data.panel import Panel
from pipeline.forecasting.target import TargetForecast
from pipeline.messages import counted
from pipeline.models.baseline import last_week_carried_forward
from pipeline.uncertainty.nowcast import nowcast_of

CUSHION = 30
"""Added to counts before taking ratios, so that small numbers raise no flag."""
FAR_FROM_BASELINE, FAST_GROWTH, DISAGREEMENT, REVISED = 2.0, 1.5, 1.75, 1.25
"""The ratios that raise a flag."""
UNLIKE_PEERS, FEWEST_PEERS = 1.5, 10
RECENT_WEEKS, USUAL_WEEKS = 2, 6
SMALLEST_DOUBT = 0.1
MOST_PER_TARGET = 5

BREAK = "none; check for a renamed or split region"
REMEDIES = {
    "total fell": "held over a dip, or earlier totals capped",
    "total dropped to zero": "read as missing",
    "negative count": "counted as zero",
    "backlog": "kept in the total, left out of the trend",
    "lone dip or spike": "bridged from the values on either side",
    "doubtful value": "replaced by what was expected; the intervals allow that it is real",
    "incomplete value": "raised to what it is likely to become",
    "missing value": "none; a gap is never read as zero",
    "day of the week without reports": "counted as zero, in the forecast too",
    "series starts": BREAK,
    "series stops": BREAK,
}


@dataclass(frozen=True)
class Flag:
    size: Array
    """For each region; zero where it is not flagged."""
    reason: Callable[[int], str]
    """Given a region's row."""


def regions_to_review(forecast: TargetForecast, among: Collection[str] | None = None) -> pd.DataFrame:
    """`region, target, reason, size` for the regions with the largest flags, and all whose data was set aside.

    A flag's size is the count in doubt over the square root of the region's count, as for Poisson noise.
    So a large region is listed for a smaller share of doubt than a small one, but never for being large.
    """
    panel, target = forecast.panel, forecast.task.target
    nowcast, signals = nowcast_of(panel, target), panel.signals(target)
    flags = [
        _doubted(panel, target),
        *_unusual_forecast(forecast, replace(signals, new=nowcast.new)),
        *_stale(panel, target, signals),
        *_repaired(panel, target, signals),
        *_revised(panel, target, signals),
    ]
    sizes = np.array([flag.size for flag in flags])
    largest = sizes.max(axis=0) * (among is None or panel.regions.isin(among)) * ~panel.hierarchy.ended
    ranked = np.argsort(-largest, kind="stable")
    rows = ranked[
        (largest[ranked] > 0) & ((np.arange(len(ranked)) < MOST_PER_TARGET) | nowcast.doubts.set_aside[ranked])
    ]

    def reasons(row: int) -> str:
        ordered = np.argsort(-sizes[:, row], kind="stable")
        return "; ".join(flags[at].reason(row) for at in ordered if sizes[at, row] > 0)

    reason = pd.Series([reasons(row) for row in rows], dtype=str)
    return pd.DataFrame(
        {"region": panel.regions[rows], "target": target, "reason": reason, "size": largest[rows].round(2)}
    )


def in_plain_words(reason: str) -> str:
    """For a reader who knows the data and not the model.

    >>> in_plain_words("the forecast is 80% below the baseline; members disagree: the a's forecast is 2 times the b's")
    "the forecast is 80% below the latest level; the model's methods disagree"
    """
    return re.sub("members disagree[^;]*", "the model's methods disagree", reason).replace("baseline", "latest level")


def recent(repairs: pd.DataFrame, origin: pd.Timestamp) -> pd.DataFrame:
    """Those of the last year. Older ones hardly bear on a forecast."""
    return repairs[repairs["date"] >= origin - pd.DateOffset(years=1)]


def repairs_made(panel: Panel, targets: list[str]) -> pd.DataFrame:
    """`region, target, date, fault, reported, remedy`: every repair, gap, and series that starts or stops."""
    parts = []
    for target in targets:
        seen = panel.on(target)
        for fault, cells in _faults(seen, target).items():
            rows, dates = np.nonzero(cells)
            found = {"region": seen.regions[rows], "target": target, "date": seen.dates[dates], "fault": fault}
            parts.append(
                pd.DataFrame(found | {"reported": seen.series[target].reported[cells], "remedy": REMEDIES[fault]})
            )
    return pd.concat(parts, ignore_index=True).sort_values("date", ascending=False, kind="stable")


def _faults(panel: Panel, target: str) -> dict[str, NDArray[np.bool_]]:
    """The cells of each fault. A gap is listed by its first date, and a region's closed days by the last of them."""
    series, nowcast = panel.series[target], nowcast_of(panel, target)
    closed = series.repaired.closed
    present = np.isfinite(series.reported) | closed
    ever, closures = present.cumsum(axis=1), closed.cumsum(axis=1)
    return series.repaired.changes | {
        "lone dip or spike": nowcast.bridged,
        "doubtful value": nowcast.doubted & nowcast.doubts.set_aside[:, None],
        "incomplete value": nowcast.unreported > (REVISED - 1) * (series.repaired.new + CUSHION),
        "missing value": ~present & (shift(present.astype(float), 1) == 1) & (ever < ever[:, -1:]),
        "day of the week without reports": closed & (closures == closures[:, -1:]),
        "series starts": present & (ever == 1) & (present.any(axis=0).cumsum() > 1),
        "series stops": present & (ever == ever[:, -1:]) & ~present[:, -1:],
    }


def _size(applies: NDArray[np.bool_], doubt: Array, count: Array) -> Array:
    return np.where(applies, np.nan_to_num(np.abs(doubt) / np.sqrt(count + CUSHION)), 0.0)


def _apart(one: Array, other: Array, factor: float) -> Array:
    gap = np.log((one + CUSHION) / (other + CUSHION))
    return _size(np.abs(gap) > np.log(factor), one - other, np.fmax(one, other))


def _unusually_apart(one: Array, other: Array, factor: float) -> Array:
    """A gap that most regions share, as at the turn of a wave, singles out none of them."""
    gap, sizable = np.log((one + CUSHION) / (other + CUSHION)), np.fmax(one, other) > 5 * CUSHION
    usual = np.median(gap[sizable]) if sizable.sum() >= FEWEST_PEERS else 0
    return _apart(one, other, factor) * (np.abs(gap - usual) > np.log(UNLIKE_PEERS))


def _against(one: float, other: float) -> str:
    """
    >>> _against(250, 100), _against(40, 100), _against(90, 0)
    ('2.5 times', '60% below', 'far above')
    """
    if one < other:
        return f"{1 - one / other:.0%} below"
    return f"{one / other:.1f} times" if one < 100 * other else "far above"


def _amount(value: float, unit: float, sign: str = "") -> str:
    return f"{value:{sign},.0f}" if unit == 1 else f"{value:{sign}.3g}"


def _doubted(panel: Panel, target: str) -> Flag:
    """Newest values that the series' own noise does not explain."""
    series, doubts, period = panel.series[target], nowcast_of(panel, target).doubts, PERIOD[panel.step]

    def reason(row: int) -> str:
        steps, low = int(doubts.steps[row]), doubts.reported[row] < doubts.expected[row]
        span = f"the last {period} is" if steps == 1 else f"the last {counted(steps, period)} are"
        cause = "a reporting error" if not low else "incomplete" if doubts.reported[row] else "unreported"
        # Both are given as the data has them, before late reports are added and the weekday pattern is taken out.
        count = series.repaired.new[row, doubts.date[row]]
        usual = doubts.expected[row] * (count / doubts.reported[row] if count else 1)
        last, expected = (_amount(value, series.unit) for value in series.spec.inverse(np.array([count, usual])))
        used = "set aside" if doubts.set_aside[row] else "kept"
        return (
            f"{span} unusually {'low' if low else 'high'} and may be {cause}: {last} where about {expected} "
            f"was expected ({used}; the intervals allow for both)"
        )

    amount = np.abs(doubts.reported - doubts.expected) * doubts.steps.astype(float)
    count = steps_a_week(panel.step) * np.fmax(doubts.reported, doubts.expected)
    return Flag(
        _size(doubts.set_aside | ((doubts.chance > SMALLEST_DOUBT) & (amount > CUSHION)), amount, count), reason
    )


def _unusual_forecast(forecast: TargetForecast, signals: Signals) -> Iterator[Flag]:
    task, week = forecast.task, signals.week

    def weekly(outcomes: Array) -> Array:
        """The mean over the whole horizon, which evens out the weekdays."""
        return week * np.maximum(outcomes[:, -1] if signals.cumulative else outcomes.mean(axis=1), 0)

    subject = "the forecast increase" if signals.cumulative else "the forecast"
    ours = weekly(forecast.prediction.quantiles[..., task.levels.index(0.5)])
    baseline = weekly(last_week_carried_forward(forecast.panel, task))
    level = week * signals.level
    # The baseline believes the newest data, so where that was corrected it is no guide.
    believed = _apart(baseline, level[:, -1], REVISED) == 0
    yield Flag(
        _unusually_apart(ours, baseline, FAR_FROM_BASELINE) * believed,
        lambda row: f"{subject} is {_against(ours[row], baseline[row])} the baseline",
    )

    # The mean over the horizon stands for its middle.
    growth = (level + CUSHION) / shift(level + CUSHION, max(week, (task.horizon + week + 1) // 2))
    record = np.fmax(np.fmax.reduce(growth, axis=1), FAST_GROWTH)
    now = level[:, -1]
    yield Flag(
        _size((ours + CUSHION) / (now + CUSHION) > record, ours - now, ours),
        lambda row: f"growth beyond any in its history: {_against(ours[row], now[row])} last week's level",
    )

    # The usual season is a guide to far horizons only. That this year is unlike it is no disagreement.
    if members := {name: weekly(own) for name, own in forecast.prediction.members.items() if name != "season"}:
        names, counts = list(members), np.array(list(members.values()))

        def disagreement(row: int) -> str:
            high, low = counts[:, row].argmax(), counts[:, row].argmin()
            gap = _against(counts[high, row], counts[low, row])
            return f"members disagree: the {names[high]}'s forecast is {gap} the {names[low]}'s"

        yield Flag(_unusually_apart(counts.max(axis=0), counts.min(axis=0), DISAGREEMENT), disagreement)


def _stale(panel: Panel, target: str, signals: Signals) -> Iterator[Flag]:
    """Values that have stopped coming, or that come but have stood still for unusually long."""
    week, step = signals.week, PERIOD[panel.step]
    level, missing = np.nan_to_num(signals.level), np.nan_to_num(panel.staleness(target))
    named = (nowcast_of(panel, target).doubts.chance > SMALLEST_DOUBT) | np.isnan(signals.new[:, -1])
    unreported = np.maximum(level[:, -1] * np.minimum(missing, RECENT_WEEKS * week), 1)
    yield Flag(
        _size(missing > 0, unreported, week * level[:, -1]),
        lambda row: f"stale: its last value is {counted(int(missing[row]), step)} behind the others",
    )

    silences = np.nan_to_num(steps_since(signals.new > 0))
    silent = silences[:, -1].astype(int)
    dates, began = np.arange(len(panel.dates)), len(panel.dates) - 1 - silent[:, None]
    usual = np.where((dates <= began) & (dates > began - USUAL_WEEKS * week), silences, 0).max(axis=1)
    before = np.take_along_axis(level, began, axis=1)[:, 0]
    # One more quiet day than usual is any long weekend.
    unusual = ~named & (silent > usual + (week > 1)) & (silent <= USUAL_WEEKS * week)
    expected = before * np.minimum(silent, RECENT_WEEKS * week)
    yield Flag(
        _size(unusual & (expected > CUSHION), expected, week * before),
        lambda row: f"stale: nothing new for {counted(silent[row], step)}",
    )


def _repaired(panel: Panel, target: str, signals: Signals) -> Iterator[Flag]:
    """Recent repairs that moved a good part of a week's count."""
    series, lately = panel.series[target], slice(-RECENT_WEEKS * signals.week, None)
    moves = series.reported - shift(carry_forward(series.reported), 1) if series.cumulative else series.reported
    removed = np.nan_to_num(np.abs(moves / series.unit - np.nan_to_num(signals.new)))[:, lately]
    count = signals.week * np.nan_to_num(signals.level[:, -1])

    def flag(fault: str, amounts: Array) -> Flag:
        def reason(row: int) -> str:
            at = amounts[row].argmax()
            move, day = moves[row, lately][at], panel.dates[lately][at]
            amount = _amount(move, series.unit, "+")
            return f"{'suspected backlog' if fault == 'backlog' else fault}: {amount} on {day.day} {day:%B}"

        doubt = amounts.max(axis=1)
        return Flag(_size(doubt > (REVISED - 1) * (count + CUSHION), doubt, count + doubt), reason)

    for fault, cells in series.repaired.changes.items():
        yield flag(fault, np.where(cells[:, lately], removed, 0))


def _revised(panel: Panel, target: str, signals: Signals) -> Iterator[Flag]:
    """The newest week that was known a week ago, against what is known of it now. Usual revisions are let pass."""
    then = panel.earlier(max(panel.step // 7, 1))
    if then.is_empty or then.dates[-1] not in panel.dates:
        return
    old, new, day = then.series[target], panel.series[target], then.dates[-1]
    rows, at = then.regions.get_indexer(panel.regions), panel.dates.get_loc(day) + 1
    span = 1 if new.cumulative else min(signals.week, at, len(then.dates))
    first = np.where(rows[:, None] >= 0, old.reported[rows, -span:], np.nan)
    change = np.nansum(new.reported[:, at - span : at] - first, axis=1)
    now = signals.week * np.nan_to_num(signals.level[:, at - 1])

    def reason(row: int) -> str:
        was = np.nansum(first[row])
        values = (_amount(value, new.unit) for value in (was, was + change[row]))
        what = "total on" if new.cumulative else f"{PERIOD[max(panel.step, 7)]} to"
        return f"just revised: the {what} {day.day} {day:%B} went from {' to '.join(values)}"

    flagged = _apart(now, np.maximum(now - change / new.unit, 0), REVISED)
    if flagged.any():
        due = nowcast_of(then, target).unreported[rows, 0 if new.cumulative else -span :].sum(axis=1) * old.unit
        unforeseen = _apart(now, np.maximum(now - (change - due) / new.unit, 0), REVISED)
        yield Flag(np.minimum(flagged, unforeseen), reason)
