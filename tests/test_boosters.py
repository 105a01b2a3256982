import numpy as np
import pandas as pd
import pytest

from features import TARGETS
from pipeline import forecast, load_panel
from pipeline.models import Task
from pipeline.models.lightgbm import LightGBM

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
@pytest.mark.parametrize("target", TARGETS)
def test_every_target_and_strategy_continues_known_growth(target, strategy):
    booster = {"target": target, "strategy": strategy, "trees": 40, "learning_rate": 0.5, "max_rows": 1500}
    ratios = increase_over_true_one(doubling_every(14), model="lightgbm", booster=booster)
    np.testing.assert_allclose(ratios, 1, rtol=0.05)


@pytest.mark.parametrize("options", [{"model": "catboost", "booster": {"trees": 30}}, {"config": "kramarenko"}])
def test_the_other_learners_continue_known_growth(options):
    np.testing.assert_allclose(increase_over_true_one(doubling_every(14), **options), 1, rtol=0.05)


def test_the_baseline_does_not():
    np.testing.assert_allclose(increase_over_true_one(doubling_every(14), model="baseline"), 2**-0.5, rtol=0.01)


def test_the_training_matrix_is_public():
    matrix = LightGBM().training_matrix(load_panel(long(doubling_every(7))), Task("cases", 7, (0.5,)))
    week_ahead = matrix[(matrix["horizon"] == 7) & matrix["growth_1w"].notna()].query("date > 14")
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
