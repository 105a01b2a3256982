"""Ranks our entries among a contest's real teams."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from pipeline.contests.base import TABLE_ENDINGS, Contest
from pipeline.contests.faults import named_tasks
from pipeline.data.reading.table import Source
from pipeline.evaluation.ranking import gap_to_rival, standings
from pipeline.evaluation.scores import CELL
from pipeline.forecasting.driver import Models, Round, Tables, conditional, forecast_rounds
from pipeline.messages import UserError, counted, log, some, suggestion
from pipeline.models import make_model
from pipeline.storage.runs import RECORD, open_run

PUBLISHED = "published entry"
OURS = " (ours)"
DEFAULT_MODEL, DEFAULT_ON_A_HUB = "ensemble", "weekahead"
"""On a hub's board, "ensemble" means the hub's own."""


@dataclass(frozen=True)
class Board:
    standings: pd.DataFrame
    scores: pd.DataFrame
    truth: pd.DataFrame
    baseline: str
    rivals: pd.DataFrame
    """The forecasts of the baseline and of the best rival."""

    @property
    def tables(self) -> Tables:
        return {"scores": self.scores, "standings": self.standings, "truth": self.truth, "rivals": self.rivals}


def name_in_run(shown: str) -> str:
    """The name in the forecast table of one of our models, from its name in the standings."""
    return DEFAULT_MODEL if shown == DEFAULT_ON_A_HUB else shown.removesuffix(OURS)


def files_of_entries(sources: Iterable[Source]) -> list[Path]:
    files = []
    for path in (Path(source) for source in sources if not isinstance(source, pd.DataFrame)):
        inside = (file for file in path.rglob("*") if file.name.lower().endswith(TABLE_ENDINGS))
        files += sorted(inside) if path.is_dir() else [path]
    return files


def read_entries(contest: Contest, sources: Iterable[Source]) -> tuple[list[pd.DataFrame], dict[str, str]]:
    """A forecast table for each file, frame, run folder or folder of files, and what the runs say of their models."""
    entries = []
    caveats: dict[str, str] = {}
    for source in sources:
        if isinstance(source, pd.DataFrame):
            entries.append(contest.read_entry(source))
        elif (Path(source) / RECORD).is_file():
            run = open_run(source)
            entries.append(contest.dataset.join_groups(run.tables["forecasts"]))
            caveats |= run.record["caveats"]
        elif files := files_of_entries([source]):
            entries.append(pd.concat([contest.read_entry(file) for file in files], ignore_index=True))
        else:
            raise UserError(f"{source}: the folder holds no entries.")
    return entries, caveats


def scored_truth(contest: Contest, rounds: list[Round]) -> pd.DataFrame:
    truth = contest.scored(contest.truth(rounds))
    if truth.empty:
        raise UserError(f"{contest.name} has no truth yet for these rounds, so nothing can be ranked.")
    return truth


def rank(
    contest: Contest,
    rounds: list[Round],
    ours: list[pd.DataFrame],
    notes: dict[str, str],
    truth: pd.DataFrame | None = None,
) -> Board:
    """`notes` are what the standings must say beside our entries."""
    truth, baseline = scored_truth(contest, rounds) if truth is None else truth, contest.baseline or "baseline"
    rivals = [entry for entry in contest.entries(rounds) if len(entry)]
    taken = {name for entry in rivals for name in entry["model"].unique()}
    ours = [_renamed_apart(entry, taken) for entry in ours]
    our_names = [name for entry in ours for name in entry["model"].unique()]
    unplaced = conditional([*our_names, *taken])
    if baseline not in {*taken, *our_names}:
        if contest.rules.baseline and taken:
            raise UserError(f"contest.toml: no entry is named '{baseline}'. {suggestion(baseline, taken)}")
        baseline = "baseline"
    if baseline not in {*taken, *our_names}:
        models = Models({baseline: make_model(baseline, contest.settings)}, contest.settings, with_baseline=False)
        rivals.append(contest.as_handed_in(forecast_rounds(contest.dataset, rounds, models, quiet=True)["forecasts"]))
        unplaced.append(baseline)
    scores = pd.concat([contest.score(entry, truth) for entry in (*rivals, *ours)], ignore_index=True)
    scores = scores.astype({"model": "category", "region": "category", "target": "category"})
    _tell_of_gaps(contest, scores[scores[contest.metric].notna()], our_names, baseline)

    contested = scores.loc[scores["model"] == baseline, "target"].unique()
    parts = [scores[scores["target"] == name] for name in sorted(contested)] if contest.ranks_each_target else []
    boards = [_board(contest, part, baseline, our_names, unplaced) for part in parts or [scores]]
    table = pd.concat(boards, ignore_index=True)
    caveats = [notes.get(row.model.removesuffix(OURS), "") if row.ours else "" for row in table.itertuples()]
    table["note"] = (table["note"] + "; " + pd.Series(caveats)).str.strip("; ")
    best = table.loc[table["place"].notna() & table["model"].isin(taken - {baseline}), "model"][:1]
    shown = pd.concat(
        [
            entry[entry["model"].isin([baseline, *best])].astype({"model": str, "region": str, "target": str})
            for entry in (*rivals, *ours)
        ]
    )
    if ours:
        log.info("A replay has hindsight that the real teams lacked: the method was built after the outcome was known.")
    return Board(table, scores, truth, baseline, shown)


def _tell_of_gaps(contest: Contest, scores: pd.DataFrame, ours: list[str], baseline: str) -> None:
    """A misspelt region or a missing level would otherwise just shrink an entry's share of the cells."""
    wanted = scores.loc[scores["model"] == baseline, CELL]
    for name in ours:
        if (given := scores.loc[scores["model"] == name, CELL]).empty:
            raise UserError(
                f"'{name}' forecasts none of the cells that {contest.name} scores in these rounds. "
                f"Check its origins, regions and targets, and that it has the levels {some(contest.scored_levels, 30)}."
            )
        lacking = wanted[~pd.MultiIndex.from_frame(wanted).isin(pd.MultiIndex.from_frame(given))]
        if len(lacking):
            log.warning(
                "'%s' lacks %s, such as %s.", name, counted(len(lacking), "scored cell"), named_tasks(lacking[:1])
            )


