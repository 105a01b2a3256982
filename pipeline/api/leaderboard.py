"""Ranks a contest's real teams, with entries that a user gives or with our own replayed forecasts."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Unpack

import pandas as pd

from pipeline.api.inputs import Inputs
from pipeline.api.options import Day, FilePath, ForecastOptions, ReadingOptions, parse_span, with_keywords
from pipeline.contests.base import find_table
from pipeline.contests.leaderboard import among_published, files_of_entries, rank, read_entries, scored_truth
from pipeline.data.reading.table import Source
from pipeline.evaluation.ranking import breakdown
from pipeline.forecasting.driver import forecast_rounds
from pipeline.messages import UserError
from pipeline.storage.runs import save_run
from pipeline.storage.writes import spreadsheet_bytes, write_whole

BREAKDOWNS = {"horizon": "horizon", "region": "region", "round": "origin"}


class ReplayOptions(ForecastOptions, total=False):
    scheduler: str | None


@with_keywords
def replay(
    contest: FilePath,
    start: Day = None,
    end: Day = None,
    *,
    out: FilePath | None = None,
    **options: Unpack[ReplayOptions],
) -> pd.DataFrame:
    """The leaderboard, with our models in it. With `out`, a stopped replay resumes where it was."""
    inputs = Inputs.read_contest(replay, contest, options)
    opened, models = inputs.contest, replace(inputs.models, with_baseline=False)
    rounds = opened.rounds_between(*parse_span(start, end))
    truth = scored_truth(opened, rounds)  # fails before the long part if there is nothing to score against
    with inputs.run_folder(out) as folder:
        tables = forecast_rounds(opened.dataset, rounds, models, folder)
        forecasts = opened.as_handed_in(tables["forecasts"])
        board = rank(opened, rounds, [forecasts], models.caveats(rounds, opened.dataset.step), truth)
        tables |= {"forecasts": forecasts, **board.tables}
        save_run(folder, inputs.build_run(rounds, tables, metric=opened.metric, baseline=board.baseline))
    return board.standings


@with_keywords
def leaderboard(
    contest: FilePath,
    entries: Source | Sequence[Source] = (),
    start: Day = None,
    end: Day = None,
    *,
    by: str | None = None,
    out: FilePath | None = None,
    **options: Unpack[ReadingOptions],
) -> pd.DataFrame:
    """The standings, or each model's score `by` horizon, region or round.

    An entry is a file in the contest's format, a forecast table (file or frame), a run folder, or a folder
    of files.
    """
    if by is not None and by not in BREAKDOWNS:
        raise UserError(f"--by: choose from {', '.join(BREAKDOWNS)}.")
    inputs = Inputs.read_contest(leaderboard, contest, options)
    opened, sources = inputs.contest, [entries] if isinstance(entries, Source) else list(entries)
    if out:
        inputs.check_table_path(Path(out), (".csv",), files_of_entries(sources))
    if not sources and opened.published_scores() and not find_table(opened.folder, "truth"):
        table = among_published(pd.DataFrame(), opened)
    else:
        rounds = opened.rounds_between(*parse_span(start, end))
        ours, caveats = read_entries(opened, sources)
        board = rank(opened, rounds, [pd.concat(ours, ignore_index=True)] if ours else [], caveats)
        table = breakdown(board.scores, opened.metric, board.baseline, BREAKDOWNS[by]) if by else board.standings
    if out:
        write_whole({Path(out): spreadsheet_bytes(table)})
    return table
