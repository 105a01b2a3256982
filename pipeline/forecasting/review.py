"""Picks the few forecasts that deserve a human look, and lists the repairs made to the data."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from features import Signals
from features.windows import Array, carry_forward, shift, steps_since
from pipeline.data.panel import Panel
from pipeline.forecasting.target import TargetForecast
from pipeline.messages import counted
from pipeline.models.baseline import last_week_carried_forward

CUSHION = 30
"""Added to counts before taking ratios, so that small numbers raise no concern."""
FAR_FROM_BASELINE = 2.0
FAST_GROWTH = 1.5
DISAGREEMENT = 1.75
UNLIKE_PEERS = 1.5
FEWEST_PEERS = 10
REVISED = 1.25
RECENT_WEEKS = 2
USUAL_WEEKS = 6

MOST_PER_TARGET = 5
REMEDIES = {
    "total fell": "held over a dip, or earlier totals capped",
    "total dropped to zero": "read as missing",
    "negative count": "counted as zero",
    "backlog": "kept in the total, left out of the trend",
}


@dataclass(frozen=True)
class Concern:
    size: Array
    """For each region; zero where there is no concern."""
    reason: Callable[[int], str]
    """Given a region's row."""


def concerns_about(forecast: TargetForecast) -> Iterator[Concern]:
    panel, target = forecast.panel, forecast.task.target
    signals = panel.signals(target)
    yield from _about_forecast(forecast, signals)
    yield from _stale(panel, target, signals)
    yield from _repaired(panel, target, signals)
    yield from _revised(panel, target, signals)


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


