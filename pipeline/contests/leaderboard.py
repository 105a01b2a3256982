"""Ranks our entries among a contest's real teams."""

from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass
from itertools import compress

import numpy as np
import pandas as pd

from pipeline.contests.base import Contest
from pipeline.contests.faults import named_tasks
from pipeline.evaluation.quantiles import RepeatedCell
from pipeline.evaluation.ranking import breakdown, by_cell, gap_to_rival, standings
from pipeline.evaluation.scores import CELL
from pipeline.forecasting.question import Question
from pipeline.forecasting.tables import Tables, conditional
from pipeline.messages import UserError, counted, log, some, suggestion

OURS = " (ours)"
DEFAULT_MODEL, DEFAULT_ON_A_HUB = "ensemble", "weekahead"
"""On a hub's board, "ensemble" means the hub's own."""

References = dict[str | None, tuple[str, str]]
"""By target, or under None where all are ranked together: the metric, and the entry that scores are relative to."""


@dataclass(frozen=True)
class Board:
    tables: Tables
    """`standings`, `scores`, `truth`, and as `rivals` the forecasts of each board's baseline and best team."""
    references: References

    @property
    def baseline(self) -> str:
        return next(iter(self.references.values()))[1]

    def broken_down(self, by: str) -> pd.DataFrame:
        parts = {
            target: breakdown(_of_target(self.tables["scores"], target), metric, baseline, by)
            for target, (metric, baseline) in self.references.items()
        }
        table = pd.concat(parts, names=["target"]).reset_index("target", drop=len(parts) == 1)
        return table.reset_index(drop=True)


def name_in_run(shown: str) -> str:
    """The name in the forecast table of one of our models, from its name in the standings."""
    return DEFAULT_MODEL if shown == DEFAULT_ON_A_HUB else shown.removesuffix(OURS)


def rank(
    contest: Contest,
    rounds: list[Question],
    truth: pd.DataFrame,
    forecasts: pd.DataFrame | None,
    caveats: dict[str, str],
    our_baseline: Callable[[], pd.DataFrame],
) -> Board:
    """The `forecasts` are ours, with `caveats` by model. `our_baseline` is called only if a board has no other."""
    entries, scores, teams, ours = _entrants(contest, rounds, truth, forecasts)
    if (stated := contest.rules.baseline) and teams and stated not in {*teams, *ours}:
        raise UserError(f"contest.toml: no entry is named '{stated}'. {suggestion(stated, teams)}")
    barred = {name: why for name, entry in ours.items() if (why := contest.why_unplaced(entry))}
    unplaced = [*conditional([*ours, *teams]), *barred]
    weekly = {target for asked in rounds for target in asked.targets}
    references = _references(contest, weekly, set(truth["target"].unique()), scores, teams)
    if lacking := [target for target, (_, name) in references.items() if name not in {*teams, *ours}]:
        entries.append(our_baseline())
        scores.append(contest.score(entries[-1], pd.concat(_of_target(truth, target) for target in lacking)))
        unplaced.append("baseline")
    scored = pd.concat(scores, ignore_index=True).astype(dict.fromkeys(("model", "region", "target"), "category"))
    _tell_of_gaps(contest, scored, ours, references)

    boards, shown = [], set[str]()
    for target, (metric, baseline) in references.items():
        boards.append(board := _board(contest, scored, target, metric, baseline, ours, unplaced))
        shown |= {baseline, *board.loc[board["place"].notna() & board["model"].isin(teams - {baseline}), "model"][:1]}
    table = pd.concat(boards, ignore_index=True)
    if "rps" in table:
        table.insert(table.columns.get_loc("relative"), "rps", table.pop("rps"))
    table["note"] = [
        "; ".join(filter(None, [barred.get(row.model, row.note), row.ours and caveats.get(name_in_run(row.model))]))
        for row in table.itertuples()
    ]
    rivals = pd.concat(entry[is_shown] for entry in entries if (is_shown := entry["model"].isin(shown)).any())
    rivals = rivals[rivals["target"].isin(weekly) & rivals["quantile"].notna()]
    rivals = rivals[["model", *CELL, "quantile", "value"]].astype({"model": str, "region": str, "target": str})
    return Board({"standings": table, "scores": scored, "truth": truth, "rivals": rivals}, references)


def _entrants(
    contest: Contest, rounds: list[Question], truth: pd.DataFrame, forecasts: pd.DataFrame | None
) -> tuple[list[pd.DataFrame], list[pd.DataFrame], set[str], dict[str, pd.DataFrame]]:
    """Every entry and its scores, the teams' names, and our entries by the names that the board shows."""
    by_model = () if forecasts is None else contest.dataset.join_groups(forecasts).groupby("model", sort=False)
    ours = {DEFAULT_ON_A_HUB if contest.is_ongoing and name == DEFAULT_MODEL else name: rows for name, rows in by_model}
    truth = truth.astype({"region": "category", "target": "category"})
    own = {name: contest.score(rows, truth) for name, rows in ours.items()}
    entries = [entry for entry in contest.rivals(rounds) if len(entry)]
    scores = [_score_team(contest, entry, truth) for entry in entries]
    if contest.is_ongoing:
        also_ours = _other_names(contest, own, scores)
        are_rivals = [entry["model"].iloc[0] not in also_ours for entry in entries]
        entries, scores = list(compress(entries, are_rivals)), list(compress(scores, are_rivals))
    teams = {name for entry in entries for name in entry["model"].unique()}
    names = {name + OURS if name in teams else name: name for name in ours}
    ours = {shown: ours[name].assign(model=shown) for shown, name in names.items()}
    scores += [own[name].assign(model=shown) for shown, name in names.items()]
    return [*entries, *ours.values()], scores, teams, ours


