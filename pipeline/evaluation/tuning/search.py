"""Searches a space with Optuna. A trial is a model's loss on each split, set against the untuned model's."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import optuna
from optuna.distributions import CategoricalDistribution, IntDistribution
from optuna.pruners import BasePruner, ThresholdPruner
from optuna.samplers import BaseSampler, TPESampler
from optuna.trial import FrozenTrial, TrialState

from pipeline.evaluation.ranking import margin
from pipeline.evaluation.splits import Split, overlap, scorer
from pipeline.evaluation.tuning.space import Space
from pipeline.messages import counted, log
from pipeline.parallel import workers
from pipeline.settings import Settings

PASSES = 3
"""A trial takes every third split first, and may be pruned once it has had those, and two at least."""
CONFIDENCE = 0.8
"""A trial's score is this upper bound on its mean loss, so that a steady small gain beats one lucky week."""
RANDOM_TRIALS = 5
"""Optuna's own ten would be a third of a usual search."""

FINISHED = (TrialState.COMPLETE, TrialState.PRUNED)
Callback = Callable[[optuna.Study, FrozenTrial], None]


@dataclass(frozen=True)
class Search:
    """How long to search, and with which of Optuna's parts."""

    trials: int | None
    """Counting those already in the study."""
    deadline: float = math.inf
    sampler: BaseSampler | None = None
    pruner: BasePruner | None = None
    callbacks: Sequence[Callback] = ()

    def run(self, study: optuna.Study, space: Space, splits: list[Split], settings: Settings) -> list[FrozenTrial]:
        """Adds trials until the budget is spent, and returns them all.

        They run in turn and only their splits run in parallel, so the number of workers changes nothing.
        """
        if done := len(_finished(study)):
            log.info("Resuming after %s.", counted(done, "finished trial"))
        splits = [split for offset in range(PASSES) for split in splits[::-1][offset::PASSES]]
        places, shared_dates = range(len(splits)), overlap(splits)

        def objective(trial: optuna.Trial) -> float:
            parameters = {name: _suggested(trial, name, span) for name, span in space.distributions.items()}
            model, is_tuned, gaps = space.model(parameters), bool(space.changes(parameters)), []
            for at, loss in enumerate(
                score((model, at) for at in places) if is_tuned else untuned[parameters["model"]]
            ):
                gaps.append(loss - reference[at])
                trial.report(mean := np.mean(reference) + np.mean(gaps), at)
                if is_tuned and len(gaps) < len(splits) and trial.should_prune():
                    raise optuna.TrialPruned
            return mean + margin(np.array(gaps), shared_dates, CONFIDENCE) if is_tuned else mean

        def after_trial(study: optuna.Study, trial: FrozenTrial) -> None:
            pruned = f"pruned after {counted(len(trial.intermediate_values), 'split')}"
            outcome = f"{trial.value:.4g}" if trial.state == TrialState.COMPLETE else pruned
            log.info("Trial %d, %s: %s.", len(_finished(study)), trial.params["model"], outcome)
            study.sampler = self._sampler(study, settings.seed)
            if time.time() > self.deadline:
                study.stop()

        with workers(scorer(splits), len(splits), settings) as score:
            untuned = {name: list(score((model, at) for at in places)) for name, model in space.models.items()}
            reference = min(untuned.values(), key=sum)
            first_pass = max(math.ceil(len(splits) / PASSES), 2)
            study.pruner = self.pruner or ThresholdPruner(upper=np.mean(reference), n_warmup_steps=first_pass - 1)
            study.sampler = self._sampler(study, settings.seed)
            _enqueue_first(study, space)
            left = self.trials and max(self.trials - done, 0)
            study.optimize(objective, left, callbacks=[after_trial, *self.callbacks])
        return _finished(study)

    def _sampler(self, study: optuna.Study, seed: int) -> BaseSampler:
        """Seeded anew for each trial, so that a resumed search goes on as if it had never stopped."""
        seed = (seed * 10_007 + len(_finished(study))) % 2**32
        return self.sampler or TPESampler(seed=seed, n_startup_trials=RANDOM_TRIALS, constant_liar=False)


def best_of(trials: list[FrozenTrial]) -> FrozenTrial:
    """Of equals the first, so that an untuned model wins a tie."""
    return min((trial for trial in trials if trial.state == TrialState.COMPLETE), key=lambda trial: trial.values)


def record_of(number: int, trial: FrozenTrial) -> dict[str, Any]:
    outcome = {"state": trial.state.name.lower(), "splits": len(trial.intermediate_values), "score": trial.value}
    return {"trial": number, **outcome, **trial.params}


def _finished(study: optuna.Study) -> list[FrozenTrial]:
    return study.get_trials(deepcopy=False, states=FINISHED)


def _enqueue_first(study: optuna.Study, space: Space) -> None:
    """The untuned models, and then an earlier study's best, whose old scores cannot be compared with new ones."""
    queued = [
        trial.system_attrs.get("fixed_params") for trial in study.get_trials(states=[*FINISHED, TrialState.WAITING])
    ]
    for parameters in [*map(space.untuned, space.models), *map(space.allowed, study.user_attrs.get("earlier", ()))]:
        if parameters not in queued:
            study.enqueue_trial(parameters)
            queued.append(parameters)


def _suggested(trial: optuna.Trial, name: str, span: Any) -> Any:
    if isinstance(span, CategoricalDistribution):
        return trial.suggest_categorical(name, span.choices)
    suggest = trial.suggest_int if isinstance(span, IntDistribution) else trial.suggest_float
    return suggest(name, span.low, span.high, step=span.step, log=span.log)
