"""The search's bookkeeping, on splits whose scores are known in advance."""

import math
from dataclasses import dataclass, field

import numpy as np
import optuna
import pandas as pd
import pytest
from sklearn.ensemble import HistGradientBoostingRegressor

from pipeline import Ensemble, Regressor, UserError, load_panel, simulate_outbreak
from pipeline.evaluation.tuning.files import opened_study
from pipeline.evaluation.tuning.search import Search, best_of
from pipeline.evaluation.tuning.space import space_for
from pipeline.models.baseline import Baseline
from pipeline.settings import Settings

PANEL = load_panel(simulate_outbreak(regions=2, days=28))


@dataclass
class Known:
    """A split on which a model's loss is a given function of its settings."""

    day: int
    function: object
    panel, dataset = PANEL, PANEL.known
    truth: pd.DataFrame = field(init=False)

    def __post_init__(self):
        self.truth = pd.DataFrame({"target": ["cases"], "date": self.day})

    def loss(self, model):
        return self.function(model.settings, self.day)


def bowl(settings, day):
    """Lowest at 200 trees."""
    return (1 + day) * (1 + abs(math.log(settings.booster.trees / 200)))


def searched(trials, storage=None, loss=bowl, ranges=None, parts=None, **settings):
    splits, start = [Known(day, loss) for day in range(9)], Settings(**{"jobs": 1, "model": "lightgbm"} | settings)
    space = space_for(start, ranges, splits[-1])
    with opened_study(storage, "known") as study:
        return Search(trials, **parts or {}).run(study, space, splits, start), space


def test_trials_that_trail_the_untuned_model_stop_after_a_third_of_the_splits():
    trials, _ = searched(17)
    for trial in trials[1:]:
        better = 100 < trial.params["trees"] < 400
        assert (trial.state.name, len(trial.intermediate_values)) == (("COMPLETE", 9) if better else ("PRUNED", 3))
    assert {trial.state.name for trial in trials[1:]} == {"PRUNED", "COMPLETE"}
    nearest = min((trial.params["trees"] for trial in trials), key=lambda trees: abs(math.log(trees / 200)))
    assert best_of(trials).params["trees"] == nearest


def test_a_steady_small_gain_beats_a_larger_mean_that_comes_from_one_week():
    def loss(settings, day):
        return {4: 10, 5: 9.9, 6: 1 if day == 8 else 10.1}[settings.booster.lags]

    parts = {"sampler": optuna.samplers.GridSampler({"model": ["lightgbm"], "lags": [5, 6]})}
    trials, _ = searched(3, loss=loss, ranges={"lags": [5, 6]}, parts=parts)
    assert {trial.params["lags"] for trial in trials if trial.state.name == "COMPLETE"} == {4, 5, 6}
    assert best_of(trials).params["lags"] == 5


def test_a_search_taken_in_parts_equals_one_taken_whole(tmp_path):
    for trials in (3, 11):
        parts, _ = searched(trials, tmp_path / "study.db")
    assert [trial.params for trial in parts] == [trial.params for trial in searched(11)[0]]


def test_optunas_own_samplers_pruners_and_callbacks_steer_the_search():
    seen = []

    def stop_at_five(study, trial):
        seen.append(trial.state.name)
        if len(seen) == 5:
            study.stop()

    grid = {"model": ["lightgbm"], "trees": [10, 150, 200, 2000, 3000, 4000]}
    parts = {"sampler": optuna.samplers.GridSampler(grid, seed=0), "callbacks": [stop_at_five]}
    parts["pruner"] = optuna.pruners.ThresholdPruner(upper=10)
    trials, space = searched(50, ranges={"trees": (10, 4000)}, parts=parts, booster={"trees": 100})
    assert [trial.state.name for trial in trials] == seen and len(seen) == 5 and not space.changes(trials[0].params)
    for trial in trials[1:]:
        assert trial.params["trees"] in grid["trees"]
        assert len(trial.intermediate_values) == (9 if trial.params["trees"] in (150, 200) else 1)


def test_a_trial_is_in_the_storage_while_it_runs(tmp_path):
    states = set()

    def watched(settings, day):
        if settings.booster.trees != Settings().booster.trees and day == 8:
            states.add(optuna.load_study(study_name=None, storage=f"sqlite:///{tmp_path}/s.db").trials[-1].state.name)
        return bowl(settings, day)

    searched(2, tmp_path / "s.db", watched, {"trees": (1, 9999)})
    assert states == {"RUNNING"}


def test_a_trials_error_ends_the_search():
    def failing(settings, day):
        if settings.booster != Settings().booster:
            raise UserError("No good.")
        return 1

    with pytest.raises(UserError, match="No good"):
        searched(12, loss=failing)


def test_the_first_trial_is_the_users_own_even_outside_the_usual_ranges():
    trials, space = searched(1, booster={"trees": 5000, "features": ["pooled", "lags"]})
    booster = space.model(trials[0].params).settings.booster
    assert (booster.trees, booster.features) == (5000, ("pooled", "lags"))


def built(model, ranges, **changes):
    space = space_for(Settings(model=model), ranges, Known(0, bowl))
    return space.model(space.untuned(next(iter(space.models))) | changes)


def test_a_parameter_reaches_a_regressor_a_setting_or_an_attribute():
    mine = Regressor(HistGradientBoostingRegressor())
    made = built(mine, {"learning_rate": (0.01, 1, "log"), "lags": (1, 9)}, learning_rate=0.5, lags=7)
    assert (made.learner.learning_rate, made.settings.booster.lags, made.settings.booster.learning_rate) == (
        0.5,
        7,
        0.1,
    )
    assert (mine.learner.learning_rate, mine.settings.booster.lags) == (0.1, 4)

    made = built(Ensemble(extra_features=[np.abs]), None, use_lags=True)
    assert "lags" in made.settings.ensemble.features and made.extra_features == (np.abs,)

    (own := Baseline()).cap = 3
    assert built(own, {"cap": [1, 3]}, cap=1).cap == 1


@pytest.mark.parametrize(
    ("model", "ranges", "message"),
    [
        ("arima", None, "'arima' has no ranges of its own"),
        (["ensemble", "lightgbm"], None, "one model at a time"),
        ("lightgbm", {"tree": (1, 5)}, "Did you mean 'trees'"),
        ("lightgbm", {"trees": (5, 1)}, "cannot be searched"),
        ("lightgbm", {"trees": 5}, "cannot be searched"),
        ("lightgbm", {"target": (1, 5)}, "cannot be searched"),
        ("lightgbm", {}, "at least one parameter"),
        (lambda size: Baseline(), {"size": (1, 5)}, "a default for each argument"),
    ],
)
def test_mistakes_in_a_space_are_named(model, ranges, message):
    with pytest.raises(UserError, match=message):
        built(model, ranges)
