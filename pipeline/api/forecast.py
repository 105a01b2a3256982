"""Forecasts files of counts."""

from pathlib import Path
from typing import Unpack

import pandas as pd

from pipeline.api.inputs import Inputs
from pipeline.api.options import CovariateOptions, Day, FilePath, ForecastOptions, parse_day, with_keywords
from pipeline.data.dataset import Data
from pipeline.data.panel import Panel
from pipeline.forecasting.driver import forecast_rounds
from pipeline.storage.runs import save_run
from pipeline.storage.writes import spreadsheet_bytes, table_format


class PanelOptions(CovariateOptions, total=False):
    history: Data | None


@with_keywords
def forecast(
    data: Data,
    horizon: int,
    as_of: Day = None,
    *,
    out: FilePath | None = None,
    run: FilePath | None = None,
    **options: Unpack[ForecastOptions],
) -> pd.DataFrame:
    """The forecast table for the next `horizon` steps. Nothing is written unless `out` or `run` is given.

    >>> from pipeline import simulate_outbreak
    >>> forecast(simulate_outbreak(regions=2, days=30), 7, model="baseline").shape
    (644, 7)
    """
    inputs = Inputs.read(forecast, data, options)
    rounds = [inputs.round_at(parse_day(as_of, "--as-of"), horizon)]
    if out:
        inputs.check_table_path(Path(out))
    with inputs.run_folder(run) as folder:
        made = inputs.build_run(rounds, forecast_rounds(inputs.dataset, rounds, inputs.models))
        table = made.tables["forecasts"]
        save_run(folder, made, {Path(out): spreadsheet_bytes(table, table_format(Path(out)))} if out else {})
    return table


@with_keywords
def load_panel(data: Data, as_of: Day = None, **options: Unpack[PanelOptions]) -> Panel:
    """What a model would be handed on that day, from files, frames or a contest."""
    return Panel.as_of(Inputs.read(load_panel, data, options).dataset, parse_day(as_of, "--as-of"))
