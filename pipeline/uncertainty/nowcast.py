"""The recent past as it will stand once it is fully and rightly reported. Models start from this."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from features import Signals
from features.pooled import with_closest_targets
from features.windows import Array, Positions, shift
from pipeline.data.anomalies import ReportingAnomalies, cleaned
from pipeline.data.cadence import DAY, MONTHLY, shifted, steps_a_week
from pipeline.data.panel import Panel
from pipeline.data.repairs import repair

WEEKLY_CHANGE, CHANGE_WEEKS = 0.3, 8
"""How far a week's log count typically is from that of the week before, and the weeks that correct this."""
SMALLEST_SHARE = 0.02
"""A count of which less than this has come in says nothing about the rest."""

RELEASES, FEWEST_REVISIONS = 12, 2
LONGEST_DELAY = {1: 84, 7: 26, MONTHLY: 12}
"""In steps, by the step's days."""
FEWEST_AGES = 3
SMALLEST_GROWTH = 0.005
"""Older counts than those that usually grow by this much are taken as complete."""
LARGEST_DEPARTURE = 0.2
"""One region's revision in one release counts as at most this far from the usual one, plus a share of it."""
MEMORY = 0.9
PRIOR_RELEASES = 2
SMALL_COUNT = 10


@dataclass(frozen=True)
class Delays:
    """Regions by the newest dates."""

    growth: Array
    """The log of the final count over the count so far."""
    variance: Array


@dataclass(frozen=True)
class Nowcast:
    """Regions by dates, in the series' unit."""

    new: Array
    variance: Array
    """Of log(1 + count). Zero where reporting is complete."""
    unreported: Array
    """The part of `new` that has yet to be reported."""
    bridged: NDArray[np.bool_]
    """Dips and spikes that the series came straight back from."""
    anomalous: NDArray[np.bool_]
    anomalies: ReportingAnomalies
    week: int

    @property
    def steps(self) -> int:
        """How many of the newest dates are unsettled in any region, and at least a week."""
        unsettled = ((self.variance > 0) | self.anomalous).sum(axis=0) > 0
        unsettled[-self.week :] = True
        return len(unsettled) - int(unsettled.argmax())

    def variance_ahead(self, counts: Array, cumulative: bool) -> Array:
        """What late reports add to the variance of the logs of these forecasts, regions by steps."""
        if cumulative:
            # The approximation fails where the reports in doubt are larger than the forecast itself.
            return np.minimum(np.nansum(self.variance * self.new**2, axis=1, keepdims=True) / (counts + 1) ** 2, 1)
        return self.variance[:, -self.week :].mean(axis=1, keepdims=True)


def revised_signals(panel: Panel, target: str, horizon: int = 0) -> Signals:
    """The signals with the nowcast's counts: of the target, and of the few others that it draws on."""
    signals = with_closest_targets(panel.signals(target, horizon))
    others = {name: nowcast_of(panel, name).new for name in signals.others}
    return replace(signals, new=nowcast_of(panel, target).new, others=others)


def nowcast_of(panel: Panel, target: str) -> Nowcast:
    return panel.once(("nowcast", panel.origin, target, panel._grid_key), lambda: _nowcast(panel, target))


def _nowcast(panel: Panel, target: str) -> Nowcast:
    series, week = panel.series[target], steps_a_week(panel.step)
    reported = series.repaired.new
    new, variance = reported.copy(), np.zeros(reported.shape)
    if delays := reporting_delays(panel, target):
        _add_late_reports(new, variance, delays, week)
    unreported = np.nan_to_num(new - reported)
    late = new.copy()
    dates = np.arange(len(panel.dates))
    complete = max(len(dates) - panel.known.incomplete, 1)
    new[:, :complete], anomalies = cleaned(new[:, :complete], panel.step)
    anomalous = (dates < complete) & (dates >= complete - anomalies.steps[:, None])
    replaced = anomalous & anomalies.set_aside[:, None]
    variance[replaced] = np.nan_to_num(WEEKLY_CHANGE**2 / 4 + 1 / (new[replaced] + 1))
    new[:, complete:] = np.nan
    bridged = np.isfinite(new + late) & ~np.isclose(new, late)
    return Nowcast(new, variance, unreported, bridged & ~anomalous, anomalous, anomalies, week)


