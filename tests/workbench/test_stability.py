import numpy as np
import pandas as pd
import pytest

from pipeline import UserError, backtest, contributions, forecast, stability
from pipeline.evaluation.contributions import AVERAGE, shapley_values
from pipeline.evaluation.stability import judged
from pipeline.models.lightgbm import LightGBM
from pipeline.settings import load_settings

FEW = {"features": ["lags", "covariates"], "trees": 30}


def test_the_driving_covariate_helps_every_week_by_what_two_backtests_show(steered):
    counts, push = steered
    options = {"covariates": push, "metric": "male", "model": "lightgbm", "jobs": 1}
    table = stability(counts, 1, splits=4, booster=FEW, **options).set_index("group")
    assert table.index[0] == "covariates"
    assert tuple(table.loc["covariates", ["verdict", "weeks_helped"]]) == ("helps", 4)
    assert {"(another seed)", "growth"} <= set(table.index) and "static" not in table.index

    day = table.columns[-1]
    given, lacking = (
        backtest(counts, 1, day, day, booster=booster, **options).set_index("model").loc["lightgbm", "male"]
        for booster in (FEW, FEW | {"features": ["lags"]})
    )
    assert table.loc["covariates", day] == pytest.approx(1 - given / lacking)


def test_a_feature_of_ones_own_gets_a_row(steered):
    def nudge(signals):
        return {"nudge": signals.covariates["push"]}

    model = LightGBM(load_settings(booster=FEW | {"features": ["lags"]}), [nudge])
    table = stability(steered[0], 1, splits=2, covariates=steered[1], metric="male", model=model, jobs=1)
    assert table.set_index("group").loc["nudge", "gain"] > 0.3


def test_one_lucky_week_is_not_called_help():
    weeks = {"lucky": [0.9, -0.01, 0.01, -0.01], "sound": [0.02, 0.03, 0.02, 0.01], "bad": [-0.1] * 4, "idle": [0] * 4}
    verdicts = judged(pd.DataFrame(weeks).T).set_index("group")["verdict"].to_dict()
    assert verdicts == {"lucky": "unsteady", "sound": "helps", "idle": "no effect", "bad": "hurts"}


def test_shapley_values_match_a_hand_calculation():
    training, row = pd.DataFrame(0.0, range(1000), list("abcd")), pd.Series([1.0, 2, 3, 4], list("abcd"))
    average, shares = shapley_values(lambda rows: (7 + 5 * rows.a + rows.b * rows.c).to_numpy(), row, training, 0)
    assert (average, shares["a"], shares["d"], shares.sum()) == pytest.approx((7, 5, 0, 11))
    assert (shares["b"], shares["c"]) == pytest.approx((3, 3), abs=0.3)


@pytest.mark.parametrize("model", ["lightgbm", "catboost", "adaboost"])
def test_contributions_add_up_to_the_forecast(steered, model):
    counts, push = steered
    options = {"covariates": push, "model": model, "booster": FEW | {"target": "mean_ratio"}, "jobs": 1}
    last = push[push["date"] == push["date"].max()].set_index("region")["push"]
    region = last.idxmax()
    table = contributions(counts, region, 2, **options).set_index("feature")
    assert table.index[0] == "push" and table.index[-1] == AVERAGE
    assert table.loc["push", "value"] == pytest.approx(last[region]) and table.loc["push", "contribution"] > 0

    median = forecast(counts, 2, **options).query("region == @region and quantile == 0.5")["value"].iloc[-1]
    now = counts.loc[counts["region"] == region, "admissions"].iloc[-1]
    assert table["contribution"].sum() == pytest.approx(np.log((median + 1) / (now + 1)), abs=1e-4)


def test_mistakes_are_named(outbreak):
    with pytest.raises(UserError, match="Did you mean 'Region 0"):
        contributions(outbreak, "Region 1", 7)
    with pytest.raises(UserError, match="too little history"):
        contributions(outbreak, "Region 01", 7, "2021-01-05")
    with pytest.raises(UserError, match="one model that learns from features"):
        stability(outbreak, 7, model="baseline")
    with pytest.raises(UserError, match="One week says nothing"):
        stability(outbreak, 7, splits=1)
