"""Ranks our entries among a contest's real teams."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from pipeline.contests.base import Contest
from pipeline.contests.faults import named_tasks
from pipeline.evaluation.quantiles import CELL, RepeatedCell, positions
from pipeline.evaluation.ranking import breakdown, by_cell, gap_to_rival, standings
from pipeline.forecasting.question import Question
from pipeline.forecasting.tables import COLUMNS, Tables, conditional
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


class Ranking:
    """Places our entries among the teams that entered some rounds. It fails at once if those have no truth."""

    def __init__(self, contest: Contest, rounds: list[Question]) -> None:
        self.contest, self.rounds, self.truth = contest, rounds, contest.truth(rounds)
        self.weekly = {target for asked in rounds for target in asked.targets}
        self._cells = self.truth.astype({"region": "category", "target": "category"})

    @cached_property
    def team_scores(self) -> list[pd.DataFrame]:
        return [self._score_teams(entry) for entry in self.contest.rivals(self.rounds)]

    def board(
        self, forecasts: pd.DataFrame | None, caveats: dict[str, str], our_baseline: Callable[[], pd.DataFrame]
    ) -> Board:
        """The `forecasts` are ours, with `caveats` by model. `our_baseline` is called only if a board has no other."""
        contest, entries = self.contest, self.contest.rivals(self.rounds)
        teams, ours, scores = self._entrants(forecasts)
        if (stated := contest.rules.baseline) and teams and stated not in {*teams, *ours}:
            raise UserError(f"contest.toml: no entry is named '{stated}'. {suggestion(stated, teams)}")
        barred = {name: why for name, entry in ours.items() if (why := contest.why_unplaced(entry))}
        unplaced, references = [*conditional([*ours, *teams]), *barred], self._references(scores, teams)
        if lacking := [target for target, (_, name) in references.items() if name not in {*teams, *ours}]:
            entries = [*entries, our_baseline()]
            cells = pd.concat(_of_target(self._cells, target) for target in lacking)
            scores = _joined([scores, contest.score(entries[-1], cells)])
            unplaced.append("baseline")
        for name in ours:
            self._tell_of_gaps(name, scores, references)

        boards, shown = [], set[str]()
        for target, (metric, baseline) in references.items():
            board = self._standings(_of_target(scores, target), metric, baseline, ours, unplaced)
            boards.append(board if target is None else board.assign(target=target)[["target", *board]])
            placed = board.loc[board["place"].notna() & board["model"].isin(teams - {baseline}), "model"]
            shown |= {baseline, *placed[:1]}
        table = pd.concat(boards, ignore_index=True)
        if "rps" in table:
            table.insert(table.columns.get_loc("relative"), "rps", table.pop("rps"))
        table["note"] = [
            "; ".join(filter(None, [barred.get(row.model, row.note), row.ours and caveats.get(name_in_run(row.model))]))
            for row in table.itertuples()
        ]
        rivals = [entry[entry["model"].isin(shown - ours.keys())] for entry in entries]
        rivals += [ours[name] for name in ours if name in shown]
        rows = _joined([part[part["target"].isin(self.weekly) & part["quantile"].notna()][COLUMNS] for part in rivals])
        return Board({"standings": table, "scores": scores, "truth": self.truth, "rivals": rows}, references)

    def _score_teams(self, entry: pd.DataFrame) -> pd.DataFrame:
        """On a hub, no one can mend another team's file, so the cells that it repeats are left out."""
        try:
            return self.contest.score(entry, self._cells)
        except RepeatedCell:
            if not self.contest.is_hub:
                raise
        category = entry["output_type_id"].where(entry["quantile"].isna())
        repeated = entry.assign(category=category).duplicated(["model", *CELL, "quantile", "category"], keep=False)
        for (model, origin), rows in entry[repeated].groupby(["model", "origin"]):
            file = f"{self.contest.date_of_round(origin).date()}-{model}"
            log.warning("%s: left out %s that it forecasts twice.", file, counted(rows.groupby(CELL).ngroups, "cell"))
        return self.contest.score(entry[~repeated], self._cells)

    def _entrants(self, forecasts: pd.DataFrame | None) -> tuple[set[str], dict[str, pd.DataFrame], pd.DataFrame]:
        """The teams' names, our entries by the names that the board shows, and the scores of all."""
        contest, ours, own_scores = self.contest, {}, []
        teams = {name for entry in contest.rivals(self.rounds) for name in entry["model"].unique()}
        by_model = () if forecasts is None else contest.dataset.join_groups(forecasts).groupby("model", sort=False)
        for model, rows in by_model:
            name = DEFAULT_ON_A_HUB if contest.is_hub and model == DEFAULT_MODEL else model
            name += OURS * (name in teams and not contest.is_hub)
            ours[name] = rows.assign(model=name)
            own_scores.append(contest.score(ours[name], self._cells))
            if contest.is_hub:
                # A clone holds the team's own files too: under the entry's name, the team's id, or scored alike.
                folder = contest.own_entry(model)
                teams -= {name, folder and folder.name, *_scored_alike(own_scores[-1], self.team_scores)}
        theirs = [part[part["model"].isin(teams)] for part in self.team_scores]
        return teams, ours, _joined([*theirs, *own_scores])

    def _references(self, scores: pd.DataFrame, teams: set[str]) -> References:
        """The boards. Where each target has its own, those that real teams entered, with the weekly targets first."""
        contest, weekly, known, entrants = self.contest, self.weekly, set(self._cells["target"]), defaultdict(set)
        for model, target in scores[["model", "target"]].drop_duplicates().to_numpy():
            entrants[target if contest.is_hub else None].add(model)
        targets = known if contest.settings.target else {target for target in entrants if entrants[target] & teams}
        if not targets & weekly:
            targets |= weekly & known & (set(entrants) or weekly)
        boards = sorted(targets, key=lambda name: (name not in weekly, name)) if contest.is_hub else [None]
        return {key: (contest.metric(key), contest.reference(key, entrants[key]) or "baseline") for key in boards}

    def _tell_of_gaps(self, name: str, scores: pd.DataFrame, references: References) -> None:
        """A misspelt region or a missing level would otherwise just shrink an entry's share of the cells."""
        gaps, contest = [], self.contest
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

    def _standings(
        self, scores: pd.DataFrame, metric: str, baseline: str, ours: Collection[str], unplaced: list[str]
    ) -> pd.DataFrame:
        dataset = self.contest.dataset
        proportions = [name for name in dataset.targets() if metric == "wis" and dataset.spec(name).upper <= 1]
        if proportions and scores["target"].isin(proportions).all():
            # For a proportion, log(1 + x) is all but x, and a second ranking would only repeat the first.
            scores = scores.assign(wis_log=scores["wis"])
        board = standings(scores, metric, baseline, unplaced)
        board["ours"] = board["model"].isin(list(ours))
        board["note"] = np.where(board["relative"].isna(), "too few cells to rank", "")
        placed = board[board["place"].notna()].groupby("ours")["model"]
        if placed.ngroups == 2:
            rival, own = placed.first()[False], placed.get_group(True)
            board = board.join(pd.DataFrame([gap_to_rival(scores, metric, name, rival) for name in own], own.index))
        return among_published(board, self.contest) if self.contest.published_scores() else board


def _of_target(rows: pd.DataFrame, target: str | None) -> pd.DataFrame:
    return rows if target is None else rows[rows["target"] == target]


def _joined(parts: list[pd.DataFrame]) -> pd.DataFrame:
    """With names as categories. Those of different parts would otherwise be joined as text, which is slow."""
    keys = ["model", "region", "target"]
    types = {key: pd.CategoricalDtype(sorted({name for part in parts for name in part[key].unique()})) for key in keys}
    return pd.concat([part.astype(types) for part in parts] or [pd.DataFrame(columns=keys)], ignore_index=True)


def _scored_alike(own: pd.DataFrame, teams: list[pd.DataFrame]) -> Iterator[str]:
    for scores in (scores for scores in teams if "wis" in scores and "wis" in own):
        ours = np.append(own["wis"], np.nan)[positions(scores, own)]
        gaps = (scores["wis"] - ours).abs().groupby(scores["model"]).max()
        yield from gaps.index[gaps == 0]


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
