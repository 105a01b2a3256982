"""Forecasts files of counts."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from pipeline.api.inputs import Inputs
from pipeline.api.options import Day, FilePath, parse_day, takes
from pipeline.data.dataset import Data
from pipeline.data.panel import Panel
from pipeline.forecasting.driver import forecast_rounds
from pipeline.messages import UserError
from pipeline.settings import COVARIATES, FORECASTING, OUTLOOK, READING
from pipeline.storage.runs import Run, save_run
from pipeline.storage.writes import TABLE_FORMATS, spreadsheet_bytes, table_format


@takes(OUTLOOK, FORECASTING, READING)
def forecast(
    data: Data,
    horizon: int,
    as_of: Day = None,
    *,
    out: FilePath | None = None,
    run: FilePath | None = None,
    paths: int | None = None,
    **options: Any,
) -> pd.DataFrame:
    """The forecast table for the next `horizon` steps. Nothing is written unless `out` or `run` is given.

    `totals` adds the sums over regions, parents and groups, and a column `mean`. `exceeds` adds the columns `limit`,
    `chance` (of passing it on that date) and `chance_by` (on that date or an earlier one). `nowcast` adds the dates
    just before the origin. With `paths`, the table holds that many joint sample paths instead of quantiles.

    >>> from pipeline import simulate_outbreak
    >>> forecast(simulate_outbreak(regions=2, days=30), 7, model="baseline").shape
    (644, 7)
    """
    if paths is not None and paths < 1:
        raise UserError("--paths: give 1 or more.")
    inputs = Inputs.read(forecast, data, options)
    asked = inputs.round_at(parse_day(as_of, "--as-of"), horizon)
    asked = replace(asked, totals=inputs.settings.totals, limits=inputs.limits, paths=paths or 0)
    if out:
        inputs.check_table_path(Path(out), TABLE_FORMATS if paths else (*TABLE_FORMATS, ".xlsx"))
    with inputs.run_folder(run) as folder:
        made = inputs.build_run([asked], forecast_rounds(inputs.dataset, [asked], inputs.models))
        table = made.tables["paths"] if paths else _with_extras(made, inputs.settings.nowcast)
        save_run(folder, made, {Path(out): _file_bytes(table, made, Path(out))} if out else {})
    return table


@takes(COVARIATES, READING, "history")
def load_panel(data: Data, as_of: Day = None, **options: Any) -> Panel:
    """What a model would be handed on that day, from files, frames or a contest."""
    return Panel.as_of(Inputs.read(load_panel, data, options).dataset, parse_day(as_of, "--as-of"))


def _with_extras(run: Run, nowcast: bool) -> pd.DataFrame:
    table = run.tables["forecasts"]
    if nowcast:
        table = pd.concat([run.tables["nowcast"], table], ignore_index=True)
    for name in ("means", "exceedance"):
        table = table.merge(run.tables[name], how="left") if name in run.tables else table
    return table


def _file_bytes(table: pd.DataFrame, run: Run, path: Path) -> bytes:
    if path.suffix.lower() != ".xlsx":
        return spreadsheet_bytes(table, table_format(path))
    from pipeline.report.sheet import workbook_bytes  # slow to load

    return workbook_bytes(run)
