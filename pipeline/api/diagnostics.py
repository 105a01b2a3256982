"""Asks what a model's features do for it: over many weeks, and in one forecast."""

from typing import Any

import pandas as pd

from pipeline.api.inputs import Inputs
from pipeline.api.options import Day, Metric, check_horizon, parse_day, takes
from pipeline.data.dataset import Data
from pipeline.evaluation.backtest import DEFAULT_SPLITS
from pipeline.evaluation.diagnostics import contribution_table, featured_model, judged, weekly_gains
from pipeline.evaluation.scores import ranked_on
from pipeline.evaluation.splits import described, splits_of
from pipeline.messages import UserError, log
from pipeline.settings import MODELLING, READING


@takes(MODELLING, READING, "round", "scheduler")
def stability(
    data: Data,
    horizon: int | None = None,
    start: Day = None,
    end: Day = None,
    *,
    splits: int | None = None,
    metric: Metric = None,
    **options: Any,
) -> pd.DataFrame:
    """A row for each feature group: a verdict, its mean gain, and its gain at each origin.

    A gain of 0.03 means that the loss was 3% lower with the group than without it.
    """
    inputs = Inputs.read(stability, data, options)
    model = featured_model(inputs.models)
    if splits is not None and splits < 2:
        raise UserError("--splits: give 2 or more. One week says nothing of stability.")
    weeks = splits_of(inputs.plan_backtest(horizon, start, end, splits or DEFAULT_SPLITS, metric), inputs.settings)
    log.info("Gains in %s for %s, over %s.", ranked_on(weeks[0].metric), model.name, described(weeks))
    return judged(weekly_gains(model, weeks, inputs.settings))


@takes(MODELLING, READING)
def contributions(
    data: Data, region: str | None = None, horizon: int | None = None, as_of: Day = None, **options: Any
) -> pd.DataFrame:
    """`target, part, feature, value, contribution`: where one region's forecast, `horizon` steps ahead, comes from.

    For the default, a target's contributions add up to the log of 1 + its new counts. For a booster they add up to
    its prediction, on the scale of `booster.target`. Without a region they are means over all regions, and
    `importance` is their mean size.
    """
    inputs = Inputs.read(contributions, data, options)
    model, targets = featured_model(inputs.models), inputs.dataset.targets(inputs.settings.target)
    steps = check_horizon(inputs.contest.rounds()[-1].horizon if inputs.has_contest and horizon is None else horizon)
    return contribution_table(model, inputs.panel_at(parse_day(as_of, "--as-of")), targets, steps, region)
