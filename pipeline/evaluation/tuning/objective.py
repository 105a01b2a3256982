"""One number for one model on one split: what tuning and feature stability compare."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from pipeline.data.dataset import Dataset
from pipeline.data.panel import Panel
from pipeline.evaluation.ranking import ranked_on, summarise
from pipeline.evaluation.scores import QUANTILE_METRICS, score_cells
from pipeline.forecasting.driver import Round, observed
from pipeline.forecasting.target import forecast_target
from pipeline.models import Model
from pipeline.models.booster import Booster
from pipeline.parallel import in_parallel
from pipeline.settings import Settings


@dataclass(frozen=True)
class Split:
    dataset: Dataset
    asked: Round
    truth: pd.DataFrame
    metric: str
    levels: tuple[float, ...]
    """The levels that are scored."""

    @property
    def day(self) -> str:
        return str(self.asked.origin.date())

    def as_scored_by(self, panel: Panel) -> "Split":
        """Against the values that the panel holds: no later date, and no later revision."""
        known = observed(panel, panel.targets).rename(columns={"value": "truth"})
        return replace(self, truth=self.truth.drop(columns="truth").merge(known))

    def score(self, model: Model) -> float:
        """The loss that a leaderboard ranks on."""
        return float(summarise(self.scored_cells(model), ranked_on(self.metric), ["model"]).iloc[0])

    def scored_cells(self, model: Model) -> pd.DataFrame:
        levels, scored = self.asked.levels, self.levels
        if self.metric not in QUANTILE_METRICS:
            levels = scored = (0.5,)
            if isinstance(model, Booster):
                # A booster forecasts past weeks again only to size its intervals.
                model = copy(model)
                model.past_origins = 0
        panel = Panel.as_of(self.dataset, self.asked.origin)
        tables = [
            forecast_target(model, panel, target, self.asked.horizon, levels, threads=1).table(model.name)
            for target in self.truth["target"].unique()
        ]
        return score_cells(pd.concat(tables), self.truth, scored)


def scorable_splits(
    dataset: Dataset, rounds: Sequence[Round], truth: pd.DataFrame, metric: str, levels: tuple[float, ...]
) -> list[Split]:
    """A split for each round that has truth for a series which had begun by its origin."""
    splits = []
    for asked in rounds:
        begun = dataset.archive.known_on(asked.origin).rows[["region", "target"]].drop_duplicates().astype(str)
        cells = truth[truth["origin"] == asked.origin].merge(begun)
        if len(cells):
            splits.append(Split(dataset, asked, cells, metric, levels))
    return splits


def with_booster(settings: Settings, **changes: Any) -> Settings:
    return settings.model_copy(update={"booster": settings.booster.model_copy(update=changes)})


def score_table(models: Mapping[str, Model], splits: Sequence[Split], settings: Settings, label: str) -> pd.DataFrame:
    """Models by splits."""
    jobs = [(name, model, split) for split in splits for name, model in models.items()]
    scores = dict(in_parallel(_scored, jobs, len(jobs), settings, label))
    return pd.DataFrame({split.day: {name: scores[name, split.day] for name in models} for split in splits})


def _scored(job: tuple[str, Model, Split]) -> tuple[tuple[str, str], float]:
    name, model, split = job
    return (name, split.day), split.score(model)
