"""Ranks a contest's real teams, with entries that a user gives or with our own replayed forecasts."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from pipeline.api.inputs import Inputs
from pipeline.api.options import Day, FilePath, parse_span, takes
from pipeline.contests.base import Contest
from pipeline.contests.leaderboard import (
    DEFAULT_MODEL,
    HINDSIGHT,
    Board,
    Entrants,
    among_published,
    files_of_entries,
    read_entries,
    scored_truth,
    tell_of_truth_so_far,
)
from pipeline.data.reading.table import Source
from pipeline.forecasting.driver import baseline_table, forecast_rounds
from pipeline.forecasting.question import Question
from pipeline.forecasting.tables import entry_of
from pipeline.messages import UserError, log
from pipeline.settings import CONTEST, FORECASTING, READING
from pipeline.storage.outputs import write_outputs
from pipeline.storage.runs import save_run
from pipeline.storage.writes import spreadsheet_bytes

BREAKDOWNS = {"horizon": "horizon", "region": "region", "round": "origin"}


@takes(FORECASTING, READING, CONTEST, "team", "scheduler")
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
    rounds = opened.scoring.questions(opened.rounds_between(*_span(inputs, start, end)))
    truth = scored_truth(opened, rounds)  # fails before the long part if there is nothing to score against
    with inputs.run_folder(out) as folder:
        tables = forecast_rounds(opened.dataset, rounds, models, folder, format=opened.format)
        board = _ranked(
            Entrants(opened, rounds, [entry_of(tables)], truth), models.caveats(rounds, opened.dataset.step)
        )
        log.info(HINDSIGHT)
        results = {"metric": opened.scoring.metric(), "baseline": board.baseline}
        if folder:
            save_run(folder, inputs.build_run(rounds, tables | board.tables, **results))
    return board.standings


@takes(READING, CONTEST, "team")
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
        sources = list(filter(None, [opened.scoring.own_entry(DEFAULT_MODEL)]))
    if out:
        inputs.check_table_path(Path(out), (".csv",), files_of_entries(sources))
    if not sources and opened.scoring.published_scores() and not opened.scoring.has_truth:
        table = among_published(pd.DataFrame(), opened)
    else:
        ours, caveats = read_entries(opened, sources)
        ours = [pd.concat(ours, ignore_index=True)] if ours else []
        rounds = opened.scoring.questions(_rounds_to_rank(opened, ours, *_span(inputs, start, end)))
        board = _ranked(Entrants(opened, rounds, ours), caveats)
        if opened.is_ongoing:
            tell_of_truth_so_far(opened, rounds, board.truth)
        table = board.broken_down(BREAKDOWNS[by]) if by else board.standings
        table = opened.dataset.split_groups(table)
        if "origin" in table:
            table["origin"] = table["origin"].map(opened.date_of_round)
    if out:
        write_outputs({Path(out): spreadsheet_bytes(table)})
    return table


def _span(inputs: Inputs, start: Day, end: Day) -> tuple[pd.Timestamp | None, pd.Timestamp | None]:
    """Where a contest has many rounds, `round` picks one."""
    only = None if inputs.contest.has_one_round else inputs.settings.round
    return parse_span(start or only, end or only)


def _ranked(entrants: Entrants, notes: dict[str, str]) -> Board:
    contest, baseline = entrants.contest, None
    if entrants.lack_baseline:
        baseline = baseline_table(contest.dataset, entrants.rounds, contest.settings, contest.format)
    return entrants.ranked(notes, baseline)


def _rounds_to_rank(
    contest: Contest, ours: list[pd.DataFrame], start: pd.Timestamp | None, end: pd.Timestamp | None
) -> list[Question]:
    """A hub runs for years, so without dates a team is ranked over the span of its own entries."""
    if contest.is_ongoing and ours and len(ours[0]) and not (start or end):
        start, end = (contest.date_of_round(origin) for origin in ours[0]["origin"].agg(["min", "max"]))
    return contest.rounds_between(start, end)
