from typing import get_args

import numpy as np
import pandas as pd
import pytest

from pipeline import forecast, load_panel, load_settings
from pipeline.models import Task
from pipeline.models.lightgbm import LightGBM
from pipeline.settings.models import Target

DAYS = pd.date_range("2021-01-01", periods=70)


def doubling_every(days):
    """Twelve regions of different sizes, all growing at one known rate."""
    sizes = np.geomspace(200, 20_000, 12)[:, None]
    totals = np.round(sizes * 2 ** (np.arange(len(DAYS)) / days))
    return pd.DataFrame(totals, [f"r{n:02}" for n in range(12)], DAYS.rename("date")).rename_axis("region")


def long(wide):
    return wide.stack().rename("cases").reset_index()


def increase_over_true_one(wide, **options):
    table = forecast(long(wide), 7, DAYS[-7], quantiles=[0.5], **options)
    last_day = table[table["date"] == DAYS[-1]].set_index("region")["value"]
    return (last_day - wide[DAYS[-8]]) / (wide[DAYS[-1]] - wide[DAYS[-8]])


@pytest.mark.parametrize("strategy", ["direct", "recursive"])
@pytest.mark.parametrize("target", [name for name in get_args(Target) if name != "count"])
def test_every_ratio_target_and_strategy_continues_known_growth(target, strategy):
    booster = {"target": target, "strategy": strategy, "trees": 40, "learning_rate": 0.5, "max_rows": 1500}
    booster |= {"regime_weeks": 0}
    ratios = increase_over_true_one(doubling_every(14), model="lightgbm", booster=booster)
    np.testing.assert_allclose(ratios, 1, rtol=0.05)


@pytest.mark.parametrize("options", [{"model": "lightgbm"}, {"model": "catboost"}, {"config": "kramarenko"}])
def test_growth_that_has_never_slowed_is_continued_by_default(options):
    ratios = increase_over_true_one(doubling_every(14), **options)
    assert ratios.mean() == pytest.approx(1, rel=0.05) and ratios.between(0.9, 1.05).all()


def test_the_baseline_does_not():
    np.testing.assert_allclose(increase_over_true_one(doubling_every(14), model="baseline"), 2**-0.5, rtol=0.01)


def test_trees_cannot_continue_a_count_past_those_seen():
    assert increase_over_true_one(doubling_every(14), model="lightgbm", booster={"target": "count"}).iloc[-1] < 0.7


def test_growth_that_is_ending_everywhere_is_not_learnt_as_a_rule():
    """One wave in all regions, forecast from just before its peak: nearly every training row shows growth."""
    random, days = np.random.default_rng(5), np.arange(len(DAYS))
    peaks, sizes = random.normal(44, 2, (25, 1)), np.geomspace(100, 5000, 25)[:, None]
    totals = random.poisson(sizes * np.exp(-0.5 * ((days - peaks) / 13) ** 2)).cumsum(axis=1)
    wide = pd.DataFrame(totals, [f"r{n:02}" for n in range(25)], DAYS.rename("date")).rename_axis("region")

    def error(**booster):
        table = forecast(long(wide), 28, DAYS[42], model="lightgbm", booster=booster, quantiles=[0.5])
        return np.abs(np.log(table.pivot(index="region", columns="date", values="value") / wide)).mean(axis=None)

    assert error() < 0.5 * error(target="mean_ratio", regime_weeks=0, recency=0)


@pytest.mark.parametrize("a_day", [0, 40])
def test_kramarenkos_recipe_leaves_a_large_plateau_flat(a_day):
    wide = doubling_every(7)
    wide.loc["plateau"] = np.minimum(np.round(60 * 1.5 ** np.arange(70)), 80_000) + a_day * np.arange(70)
    table = forecast(long(wide), 28, config="kramarenko", booster={"trees": 20}, quantiles=[0.5])
    added = table.loc[table["region"] == "plateau", "value"].max() - wide.loc["plateau"].iloc[-1]
    assert 0 <= added <= 28 * a_day * 1.05


def test_the_training_matrix_is_public():
    model = LightGBM(load_settings(booster={"target": "mean_ratio", "regime_weeks": 0}))
    matrix = model.training_matrix(load_panel(long(doubling_every(7))), Task("cases", 7, (0.5,)))
    week_ahead = matrix[(matrix["horizon"] == 7) & matrix["growth_1w"].notna()].query("date > '2021-01-15'")
    np.testing.assert_allclose(week_ahead[["label", "growth_1w"]], np.log(2), rtol=0.01)
    assert {"days_since_1", "days_since_1000", "lag_3", "weekday"} < set(matrix)


@pytest.mark.parametrize("model", ["ensemble", "lightgbm"])
@pytest.mark.parametrize("step", [1, 7])
def test_each_horizon_gets_its_own_dates_holiday(model, step):
    dates = pd.date_range("2019-01-05", periods=203, freq=f"{step}D")
    holiday = np.append(np.random.default_rng(0).random(197) < 0.15, [0, 0, 0, 0, 0, 1])
    counts = pd.DataFrame({"date": dates, "new_cases": 100 - 60 * holiday})[:200]
    flags = pd.DataFrame({"date": dates, "holiday": holiday})
    table = forecast(counts, 3, model=model, covariates=flags, known_ahead="holiday", quantiles=[0.5])
    np.testing.assert_allclose(table["value"], [100, 100, 40], rtol=0.2)
