"""Searches a model's settings, and tests the best on splits that the search never saw."""

import math
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from pipeline.api.inputs import Inputs
from pipeline.api.options import Day, FilePath, Metric, takes
from pipeline.data.dataset import Data
from pipeline.evaluation.splits import splits_of
from pipeline.evaluation.tuning.files import Storage, checked_storage
from pipeline.evaluation.tuning.search import BasePruner, BaseSampler, Callback, Search
from pipeline.evaluation.tuning.space import Ranges
from pipeline.evaluation.tuning.tuner import divided, run_tuning, split_counts
from pipeline.messages import UserError
from pipeline.settings import FORECASTING, READING

DEFAULT_TRIALS = 30


@takes(FORECASTING, READING, "round", "scheduler")
def tune(
    data: Data,
    trials: int | None = None,
    out: FilePath | None = None,
    *,
    space: Ranges | None = None,
    horizon: int | None = None,
    minutes: float | None = None,
    start: Day = None,
    end: Day = None,
    splits: int | None = None,
    held_out: int | None = None,
    metric: Metric = None,
    storage: Storage = None,
    sampler: BaseSampler | None = None,
    pruner: BasePruner | None = None,
    callbacks: Sequence[Callback] = (),
    **options: Any,
) -> pd.DataFrame:
    """Held-out scores of the tuned model, the untuned one, the default and the baseline.

    `space` gives your own ranges, such as `{"alpha": (0.01, 10, "log")}`, for the model's settings, its regressor's
    parameters or its attributes. `model` may also be a function that makes a model from those parameters.

    The frame's `attrs` hold the `verdict` in words, the chosen `model` and `settings`, and a record of the `trials`.
    The study is kept in `storage`, a file or a database URL: by default beside `out`, or else in memory.
    `sampler`, `pruner` and `callbacks` are Optuna's.
    """
    if (trials is not None and trials < 1) or (minutes is not None and not 0 < minutes < math.inf):
        raise UserError("--trials and --minutes must be above zero.")
    budget = (trials, time.time() + 60 * minutes) if minutes else (trials or DEFAULT_TRIALS, math.inf)
    inputs, config = Inputs.read(tune, data, options), Path(out) if out else None
    one_round = inputs.has_contest and inputs.contest.has_one_round
    splits, held_out, origins = split_counts(inputs.dataset, one_round, splits, held_out)
    storage = checked_storage(config, storage, inputs.files)
    plan = inputs.plan_backtest(horizon, start, end, origins, metric)
    both = divided(splits_of(plan, inputs.settings, splits + held_out), splits, held_out)
    # A template is handed in whole, so its config cannot keep the target that narrowed the search.
    settings = inputs.settings.model_copy(update={"target": []}) if one_round else inputs.settings
    return run_tuning(settings, space, *both, Search(*budget, sampler, pruner, callbacks), storage, config)
