"""A model from a user's own module, named as `module:name`, and the check on their features."""

import sys

import numpy as np
import pandas as pd
import pytest

from features import Design, Increasing, Signals
from features.matrix import LookAheadError
from features.windows import rolling_mean, shift
from pipeline import Ensemble, UserError, backtest, forecast, leaderboard, open_run, submit, write_simulated_contest
from pipeline.models import make_model
from pipeline.settings import load_settings

FORMS = """
from sklearn.linear_model import Ridge
from pipeline import Ensemble
from pipeline.models.baseline import Baseline

named, unnamed, regressor, number = Ensemble(name="ours"), Ensemble(), Ridge(), 3

class Flat(Baseline):
    pass

def tuned(settings):
    return Ensemble(settings)

def broken():
    return 1 / 0
"""


@pytest.mark.parametrize(
    ("attribute", "name", "seed"),
    [
        ("named", "ours", 0),
        ("unnamed", "unnamed", 0),
        ("regressor", "ridge", 7),
        ("Flat", "Flat", 7),
        ("tuned", "tuned", 7),
    ],
)
def test_a_name_may_stand_for_a_model_a_regressor_a_class_or_a_function(attribute, name, seed, own_code):
    (own_code / "forms.py").write_text(FORMS)
    model = make_model(f"forms:{attribute}", load_settings(seed=7))
    assert (model.name, model.settings.seed) == (name, seed)


@pytest.mark.parametrize(
    ("reference", "message"),
    [
        ("absent:model", "there is no module 'absent'"),
        ("forms:nammed", "has no 'nammed'. Did you mean 'named'"),
        ("../forms:named", "as module:name"),
        ("forms:number", "3 is not a scikit-learn regressor"),
        ("forms.py:broken", r"forms\.py, line 15: ZeroDivisionError"),
        ("needy:model", r"needy\.py, line 1: ModuleNotFoundError: No module named 'absent'"),
    ],
)
def test_a_mistake_in_the_name_or_the_code_is_placed(reference, message, own_code):
    (own_code / "forms.py").write_text(FORMS)
    (own_code / "needy.py").write_text("import absent")
    with pytest.raises(UserError, match=message):
        make_model(reference, load_settings())


def test_a_config_finds_the_module_beside_it_and_workers_run_it(own_code, outbreak, tmp_path, monkeypatch):
    (own_code / "team.toml").write_text('model = "mine:Scaled"')
    monkeypatch.chdir(tmp_path)
    backtest(outbreak, 2, "2021-03-14", config=own_code / "team.toml", target="cases", kind="total", jobs=2, out="run")
    tables = open_run("run").tables
    medians = pd.concat([tables["forecasts"], tables["rivals"]]).query("quantile == 0.5")
    growth = medians.groupby(["model", "date"])["value"].sum().unstack().diff(axis=1).iloc[:, [1, 3]]
    assert list(growth.loc["Scaled"]) == pytest.approx(list(3 * growth.loc["baseline"]), rel=0.02)


def test_no_file_of_a_contest_or_a_run_has_code_imported(own_code, tmp_path):
    contest = write_simulated_contest(own_code / "contest", regions=2, days=30)
    submit(contest, model="baseline", run="run")
    record = own_code / "run" / "run.json"
    record.write_text(record.read_text().replace('"baseline"', '"mine:Scaled"'))
    assert len(leaderboard(contest, "run"))
    (contest / "theirs.py").write_text("model = 1")
    with pytest.raises(UserError, match="there is no module 'theirs'"):
        submit(contest, model="theirs:model")
    (contest / "contest.toml").write_text('model = "mine:Scaled"')
    with pytest.raises(UserError, match="unknown setting 'model'"):
        submit(contest)
    assert "mine" not in sys.modules


def signals_of(days):
    new = np.random.default_rng(0).poisson(np.arange(days) + 5.0, (3, days)).astype(float)
    return Signals(new, new.cumsum(axis=1), pd.date_range("2024-01-01", periods=days), 1)


@pytest.mark.parametrize(
    "builder",
    [
        lambda signals: {"leak": shift(signals.new, -7)},
        lambda signals: {"leak": np.roll(signals.new, -7, axis=1)},
        lambda signals: {"leak": signals.new / signals.new.max(axis=1, keepdims=True)},
        Increasing(lambda signals: {"leak": signals.new[:, -1:]}),
    ],
    ids=["shifted", "rolled", "scaled by the peak", "the last value"],
)
def test_a_feature_that_looks_ahead_is_refused(builder):
    with pytest.raises(LookAheadError, match="'leak' looks ahead"):
        Design.build(signals_of(40), [builder])


def test_a_feature_of_the_past_is_accepted_though_it_needs_a_long_history():
    def honest(signals):
        return {"mean": rolling_mean(signals.new, 7), "late": np.where(signals.dates > signals.dates[30], 1, np.nan)}

    assert list(Design.build(signals_of(40), [honest]).columns) == ["mean", "late"]


def test_the_default_stops_on_a_feature_that_reads_seven_days_ahead(outbreak):
    model = Ensemble(extra_features=[lambda signals: {"next_week": shift(signals.new, -7)}])
    with pytest.raises(UserError, match="'next_week' looks ahead"):
        forecast(outbreak, 7, model=model, target="cases")
