"""Ranks our entries among a contest's real teams."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from pipeline.contests.base import Contest
from pipeline.contests.faults import named_tasks
from pipeline.data.reading.files import TABLE_ENDINGS
from pipeline.data.reading.table import Source
from pipeline.evaluation.ranking import breakdown, gap_to_rival, standings
from pipeline.evaluation.scores import CELL
from pipeline.forecasting.question import Question
from pipeline.forecasting.tables import Tables, conditional, entry_of
from pipeline.forecasting.target import COLUMNS
from pipeline.messages import UserError, counted, log, some, suggestion
from pipeline.storage.runs import RECORD, open_run

PUBLISHED = "published entry"
OURS = " (ours)"
DEFAULT_MODEL, DEFAULT_ON_A_HUB = "ensemble", "weekahead"
"""On a hub's board, "ensemble" means the hub's own."""
HINDSIGHT = "A replay has hindsight that the real teams lacked: the method was built after the outcome was known."


@dataclass(frozen=True)
class Board:
    standings: pd.DataFrame
    scores: pd.DataFrame
    truth: pd.DataFrame
    references: dict[str | None, tuple[str, str]]
    """By target, or under None where all are ranked together: the metric, and the entry that scores are relative to."""
    rivals: pd.DataFrame
    """The forecasts of each board's baseline and best rival."""

    @property
    def baseline(self) -> str:
        return next(iter(self.references.values()))[1]

    @property
    def tables(self) -> Tables:
        return {"scores": self.scores, "standings": self.standings, "truth": self.truth, "rivals": self.rivals}

    def broken_down(self, by: str) -> pd.DataFrame:
        parts = {
            target: breakdown(_of_target(self.scores, target), metric, baseline, by)
            for target, (metric, baseline) in self.references.items()
        }
        table = pd.concat(parts, names=["target"]).reset_index("target").reset_index(drop=True)
        return table if len(parts) > 1 else table.drop(columns="target")


def _of_target(rows: pd.DataFrame, target: str | None) -> pd.DataFrame:
    return rows if target is None else rows[rows["target"] == target]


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
            entries.append(contest.dataset.join_groups(entry_of(run.tables)))
            caveats |= run.record["caveats"]
            if run.record["command"] == "replay":
                log.info(HINDSIGHT)
        elif files := files_of_entries([source]):
            entries.append(pd.concat([contest.read_entry(file) for file in files], ignore_index=True))
        else:
            raise UserError(f"{source}: the folder holds no entries.")
    return entries, caveats


def scored_truth(contest: Contest, rounds: list[Question]) -> pd.DataFrame:
    truth = contest.scoring.truth(rounds)
    if truth.empty:
        raise UserError(f"{contest.name} has no truth yet for these rounds, so nothing can be ranked.")
    return truth


def tell_of_truth_so_far(contest: Contest, rounds: list[Question], truth: pd.DataFrame) -> None:
    """The newest rounds are scored on their first horizons alone, which are the easiest."""
    weekly = truth[truth["target"].isin({target for asked in rounds for target in asked.targets})]
    known = weekly.groupby("origin")["date"].nunique()
    short = [
        f"{contest.date_of_round(asked.origin).date()} has {known.get(asked.origin, 0)} of {asked.horizon}"
        for asked in rounds
        if known.get(asked.origin, 0) < asked.horizon
    ]
    if len(weekly):
        log.info("Horizons with truth so far: %s.", some(short, 8) or f"all, in {counted(len(rounds), 'round')}")


