"""Searches a space with Optuna, a batch of trials at a time.

A batch depends only on the seed and the batches before it, and a trial is stored only once it is over. So
neither the number of workers nor the order in which they finish changes anything, and a killed search goes on
as if it had never stopped.
"""

import time
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import Any

import numpy as np
import optuna
from optuna.trial import FrozenTrial, TrialState, create_trial
from scipy.stats import gmean

from pipeline.evaluation.tuning.objective import Split
from pipeline.evaluation.tuning.space import Parameters, Space, cost_of
from pipeline.messages import counted, log
from pipeline.models import make_model
from pipeline.parallel import in_parallel

BATCH = 8
SPLITS_BEFORE_PRUNING = 2
SMALLEST_SCORE = 1e-9


@dataclass(frozen=True)
class Budget:
    trials: float
    """Counting those already in the study."""
    deadline: float


def search(study: optuna.Study, space: Space, splits: list[Split], budget: Budget) -> list[FrozenTrial]:
    """Adds trials to the study until the budget is spent, and returns them all in order."""
    done = _finished(study)
    if done:
        log.info("Resuming after %s.", counted(len(done), "finished trial"))
    for first in count(0, BATCH):
        if first >= budget.trials or (0 in done and time.time() > budget.deadline):
            break
        wanted = [index for index in range(first, first + BATCH) if index < budget.trials and index not in done]
        if not wanted:
            continue
        earlier = [trial for index, trial in done.items() if index < first]
        proposals = _proposals(space, earlier, first)
        work = partial(_try, space=space, splits=splits, bars=_bars(earlier, len(splits)), deadline=budget.deadline)
        # Slowest first, so that no worker is left alone with a long trial at the end of the batch.
        jobs = sorted(((index, proposals[index - first]) for index in wanted), key=lambda job: -cost_of(job[1]))
        for trial in filter(None, in_parallel(work, jobs, len(jobs), space.start, "Searching")):
            study.add_trial(trial)
            _tell(trial)
        done = _finished(study)
    return list(done.values())


def best_of(trials: list[FrozenTrial]) -> FrozenTrial:
    """Of equals the first, so that an untuned booster wins a tie."""
    return min((trial for trial in trials if trial.state == TrialState.COMPLETE), key=lambda trial: trial.values)


def record_of(trial: FrozenTrial) -> dict[str, Any]:
    outcome = {"state": trial.state.name.lower(), "splits": len(trial.intermediate_values), "score": trial.value}
    return {"trial": trial.user_attrs["index"] + 1, **outcome, **trial.params}


def _finished(study: optuna.Study) -> dict[int, FrozenTrial]:
    ours = {trial.user_attrs["index"]: trial for trial in study.trials if "index" in trial.user_attrs}
    return dict(sorted(ours.items()))


def _proposals(space: Space, earlier: list[FrozenTrial], first: int) -> list[Parameters]:
    """The untuned boosters open the search, as the marks to beat."""
    sampler = optuna.samplers.TPESampler(seed=space.start.seed + first, n_startup_trials=BATCH)
    scratch = optuna.create_study(sampler=sampler)
    scratch.add_trials(earlier)
    for learner in space.learners[first:]:
        scratch.enqueue_trial(space.untuned(learner))
    return [scratch.ask(space.distributions).params for _ in range(BATCH)]


def _bars(earlier: list[FrozenTrial], steps: int) -> list[float]:
    """After each split, the mean score above which a trial is dropped: the median of those that went the distance."""
    whole = [trial.intermediate_values for trial in earlier if trial.state == TrialState.COMPLETE]
    judged = range(SPLITS_BEFORE_PRUNING - 1, steps - 1) if whole else ()
    return [float(np.median([means[step] for means in whole])) if step in judged else np.inf for step in range(steps)]


def _try(
    job: tuple[int, Parameters], space: Space, splits: list[Split], bars: list[float], deadline: float
) -> FrozenTrial | None:
    """None if time ran out. The first trial always finishes, so that there is a result."""
    index, parameters = job
    model = make_model(parameters["model"], space.settings(parameters))
    scores, means = [], {}
    # Newest first: those splits are most like the forecast to come.
    for step, split in enumerate(reversed(splits)):
        if index and time.time() > deadline:
            return None
        scores.append(split.score(model))
        means[step] = _typical(scores)
        if means[step] > bars[step]:
            break
    return create_trial(
        state=TrialState.COMPLETE if len(scores) == len(splits) else TrialState.PRUNED,
        value=means[step],
        params=parameters,
        distributions=space.distributions,
        intermediate_values=means,
        user_attrs={"index": index},
    )


def _typical(scores: list[float]) -> float:
    """The geometric mean, so that a week of large errors counts for no more than a calm one."""
    return float(gmean(np.maximum(scores, SMALLEST_SCORE)))


def _tell(trial: FrozenTrial) -> None:
    pruned = f"pruned after {counted(len(trial.intermediate_values), 'split')}"
    outcome = f"{trial.value:.4g}" if trial.state == TrialState.COMPLETE else pruned
    log.info("Trial %d, %s: %s.", trial.user_attrs["index"] + 1, trial.params["model"], outcome)
