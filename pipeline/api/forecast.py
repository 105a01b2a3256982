"""Forecasts files of counts."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from pipeline.api.inputs import Inputs
from pipeline.api.options import Day, FilePath, parse_day, takes
from pipeline.data.dataset import Data
from pipeline.data.panel import Panel
from pipeline.data.spec import TargetSpec
from pipeline.forecasting.asking import outlook_for
from pipeline.forecasting.driver import forecast_rounds
from pipeline.forecasting.joint import RATE_DECIMALS
from pipeline.forecasting.question import Question
from pipeline.limits import refuse_past
from pipeline.messages import UserError, log
from pipeline.settings import COVARIATES, FORECASTING, OUTLOOK, READING, Settings
from pipeline.storage.runs import Run, save_run
from pipeline.storage.writes import TABLE_FORMATS, spreadsheet_bytes, table_format

WORKBOOK = ".xlsx"
CELLS_WITH_AN_OUTLOOK = 100_000
EXCEL_ROWS = 1_048_575
"""Excel's limit, less the heading."""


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
    `chance` (of passing it on that date) and `chance_by` (on that date or an earlier one). `outlook` adds the chances
    of `rising`, `steady` and `falling` and each series' `peak`, and `per` a `rate`. `nowcast` adds the dates just
    before the origin. With `paths`, the table holds that many joint sample paths instead of quantiles.

    >>> from pipeline import simulate_outbreak
    >>> forecast(simulate_outbreak(regions=2, days=30), 7, model="baseline").shape
    (644, 7)
    """
    if paths is not None and paths < 1:
        raise UserError("--paths: give 1 or more.")
    inputs = Inputs.read(forecast, data, options)
    asked = inputs.round_at(parse_day(as_of, "--as-of"), horizon)
    settings, panel = inputs.settings, inputs.panel_at(asked.origin)
    if out:
        inputs.check_table_path(Path(out), TABLE_FORMATS if paths else (*TABLE_FORMATS, WORKBOOK))
    is_workbook = Path(out or "").suffix.lower() == WORKBOOK
    outlook = outlook_for(asked, panel, settings, paths or 0)
    summary = settings.outlook or is_workbook or bool(run and _is_small(asked, panel))
    asked = replace(asked, scored=False, outlook=replace(outlook, summary=summary))
    if is_workbook:
        _refuse_too_many_rows(asked, panel, len(inputs.models.by_name))
    with inputs.run_folder(run) as folder:
        made = inputs.build_run([asked], forecast_rounds(inputs.dataset, [asked], inputs.models, last=panel))
        table = made.tables["paths"] if paths else _with_extras(made, settings)
        if settings.per:
            table = _with_rates(table, made, settings.per)
        save_run(folder, made, {Path(out): _file_bytes(table, made, Path(out))} if out else {})
    return table


@takes(COVARIATES, READING, "history")
def load_panel(data: Data, as_of: Day = None, **options: Any) -> Panel:
    """What a model would be handed on that day, from files, frames or a contest."""
    return Panel.as_of(Inputs.read(load_panel, data, options).dataset, parse_day(as_of, "--as-of"))


def _is_small(asked: Question, panel: Panel) -> bool:
    """Whether an outlook that nobody asked for is worth its time."""
    if len(panel.regions) * len(asked.targets) * asked.horizon > CELLS_WITH_AN_OUTLOOK:
        log.info("So large a run has trends and peaks only with --outlook, or in a workbook.")
        return False
    return True


def _refuse_too_many_rows(asked: Question, panel: Panel, models: int) -> None:
    views = [panel.on(target) for target in panel.published(asked.targets)]
    series = sum(
        len(one.regions.union(one.hierarchy.sums.index) if asked.outlook.totals else one.regions) for one in views
    )
    fix = "End --out with .csv or .parquet, or choose a --target."
    refuse_past(EXCEL_ROWS, series * asked.horizon * models, "Rows of the workbook", fix)


def _with_extras(run: Run, settings: Settings) -> pd.DataFrame:
    tables, table = run.tables, run.tables["forecasts"]
    if settings.nowcast:
        table = pd.concat([tables["nowcast"], table], ignore_index=True)
    extras = [tables[name] for name in ("means", "exceedance") if len(tables.get(name, ()))]
    if settings.outlook:
        extras += [tables["trends"], tables["outlook"].filter(regex="^(model|region|group|target|peak.*)$")]
    for extra in extras:
        table = table.merge(extra, how="left")
    return table


def _with_rates(table: pd.DataFrame, run: Run, per: int) -> pd.DataFrame:
    people = table.filter(["region", "group"]).merge(run.tables["regions"], how="left")["population"].to_numpy()
    counts = [target for target, spec in run.record["targets"].items() if TargetSpec(**spec).adds_over_regions]
    return table.assign(rate=(table["value"] / people * per).round(RATE_DECIMALS).where(table["target"].isin(counts)))


def _file_bytes(table: pd.DataFrame, run: Run, path: Path) -> bytes:
    if path.suffix.lower() != WORKBOOK:
        return spreadsheet_bytes(table, table_format(path))
    from pipeline.report.sheet import workbook_bytes  # slow to load

    return workbook_bytes(run)