class Entrants:
    """Our entries and the real teams', each scored on these rounds."""

    def __init__(
        self, contest: Contest, rounds: list[Question], ours: list[pd.DataFrame], truth: pd.DataFrame | None = None
    ) -> None:
        self.contest, self.rounds = contest, rounds
        self.truth = scored_truth(contest, rounds) if truth is None else truth
        rivals = [entry for entry in contest.scoring.rivals(rounds) if len(entry)]
        ours = [contest.dataset.join_groups(entry) for entry in ours]
        if contest.is_ongoing:
            ours = [entry.replace({"model": {DEFAULT_MODEL: DEFAULT_ON_A_HUB}}) for entry in ours]
            rivals = _without_our_own(contest, rivals, ours)
        self.teams = {name for entry in rivals for name in entry["model"].unique()}
        ours = [_renamed_apart(entry, self.teams) for entry in ours]
        self.ours = [name for entry in ours for name in entry["model"].unique()]
        if (stated := contest.rules.baseline) and self.teams and stated not in {*self.teams, *self.ours}:
            raise UserError(f"contest.toml: no entry is named '{stated}'. {suggestion(stated, self.teams)}")
        by_model = (part for entry in ours for part in entry.groupby("model", observed=True))
        self.barred = {name: reason for name, rows in by_model if (reason := contest.scoring.why_unplaced(rows))}
        self.entries = [*rivals, *ours]
        self.scores = [contest.scoring.score(entry, self.truth) for entry in self.entries]
        self.references = _references(contest, rounds, self.truth, self.scores, self.teams)

    @property
    def lack_baseline(self) -> bool:
        """Whether a board is relative to our own baseline, which `ranked` must then be given."""
        return "baseline" in {name for _, name in self.references.values()} - {*self.teams, *self.ours}

    def ranked(self, notes: dict[str, str], our_baseline: pd.DataFrame | None = None) -> Board:
        """`notes` are what the standings must say beside our entries."""
        contest, references, entries, scores = self.contest, self.references, [*self.entries], [*self.scores]
        unplaced = [*conditional([*self.ours, *self.teams]), *self.barred]
        if our_baseline is not None:
            entries.append(our_baseline)
            scores.append(_on_boards(contest.scoring.score(our_baseline, self.truth), references, "baseline"))
            unplaced.append("baseline")
        scored = pd.concat(scores, ignore_index=True).astype(dict.fromkeys(("model", "region", "target"), "category"))
        _tell_of_gaps(contest, scored, self.ours, references)

        boards = [
            _board(contest, scored, target, *reference, self.ours, unplaced) for target, reference in references.items()
        ]
        table = pd.concat(boards, ignore_index=True)
        if "rps" in table:
            table.insert(table.columns.get_loc("relative"), "rps", table.pop("rps"))
        caveats = [notes.get(name_in_run(row.model), "") if row.ours else "" for row in table.itertuples()]
        table["note"] = table["model"].map(self.barred.get).fillna(table["note"]).astype(str)
        table["note"] = (table["note"] + "; " + pd.Series(caveats)).str.strip("; ")
        drawn = set()
        for board, (_, baseline) in zip(boards, references.values(), strict=True):
            teams = board[board["place"].notna() & board["model"].isin(self.teams - {baseline})]
            drawn |= {baseline, *teams["model"][:1]}
        weekly = {target for asked in self.rounds for target in asked.targets}
        shown = pd.concat(
            entry.loc[entry["model"].isin(drawn) & entry["target"].isin(weekly), COLUMNS]
            .dropna(subset="quantile")
            .astype({"model": str, "region": str, "target": str})
            for entry in entries
        )
        return Board(table, scored, self.truth, references, shown)


def _without_our_own(contest: Contest, rivals: list[pd.DataFrame], ours: list[pd.DataFrame]) -> list[pd.DataFrame]:
    """A hub's clone holds the team's own files too: under the entry's name, the team's id, or with the same values."""
    names = {name for entry in ours for name in entry["model"].unique()}
    names |= {folder.name for name in names if (folder := contest.scoring.own_entry(name_in_run(name)))}

    def medians(entry: pd.DataFrame) -> pd.DataFrame:
        return entry.loc[entry["quantile"] == 0.5, ["model", *CELL, "value"]].astype({"region": str, "target": str})

    def is_ours(rival: pd.DataFrame, own: pd.DataFrame) -> bool:
        # Two flat baselines have the same medians, and differ in their other levels.
        shared = own.merge(medians(rival), on=CELL)
        if not shared["value_x"].eq(shared["value_y"]).groupby(shared["model_x"], observed=True).all().any():
            return False
        shared = pd.concat(ours).dropna(subset="quantile").merge(rival, on=[*CELL, "quantile"])
        return bool(shared["value_x"].eq(shared["value_y"]).groupby(shared["model_x"], observed=True).all().any())

    if not ours:
        return rivals
    own = medians(pd.concat(ours))
    return [rival for rival in rivals if rival["model"].iloc[0] not in names and not is_ours(rival, own)]