def _renamed_apart(entry: pd.DataFrame, taken: set[str]) -> pd.DataFrame:
    names = {name: name + OURS if name in taken else name for name in entry["model"].unique()}
    return entry.assign(model=entry["model"].map(names))


def _board(contest: Contest, scores: pd.DataFrame, baseline: str, ours: list[str], unplaced: list[str]) -> pd.DataFrame:
    board = standings(scores, contest.metric, baseline, unplaced)
    board["ours"] = board["model"].isin(ours)
    board["note"] = np.where(board["relative"].isna(), "too few cells to rank", "")
    placed = board[board["place"].notna()]
    for rival in placed.loc[~placed["ours"], "model"][:1]:
        for row in placed.index[placed["ours"]]:
            for name, value in gap_to_rival(scores, contest.metric, board.loc[row, "model"], rival).items():
                board.loc[row, name] = value
    if contest.ranks_each_target:
        board.insert(0, "target", scores["target"].iloc[0])
    return among_published(board, contest) if contest.published_scores() else board


def among_published(board: pd.DataFrame, contest: Contest) -> pd.DataFrame:
    """Adds the real teams' final scores to a board, and gives out places by score."""
    metric, published = contest.metric, contest.published_scores()
    names = [f"{PUBLISHED} {place}" for place in range(1, len(published) + 1)]
    teams = pd.DataFrame({"model": names, "place": 0, metric: published, "ours": False, "note": ""})
    if len(board):
        teams["relative"] = teams[metric] * (board["relative"] / board[metric]).dropna().iloc[0]
        board = board.assign(
            note=np.where(board["ours"], "approximate: truth was revised after scoring", board["note"])
        )
    board = pd.concat([board, teams], ignore_index=True).sort_values(metric, kind="stable", ignore_index=True)
    return board.assign(place=board[metric].where(board["place"].notna()).rank(method="min").astype("Int64"))