def complete_part(panel: Panel) -> Panel:
    """Without the newest dates that the user calls incomplete, which are then forecast like any not yet reported."""
    if not panel.known.incomplete:
        return panel
    archive, last = panel.known.archive, panel.dates[max(len(panel.dates) - panel.known.incomplete - 1, 0)]
    # A region that has only just begun to report must not drop out.
    is_new = archive.rows.groupby(["region", "target"], observed=True)["date"].transform("min") > last
    rows = archive.rows.assign(date=archive.rows["date"].mask(is_new, last))
    known = replace(panel.known, archive=replace(archive, rows=rows[rows["date"] <= last]), incomplete=0)
    return Panel(known, panel.origin, panel.focus)


def _add_late_reports(new: Array, variance: Array, delays: Delays, week: int) -> None:
    """Scales each count up. The less of it has come in, the more its missing part follows the week before."""
    ages = min(delays.growth.shape[1], new.shape[1])
    change = _weekly_change(new[:, : new.shape[1] - ages], week)[:, 0]
    for age in range(ages, 0, -1):
        so_far, share, doubt = new[:, -age], np.exp(-delays.growth[:, -age]), delays.variance[:, -age]
        scaled = so_far / share
        before = shift(new[:, : new.shape[1] - age + 1][:, -week - 1 :], week)[:, -1]
        before = np.where(np.isnan(before), scaled, before)
        noise = np.maximum(doubt, (1 - share) / (share * (before + 1)))
        prior = np.maximum(change, 2 / (before + 1))
        lean = np.where(share < SMALLEST_SHARE, 1, noise / (noise + prior))
        expected = lean * before + (1 - lean) * scaled
        new[:, -age] = np.maximum(so_far + (1 - share) * expected, 0)
        variance[:, -age] = np.nan_to_num(prior * lean)


def _weekly_change(new: Array, week: int) -> Array:
    """Each region's recent mean square of the change in log count from a week before."""
    logs = np.log1p(new[:, -(CHANGE_WEEKS + 1) * week :])
    squares = (logs - shift(logs, week)) ** 2
    return ((np.nansum(squares, axis=1) + week * WEEKLY_CHANGE**2) / (np.isfinite(squares).sum(axis=1) + week))[:, None]


def reporting_delays(panel: Panel, target: str) -> Delays | None:
    """By the chain ladder. None if the releases show no habit of revising.

    Each pair of releases shows how much counts of each age grew between them, and the growth still to come is the
    product over the ages that a count has yet to pass through.
    """
    if not (stride := _steps_between_releases(panel)):
        return None
    rows = _revising_regions(panel, target, stride)
    if not len(rows) or not (pairs := _release_pairs(panel, target, rows, stride)):
        return None
    first, second = np.array(pairs).swapaxes(0, 1)
    known = np.isfinite(first + second)
    first, second = np.where(known, [first, second], 0)

    overall = np.log1p(second.sum(axis=1)) - np.log1p(first.sum(axis=1))
    usual = np.array([_cautious_median(age[seen]) for age, seen in zip(overall.T, known.any(axis=1).T, strict=True)])
    ages = max(len(usual) - int(np.argmax(np.r_[np.abs(usual) > SMALLEST_GROWTH, True])), FEWEST_AGES)
    first, second, usual = first[..., -ages:], second[..., -ages:], usual[-ages:]

    # A region that is later or earlier than the others in three releases out of four is taken to be so.
    departures = np.log1p(second) - np.log1p(first * np.exp(usual))
    low, high = np.quantile([*departures, np.zeros(departures.shape[1:])], [0.25, 0.75], axis=0, method="nearest")
    usual = usual + np.clip(0, low, high)

    departures = np.log1p(second) - np.log1p(first * np.exp(usual))
    limit = LARGEST_DEPARTURE + np.abs(usual) / 2
    # A release that was wrong nearly everywhere says nothing about habits.
    sound = np.mean((np.abs(departures) > 2 * limit)[..., -1], axis=1) < 0.5
    weights = second / (second + SMALL_COUNT) * (sound * MEMORY ** np.arange(len(pairs)))[:, None, None]
    own = _shrunk_mean(departures.clip(-limit, limit), weights)
    spread = _shrunk_mean((departures - own).clip(-3 * limit, 3 * limit) ** 2, weights)
    growth, variance = np.zeros((2, len(panel.regions), own.shape[1]))
    # Where most regions revise, the others may yet.
    variance[:] = _still_to_come(spread, stride).min(axis=0) * len(rows) / len(variance)
    growth[rows], variance[rows] = _still_to_come(usual + own, stride), _still_to_come(spread, stride)
    return Delays(growth, variance)


