import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import ExtraTreesRegressor, HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from pipeline import UserError, backtest, check, forecast, replay, submit, write_simulated_contest
from pipeline.models.booster import Regressor
from pipeline.settings import load_settings

BARE = load_settings(booster={"features": [], "target": "mean_ratio"})


def pushed(signals):
    return {"push": signals.covariates["push"]}


def test_a_linear_model_on_ones_own_feature_recovers_the_rule(steered):
    counts, push = steered
    model = Regressor(LinearRegression(), extra_features=[pushed], settings=BARE)
    medians = forecast(counts, 1, covariates=push, model=model).query("quantile == 0.5")["value"]
    last = counts.merge(push).groupby("region").last()
    assert list(medians) == pytest.approx(list(last["admissions"] * np.exp(last["push"])), rel=0.01)


def test_ones_own_model_is_backtested_ranked_and_submitted(tmp_path):
    contest = write_simulated_contest(tmp_path / "contest", 5, 70)
    mine = Regressor(Ridge(), "mine", extra_features=[lambda signals: {"root": signals.level**0.5}])
    assert "mine" in set(backtest(contest, start="2021-02-14", model=mine, jobs=1)["model"])
    board = replay(contest, model=mine, jobs=1, out=tmp_path / "run").set_index("model")
    assert board.loc["mine", "place"] == 1
    submit(contest, tmp_path / "mine.csv", model=mine, jobs=1)
    assert check(contest, tmp_path / "mine.csv").empty


@pytest.mark.parametrize(
    "estimator",
    [
        ExtraTreesRegressor(3),
        HistGradientBoostingRegressor(max_iter=5),
        make_pipeline(StandardScaler(), Ridge()),
        make_pipeline(StandardScaler(), KNeighborsRegressor()),
    ],
    ids=["unseeded", "takes-gaps", "pipeline", "takes-no-weights"],
)
def test_any_regressor_forecasts_the_same_twice_and_is_left_unfitted(outbreak, estimator):
    early = outbreak[outbreak["date"] < "2021-01-31"]
    first, second = (forecast(early, 3, model=Regressor(estimator), target="cases", jobs=1) for _ in range(2))
    pd.testing.assert_frame_equal(first, second)
    assert not first["value"].equals(forecast(early, 3, model="baseline", target="cases")["value"])
    assert not hasattr(estimator, "n_features_in_")


def test_an_edited_feature_is_never_served_from_an_earlier_run(steered, tmp_path):
    def error(builder):
        model = Regressor(Ridge(), extra_features=[builder], settings=BARE)
        board = backtest(steered[0], 1, "2022-07-17", covariates=steered[1], model=model, out=tmp_path, jobs=1)
        return board.set_index("model").loc["ridge", "male"]

    assert error(pushed) < error(lambda signals: {"push": signals.log_level}) / 3


@pytest.mark.parametrize("mistake", [Ridge, LogisticRegression(), "ridge"])
def test_what_is_no_regressor_is_refused(mistake):
    with pytest.raises(UserError, match="not a scikit-learn regressor"):
        Regressor(mistake)
