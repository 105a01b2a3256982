"""The surge monitor: each region's equilibrium rate, its shocks and its alarms."""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from features.windows import Array
from pipeline.api.arguments import Day, Place, data_or_contest, day_of, inputs_of
from pipeline.data.dataset import Data
from pipeline.data.panel import Panel
from pipeline.forecasting.notices import region_names, tell_about_data
from pipeline.messages import log
from pipeline.models.diem.curve import REACH
from pipeline.models.diem.monitor import Watch, watch_rows
from pipeline.parallel import in_parallel
from pipeline.settings import Config, Settings, load_settings
from pipeline.storage.writes import refuse_overwriting, spreadsheet_bytes, write_whole

REGIONS_A_TASK = 16
ALARM_SLACK_DAYS = 14
"""An alarm belongs to a shock if it sounds within it, or this many days to either side."""
EVENT = {"centre": "datetime64[us]", "width": float, "size": float, "alarm": "datetime64[us]"}


def surges(
    data: Data, as_of: Day = None, *, out: Place | None = None, config: Config = None, **options: Any
) -> pd.DataFrame:
    """A row for each shock, for each alarm that no shock bore out, and for each region that has neither.

    `rate` is the change in the log count a day, `width` is in days, and `size` is the shock's whole change in
    the log count. `alarm` is the last day of the data that set it off. With `out`, it also draws the charts.
    """
    settings = load_settings(config, **options)
    dataset, contest = data_or_contest(data, settings)
    panel = Panel.as_of(dataset, day_of(as_of, "--as-of"))
    wanted = dataset.targets(settings.target)
    tell_about_data(panel, wanted)
    targets = panel.published(wanted)
    folder, stems = Path(out or ""), _file_stems(targets)
    charts = {(t, kind): folder / f"{stems[t]}-{kind}.png" for t in targets for kind in ("fits", "seismogram")}
    if out:
        inputs = inputs_of(dataset, contest, settings)
        for path in (folder / "surges.csv", *charts.values()):
            refuse_overwriting(path, inputs)

    watches, names = {target: watch(panel, target, settings) for target in targets}, region_names(dataset)
    rows = [
        {"region": region, "name": names[region], "target": target, **row}
        for target in targets
        for region, one in watches[target].items()
        for row in _rows(one)
    ]
    table = pd.DataFrame(rows, columns=["region", "name", "target", "status", "rate", "under_way", *EVENT])
    table = table.astype(EVENT).round({"rate": 4, "width": 1, "size": 2})
    if out:
        from pipeline.report.surges import fit_charts, png, seismogram

        draw = {"fits": fit_charts, "seismogram": seismogram}
        files = {path: png(draw[kind](watches[target], target, names)) for (target, kind), path in charts.items()}
        write_whole({folder / "surges.csv": spreadsheet_bytes(table)} | files)
        log.info("Wrote surges.csv and the charts to %s", folder)
    return table


def watch(panel: Panel, target: str, settings: Settings | None = None) -> dict[str, Watch]:
    """Each region's fit and alarms."""
    panel = panel.on(target)
    series = panel.series[target]
    firsts = range(0, len(panel.regions), REGIONS_A_TASK)
    parts = [(first, series.reported[first : first + REGIONS_A_TASK]) for first in firsts]
    work = partial(_watch_part, cumulative=series.cumulative, step=panel.step, start=panel.dates[0], unit=series.unit)
    done = dict(in_parallel(work, parts, len(parts), settings or Settings(), "Replaying the alarms"))
    return dict(zip(panel.regions, (one for first in firsts for one in done[first]), strict=True))


def _watch_part(part: tuple[int, Array], **series: Any) -> tuple[int, list[Watch]]:
    return part[0], watch_rows(part[1], **series)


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


def _file_stems(targets: list[str]) -> dict[str, str]:
    """A target's name can hold anything, so only its letters and digits go into a file's."""
    stems = ["-".join(re.findall(r"[^\W_]+", target.lower()))[:60] or "target" for target in targets]
    numbered = (stem if stems.count(stem) == 1 else f"{stem}-{number}" for number, stem in enumerate(stems, 1))
    return dict(zip(targets, numbered, strict=True))