def _revising_regions(panel: Panel, target: str, stride: int) -> Positions:
    """Those that have revised their values in several recent releases. One correction is not a delay."""
    rows = panel.known.archive.rows
    rows = rows[(rows["date"] >= shifted(panel.dates[-1], -RELEASES * stride, panel.step)) & (rows["target"] == target)]
    times = rows["as_of"].where(rows.duplicated(["region", "date"])).groupby(rows["region"]).nunique()
    return np.flatnonzero(times.reindex(panel.regions) >= FEWEST_REVISIONS)


def _steps_between_releases(panel: Panel) -> int:
    """Zero without releases. Daily ones are compared a week apart, since delays differ by weekday."""
    days = np.sort(panel.known.archive.rows["as_of"].unique())
    if len(days) < 2:
        return 0
    gaps = np.diff(days[-4 * RELEASES :]) / DAY
    week = steps_a_week(panel.step) if gaps.sum() >= 21 else 1
    return max(round(min(np.median(gaps), 3 * MONTHLY) / panel.step), week)


def _release_pairs(panel: Panel, target: str, rows: Positions, stride: int) -> list[Array]:
    """From the newest back: a release's last new counts, and the same dates' in the next. Two by regions by dates."""
    spec, step = panel.series[target].spec, panel.step
    ages = min(LONGEST_DELAY[step], len(panel.dates))
    apart = pd.DateOffset(months=stride) if step == MONTHLY else stride * step * DAY
    days = [panel.origin - back * apart for back in range(RELEASES, -1, -1)]
    dates = panel.dates[-(ages + 2 + RELEASES * stride) :]
    releases = []
    for values in panel.releases(target, days, len(dates))[::-1, rows]:
        if end := np.flatnonzero(np.isfinite(values).any(axis=0)).max(initial=-1) + 1:
            releases.append(repair(values[:, :end], spec, dates[:end], steps_a_week(step)).new)
    pairs = []
    for later, earlier in pairwise(releases):
        # Across a break in publication, counts have aged by more than one release.
        if 0 < later.shape[1] - earlier.shape[1] <= 2 * stride:
            both = np.array([earlier, later[:, : earlier.shape[1]]])
            pairs.append(np.pad(both, [(0, 0), (0, 0), (ages, 0)], constant_values=np.nan)[..., -ages:])
    return pairs


def _cautious_median(values: Array) -> float:
    """The median with a zero added, and the middle value nearer zero: a correction needs two revisions that agree.

    >>> _cautious_median(np.array([0.7])), _cautious_median(np.array([0.7, 0.6]))
    (0.0, 0.6)
    """
    ordered = np.sort(np.r_[values, 0])
    return float(min(ordered[(len(ordered) - 1) // 2], ordered[len(ordered) // 2], key=abs))


def _shrunk_mean(values: Array, weights: Array) -> Array:
    """Each region's mean over the releases, drawn towards that of all regions."""
    total, weight = (weights * values).sum(axis=0), weights.sum(axis=0)
    everywhere = total.sum(axis=0) / (weight.sum(axis=0) + PRIOR_RELEASES)
    return (total + PRIOR_RELEASES * everywhere) / (weight + PRIOR_RELEASES)


def _still_to_come(per_release: Array, stride: int) -> Array:
    """Each age's sum over the ages that it will have at later releases. The oldest age comes first."""
    summed = per_release.copy()
    for age in range(stride, summed.shape[1]):
        summed[:, age] += summed[:, age - stride]
    return summed
