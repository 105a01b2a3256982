"""Enters a contest's past rounds, each with only what had been published, and ranks the result."""

from typing import Any

import pandas as pd

from pipeline.api.arguments import Day, Place, day_of, inputs_of, run_folder
from pipeline.api.backtest import forecast_all
from pipeline.api.keeping import finish
from pipeline.contests import open_contest
from pipeline.contests.leaderboard import rank, scored_truth
from pipeline.forecasting.driver import Models
from pipeline.settings import Config, load_settings


def replay(
    contest: Place,
    start: Day = None,
    end: Day = None,
    *,
    out: Place | None = None,
    config: Config = None,
    **options: Any,
) -> pd.DataFrame:
    """The leaderboard, with our models in it. With `out`, a stopped replay resumes where it was."""
    settings = load_settings(config, **options)
    opened = open_contest(contest, settings)
    dataset, rounds = opened.dataset, opened.rounds_between(day_of(start, "--from"), day_of(end, "--to"))
    lineup = Models.of(settings, dataset)
    scored_truth(opened, rounds)  # fails before the long part if there is nothing to score against
    with run_folder(out, inputs_of(dataset, opened, settings)) as folder:
        forecasts, run = forecast_all("replay", dataset, rounds, lineup, folder, opened)
        run.tables["forecasts"] = opened.as_handed_in(forecasts.table)
        board = rank(opened, rounds, [run.tables["forecasts"]], run.record["caveats"])
        run.record.update(metric=opened.metric, baseline=board.baseline)
        run.tables.update(scores=board.scores, standings=board.standings, truth=board.truth, rivals=board.rivals)
        finish(run, folder, {})
    return board.standings
