from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

from pipeline import Ensemble, UserError, backtest, contributions, forecast, stability
from pipeline.evaluation.diagnostics import AVERAGE, LEVEL, judged, shapley_values
from pipeline.models.learners import Learner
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
    model = LightGBM(load_settings(booster=FEW | {"features": ["lags"]}), [nudge])
    table = stability(steered[0], 1, splits=2, covariates=steered[1], metric="male", model=model, jobs=1)
    assert table.set_index("group").loc["nudge", "gain"] > 0.3


def test_one_lucky_week_is_not_called_help():
    weeks = {"lucky": [0.9, -0.01, 0.01, -0.01], "sound": [0.02, 0.03, 0.02, 0.01], "bad": [-0.1] * 4, "idle": [0] * 4}
    verdicts = judged(pd.DataFrame(weeks).T).set_index("group")["verdict"].to_dict()
    assert verdicts == {"lucky": "unsteady", "sound": "helps", "idle": "no effect", "bad": "hurts"}


def test_shapley_values_match_a_hand_calculation():
    training, row = pd.DataFrame(0.0, range(1000), list("abcd")), pd.Series([1.0, 2, 3, 4], list("abcd"))
    formula = SimpleNamespace(predict=lambda rows: 7 + 5 * rows.a + rows.b * rows.c)
    ((a, b, c, d),) = shapley_values(Learner(formula, lambda rows: rows), row.to_frame().T, training, 0)
    assert (a, d, b + c) == pytest.approx((5, 0, 6))
    assert (b, c) == pytest.approx((3, 3), abs=0.3)


def nudge(signals):
    return {"nudge": signals.covariates["push"]}


def nudged(booster=None):
    return Ensemble(ensemble={"features": ["recent"], "weekly_trees": 40}, extra_features=[nudge], booster=booster)


def test_the_default_answers_for_itself_and_for_a_feature_of_ones_own(steered, caplog):
    caplog.set_level("INFO", "weekahead")
    table = stability(steered[0], 1, splits=2, covariates=steered[1], model=nudged(), jobs=1).set_index("group")
    assert table.index[0] == "nudge" and table.loc["nudge", "weeks_helped"] == 2
    assert {"recent", "season", "lags"} <= set(table.index) and "Gains in wis_log for ensemble" in caplog.text


@pytest.mark.parametrize("booster", [None, "catboost", Ridge()], ids=str)
def test_the_defaults_parts_add_up_to_its_forecast(steered, booster):
    counts, push = steered
    options = {"covariates": push, "model": nudged(booster), "jobs": 1}
    region = push[push["date"] == push["date"].max()].set_index("region")["push"].idxmax()
    table = contributions(counts, region, 2, **options).set_index("feature")
    made = forecast(counts, 2, quantiles=[0.5], **options).query("region == @region")["value"].iloc[-1]
    assert table["contribution"].sum() == pytest.approx(np.log1p(made), abs=1e-4)
    now = counts.loc[counts["region"] == region, "admissions"].iloc[-1]
    assert table.loc[LEVEL, "contribution"] == pytest.approx(np.log1p(now))
    assert {"trend", "analogue", "booster"} <= set(table["part"]) and table.loc["nudge", "contribution"] > 0
    # These two are remainders, so the sum above holds whatever the other parts are.
    assert table.loc["(rest)", "contribution"] == pytest.approx(0, abs=1e-6)
    elsewhere = contributions(counts, min(set(counts["region"]) - {region}), 2, **options).set_index("feature")[
        "contribution"
    ]
    assert table.loc["(booster)", "contribution"] == pytest.approx(elsewhere["(booster)"], abs=1e-3)
    everywhere = contributions(counts, None, 2, **options).dropna(subset="value")
    assert everywhere["feature"].iloc[0] == "nudge"


def test_importance_is_the_mean_size_over_regions_on_daily_totals(outbreak):
    options = {"horizon": 7, "target": "cases", "jobs": 1}
    three = outbreak[outbreak["region"] <= "Region 03"]
    each = pd.concat([contributions(three, region, **options) for region in three["region"].unique()])
    table = contributions(three, **options).set_index("feature")
    expected = each["contribution"].abs().groupby(each["feature"]).mean()
    np.testing.assert_allclose(table["importance"], expected[table.index], atol=1e-9)
    added = forecast(three, quantiles=[0.5], **options).groupby("region")["value"].last()
    added -= three.groupby("region")["cases"].last()
    assert table["contribution"].sum() == pytest.approx(np.log1p(added).mean(), abs=1e-3)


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
    # The average is what the features leave over, and so is the same elsewhere only if their parts are right.
    elsewhere = contributions(counts, last.idxmin(), 2, **options).set_index("feature")["contribution"]
    assert table.loc[AVERAGE, "contribution"] == pytest.approx(elsewhere[AVERAGE], abs=1e-6)


def test_mistakes_are_named(outbreak):
    with pytest.raises(UserError, match="Did you mean 'Region 0"):
        contributions(outbreak, "Region 1", 7)
    with pytest.raises(UserError, match="too little history"):
        contributions(outbreak, "Region 01", 7, "2021-01-05", model="lightgbm")
    with pytest.raises(UserError, match="one model that learns from features"):
        stability(outbreak, 7, model="baseline")
    with pytest.raises(UserError, match="One week says nothing"):
        stability(outbreak, 7, splits=1)
