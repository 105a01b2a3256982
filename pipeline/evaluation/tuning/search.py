"""Searches a space with `study.optimize`. A trial is a model's loss on each split, set against the untuned model's."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.pruners import BasePruner
from optuna.samplers import BaseSampler
from optuna.trial import FrozenTrial, TrialState

from pipeline.evaluation.splits import Split, overlap
from pipeline.evaluation.tuning.sampler import PASSES, TRIALS_AT_ONCE, PairedPruner, RepeatableSampler, running_means
from pipeline.evaluation.tuning.space import Parameters, Space
from pipeline.messages import UserError, counted, log
from pipeline.models import Model
from pipeline.parallel import Pool

DEFAULT_TRIALS = 30
FINISHED = (TrialState.COMPLETE, TrialState.PRUNED)

Callback = Callable[[optuna.Study, FrozenTrial], None]


@dataclass(frozen=True)
class Strategy:
    """How long to search, and with which of Optuna's parts."""

    trials: int | None
    """Counting those already in the study."""
    deadline: float = math.inf
    sampler: BaseSampler | None = None
    pruner: BasePruner | None = None
    callbacks: Sequence[Callback] = ()

    @classmethod
    def of(cls, trials: int | None, minutes: float | None, **parts: Any) -> "Strategy":
        if (trials is not None and trials < 1) or (minutes is not None and not 0 < minutes < math.inf):
            raise UserError("--trials and --minutes must be above zero.")
        if minutes is None:
            return cls(trials or DEFAULT_TRIALS, **parts)
        return cls(trials, time.time() + 60 * minutes, **parts)


def search(
    study: optuna.Study, space: Space, splits: list[Split], strategy: Strategy, pool: Pool, seed: int
) -> list[FrozenTrial]:
    """Adds trials to the study until the budget is spent, and returns them all in order. The pool holds `splits`."""
    if done := _finished(study):
        log.info("Resuming after %s.", counted(len(done), "finished trial"))
    order = [at for offset in range(PASSES) for at in range(len(splits))[::-1][offset::PASSES]]
    begun = {name: [pool.submit(loss_on, model, at) for at in order] for name, model in space.models.items()}
    untuned = {name: [result() for result in results] for name, results in begun.items()}
    paired = PairedPruner(min(untuned.values(), key=lambda losses: float(np.mean(losses))), overlap(splits))
    repeatable = RepeatableSampler(space, seed, done)
    study.sampler, study.pruner = strategy.sampler or repeatable, strategy.pruner or paired
    # Other samplers and pruners give repeatable results only if the trials run in turn.
    together = 1 if pool.is_inline or strategy.sampler or strategy.pruner else min(TRIALS_AT_ONCE, pool.size + 1)

    def losses_of(model: Model) -> Iterator[float]:
        """Splits that pruning may spare are begun only as far as workers would otherwise be idle."""
        width, places = math.ceil(pool.size / together), iter(order)
        while chunk := list(islice(places, width)):
            yield from (result() for result in [pool.submit(loss_on, model, at) for at in chunk])

    def objective(trial: optuna.Trial) -> float:
        parameters = {name: _suggested(trial, name, span) for name, span in space.distributions.items()}
        is_untuned, losses, pruned = not space.changes(parameters), [], False
        for step, loss in enumerate(untuned[parameters["model"]] if is_untuned else losses_of(space.model(parameters))):
            losses.append(loss)
            trial.report(running_means(losses)[-1], step)
            if pruned := not is_untuned and len(losses) < len(splits) and trial.should_prune():
                break
        score = float(np.mean(losses)) if is_untuned else paired.score(losses)
        index = trial.number if strategy.sampler else repeatable.index_of(trial.number)
        for name, value in {"index": index, "score": score, "pruned": pruned}.items():
            trial.set_user_attr(name, value)
        if pruned:
            raise optuna.TrialPruned
        return score

    def tell_and_keep_time(study: optuna.Study, trial: FrozenTrial) -> None:
        pruned = f"pruned after {counted(len(trial.intermediate_values), 'split')}"
        outcome = f"{trial.value:.4g}" if trial.state == TrialState.COMPLETE else pruned
        about = space.described(trial.params) if space.local else trial.params["model"]
        log.info("Trial %d, %s: %s.", trial.user_attrs["index"] + 1, about, outcome)
        if time.time() > strategy.deadline:
            study.stop()

    if strategy.sampler:
        _enqueue_untried(study, [space.untuned(name) for name in space.models], done)
    left = None if strategy.trials is None else max(strategy.trials - len(done), 0)
    study.optimize(objective, left, n_jobs=together, callbacks=[tell_and_keep_time, *strategy.callbacks])
    return _finished(study)


def loss_on(splits: Sequence[Split], model: Model, at: int) -> float:
    return splits[at].score(model)


def best_of(trials: list[FrozenTrial]) -> FrozenTrial:
    """Of equals the first, so that an untuned model wins a tie."""
    return min((trial for trial in trials if trial.state == TrialState.COMPLETE), key=lambda trial: trial.values)


def record_of(trial: FrozenTrial) -> dict[str, Any]:
    outcome = {"state": trial.state.name.lower(), "splits": len(trial.intermediate_values)}
    return {"trial": trial.user_attrs["index"] + 1, **outcome, "score": trial.user_attrs["score"], **trial.params}


def _finished(study: optuna.Study) -> list[FrozenTrial]:
    ours = (trial for trial in study.get_trials(states=FINISHED) if "score" in trial.user_attrs)
    return sorted(ours, key=lambda trial: trial.user_attrs["index"])


def _enqueue_untried(study: optuna.Study, wanted: list[Parameters], done: list[FrozenTrial]) -> None:
    waiting = [trial.system_attrs["fixed_params"] for trial in study.get_trials(states=[TrialState.WAITING])]
    for parameters in wanted:
        if parameters not in [*waiting, *(trial.params for trial in done)]:
            study.enqueue_trial(parameters)


def _suggested(trial: optuna.Trial, name: str, span: BaseDistribution) -> Any:
    if isinstance(span, IntDistribution):
        return trial.suggest_int(name, span.low, span.high, step=span.step, log=span.log)
    if isinstance(span, FloatDistribution):
        return trial.suggest_float(name, span.low, span.high, step=span.step, log=span.log)
    assert isinstance(span, CategoricalDistribution)
    return trial.suggest_categorical(name, span.choices)
