"""Picks the few regions that deserve a human look, and lists the repairs made to the data."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from pipeline.data.panel import Panel
from pipeline.forecasting.concerns import concerns_about
from pipeline.forecasting.outlook import Outlook

MOST_PER_TARGET = 5
REMEDIES = {
    "total fell": "held over a dip, or earlier totals capped",
    "total dropped to zero": "read as missing",
    "negative count": "counted as zero",
    "backlog": "kept in the total, left out of the trend",
}


def regions_to_review(outlook: Outlook, among: Collection[str] | None = None) -> pd.DataFrame:
    """`region, target, reason, size` for the regions with the largest concerns, largest first.

    A concern's size is the count in doubt over the square root of the region's count, as for Poisson noise.
    So a large region is listed for a smaller share of doubt than a small one, but never for being large.
    """
    concerns = list(concerns_about(outlook))
    sizes = np.array([concern.size for concern in concerns])
    largest = sizes.max(axis=0) * (among is None or outlook.panel.regions.isin(among))
    rows = [row for row in np.argsort(-largest, kind="stable")[:MOST_PER_TARGET] if largest[row] > 0]

    def reasons(row: int) -> str:
        ordered = np.argsort(-sizes[:, row], kind="stable")
        return "; ".join(concerns[at].reason(row) for at in ordered if sizes[at, row] > 0)

    return pd.DataFrame(
        {
            "region": outlook.panel.regions[rows],
            "target": outlook.task.target,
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
