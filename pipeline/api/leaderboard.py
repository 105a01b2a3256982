"""Ranks a contest's real teams, with entries that a user gives or with our own replayed forecasts."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from pipeline.api.inputs import Inputs
from pipeline.api.options import Day, FilePath, parse_span, takes
from pipeline.contests.base import Contest, find_table, run_tables
from pipeline.contests.leaderboard import (
    DEFAULT_MODEL,
    HINDSIGHT,
    among_published,
    files_of_entries,
    rank,
    read_entries,
    scored_truth,
    tell_of_truth_so_far,
)
from pipeline.data.reading.table import Source
from pipeline.forecasting.driver import Round, forecast_rounds
from pipeline.messages import UserError, log
from pipeline.settings import FORECASTING, READING
from pipeline.storage.runs import save_run
from pipeline.storage.writes import spreadsheet_bytes, write_whole

BREAKDOWNS = {"horizon": "horizon", "region": "region", "round": "origin"}


@takes(FORECASTING, READING, "team", "scheduler")
def replay(
    contest: FilePath,
    start: Day = None,
    end: Day = None,
    *,
    out: FilePath | None = None,
    **options: Any,
) -> pd.DataFrame:
    """The leaderboard, with our models in it. With `out`, a stopped replay resumes where it was."""
    inputs = Inputs.read_contest(replay, contest, options)
    opened, models = inputs.contest, replace(inputs.models, with_baseline=False)
    rounds = opened.for_ranking(opened.rounds_between(*parse_span(start, end)))
    truth = scored_truth(opened, rounds)  # fails before the long part if there is nothing to score against
    with inputs.run_folder(out) as folder:
        tables = forecast_rounds(opened.dataset, rounds, models, folder)
        entry = opened.entry_of(tables)
        board = rank(opened, rounds, [entry], models.caveats(rounds, opened.dataset.step), truth)
        log.info(HINDSIGHT)
        tables |= run_tables(entry) | board.tables
        save_run(folder, inputs.build_run(rounds, tables, metric=opened.metric, baseline=board.baseline))
    return board.standings


@takes(READING, "team")
def leaderboard(
    contest: FilePath,
    entries: Source | Sequence[Source] = (),
    start: Day = None,
    end: Day = None,
    *,
    by: str | None = None,
    out: FilePath | None = None,
    **options: Any,
) -> pd.DataFrame:
    """The standings, or each model's score `by` horizon, region or round.

    An entry is a file in the contest's format, a forecast table (file or frame), a run folder, or a folder
    of files. Without any, a hub's own files from the config's `[team]` are the entry.
    """
    if by is not None and by not in BREAKDOWNS:
        raise UserError(f"--by: choose from {', '.join(BREAKDOWNS)}.")
    inputs = Inputs.read_contest(leaderboard, contest, options)
    opened, sources = inputs.contest, [entries] if isinstance(entries, Source) else list(entries)
    if not sources and inputs.settings.team:
        sources = list(filter(None, [opened.own_entry(DEFAULT_MODEL)]))
    if out:
        inputs.check_table_path(Path(out), (".csv",), files_of_entries(sources))
    if not sources and opened.published_scores() and not find_table(opened.folder, "truth"):
        table = among_published(pd.DataFrame(), opened)
    else:
        ours, caveats = read_entries(opened, sources)
        ours = [pd.concat(ours, ignore_index=True)] if ours else []
        rounds = opened.for_ranking(_rounds_to_rank(opened, ours, *parse_span(start, end)))
        board = rank(opened, rounds, ours, caveats)
        if opened.is_ongoing:
            tell_of_truth_so_far(opened, rounds, board.truth)
        table = board.broken_down(BREAKDOWNS[by]) if by else board.standings
        table = opened.dataset.split_groups(table)
        if "origin" in table:
            table["origin"] = table["origin"].map(opened.date_of_round)
    if out:
        write_whole({Path(out): spreadsheet_bytes(table)})
    return table


def _rounds_to_rank(
    contest: Contest, ours: list[pd.DataFrame], start: pd.Timestamp | None, end: pd.Timestamp | None
) -> list[Round]:
    """A hub runs for years, so without dates a team is ranked over the span of its own entries."""
    if contest.is_ongoing and ours and len(ours[0]) and not (start or end):
        start, end = (contest.date_of_round(origin) for origin in ours[0]["origin"].agg(["min", "max"]))
    return contest.rounds_between(start, end)
