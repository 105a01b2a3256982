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
from pipeline.forecasting.notices import describe_data, tell_about_fallbacks
from pipeline.forecasting.question import Question
from pipeline.forecasting.tables import Tables
from pipeline.limits import refuse_past
from pipeline.messages import UserError, log
from pipeline.settings import COVARIATES, FORECASTING, OUTLOOK, READING, Settings
from pipeline.storage.runs import Run, save_run
from pipeline.storage.writes import TABLE_FORMATS, spreadsheet_bytes, table_format

WORKBOOK = ".xlsx"
FORMATS = (*TABLE_FORMATS, WORKBOOK)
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
        inputs.check_table_path(Path(out), TABLE_FORMATS if paths else FORMATS)
    is_workbook = Path(out or "").suffix.lower() == WORKBOOK
    is_small = len(panel.regions) * len(asked.targets) * asked.horizon <= CELLS_WITH_AN_OUTLOOK
    summary = settings.outlook or is_workbook or bool(run and is_small)
    outlook = replace(outlook_for(asked, panel, settings, paths or 0), summary=summary)
    asked = replace(asked, scored=False, outlook=outlook)
    if run and not summary:
        log.info("So large a run has trends and peaks only with --outlook, or in a workbook.")
    if is_workbook:
        _refuse_too_many_rows(asked, panel, len(inputs.models.by_name))
    with inputs.run_folder(run) as folder:
        made = Run({}, _forecast_tables(inputs, asked, is_kept=bool(run) or is_workbook))
        if run or is_workbook or settings.per or inputs.dataset.groups is not None:
            made = inputs.build_run([asked], made.tables, caveats=inputs.models.caveats([asked], panel.step))
        table = made.tables["paths"] if paths else _with_extras(made.tables, settings)
        table = _with_rates(table, made, settings.per) if settings.per else table
        save_run(folder, made, {Path(out): _file(table, made, Path(out))} if out else {})
    return table


@takes(COVARIATES, READING, "history")
def load_panel(data: Data, as_of: Day = None, **options: Any) -> Panel:
    """What a model would be handed on that day, from files, frames or a contest."""
    return Panel.as_of(Inputs.read(load_panel, data, options).dataset, parse_day(as_of, "--as-of"))


def _forecast_tables(inputs: Inputs, asked: Question, is_kept: bool) -> Tables:
    """The review, the repairs and the baseline are worked out only if they will be kept."""
    panel, models = inputs.panel_at(asked.origin), replace(inputs.models, with_baseline=is_kept)
    if is_kept or inputs.settings.nowcast:
        return forecast_rounds(inputs.dataset, [asked], models, last=panel)
    describe_data(panel, asked.targets)
    tables = forecast_rounds(inputs.dataset, [asked], models, quiet=True, last=panel)
    tell_about_fallbacks(tables["fallbacks"])
    return tables


def _refuse_too_many_rows(asked: Question, panel: Panel, models: int) -> None:
    views = [panel.on(target) for target in panel.published(asked.targets)]
    series = [one.regions.union(one.hierarchy.sums.index) if asked.outlook.totals else one.regions for one in views]
    fix = "End --out with .csv or .parquet, or choose a --target."
    refuse_past(EXCEL_ROWS, sum(map(len, series)) * asked.horizon * models, "Rows of the workbook", fix)


def _with_extras(tables: Tables, settings: Settings) -> pd.DataFrame:
    table = tables["forecasts"]
    table = pd.concat([tables["nowcast"], table], ignore_index=True) if settings.nowcast else table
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


def _file(table: pd.DataFrame, run: Run, path: Path) -> bytes:
    if (ending := table_format(path, FORMATS)) == WORKBOOK:
        from pipeline.report.sheet import workbook_bytes  # slow to load

        return workbook_bytes(run)
    is_saved_anyway = ending == ".parquet" and run.record and table is run.tables["forecasts"]
    return run.files["forecasts.parquet"] if is_saved_anyway else spreadsheet_bytes(table, ending)
