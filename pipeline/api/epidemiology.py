"""Looks into an outbreak: its surges, and its reproduction number."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from pipeline.api.inputs import Inputs
from pipeline.api.options import Day, FilePath, check_horizon, parse_day, takes
from pipeline.data.dataset import Data
from pipeline.data.panel import Panel
from pipeline.forecasting.notices import region_names, tell_about_data, tell_about_scenario
from pipeline.forecasting.reproduction import ProjectedR, projected_r, with_scenario
from pipeline.forecasting.surges import surge_table, watch
from pipeline.messages import log
from pipeline.settings import COVARIATES, READING
from pipeline.storage.writes import check_folder, spreadsheet_bytes, write_outputs

PROJECTION_FILES = ("coefficients.csv", "projection.csv")


@takes(READING, "scheduler")
def surges(data: Data, as_of: Day = None, *, out: FilePath | None = None, **options: Any) -> pd.DataFrame:
    """A row for each shock, for each alarm that no shock bore out, and for each region that has neither.

    `rate` is the change in the log count a day, `width` is in days, and `size` is the shock's whole change in
    the log count. `alarm` is the last day of the data that set it off. With `out`, it also draws the charts.
    """
    inputs = Inputs.read(surges, data, options)
    panel, targets = _panel_and_targets(inputs, as_of)
    stems, names = _file_stems(targets), region_names(inputs.dataset)
    charts = {f"{stems[target]}-{kind}.png": (target, kind) for target in targets for kind in ("fits", "seismogram")}
    if out:
        check_folder(Path(out), ["surges.csv", *charts], inputs.files)
    watches = {target: watch(panel, target, inputs.settings) for target in targets}
    table = inputs.dataset.split_groups(surge_table(watches, names))
    if out:
        from pipeline.report.style import image_bytes  # matplotlib is slow to load
        from pipeline.report.surges import fit_charts, seismogram

        draw = {"fits": fit_charts, "seismogram": seismogram}
        files = {
            Path(out, file): image_bytes(draw[kind](watches[of], of, names), dpi=90)
            for file, (of, kind) in charts.items()
        }
        write_outputs({Path(out, "surges.csv"): spreadsheet_bytes(table)} | files)
        log.info("Wrote surges.csv and the charts to %s", out)
    return table


@takes(COVARIATES, READING, "rt")
def project_r(
    data: Data,
    days: int = 28,
    as_of: Day = None,
    *,
    scenario: Sequence[str] = (),
    out: FilePath | None = None,
    **options: Any,
) -> ProjectedR:
    """The last four weeks and the next `days`. A `scenario` holds changes such as `mobility=-20%`."""
    inputs = Inputs.read(project_r, data, options)
    settings = with_scenario(inputs.settings, scenario)
    if out:
        check_folder(Path(out), PROJECTION_FILES, inputs.files)
    tell_about_scenario(settings)
    result = projected_r(*_panel_and_targets(inputs, as_of), settings, check_horizon(days, "--days", "days"))
    if out:
        contents = map(spreadsheet_bytes, (result.coefficients, result.projection))
        write_outputs({Path(out, name): content for name, content in zip(PROJECTION_FILES, contents, strict=True)})
        log.info("Wrote %s to %s", " and ".join(PROJECTION_FILES), out)
    return result


def _panel_and_targets(inputs: Inputs, as_of: Day) -> tuple[Panel, list[str]]:
    panel, wanted = inputs.panel_at(parse_day(as_of, "--as-of")), inputs.dataset.targets(inputs.settings.target)
    tell_about_data(panel, wanted)
    return panel, panel.published(wanted)


def _file_stems(targets: list[str]) -> dict[str, str]:
    """A target's name can hold anything, so only its letters and digits go into a file's."""
    stems = ["-".join(re.findall(r"[^\W_]+", target.lower()))[:60] or "target" for target in targets]
    numbered = (stem if stems.count(stem) == 1 else f"{stem}-{number}" for number, stem in enumerate(stems, 1))
    return dict(zip(targets, numbered, strict=True))
