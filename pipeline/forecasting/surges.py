"""The surge monitor: each region's equilibrium rate, its shocks and its alarms."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from pipeline.data.panel import Panel
from pipeline.models.diem.curve import REACH
from pipeline.models.diem.monitor import Watch, watch_rows
from pipeline.models.smooth import require_incidence
from pipeline.parallel import in_parallel
from pipeline.settings import Settings

REGIONS_A_TASK = 16
ALARM_SLACK_DAYS = 14
"""An alarm belongs to a shock if it sounds within it, or this many days to either side."""
EVENT = {"centre": "datetime64[us]", "width": float, "size": float, "alarm": "datetime64[us]"}


def surge_table(watches: Mapping[str, Mapping[str, Watch]], names: pd.Series) -> pd.DataFrame:
    """From each target's watches, by region."""
    rows = [
        {"region": region, "name": names[region], "target": target, **row}
        for target, by_region in watches.items()
        for region, one in by_region.items()
        for row in _rows(one)
    ]
    table = pd.DataFrame(rows, columns=["region", "name", "target", "status", "rate", "under_way", *EVENT])
    return table.astype(EVENT).round({"rate": 4, "width": 1, "size": 2})


def watch(panel: Panel, target: str, settings: Settings | None = None) -> dict[str, Watch]:
    """Each region's fit and alarms."""
    panel = panel.on(target)
    require_incidence(panel, target, "The surge monitor")
    series = panel.series[target]
    parts = np.split(series.reported, range(REGIONS_A_TASK, len(panel.regions), REGIONS_A_TASK))
    work = partial(watch_rows, spec=series.spec, step=panel.step, dates=panel.dates)
    done = in_parallel(work, parts, len(parts), settings or Settings(), "Replaying the alarms")
    return dict(zip(panel.regions, (one for part in done for one in part), strict=True))


def _rows(one: Watch) -> list[dict[str, Any]]:
    region = {"status": one.status, "rate": one.curve.rate if one.curve else np.nan, "under_way": one.under_way}
    events = sorted(_events(one), key=lambda event: event.get("centre") or event["alarm"])
    return [region | event for event in events] or [region]


def _events(one: Watch) -> Iterator[dict[str, Any]]:
    alarms = list(one.alarms)
    for size, centre, width in one.curve.shocks if one.curve else ():
        shock = {"centre": one.dates([centre])[0], "width": width, "size": size}
        near = [day for day in alarms if size > 0 and abs(day - centre) <= REACH * width + ALARM_SLACK_DAYS]
        if near:
            alarms.remove(near[0])
            shock["alarm"] = one.dates(near)[0]
        yield shock
    yield from ({"alarm": day} for day in one.dates(alarms))
