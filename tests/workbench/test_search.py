"""The search's bookkeeping, on splits whose scores are known in advance."""

import math
from dataclasses import dataclass

import numpy as np
import pytest
from joblib import parallel_config

from pipeline.evaluation.tuning.search import Budget, best_of, search
from pipeline.evaluation.tuning.space import Space
from pipeline.evaluation.tuning.studies import opened_study
from pipeline.settings import Settings


@dataclass
class Bowl:
    """Lowest at 200 trees."""

    scale: float

    def score(self, model):
        return self.scale * height(model.settings.booster.trees)


def height(trees):
    return 1 + abs(math.log(trees / 200))


def searched(trials, storage=None, start=None):
    space = Space(start or Settings(jobs=1), ("lightgbm",), ("lags", "total_ratios"))
    with opened_study(storage, "bowl") as study:
        return search(study, space, [Bowl(1), Bowl(10), Bowl(100)], Budget(trials, math.inf))


def test_trials_behind_the_median_stop_after_the_two_newest_splits():
    trials = searched(16)
    bar = np.median([height(trial.params["trees"]) for trial in trials[:8]])
    for trial in trials[8:]:
        here = height(trial.params["trees"])
        expected = ("PRUNED", here * 1000**0.5) if here > bar else ("COMPLETE", here * 10)
        assert (trial.state.name, trial.value) == (expected[0], pytest.approx(expected[1]))
    assert {trial.state.name for trial in trials[8:]} == {"PRUNED", "COMPLETE"}
    assert best_of(trials).params["trees"] == min((trial.params["trees"] for trial in trials), key=height)


def test_a_search_taken_in_parts_equals_one_taken_whole(tmp_path):
    for trials in (3, 11):
        parts = searched(trials, tmp_path / "study.db")
    assert [trial.params for trial in parts] == [trial.params for trial in searched(11)]


def test_the_number_of_workers_changes_no_trial():
    with parallel_config("threading"):
        many = searched(12, start=Settings(jobs=6))
    assert [(trial.params, trial.state) for trial in many] == [(trial.params, trial.state) for trial in searched(12)]


def test_the_first_trial_is_the_users_own_even_outside_the_usual_ranges():
    start = Settings(jobs=1, booster={"trees": 5000, "features": ["pooled", "lags"]})
    space = Space(start, ("lightgbm",), ("lags", "total_ratios"))
    assert space.settings(searched(1, start=start)[0].params).booster == start.booster
