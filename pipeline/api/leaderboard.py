"""Ranks a contest's real teams, with entries that a user gives or with our own replayed forecasts."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from pipeline.api.inputs import Inputs
from pipeline.api.options import Day, FilePath, parse_span, takes
from pipeline.contests.base import Contest
from pipeline.contests.entries import files_of_entries, named_apart, read_entries
from pipeline.contests.leaderboard import DEFAULT_MODEL, Board, Ranking, among_published
from pipeline.data.reading.table import Source
from pipeline.evaluation.scores import as_scored
from pipeline.forecasting.driver import baseline_table, forecast_rounds
from pipeline.forecasting.question import Question
from pipeline.forecasting.tables import entry_of
from pipeline.messages import UserError, counted, log, some
from pipeline.models.pretrained import load_shipped
from pipeline.parallel import start_workers, worker_count
from pipeline.settings import CONTEST, FORECASTING, READING
from pipeline.storage.runs import save_run
from pipeline.storage.writes import spreadsheet_bytes, write_outputs

BREAKDOWNS = {"horizon": "horizon", "region": "region", "round": "origin"}
HINDSIGHT = "A replay has hindsight that the real teams lacked: the method was built after the outcome was known."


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
    start_workers(inputs.settings, load_shipped)
    opened, models = inputs.contest, replace(inputs.models, with_baseline=False)
    rounds = opened.with_scored_outputs(opened.rounds_between(*_span(inputs, start, end)))
    ranking = Ranking(opened, rounds)
    with inputs.run_folder(out) as folder:
        with ThreadPoolExecutor(1) as meanwhile:
            format = deepcopy(opened.format)  # it is sent to the workers while scoring fills the contest's caches
            if min(worker_count(inputs.settings), len(rounds)) > 1:
                meanwhile.submit(lambda: ranking.team_scores)
            tables = forecast_rounds(opened.dataset, rounds, models, folder, format=format)
        caveats = models.caveats(as_scored(rounds, opened.metric()), opened.dataset.step)
        board = ranking.board(entry_of(tables), caveats, _baseline(opened, rounds))
        log.info(HINDSIGHT)
        if folder:
            results = {"metric": opened.metric(), "baseline": board.baseline}
            save_run(folder, inputs.build_run(rounds, tables | board.tables, caveats, **results))
    return board.tables["standings"]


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
        sources = list(filter(None, [opened.own_entry(DEFAULT_MODEL)]))
    if out:
        inputs.check_table_path(Path(out), (".csv",), files_of_entries(sources))
    if not sources and opened.published_scores() and not opened.has_truth:
        table = among_published(pd.DataFrame(), opened)
    else:
        board = _board_with(sources, opened, *_span(inputs, start, end))
        table = opened.dataset.split_groups(board.broken_down(BREAKDOWNS[by]) if by else board.tables["standings"])
        if "origin" in table:
            table["origin"] = table["origin"].map(opened.date_of_round)
    if out:
        write_outputs({Path(out): spreadsheet_bytes(table)})
    return table


def _span(inputs: Inputs, start: Day, end: Day) -> tuple[pd.Timestamp | None, pd.Timestamp | None]:
    """Where a contest has many rounds, `round` picks one."""
    only = None if inputs.contest.has_one_round else inputs.settings.round
    return parse_span(start or only, end or only)


def _baseline(contest: Contest, rounds: list[Question]) -> Callable[[], pd.DataFrame]:
    return partial(baseline_table, contest.dataset, rounds, contest.settings, contest.format)


def _board_with(sources: list[Source], contest: Contest, start: pd.Timestamp | None, end: pd.Timestamp | None) -> Board:
    named = named_apart(read_entries(sources, contest))
    entries = [(name, entry) for name, alike in named.items() for entry in alike]
    ours = pd.concat([entry.rows.assign(model=name) for name, entry in entries], ignore_index=True) if entries else None
    if any(entry.record.get("command") == "replay" for _, entry in entries):
        log.info(HINDSIGHT)
    if contest.is_hub and ours is not None and not (start or end):
        # A hub runs for years, so a team is ranked over the span of its own entries.
        start, end = map(contest.date_of_round, ours["origin"].agg(["min", "max"]))
    rounds = contest.with_scored_outputs(contest.rounds_between(start, end))
    ranking, caveats = Ranking(contest, rounds), {name: entry.caveat for name, entry in entries if entry.caveat}
    board = ranking.board(ours, caveats, _baseline(contest, rounds))
    weekly = ranking.truth[ranking.truth["target"].isin(ranking.weekly)]
    if contest.is_hub and len(weekly):
        # The newest rounds are scored on their first horizons alone, which are the easiest.
        known = weekly.groupby("origin")["date"].nunique()
        short = [
            f"{contest.date_of_round(asked.origin).date()} has {count} of {asked.horizon}"
            for asked in rounds
            if (count := known.get(asked.origin, 0)) < asked.horizon
        ]
        log.info("Horizons with truth so far: %s.", some(short, 8) or f"all, in {counted(len(rounds), 'round')}")
    return board
