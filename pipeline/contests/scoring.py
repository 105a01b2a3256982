"""How a contest judges entries: its metric, what came true, and the real teams."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Generic, TypeVar

import pandas as pd

from pipeline.evaluation.history import Histories
from pipeline.evaluation.scores import score_cells
from pipeline.forecasting.question import Question

if TYPE_CHECKING:
    from pipeline.contests.base import Contest

Judged = TypeVar("Judged", bound="Contest")


class Scoring(ABC, Generic[Judged]):
    by_target = False
    """Scores in different units cannot be averaged, and then each target has its own leaderboard."""

    def __init__(self, contest: Judged) -> None:
        self.contest, self.rules = contest, contest.rules

    @property
    def first_horizon(self) -> int:
        """The number that the contest gives to one step ahead."""
        return 1

    @abstractmethod
    def metric(self, target: str | None = None) -> str: ...

    @property
    @abstractmethod
    def levels(self) -> tuple[float, ...]: ...

    def questions(self, rounds: list[Question]) -> list[Question]:
        """The rounds, set to work out whatever is scored besides quantiles."""
        return rounds

    @property
    def has_truth(self) -> bool:
        return True

    @abstractmethod
    def truth(self, rounds: list[Question]) -> pd.DataFrame:
        """What came true in the cells that count, in the shape that `score_cells` takes."""

    def scored(self, cells: pd.DataFrame) -> pd.DataFrame:
        """Those that count."""
        keep = cells["region"].isin([region for region in cells["region"].unique() if self._scores_region(region)])
        if self.rules.scored_targets is not None:
            keep &= cells["target"].isin(self.contest.dataset.targets(self.rules.scored_targets))
        return cells[keep].reset_index(drop=True)

    def _scores_region(self, region: str) -> bool:
        return self.rules.scored_regions is None or bool(self.rules.scored_regions.search(region))

    @cached_property
    def past(self) -> Histories:
        return Histories(self.contest.dataset)

    def score(self, entry: pd.DataFrame, truth: pd.DataFrame) -> pd.DataFrame:
        return score_cells(entry, truth, self.levels, self.metric(), self.past)

    @abstractmethod
    def rivals(self, rounds: list[Question]) -> list[pd.DataFrame]:
        """The real teams' forecast tables."""

    def published_scores(self) -> list[float]:
        """The real teams' final scores, where their forecasts are not to be had."""
        return []

    def why_unplaced(self, entry: pd.DataFrame) -> str:
        """Why one model's entry cannot fairly be placed among the teams'. Empty if it can."""
        return ""

    def references(self, target: str, teams: Collection[str]) -> list[str]:
        """The entries that a target's scores may be relative to, best first. Failing those, our own baseline is."""
        return [self.rules.baseline] if self.rules.baseline else []

    def own_entry(self, model: str) -> Path | None:
        """Where the contest holds what the team has already handed in for that model."""
        return None
