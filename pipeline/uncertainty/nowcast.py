"""The recent past as it will stand once it is fully and rightly reported. Models start from this."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from features import Signals
from features.pooled import with_closest_targets
from features.windows import Array, shift
from pipeline.data.anomalies import ReportingAnomalies, cleaned
from pipeline.data.cadence import steps_a_week
from pipeline.data.panel import Panel
from pipeline.uncertainty.delays import Delays, reporting_delays

WEEKLY_CHANGE, CHANGE_WEEKS = 0.3, 8
"""How far a week's log count typically is from that of the week before, and the weeks that correct this."""
SMALLEST_SHARE = 0.02
"""A count of which less than this has come in says nothing about the rest."""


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
    doubted: NDArray[np.bool_]
    doubts: ReportingAnomalies
    week: int

    @property
    def steps(self) -> int:
        """How many of the newest dates are unsettled in any region, and at least a week."""
        unsettled = ((self.variance > 0) | self.doubted).sum(axis=0) > 0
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
    new[:, :complete], doubts = cleaned(new[:, :complete], panel.step)
    doubted = (dates < complete) & (dates >= complete - doubts.steps[:, None])
    replaced = doubted & doubts.set_aside[:, None]
    variance[replaced] = np.nan_to_num(WEEKLY_CHANGE**2 / 4 + 1 / (new[replaced] + 1))
    new[:, complete:] = np.nan
    bridged = np.isfinite(new + late) & ~np.isclose(new, late)
    return Nowcast(new, variance, unreported, bridged & ~doubted, doubted, doubts, week)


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
