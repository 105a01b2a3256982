"""Asks which features a booster needs: over many weeks, and for one forecast."""

from typing import Any

import pandas as pd

from pipeline.api.arguments import Day, check_metric, checked_horizon, data_or_contest, day_of
from pipeline.api.backtest import plan_backtest
from pipeline.contests.base import Contest
from pipeline.data.dataset import Data, Dataset
from pipeline.data.panel import Panel
from pipeline.evaluation.backtest import DEFAULT_SPLITS
from pipeline.evaluation.contributions import explained
from pipeline.evaluation.ranking import ranked_on
from pipeline.evaluation.stability import judged, weekly_gains
from pipeline.evaluation.tuning.objective import Split, scorable_splits
from pipeline.evaluation.tuning.space import LEARNERS
from pipeline.messages import UserError, counted, log, suggestion
from pipeline.models import Task, make_model
from pipeline.models.booster import Booster
from pipeline.settings import Config, Metric, Settings, load_settings


def stability(
    data: Data,
    horizon: int | None = None,
    start: Day = None,
    end: Day = None,
    *,
    splits: int | None = None,
    metric: Metric | None = None,
    config: Config = None,
    **options: Any,
) -> pd.DataFrame:
    """A row for each feature group: a verdict, its mean gain, and its gain at each origin.

    A gain of 0.03 means that the loss was 3% lower with the group than without it.
    """
    settings = load_settings(config, **options)
    model = _one_booster(settings)
    if splits is not None and splits < 2:
        raise UserError("--splits: give 2 or more. One week says nothing of stability.")
    dataset, contest = data_or_contest(data, settings)
    weeks = planned_splits(dataset, contest, settings, horizon, start, end, splits or DEFAULT_SPLITS, metric)
    log.info("Gains in %s for %s, over %s.", ranked_on(weeks[0].metric), model.name, counted(len(weeks), "split"))
    return judged(weekly_gains(model, weeks, settings))


def contributions(
    data: Data, region: str, horizon: int | None = None, as_of: Day = None, *, config: Config = None, **options: Any
) -> pd.DataFrame:
    """`target, feature, value, contribution` for one region's forecast, `horizon` steps ahead.

    A target's contributions add up to the learner's prediction, on the scale of `booster.target`.
    """
    settings = load_settings(config, **options)
    model = _one_booster(settings)
    dataset, contest = data_or_contest(data, settings)
    steps = checked_horizon(contest.rounds()[-1].horizon if contest and horizon is None else horizon)
    panel = Panel.as_of(dataset, day_of(as_of, "--as-of"))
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


def planned_splits(
    dataset: Dataset,
    contest: Contest | None,
    settings: Settings,
    horizon: int | None,
    start: Day,
    end: Day,
    count: int,
    metric: Metric | None,
) -> list[Split]:
    """A backtest's splits, to be scored one at a time."""
    check_metric(metric)
    if settings.future_covariates == "observed":
        raise UserError("Settings cannot be judged on the covariates that came true. Drop --future-covariates.")
    plan = plan_backtest(dataset, contest, settings, horizon, day_of(start, "--from"), day_of(end, "--to"), count)
    if not (splits := scorable_splits(dataset, plan.rounds, plan.truth, metric or plan.metric, plan.levels)):
        raise UserError("No scored region has data both before and after these origins. Check --from and --to.")
    return splits


def _one_booster(settings: Settings) -> Booster:
    """The default model's features are fixed, so LightGBM stands in for it."""
    choices = LEARNERS[:1] if settings.model == Settings().model else settings.model
    if len(choices) > 1 or not isinstance(model := make_model(choices[0], settings), Booster):
        raise UserError(f"--model: give one model that learns from features: {', '.join(LEARNERS)}.")
    return model
