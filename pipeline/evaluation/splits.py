"""A backtest's rounds as splits. Each gives one loss for a model, which tuning and feature stability compare."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from pipeline.data.panel import Panel
from pipeline.evaluation.backtest import Plan
from pipeline.evaluation.scores import QUANTILE_METRICS, Histories, as_scored, ranked_on, score_cells, summarise
from pipeline.forecasting.driver import Models, forecast_round
from pipeline.forecasting.question import Question
from pipeline.forecasting.tables import observed
from pipeline.messages import UserError, counted
from pipeline.models import Model
from pipeline.parallel import in_parallel
from pipeline.settings import Settings


@dataclass(frozen=True)
class Split(Plan):
    """A plan of one round."""

    @property
    def asked(self) -> Question:
        return self.rounds[0]

    @property
    def day(self) -> str:
        return str(self.asked.origin.date())

    @cached_property
    def panel(self) -> Panel:
        return Panel.as_of(self.dataset, self.asked.origin)

    def __getstate__(self) -> dict[str, Any]:
        """A worker cuts its own panel, since the splits that it is sent share one dataset."""
        return {name: value for name, value in vars(self).items() if name != "panel"}

    def loss(self, model: Model) -> float:
        """The loss that a leaderboard ranks on."""
        return float(summarise(self.scored_cells(model), ranked_on(self.metric), ["model"]).iloc[0])

    def scored_cells(self, model: Model) -> pd.DataFrame:
        return score_cells(self.forecast(model), self.truth, self.levels, self.metric, Histories(self.dataset))

    def forecast(self, model: Model) -> pd.DataFrame:
        asked = replace(self.asked, targets=tuple(self.truth["target"].unique()))
        (asked,) = as_scored([asked], self.metric)
        models = Models({model.name: model}, model.settings, with_baseline=False)
        return forecast_round(self.panel, asked, models)["forecasts"]


def splits_of(plan: Plan, settings: Settings, most: int | None = None) -> list[Split]:
    """The rounds that have truth for a series which had begun. Of more than `most`, that many, evenly spaced."""
    if settings.future_covariates == "observed":
        raise UserError("Settings cannot be judged on the covariates that came true. Drop --future-covariates.")
    truths = dict(list(plan.truth.groupby("origin")))
    rounds = [asked for asked in plan.rounds if asked.origin in truths]
    if most and len(rounds) > most:
        rounds = [rounds[at] for at in np.linspace(len(rounds) - 1, 0, most).round().astype(int)[::-1]]
    splits, levels = [], plan.levels if plan.metric in QUANTILE_METRICS else (0.5,)
    for asked in rounds:
        begun = plan.dataset.archive.known_on(asked.origin).rows[["region", "target"]].drop_duplicates().astype(str)
        if len(cells := truths[asked.origin].merge(begun)):
            splits.append(Split(plan.dataset, [asked], cells, plan.metric, levels))
    if not splits:
        raise UserError("No scored region has data both before and after these origins. Check --from and --to.")
    return splits


def as_known_to(panel: Panel, splits: Sequence[Split]) -> list[Split]:
    """Scored against the values that the panel holds: no later date, and no later revision."""
    known = observed(panel, panel.targets).rename(columns={"value": "truth"})
    cut = (replace(split, truth=split.truth.drop(columns="truth").merge(known)) for split in splits)
    return [split for split in cut if len(split.truth)]


def overlap(splits: Sequence[Split]) -> float:
    """How many splits score a date, on average. Splits that share dates are not separate pieces of evidence."""
    dates = [date for split in splits for date in split.truth["date"].unique()]
    return len(dates) / len(set(dates))


def described(splits: Sequence[Split]) -> str:
    days = dict.fromkeys([splits[0].day, splits[-1].day])
    return f"{counted(len(splits), 'split')}, {' to '.join(days)}"


def scorer(splits: Sequence[Split]) -> Callable[[tuple[Model, int]], float]:
    """Of a model and a split's position. A worker that holds it cuts each panel, and builds its features, only once."""
    return lambda job: splits[job[1]].loss(job[0])


def score_table(models: Mapping[str, Model], splits: Sequence[Split], settings: Settings, label: str) -> pd.DataFrame:
    """Models by splits."""
    jobs = list(product(models.values(), range(len(splits))))
    scores = np.reshape(list(in_parallel(scorer(splits), jobs, len(jobs), settings, label)), (len(models), -1))
    return pd.DataFrame(scores, list(models), [split.day for split in splits])