def _of_target(rows: pd.DataFrame, target: str | None) -> pd.DataFrame:
    return rows if target is None else rows[rows["target"] == target]


def _score_team(contest: Contest, entry: pd.DataFrame, truth: pd.DataFrame) -> pd.DataFrame:
    """On a hub, no one can mend another team's file, so the cells that it repeats are left out."""
    try:
        return contest.score(entry, truth)
    except RepeatedCell:
        if not contest.is_ongoing:
            raise
    category = entry["output_type_id"].where(entry["quantile"].isna())
    repeated = entry.assign(category=category).duplicated([*CELL, "quantile", "category"], keep=False)
    for (model, origin), rows in entry[repeated].groupby(["model", "origin"]):
        file = f"{contest.date_of_round(origin).date()}-{model}"
        log.warning("%s: left out %s that it forecasts twice.", file, counted(rows.groupby(CELL).ngroups, "cell"))
    return contest.score(entry[~repeated], truth)


def _other_names(contest: Contest, ours: dict[str, pd.DataFrame], teams: list[pd.DataFrame]) -> set[str]:
    """A hub's clone holds the team's own files too: under the entry's name, the team's id, or with the same scores."""
    names = {*ours, *(folder.name for name in ours if (folder := contest.own_entry(name_in_run(name))))}
    for own in ours.values() if teams else ():
        losses = by_cell(pd.concat([own.assign(model=OURS), *teams]).reindex(columns=["model", *CELL, "wis"]), "wis")
        gaps = losses.sub(losses.get(OURS, np.nan), axis=0).abs().max()
        names |= set(gaps.index[gaps == 0])
    return names


def _references(
    contest: Contest, weekly: set[str], known: set[str], scores: list[pd.DataFrame], teams: set[str]
) -> References:
    """The boards. Where each target has its own, those that real teams entered, with the weekly targets first."""
    entrants = defaultdict(set)
    for part in scores:
        for model, target in part[["model", "target"]].drop_duplicates().to_numpy():
            entrants[target if contest.by_target else None].add(model)
    targets = known if contest.settings.target else {target for target in entrants if entrants[target] & teams}
    if not targets & weekly:
        targets |= weekly & known & (set(entrants) or weekly)
    boards = sorted(targets, key=lambda name: (name not in weekly, name)) if contest.by_target else [None]
    return {key: (contest.metric(key), contest.reference(key, entrants[key]) or "baseline") for key in boards}


def _tell_of_gaps(contest: Contest, scores: pd.DataFrame, ours: Collection[str], references: References) -> None:
    """A misspelt region or a missing level would otherwise just shrink an entry's share of the cells."""
    for name in ours:
        gaps = []
        for target, (metric, baseline) in references.items():
            losses = by_cell(_of_target(scores[scores["model"].isin([name, baseline])], target), metric)
            is_scored = losses.reindex(columns=[name, baseline]).notna().to_numpy()
            if is_scored[:, 0].any():
                gaps.append(losses.index[is_scored[:, 1] & ~is_scored[:, 0]].to_frame())
        if not gaps:
            raise UserError(
                f"'{name}' forecasts none of the cells that {contest.name} scores in these rounds. "
                f"Check its origins, regions and targets, and that it has the levels {some(contest.levels, 30)}."
            )
        if count := len(lacking := pd.concat(gaps)):
            log.warning("'%s' lacks %s, such as %s.", name, counted(count, "scored cell"), named_tasks(lacking[:1]))


def _board(
    contest: Contest,
    scores: pd.DataFrame,
    target: str | None,
    metric: str,
    baseline: str,
    ours: Collection[str],
    unplaced: list[str],
) -> pd.DataFrame:
    scores, dataset = _of_target(scores, target), contest.dataset
    proportions = [name for name in dataset.targets() if metric == "wis" and dataset.spec(name).upper <= 1]
    if proportions and scores["target"].isin(proportions).all():
        # For a proportion, log(1 + x) is all but x, and a second ranking would only repeat the first.
        scores = scores.assign(wis_log=scores["wis"])
    board = standings(scores, metric, baseline, unplaced)
    board["ours"] = board["model"].isin(list(ours))
    board["note"] = np.where(board["relative"].isna(), "too few cells to rank", "")
    placed = board[board["place"].notna()]
    for rival in placed.loc[~placed["ours"], "model"][:1]:
        gaps = {row: gap_to_rival(scores, metric, name, rival) for row, name in placed.query("ours")["model"].items()}
        board = board.join(pd.DataFrame.from_dict(gaps, "index"))
    if target is not None:
        board.insert(0, "target", target)
    return among_published(board, contest) if contest.published_scores() else board


def among_published(board: pd.DataFrame, contest: Contest) -> pd.DataFrame:
    """Adds the real teams' final scores to a board, and gives out places by score."""
    metric, published = contest.metric(), contest.published_scores()
    names = [f"published entry {place}" for place in range(1, len(published) + 1)]
    teams = pd.DataFrame({"model": names, "place": 0, metric: published, "ours": False, "note": ""})
    if len(board):
        teams["relative"] = teams[metric] * (board["relative"] / board[metric]).dropna().iloc[0]
        board.loc[board["ours"], "note"] = "approximate: truth was revised after scoring"
    board = pd.concat([board, teams], ignore_index=True).sort_values(metric, kind="stable", ignore_index=True)
    return board.assign(place=board[metric].where(board["place"].notna()).rank(method="min").astype("Int64"))
