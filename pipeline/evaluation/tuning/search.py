"""Searches a space with Optuna, a batch of trials at a time.

Every trial is set against the untuned model split by split, and its score is its mean loss plus the standard error of
that comparison. So a change leads only if its gain is steady, and a lucky week cannot carry it.

A batch depends only on the seed and the batches before it, and a trial is stored only once it is over. So neither the
number of workers nor the order in which they finish changes anything, and a killed search goes on as if it had never
stopped.
"""

import math
import time
from dataclasses import dataclass
from functools import partial
from itertools import chain, count, pairwise
from typing import Any

import numpy as np
import optuna
from optuna.trial import FrozenTrial, TrialState, create_trial

from pipeline.evaluation.splits import Split, overlap, standard_error
from pipeline.evaluation.tuning.space import Parameters, Space
from pipeline.messages import UserError, counted, log
from pipeline.parallel import in_parallel
from pipeline.settings import Settings

DEFAULT_TRIALS = 30
BATCH = 8
PASSES = 3
"""A trial takes every third split first, and may be pruned once it has had those."""
FEWEST_BEFORE_PRUNING = 2


@dataclass(frozen=True)
class Budget:
    trials: float
    """Counting those already in the study."""
    deadline: float = math.inf

    @classmethod
    def of(cls, trials: int | None, minutes: float | None) -> "Budget":
        if (trials is not None and trials < 1) or (minutes is not None and not 0 < minutes < math.inf):
            raise UserError("--trials and --minutes must be above zero.")
        if minutes is None:
            return cls(trials or DEFAULT_TRIALS)
        return cls(trials or math.inf, time.time() + 60 * minutes)


def search(
    study: optuna.Study, space: Space, splits: list[Split], budget: Budget, settings: Settings
) -> list[FrozenTrial]:
    """Adds trials to the study until the budget is spent, and returns them all in order."""
    if done := _finished(study):
        log.info("Resuming after %s.", counted(len(done), "finished trial"))
    in_order = [split for offset in range(PASSES) for split in splits[::-1][offset::PASSES]]
    # The untuned models are the first batch, since every other trial is measured against the best of them.
    for first, after in pairwise(chain([0], count(len(space.models), BATCH))):
        if first >= budget.trials or (0 in done and time.time() > budget.deadline):
            break
        if not (wanted := [index for index in range(first, after) if index < budget.trials and index not in done]):
            continue
        earlier = [trial for index, trial in done.items() if index < first]
        proposals = _proposals(space, earlier, settings.seed + first) if first else [*map(space.untuned, space.models)]
        mark = _losses(best_of(earlier[: len(space.models)])) if first else None
        work = partial(_try, space=space, splits=in_order, mark=mark, deadline=budget.deadline)
        jobs = [(index, proposals[index - first]) for index in wanted]
        for trial in filter(None, in_parallel(work, jobs, len(jobs), settings, "Searching")):
            study.add_trial(trial)
            pruned = f"pruned after {counted(len(trial.intermediate_values), 'split')}"
            outcome = f"{trial.value:.4g}" if trial.state == TrialState.COMPLETE else pruned
            about = space.described(trial.params) if space.local else trial.params["model"]
            log.info("Trial %d, %s: %s.", trial.user_attrs["index"] + 1, about, outcome)
        done = _finished(study)
    return list(done.values())


def best_of(trials: list[FrozenTrial]) -> FrozenTrial:
    """Of equals the first, so that an untuned model wins a tie."""
    return min((trial for trial in trials if trial.state == TrialState.COMPLETE), key=lambda trial: trial.values)


def record_of(trial: FrozenTrial) -> dict[str, Any]:
    outcome = {"state": trial.state.name.lower(), "splits": len(trial.intermediate_values), "score": trial.value}
    return {"trial": trial.user_attrs["index"] + 1, **outcome, **trial.params}


def _finished(study: optuna.Study) -> dict[int, FrozenTrial]:
    ours = {trial.user_attrs["index"]: trial for trial in study.trials if "index" in trial.user_attrs}
    return dict(sorted(ours.items()))


def _losses(trial: FrozenTrial) -> list[float]:
    return [loss for _, loss in sorted(trial.intermediate_values.items())]


def _proposals(space: Space, earlier: list[FrozenTrial], seed: int) -> list[Parameters]:
    scratch = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed, n_startup_trials=BATCH))
    # The sampler would rank pruned trials by their last split's loss.
    scratch.add_trials(
        create_trial(value=trial.value, params=trial.params, distributions=trial.distributions) for trial in earlier
    )
    sampled = [scratch.ask(space.distributions).params for _ in range(BATCH)]
    if not space.local:
        return sampled
    untuned, best, tried = earlier[0], best_of(earlier).params, [trial.params for trial in earlier]
    # Of two changes to one parameter, the better comes last and so is kept.
    together = dict(untuned.params)
    for trial in sorted(earlier, key=lambda trial: trial.values, reverse=True):
        changes = space.changes(trial.params)
        if len(changes) == 1 and trial.state == TrialState.COMPLETE and trial.values < untuned.values:
            together |= changes
    planned = [together, *(untuned.params | change for change in space.single_changes())]
    planned += [space.moved(untuned.params, together, share) for share in (1.6, 0.6)]
    new = [one for place, one in enumerate(planned) if one not in [*tried, *planned[:place]]]
    return [*new, *(space.moved(best, one, 0.4) for one in sampled)]


def _try(
    job: tuple[int, Parameters], space: Space, splits: list[Split], mark: list[float] | None, deadline: float
) -> FrozenTrial | None:
    """None if time ran out. The first trial always finishes, so that there is a result."""
    (index, parameters), shared = job, overlap(splits)
    model, losses, score = space.model(parameters), [], math.inf
    for done, split in enumerate(splits, 1):
        if index and time.time() > deadline:
            return None
        losses.append(split.score(model))
        if mark is None:
            score = float(np.mean(losses))
            continue
        behind = np.subtract(losses, mark[:done])
        error = standard_error(behind, shared)
        score = np.mean(mark) + behind.mean() + error
        # The fewer splits are left, the less a trial may trail by.
        may_stop = done >= max(len(splits) / PASSES, FEWEST_BEFORE_PRUNING)
        if may_stop and behind.mean() >= error * (1 - done / len(splits)):
            break
    return create_trial(
        state=TrialState.COMPLETE if len(losses) == len(splits) else TrialState.PRUNED,
        value=float(score),
        params=parameters,
        distributions=space.distributions,
        intermediate_values=dict(enumerate(losses)),
        user_attrs={"index": index},
    )
