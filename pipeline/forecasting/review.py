"""Picks the few forecasts that deserve a human look, and lists the repairs made to the data."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from features.windows import Array, carry_forward, shift, steps_since
from pipeline.data.cadence import PERIOD, steps_a_week
from pipeline.data.panel import Panel
from pipeline.forecasting.forecast import Forecast
from pipeline.forecasting.wording import amount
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
Flags = Iterator[tuple[Array, Callable[[int], str]]]
"""Each flag's size by region, which is zero where it is not raised, and its reason for a region's row."""


def regions_to_review(forecast: Forecast, among: Collection[str] | None = None) -> pd.DataFrame:
    """`region, target, reason, size` for the regions with the largest flags, and all whose data was set aside.

    A flag's size is the count in doubt over the square root of the region's count, as for Poisson noise.
    So a large region is listed for a smaller share of doubt than a small one, but never for being large.
    """
    panel, checks = forecast.panel, _Checks(forecast)
    flags = [*checks.anomalous(), *checks.unusual_forecast(), *checks.stale(), *checks.repaired(), *checks.revised()]
    sizes = np.array([size for size, _ in flags])
    largest = sizes.max(axis=0) * (among is None or panel.regions.isin(among)) * ~panel.hierarchy.ended
    rows = np.argsort(-largest, kind="stable")[: np.count_nonzero(largest)]
    rows = rows[(np.arange(len(rows)) < MOST_PER_TARGET) | checks.nowcast.anomalies.set_aside[rows]]
    by_size = np.argsort(-sizes, axis=0, kind="stable")
    reasons = ["; ".join(flags[at][1](row) for at in by_size[:, row] if sizes[at, row] > 0) for row in rows]
    listed = {"region": panel.regions[rows], "target": checks.target, "reason": pd.array(reasons, str)}
    return pd.DataFrame(listed | {"size": largest[rows].round(2)})


def needing_a_look(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """`region, target, words, tag`: what a run's outlook finds `unusual`, worst first, and then its `review`."""
    keys, none = ["region", "target"], pd.DataFrame(columns=["region", "target", "reason", "unusual", "times_usual"])
    outlook, review = (tables.get(name, none) for name in ("outlook", "review"))
    unusual = outlook[outlook["unusual"] != ""].drop_duplicates(keys)
    unusual = unusual.sort_values("times_usual", ascending=False, kind="stable")
    parts = unusual.assign(words=unusual["unusual"], tag="unusual"), review.assign(words=review["reason"], tag="review")
    return pd.concat(part[[*keys, "words", "tag"]] for part in parts)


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
            found |= {"reported": seen.series[target].reported[cells], "remedy": REMEDIES[fault]}
            parts.append(pd.DataFrame(found))
    return pd.concat(parts, ignore_index=True).sort_values("date", ascending=False, kind="stable")


def _faults(panel: Panel, target: str) -> dict[str, np.ndarray]:
    """The cells of each fault. A gap is listed by its first date, and a region's closed days by the last of them."""
    series, nowcast = panel.series[target], nowcast_of(panel, target)
    closed = series.repaired.closed
    present = np.isfinite(series.reported) | closed
    ever, closures = present.cumsum(axis=1), closed.cumsum(axis=1)
    return series.repaired.changes | {
        "lone dip or spike": nowcast.bridged,
        "doubtful value": nowcast.anomalous & nowcast.anomalies.set_aside[:, None],
        "incomplete value": nowcast.unreported > (REVISED - 1) * (series.repaired.new + CUSHION),
        "missing value": ~present & (shift(present.astype(float), 1) == 1) & (ever < ever[:, -1:]),
        "day of the week without reports": closed & (closures == closures[:, -1:]),
        "series starts": present & (ever == 1) & (present.any(axis=0).cumsum() > 1),
        "series stops": present & (ever == ever[:, -1:]) & ~present[:, -1:],
    }


def _size(applies: np.ndarray, doubt: Array, count: Array) -> Array:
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