def _references(
    contest: Contest, rounds: list[Question], truth: pd.DataFrame, scores: list[pd.DataFrame], rivals: set[str]
) -> dict[str | None, tuple[str, str]]:
    """The boards. Where each target has its own, those that real teams entered, with the weekly targets first."""
    entered = pd.concat(
        [pd.DataFrame(columns=["model", "target"]), *(part[["model", "target"]].drop_duplicates() for part in scores)]
    )

    def reference(target: str | None) -> tuple[str, str]:
        teams = set(_of_target(entered, target)["model"])
        baseline = next((name for name in contest.scoring.references(target or "", teams) if name in teams), "baseline")
        return contest.scoring.metric(target), baseline

    if not contest.scoring.by_target:
        return {None: reference(None)}
    known = set(truth["target"].unique())
    weekly = known & {target for asked in rounds for target in asked.targets}
    with_teams = set(entered.loc[entered["model"].isin(rivals), "target"])
    if contest.settings.target:
        with_teams = known
    elif not with_teams & weekly:
        with_teams |= weekly & (set(entered["target"]) or weekly)
    return {target: reference(target) for target in sorted(with_teams, key=lambda name: (name not in weekly, name))}


def _on_boards(scores: pd.DataFrame, references: dict[str | None, tuple[str, str]], baseline: str) -> pd.DataFrame:
    """The rows of the boards that are relative to this baseline."""
    return pd.concat(_of_target(scores, target) for target, (_, name) in references.items() if name == baseline)


def _tell_of_gaps(
    contest: Contest, scores: pd.DataFrame, ours: list[str], references: dict[str | None, tuple[str, str]]
) -> None:
    """A misspelt region or a missing level would otherwise just shrink an entry's share of the cells."""
    boards = [(_of_target(scores, target).dropna(subset=metric), name) for target, (metric, name) in references.items()]
    for name in ours:
        gaps = []
        for rows, baseline in boards:
            wanted, given = (rows.loc[rows["model"] == model, CELL] for model in (baseline, name))
            if len(given):
                gaps.append(wanted[~pd.MultiIndex.from_frame(wanted).isin(pd.MultiIndex.from_frame(given))])
        if not gaps:
            levels = some(contest.scoring.levels, 30)
            raise UserError(
                f"'{name}' forecasts none of the cells that {contest.name} scores in these rounds. "
                f"Check its origins, regions and targets, and that it has the levels {levels}."
            )
        if len(lacking := pd.concat(gaps)):
            log.warning(
                "'%s' lacks %s, such as %s.", name, counted(len(lacking), "scored cell"), named_tasks(lacking[:1])
            )


def _renamed_apart(entry: pd.DataFrame, taken: set[str]) -> pd.DataFrame:
    names = {name: name + OURS if name in taken else name for name in entry["model"].unique()}
    return entry.assign(model=entry["model"].map(names))


def _board(
    contest: Contest,
    scores: pd.DataFrame,
    target: str | None,
    metric: str,
    baseline: str,
    ours: list[str],
    unplaced: list[str],
) -> pd.DataFrame:
    scores = _of_target(scores, target)
    if metric == "wis" and 0 < scores["truth"].max() < 1:
        # For a proportion, log(1 + x) is all but x, and a second ranking would only repeat the first.
        scores = scores.assign(wis_log=scores["wis"])
    board = standings(scores, metric, baseline, unplaced)
    board["ours"] = board["model"].isin(ours)
    board["note"] = np.where(board["relative"].isna(), "too few cells to rank", "")
    placed = board[board["place"].notna()]
    for rival in placed.loc[~placed["ours"], "model"][:1]:
        for row in placed.index[placed["ours"]]:
            for name, value in gap_to_rival(scores, metric, board.loc[row, "model"], rival).items():
                board.loc[row, name] = value
    if target is not None:
        board.insert(0, "target", target)
    return among_published(board, contest) if contest.scoring.published_scores() else board


def among_published(board: pd.DataFrame, contest: Contest) -> pd.DataFrame:
    """Adds the real teams' final scores to a board, and gives out places by score."""
    metric, published = contest.scoring.metric(), contest.scoring.published_scores()
    names = [f"{PUBLISHED} {place}" for place in range(1, len(published) + 1)]
    teams = pd.DataFrame({"model": names, "place": 0, metric: published, "ours": False, "note": ""})
    if len(board):
        teams["relative"] = teams[metric] * (board["relative"] / board[metric]).dropna().iloc[0]
        board = board.assign(
            note=np.where(board["ours"], "approximate: truth was revised after scoring", board["note"])
        )
    board = pd.concat([board, teams], ignore_index=True).sort_values(metric, kind="stable", ignore_index=True)
    return board.assign(place=board[metric].where(board["place"].notna()).rank(method="min").astype("Int64"))
