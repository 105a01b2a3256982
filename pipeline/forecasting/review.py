"""Picks the few regions that deserve a human look, and lists the repairs made to the data."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from features.windows import Array, shift
from pipeline.data.panel import Panel
from pipeline.forecasting.outlook import Outlook
from pipeline.models.baseline import last_week_carried_forward

CUSHION = 10
"""Added to counts before taking ratios, so that small numbers raise no flags."""
FAR = 2.5
DISAGREEMENT = 1.75
REVISED = 1.25
REMEDIES = {
    "total fell": "held over a dip, or earlier totals capped",
    "total dropped to zero": "read as missing",
    "negative count": "counted as zero",
    "backlog": "kept in the total, left out of the trend",
}

Concern = tuple[NDArray[np.bool_], Array, str]
"""Which regions, a figure for each, and the reason with a place for that figure."""


def regions_to_review(outlook: Outlook) -> pd.DataFrame:
    """`region, target, reason, size`: a row for each flagged region, with its weekly count as the size."""
    panel, target = outlook.panel, outlook.task.target
    reasons: dict[int, list[str]] = {}
    for flagged, figures, reason in (*_forecast_concerns(outlook), *_data_concerns(panel, target)):
        for row in np.flatnonzero(flagged):
            reasons.setdefault(int(row), []).append(reason.format(figures[row]))
    signals, rows = panel.signals(target), list(reasons)
    return pd.DataFrame(
        {
            "region": panel.regions[rows],
            "target": target,
            "reason": pd.Series(["; ".join(reasons[row]) for row in rows], dtype=str),
            "size": np.nan_to_num(signals.level[rows, -1]) * signals.week,
        }
    )


def _forecast_concerns(outlook: Outlook) -> Iterator[Concern]:
    panel, task, prediction = outlook.panel, outlook.task, outlook.prediction
    signals = panel.signals(task.target)

    def weekly(rates: Array) -> Array:
        return np.maximum(rates, 0) * signals.week + CUSHION

    median = prediction.quantiles[..., task.levels.index(0.5)]
    far = weekly(median[:, -1]) / weekly(last_week_carried_forward(panel, task)[:, -1])
    yield (far > FAR) | (far < 1 / FAR), far, "forecast is {:.2g} times the baseline"
    weeks = max(1, task.horizon // signals.week)
    growth = weekly(median[:, -1]) / weekly(signals.level[:, -1])
    record = np.fmax.reduce(weekly(signals.level) / shift(weekly(signals.level), weeks * signals.week), axis=1)
    yield growth > np.maximum(record, 1.25), growth, "grows {:.1f}-fold, faster than ever before"
    if len(prediction.members) > 1:
        ends = np.array([weekly(member[:, -1]) for member in prediction.members.values()])
        apart = ends.max(axis=0) / ends.min(axis=0)
        yield apart > DISAGREEMENT, apart, "members disagree {:.1f}-fold"


def _data_concerns(panel: Panel, target: str) -> Iterator[Concern]:
    series, week = panel.series[target], 7 // panel.step
    stale = panel.staleness(target) * panel.step
    yield stale > 0, stale, "stale: its last value is {:.0f} days behind the others"
    for rule, cells in series.repaired.changes.items():
        recent = cells[:, -2 * week :].sum(axis=1) > 0
        name = "suspected backlog" if rule == "backlog" else rule
        yield (recent, cells[:, ::-1].argmax(axis=1) * float(panel.step), name + " {:.0f} days before the last date")
    then = panel.earlier(1)
    if not then.is_empty:
        first = pd.Series(then.series[target].reported[:, -1], then.regions).reindex(panel.regions).to_numpy()
        now = series.reported[:, panel.dates.get_loc(then.dates[-1])]
        change = (np.abs(now) / series.unit + CUSHION) / (np.abs(first) / series.unit + CUSHION)
        yield ((change > REVISED) | (change < 1 / REVISED), change - 1, "last week's value was revised by {:+.0%}")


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
