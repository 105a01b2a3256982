"""The sampler and the pruner that a search uses unless it is given others. Both measure against the untuned model."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
import optuna
from optuna.distributions import BaseDistribution
from optuna.pruners import BasePruner
from optuna.samplers import BaseSampler, TPESampler
from optuna.trial import FrozenTrial, TrialState, create_trial

from features.windows import Array
from pipeline.evaluation.splits import standard_error
from pipeline.evaluation.tuning.space import Parameters, Space

TRIALS_AT_ONCE = 4
RANDOM_TRIALS = 8
COMBINED_EVERY = 8
PASSES = 3
"""A trial takes every third split first, and may be pruned once it has had those."""
FEWEST_BEFORE_PRUNING = 2


def running_means(losses: Sequence[float]) -> Array:
    """What a trial reports after each split, and so what any of Optuna's pruners compares."""
    return np.cumsum(losses) / np.arange(1, len(losses) + 1)


@dataclass(frozen=True)
class PairedPruner(BasePruner):
    """Stops a trial that trails the untuned model, split by split."""

    untuned: Sequence[float]
    overlap: float

    def score(self, losses: Sequence[float]) -> float:
        """The mean loss, plus a standard error of the difference. So a gain counts only as far as it is steady."""
        behind = np.subtract(losses, self.untuned[: len(losses)])
        return float(np.mean(self.untuned) + behind.mean() + standard_error(behind, self.overlap))

    def prune(self, study: optuna.Study, trial: FrozenTrial) -> bool:
        if (done := len(trial.intermediate_values)) < max(len(self.untuned) / PASSES, FEWEST_BEFORE_PRUNING):
            return False
        means = np.array([trial.intermediate_values[step] for step in range(done)]) - running_means(self.untuned[:done])
        behind = np.diff(means * np.arange(1, done + 1), prepend=0)
        # The fewer splits are left, the less a trial may trail by.
        return bool(means[-1] >= standard_error(behind, self.overlap) * (1 - done / len(self.untuned)))


class RepeatableSampler(BaseSampler):
    """Gives the same trials on any number of workers, and after a stop.

    Each trial has an index. Its parameters depend only on the seed and on the trials at least `TRIALS_AT_ONCE` before
    it, for which it waits. So that many can run together, and the order in which they finish changes nothing.
    """

    def __init__(self, space: Space, seed: int, finished: Sequence[FrozenTrial]) -> None:
        self.space, self.seed = space, seed
        self._finished = {trial.user_attrs["index"]: trial for trial in finished}
        self._proposed = {index: trial.params for index, trial in self._finished.items()}
        self._running: dict[int, int] = {}
        """Each running trial's index, by Optuna's number for it."""
        self._progress = threading.Condition()

    def index_of(self, number: int) -> int:
        return self._running[number]

    def before_trial(self, study: optuna.Study, trial: FrozenTrial) -> None:
        def next_index() -> int:
            return next(index for index in count() if index not in self._proposed)

        with self._progress:
            self._progress.wait_for(lambda: not set(self._seen_by(next_index())) & set(self._running.values()))
            index = next_index()
            self._proposed[index] = self._proposal(index) | trial.system_attrs.get("fixed_params", {})
            self._running[trial.number] = index

    def after_trial(
        self, study: optuna.Study, trial: FrozenTrial, state: TrialState, values: Sequence[float] | None
    ) -> None:
        with self._progress:
            index = self._running.pop(trial.number)
            if state != TrialState.FAIL:
                self._finished[index] = trial
            self._progress.notify_all()

    def infer_relative_search_space(self, study: optuna.Study, trial: FrozenTrial) -> dict[str, BaseDistribution]:
        return {}

    def sample_relative(
        self, study: optuna.Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        return {}

    def sample_independent(
        self, study: optuna.Study, trial: FrozenTrial, param_name: str, param_distribution: BaseDistribution
    ) -> Any:
        return self._proposed[self._running[trial.number]][param_name]

    def _seen_by(self, index: int) -> range:
        untuned = len(self.space.models)
        return range(0 if index < untuned else max(untuned, index - TRIALS_AT_ONCE + 1))

    def _proposal(self, index: int) -> Parameters:
        space = self.space
        if index < len(space.models):
            return space.untuned(list(space.models)[index])
        seen = [self._finished[earlier] for earlier in self._seen_by(index) if earlier in self._finished]
        if not space.local or not seen:
            return self._drawn(seen, index)
        start, tried = seen[0].params, [self._proposed[earlier] for earlier in range(index)]
        together, singles = self._gains_together(seen), [start | change for change in space.single_changes()]
        planned = [together] * (index % COMBINED_EVERY == TRIALS_AT_ONCE) + [*singles, together]
        planned += [space.moved(start, together, share) for share in (1.6, 0.6)]
        if new := [one for one in planned if one not in tried]:
            return new[0]
        return space.moved(min(filter(_is_whole, seen), key=_score).params, self._drawn(seen, index), 0.4)

    def _gains_together(self, seen: list[FrozenTrial]) -> Parameters:
        """Every single change that helped. Of two to one parameter, the better comes last and so is kept."""
        together = dict(seen[0].params)
        for trial in sorted(seen, key=_score, reverse=True):
            changes = self.space.changes(trial.params)
            if len(changes) == 1 and _is_whole(trial) and _score(trial) < _score(seen[0]):
                together |= changes
        return together

    def _drawn(self, seen: list[FrozenTrial], index: int) -> Parameters:
        """By Optuna's TPE, which is shown every trial's score. It would rank pruned ones by how long they lasted."""
        sampler = TPESampler(seed=(self.seed * 10_007 + index) % 2**32, n_startup_trials=RANDOM_TRIALS)
        scratch = optuna.create_study(sampler=sampler)
        scratch.add_trials(
            create_trial(value=_score(trial), params=trial.params, distributions=trial.distributions) for trial in seen
        )
        return scratch.ask(self.space.distributions).params


def _score(trial: FrozenTrial) -> float:
    return trial.user_attrs["score"]


def _is_whole(trial: FrozenTrial) -> bool:
    return not trial.user_attrs["pruned"]