class _Checks:
    """Sizes are in the models' terms, and the reasons quote the data's own."""

    def __init__(self, forecast: Forecast) -> None:
        self.forecast, self.panel, self.target = forecast, forecast.panel, forecast.task.target
        self.series, self.period, self.week = forecast.series, PERIOD[self.panel.step], steps_a_week(self.panel.step)
        self.nowcast, self.signals = nowcast_of(self.panel, self.target), self.panel.signals(self.target)
        self.level, self.amount = np.nan_to_num(self.signals.level), partial(amount, is_count=self.series.unit == 1)

    def anomalous(self) -> Flags:
        """Newest values that the series' own noise does not explain."""
        anomalies = self.nowcast.anomalies

        def reason(row: int) -> str:
            steps, low = int(anomalies.steps[row]), anomalies.reported[row] < anomalies.expected[row]
            span = f"{self.period} is" if steps == 1 else f"{counted(steps, self.period)} are"
            cause = "a reporting error" if not low else "incomplete" if anomalies.reported[row] else "unreported"
            # Both are given as the data has them, before late reports are added and the weekday pattern is taken out.
            count = self.series.repaired.new[row, anomalies.date[row]]
            usual = anomalies.expected[row] * (count / anomalies.reported[row] if count else 1)
            last, expected = map(self.amount, self.series.spec.inverse(np.array([count, usual])))
            used = "set aside" if anomalies.set_aside[row] else "kept"
            return (
                f"the last {span} unusually {'low' if low else 'high'} and may be {cause}: {last} where about "
                f"{expected} was expected ({used}; the intervals allow for both)"
            )

        gap = np.abs(anomalies.reported - anomalies.expected) * anomalies.steps.astype(float)
        applies = anomalies.set_aside | ((anomalies.chance > SMALLEST_DOUBT) & (gap > CUSHION))
        yield _size(applies, gap, self.week * np.fmax(anomalies.reported, anomalies.expected)), reason

    def unusual_forecast(self) -> Flags:
        task, prediction = self.forecast.task, self.forecast.prediction
        week, cumulative = self.week, self.series.cumulative

        def weekly(outcomes: Array) -> Array:
            """The mean over the whole horizon, which evens out the weekdays."""
            return week * np.maximum(outcomes[:, -1] if cumulative else outcomes.mean(axis=1), 0)

        ours = weekly(prediction.quantiles[..., task.levels.index(0.5)])
        baseline = weekly(last_week_carried_forward(self.panel, task))
        level = week * replace(self.signals, new=self.nowcast.new).level
        now, subject = level[:, -1], "the forecast" + " increase" * cumulative
        # The baseline believes the newest data, so where that was corrected it is no guide.
        size = _unusually_apart(ours, baseline, FAR_FROM_BASELINE) * (_apart(baseline, now, REVISED) == 0)
        yield size, lambda row: f"{subject} is {_against(ours[row], baseline[row])} the baseline"

        # The mean over the horizon stands for its middle.
        growth = (level + CUSHION) / shift(level + CUSHION, max(week, (task.horizon + week + 1) // 2))
        record = np.fmax.reduce(growth, axis=1, initial=FAST_GROWTH)
        size = _size((ours + CUSHION) / (now + CUSHION) > record, ours - now, ours)
        yield size, lambda row: f"growth beyond any in its history: {_against(ours[row], now[row])} last week's level"

        # The usual season is a guide to far horizons only. That this year is unlike it is no disagreement.
        if names := [name for name in prediction.members if name != "season"]:
            counts = np.array([weekly(prediction.members[name]) for name in names])

            def disagreement(row: int) -> str:
                high, low = counts[:, row].argmax(), counts[:, row].argmin()
                gap = _against(counts[high, row], counts[low, row])
                return f"members disagree: the {names[high]}'s forecast is {gap} the {names[low]}'s"

            yield _unusually_apart(counts.max(axis=0), counts.min(axis=0), DISAGREEMENT), disagreement

    def stale(self) -> Flags:
        """Values that have stopped coming, or that come but have stood still for unusually long."""
        week, new, now = self.week, self.signals.new, self.level[:, -1]
        missing = np.nan_to_num(self.panel.staleness(self.target)).astype(int)
        size = _size(missing > 0, np.maximum(now * np.minimum(missing, RECENT_WEEKS * week), 1), week * now)
        yield size, lambda row: f"stale: its last value is {counted(missing[row], self.period)} behind the others"

        silences = np.nan_to_num(steps_since(new > 0)).astype(int)
        silent, dates = silences[:, -1], np.arange(new.shape[1])
        began = dates[-1] - silent[:, None]
        usual = silences.max(axis=1, where=(dates <= began) & (dates > began - USUAL_WEEKS * week), initial=0)
        before = np.take_along_axis(self.level, began, axis=1)[:, 0]
        expected = before * np.minimum(silent, RECENT_WEEKS * week)
        is_flagged = (self.nowcast.anomalies.chance > SMALLEST_DOUBT) | np.isnan(new[:, -1])
        # One more quiet day than usual is any long weekend.
        applies = ~is_flagged & (silent > usual + (week > 1)) & (silent <= USUAL_WEEKS * week) & (expected > CUSHION)
        size = _size(applies, expected, week * before)
        yield size, lambda row: f"stale: nothing new for {counted(silent[row], self.period)}"

    def repaired(self) -> Flags:
        """Recent repairs that moved a good part of a week's count."""
        series, lately, count = self.series, slice(-RECENT_WEEKS * self.week, None), self.week * self.level[:, -1]
        moves = (series.reported - (shift(carry_forward(series.reported), 1) if series.cumulative else 0))[:, lately]
        removed = np.nan_to_num(np.abs(moves / series.unit - np.nan_to_num(self.signals.new[:, lately])))

        def reason(fault: str, amounts: Array, row: int) -> str:
            day = self.panel.dates[lately][at := amounts[row].argmax()]
            name = "suspected backlog" if fault == "backlog" else fault
            return f"{name}: {'+' * int(moves[row, at] >= 0)}{self.amount(moves[row, at])} on {day.day} {day:%B}"

        for fault, cells in series.repaired.changes.items():
            doubt = (amounts := removed * cells[:, lately]).max(axis=1)
            applies = doubt > (REVISED - 1) * (count + CUSHION)
            yield _size(applies, doubt, count + doubt), partial(reason, fault, amounts)

    def revised(self) -> Flags:
        """The newest week that was known a week ago, against what is known of it now. Usual revisions are let pass."""
        panel, new, then = self.panel, self.series, self.panel.earlier(max(self.panel.step // 7, 1))
        if then.is_empty or (day := then.dates[-1]) not in panel.dates:
            return
        old, rows, end = then.series[self.target], then.regions.get_indexer(panel.regions), panel.dates.get_loc(day) + 1
        span = 1 if new.cumulative else min(self.week, end, len(then.dates))
        first = np.where(rows[:, None] >= 0, old.reported[rows, -span:], np.nan)
        was, change = np.nansum(first, axis=1), np.nansum(new.reported[:, end - span : end] - first, axis=1)
        now = self.week * self.level[:, end - 1]
        if (moved := _apart(now, np.maximum(now - change / new.unit, 0), REVISED)).any():
            unreported = nowcast_of(then, self.target).unreported[rows, 0 if new.cumulative else -span :]
            unforeseen = change - unreported.sum(axis=1) * old.unit
            size = np.minimum(moved, _apart(now, np.maximum(now - unforeseen / new.unit, 0), REVISED))
            what = f"{'total on' if new.cumulative else PERIOD[max(panel.step, 7)] + ' to'} {day.day} {day:%B}"
            values = np.column_stack([was, was + change])
            yield size, lambda row: f"just revised: the {what} went from {' to '.join(map(self.amount, values[row]))}"
