"""Asks which features a booster needs: over many weeks, and for one forecast."""

from typing import Unpack

import pandas as pd

from pipeline.api.inputs import Inputs
from pipeline.api.options import Day, ModelOptions, check_horizon, parse_day, with_keywords
from pipeline.data.dataset import Data
from pipeline.data.panel import Panel
from pipeline.evaluation.backtest import DEFAULT_SPLITS
from pipeline.evaluation.contributions import explained
from pipeline.evaluation.ranking import ranked_on
from pipeline.evaluation.stability import judged, weekly_gains
from pipeline.evaluation.tuning.space import LEARNERS
from pipeline.messages import UserError, counted, log, suggestion
from pipeline.models import Task, make_model
from pipeline.models.booster import Booster
from pipeline.settings import Settings


class StabilityOptions(ModelOptions, total=False):
    scheduler: str | None


@with_keywords
def stability(
    data: Data,
    horizon: int | None = None,
    start: Day = None,
    end: Day = None,
    *,
    splits: int | None = None,
    metric: str | None = None,
    **options: Unpack[StabilityOptions],
) -> pd.DataFrame:
    """A row for each feature group: a verdict, its mean gain, and its gain at each origin.

    A gain of 0.03 means that the loss was 3% lower with the group than without it.
    """
    inputs = Inputs.read(stability, data, options)
    settings = inputs.settings
    model = _one_booster(settings)
    if splits is not None and splits < 2:
        raise UserError("--splits: give 2 or more. One week says nothing of stability.")
    weeks = inputs.plan_splits(horizon, start, end, splits or DEFAULT_SPLITS, metric)
    log.info("Gains in %s for %s, over %s.", ranked_on(weeks[0].metric), model.name, counted(len(weeks), "split"))
    return judged(weekly_gains(model, weeks, settings))


@with_keywords
def contributions(
    data: Data, region: str, horizon: int | None = None, as_of: Day = None, **options: Unpack[ModelOptions]
) -> pd.DataFrame:
    """`target, feature, value, contribution` for one region's forecast, `horizon` steps ahead.

    A target's contributions add up to the learner's prediction, on the scale of `booster.target`.
    """
    inputs = Inputs.read(contributions, data, options)
    settings, dataset = inputs.settings, inputs.dataset
    model = _one_booster(settings)
    steps = check_horizon(inputs.contest.rounds()[-1].horizon if inputs.has_contest and horizon is None else horizon)
    panel = Panel.as_of(dataset, parse_day(as_of, "--as-of"))
    if region not in panel.regions:
        raise UserError(f"--region: no '{region}' by {panel.origin.date()}. {suggestion(region, panel.regions)}")
    tables = {}
    for target in dataset.targets(settings.target):
        if region in (seen := panel.on(target)).regions:
            tables[target] = explained(model, seen, Task(target, steps + seen.steps_missed, (0.5,)), region)
    if not tables:
        raise UserError(f"{region} has no values of {', '.join(settings.target)} by {panel.origin.date()}.")
    chosen = model.settings.booster
    step = f"step {steps}" if chosen.strategy == "direct" else "the first step, on which the others build"
    log.info("Contributions to %s's %s for %s, at %s.", model.name, chosen.target, region, step)
    return pd.concat(tables, names=["target"]).reset_index("target").reset_index(drop=True)


def _one_booster(settings: Settings) -> Booster:
    """The default model's features are fixed, so LightGBM stands in for it."""
    choices = LEARNERS[:1] if settings.model == Settings().model else settings.model
    if len(choices) > 1 or not isinstance(model := make_model(choices[0], settings), Booster):
        raise UserError(f"--model: give one model that learns from features: {', '.join(LEARNERS)}.")
    return model