def _about_forecast(forecast: TargetForecast, signals: Signals) -> Iterator[Concern]:
    task, week = forecast.task, signals.week

    def weekly(outcomes: Array) -> Array:
        """The mean over the whole horizon, which evens out the weekdays."""
        return week * np.maximum(outcomes[:, -1] if signals.cumulative else outcomes.mean(axis=1), 0)

    subject = "the forecast increase" if signals.cumulative else "the forecast"
    ours = weekly(forecast.prediction.quantiles[..., task.levels.index(0.5)])
    baseline = weekly(last_week_carried_forward(forecast.panel, task))
    yield Concern(
        _unusually_apart(ours, baseline, FAR_FROM_BASELINE),
        lambda row: f"{subject} is {_against(ours[row], baseline[row])} the baseline",
    )

    level = week * signals.level
    # The mean over the horizon stands for its middle.
    growth = (level + CUSHION) / shift(level + CUSHION, max(week, (task.horizon + week + 1) // 2))
    record = np.fmax(np.fmax.reduce(growth, axis=1), FAST_GROWTH)
    now = level[:, -1]
    yield Concern(
        _size((ours + CUSHION) / (now + CUSHION) > record, ours - now, ours),
        lambda row: f"growth beyond any in its history: {_against(ours[row], now[row])} last week's level",
    )

    if members := {name: weekly(outcomes) for name, outcomes in forecast.prediction.members.items()}:
        names, counts = list(members), np.array(list(members.values()))

        def disagreement(row: int) -> str:
            high, low = counts[:, row].argmax(), counts[:, row].argmin()
            gap = _against(counts[high, row], counts[low, row])
            return f"members disagree: the {names[high]}'s forecast is {gap} the {names[low]}'s"

        yield Concern(_unusually_apart(counts.max(axis=0), counts.min(axis=0), DISAGREEMENT), disagreement)


def _stale(panel: Panel, target: str, signals: Signals) -> Iterator[Concern]:
    """Values that have stopped coming, or that come but have stood still for unusually long."""
    week, step = signals.week, "day" if panel.step == 1 else "week"
    level, missing = np.nan_to_num(signals.level), np.nan_to_num(panel.staleness(target))
    unreported = np.maximum(level[:, -1] * np.minimum(missing, RECENT_WEEKS * week), 1)
    yield Concern(
        _size(missing > 0, unreported, week * level[:, -1]),
        lambda row: f"stale: its last value is {counted(int(missing[row]), step)} behind the others",
    )

    silences = np.nan_to_num(steps_since(signals.new > 0))
    silent = silences[:, -1].astype(int)
    dates, began = np.arange(len(panel.dates)), len(panel.dates) - 1 - silent[:, None]
    usual = np.where((dates <= began) & (dates > began - USUAL_WEEKS * week), silences, 0).max(axis=1)
    before = np.take_along_axis(level, began, axis=1)[:, 0]
    # One more quiet day than usual is any long weekend.
    unusual = (missing == 0) & (silent > usual + (week > 1)) & (silent <= USUAL_WEEKS * week)
    expected = before * np.minimum(silent, RECENT_WEEKS * week)
    yield Concern(
        _size(unusual & (expected > CUSHION), expected, week * before),
        lambda row: f"stale: nothing new for {counted(silent[row], step)}",
    )


def _repaired(panel: Panel, target: str, signals: Signals) -> Iterator[Concern]:
    """Recent repairs that moved a good part of a week's count."""
    series, recent = panel.series[target], slice(-RECENT_WEEKS * signals.week, None)
    moves = series.reported - shift(carry_forward(series.reported), 1) if series.cumulative else series.reported
    removed = np.nan_to_num(np.abs(moves / series.unit - np.nan_to_num(signals.new)))[:, recent]
    count = signals.week * np.nan_to_num(signals.level[:, -1])

    def concern(fault: str, amounts: Array) -> Concern:
        def reason(row: int) -> str:
            at = amounts[row].argmax()
            move, day = moves[row, recent][at], panel.dates[recent][at]
            amount = f"{move:+,.0f}" if series.unit == 1 else f"{move:+.3g}"
            return f"{'suspected backlog' if fault == 'backlog' else fault}: {amount} on {day.day} {day:%B}"

        doubt = amounts.max(axis=1)
        return Concern(_size(doubt > (REVISED - 1) * (count + CUSHION), doubt, count + doubt), reason)

    for fault, cells in series.repaired.changes.items():
        yield concern(fault, np.where(cells[:, recent], removed, 0))


def _revised(panel: Panel, target: str, signals: Signals) -> Iterator[Concern]:
    """The newest week that was known a week ago, against what is known of it now."""
    then = panel.earlier(1)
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
        values = (f"{value:,.0f}" if new.unit == 1 else f"{value:.3g}" for value in (was, was + change[row]))
        what = "total on" if new.cumulative else "week to"
        return f"just revised: the {what} {day.day} {day:%B} went from {' to '.join(values)}"

    yield Concern(_apart(now, np.maximum(now - change / new.unit, 0), REVISED), reason)


def regions_to_review(forecast: TargetForecast, among: Collection[str] | None = None) -> pd.DataFrame:
    """`region, target, reason, size` for the regions with the largest concerns, largest first.

    A concern's size is the count in doubt over the square root of the region's count, as for Poisson noise.
    So a large region is listed for a smaller share of doubt than a small one, but never for being large.
    """
    concerns = list(concerns_about(forecast))
    sizes = np.array([concern.size for concern in concerns])
    largest = sizes.max(axis=0) * (among is None or forecast.panel.regions.isin(among))
    rows = [row for row in np.argsort(-largest, kind="stable")[:MOST_PER_TARGET] if largest[row] > 0]

    def reasons(row: int) -> str:
        ordered = np.argsort(-sizes[:, row], kind="stable")
        return "; ".join(concerns[at].reason(row) for at in ordered if sizes[at, row] > 0)

    return pd.DataFrame(
        {
            "region": forecast.panel.regions[rows],
            "target": forecast.task.target,
            "reason": pd.Series([reasons(row) for row in rows], dtype=str),
            "size": largest[rows].round(2),
        }
    )


def repairs_made(panel: Panel, targets: list[str]) -> pd.DataFrame:
    """`region, target, date, fault, reported, remedy`: every repair, and every series that starts or stops."""
    parts = []
    for target in targets:
        seen = panel.on(target)
        series = seen.series[target]
        present = np.isfinite(series.reported)
        ever = present.cumsum(axis=1)
        starts = present & (ever == 1) & (present.any(axis=0).cumsum() > 1)
        stops = present & (ever == ever[:, -1:]) & ~present[:, -1:]
        for fault, cells in (series.repaired.changes | {"series starts": starts, "series stops": stops}).items():
            rows, dates = np.nonzero(cells)
            found = {"region": seen.regions[rows], "target": target, "date": seen.dates[dates], "fault": fault}
            remedy = REMEDIES.get(fault, "none; check for a renamed or split region")
            parts.append(pd.DataFrame(found | {"reported": series.reported[cells], "remedy": remedy}))
    return pd.concat(parts, ignore_index=True).sort_values("date", ascending=False, kind="stable")
