"""Forecasts files of counts."""

from pathlib import Path
from typing import Any

import pandas as pd

from pipeline.api.arguments import (
    Day,
    Place,
    check_table_path,
    checked_horizon,
    data_or_contest,
    day_of,
    inputs_of,
    run_folder,
)
from pipeline.api.keeping import finish, run_of
from pipeline.contests.base import Contest
from pipeline.data.dataset import Data, Dataset
from pipeline.data.panel import Panel
from pipeline.forecasting.driver import Models, Round, forecast_round
from pipeline.forecasting.notices import tell_about_data, tell_about_forecasts, tell_about_review
from pipeline.parallel import with_spinner, worker_count
from pipeline.settings import Config, load_settings
from pipeline.storage.runs import Run
from pipeline.storage.writes import table_bytes, table_format


def forecast(
    data: Data,
    horizon: int,
    as_of: Day = None,
    *,
    out: Place | None = None,
    run: Place | None = None,
    config: Config = None,
    **options: Any,
) -> pd.DataFrame:
    """The forecast table for the next `horizon` steps. Nothing is written unless `out` or `run` is given.

    >>> from pipeline import simulate_outbreak
    >>> forecast(simulate_outbreak(regions=2, days=30), 7, model="baseline").shape
    (644, 7)
    """
    settings, horizon = load_settings(config, **options), checked_horizon(horizon)
    dataset, contest = data_or_contest(data, settings)
    inputs = inputs_of(dataset, contest, settings)
    if out:
        check_table_path(Path(out), inputs)
    origin = day_of(as_of, "--as-of") or dataset.archive.next_origin
    asked = Round(origin, horizon, tuple(dataset.targets(settings.target)), settings.quantiles)
    lineup = Models.of(settings, dataset)
    with run_folder(run, inputs) as folder:
        made = forecast_once("forecast", dataset, contest, asked, lineup)
        table = made.tables["forecasts"]
        finish(made, folder, {Path(out): table_bytes(table, table_format(Path(out)))} if out else {})
    return table


def load_panel(data: Data, as_of: Day = None, *, config: Config = None, **options: Any) -> Panel:
    """What a model would be handed on that day, from files, frames or a contest."""
    return Panel.as_of(data_or_contest(data, load_settings(config, **options))[0], day_of(as_of, "--as-of"))


def forecast_once(command: str, dataset: Dataset, contest: Contest | None, asked: Round, lineup: Models) -> Run:
    panel = Panel.as_of(dataset, asked.origin)
    repairs = tell_about_data(panel, list(asked.targets))
    with with_spinner("Forecasting"):
        forecasts = forecast_round(panel, asked, lineup, worker_count(lineup.settings), review=True)
    tell_about_forecasts(forecasts, lineup, dataset)
    if "rt-mixed" in lineup.settings.model:
        # Imported here, so that no other run waits for that model's libraries.
        from pipeline.api.project_r import tell_about_coefficients

        tell_about_coefficients(panel, asked.targets, lineup)
    tell_about_review(forecasts.review, dataset)
    return run_of(command, dataset, contest, [asked], lineup, forecasts, repairs)
