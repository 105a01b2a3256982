"""Stated chances come true at their stated rate, on simulated counts whose parameters are known."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import nbinom

from pipeline import load_panel
from pipeline.forecasting.forecast import forecast_target
from pipeline.models.ensemble import Ensemble
from pipeline.uncertainty.spread import likelihood_gradient, negative_binomial_quantiles

LEVELS = (0.025, 0.1, 0.5, 0.9, 0.975)


def forecast_of(counts, horizon, step="7D", kind="new"):
    dates = pd.date_range("2013-01-05", periods=counts.shape[1], freq=step, name="date")
    regions = pd.Index([f"r{number:03}" for number in range(len(counts))], name="region")
    panel = load_panel(pd.DataFrame(counts, regions, dates).stack().rename("n").reset_index(), kind=kind)
    model = Ensemble(ensemble={"weekly_booster_share": 0, "daily_booster_share": 0})
    return forecast_target(model, panel, "n", horizon, LEVELS, 1)


def test_small_counts_quantiles_and_likelihood_are_the_negative_binomials():
    counts, mean, size = np.array([0, 1, 9, 4]), np.array([0.05, 2, 6, 7.5]), np.array([0.3, 1, 4, 90])
    exact = nbinom.ppf(LEVELS, size[:, None], (size / (size + mean))[:, None])
    np.testing.assert_array_equal(negative_binomial_quantiles(mean, size, LEVELS), exact)

    def loss(mean, size):
        return -nbinom.logpmf(counts, size, size / (size + mean))

    more = np.exp(1e-6)
    slopes = (np.column_stack([loss(mean * more, size), loss(mean, size * more)]) - loss(mean, size)[:, None]) / 1e-6
    np.testing.assert_allclose(likelihood_gradient(counts, np.log(mean), np.log(size)), slopes, atol=1e-4)


@pytest.mark.parametrize(("step", "kind"), [("7D", "new"), ("D", "new"), ("7D", "total")])
def test_the_chance_of_any_case_of_a_rare_disease(step, kind):
    counts = np.random.default_rng(1).poisson(0.03, (25, 140))
    forecast = forecast_of(counts.cumsum(axis=1) if kind == "total" else counts, 6, step, kind)
    new = forecast.paths(2000).sum(axis=0) - forecast.floor.sum()
    expected = counts.sum(axis=0).mean() * (np.arange(1, 7) if kind == "total" else np.ones(6))
    np.testing.assert_allclose((new > 0).mean(axis=1), 1 - np.exp(-expected), atol=0.08)
    np.testing.assert_allclose(new.mean(axis=1), expected, rtol=0.25)
    np.testing.assert_allclose(forecast.mean.sum(axis=0) - forecast.floor.sum(), expected, rtol=0.25)


@pytest.mark.parametrize(("step", "dates", "chance"), [("ME", 84, 0.25), ("D", 120, 0.35)])
def test_counts_that_come_in_batches_have_tails_of_the_batches_size(step, dates, chance):
    random = np.random.default_rng(2)
    counts = random.poisson(600, (4, dates)) * (random.random((4, dates)) < chance)
    high = forecast_of(counts, 6, step).values[..., -1]
    assert np.median(high) > 400
    assert 100 < high.min() < high.max() < 3 * counts.max()


def test_lumps_may_come_back_after_a_long_silence():
    random = np.random.default_rng(8)
    counts = random.poisson(300, (3, 80)) * (random.random((3, 80)) < 0.25)
    counts[:, -12:] = 0
    values = forecast_of(counts, 3, "ME").values
    assert values[..., 2].max() < 10
    assert 250 < values[..., -1].min() < values.max() < 1500


def test_one_regions_outbreak_leaves_the_others_modest():
    counts = np.zeros((4, 30))
    counts[0, -4:] = 2, 9, 40, 170
    high = forecast_of(counts, 4).values[..., -1]
    assert high[1:].max() < 500
    assert high[0, 1] > 170 * 4**2


def test_a_calm_past_is_no_guide_once_the_series_has_left_it():
    counts = np.random.default_rng(7).poisson(60, (6, 80))
    counts[0, -2:] = 120, 190
    high = forecast_of(counts, 4).values[:, -1, -1]
    assert high[0] > 1.5 * 190
    assert high[1:].max() < 110


def test_random_walks_and_their_sum_a_year_ahead():
    random = np.random.default_rng(3)
    counts = random.poisson(800 * np.exp(random.normal(0, 0.06, (60, 190)).cumsum(axis=1)))
    forecast, truth = forecast_of(counts[:, :-52], 52), counts[:, -52:]
    assert 0.88 < np.mean((forecast.values[..., 0] <= truth) & (truth <= forecast.values[..., -1])) < 0.99
    # Independent regions' variances add.
    paths = forecast.paths(500)[:, 3]
    assert paths.sum(axis=0).var() < 3 * paths.var(axis=1).sum()


def test_waves_with_negative_binomial_counts_pass_a_limit_as_often_as_stated():
    random = np.random.default_rng(4)
    growth = np.zeros((600, 64))
    for week in range(1, 64):
        growth[:, week] = 0.7 * growth[:, week - 1] - 0.04 * growth.sum(axis=1) + random.normal(0, 0.08, 600)
    rates = np.geomspace(2, 500, 600)[:, None] * np.exp(growth.cumsum(axis=1))
    counts = random.negative_binomial(rates, 0.5)
    limit, paths = counts[:, -5, None], forecast_of(counts[:, :-4], 4).paths(400)
    chances, passed = (paths > limit[..., None]).mean(axis=2).ravel(), (counts[:, -4:] > limit).ravel()
    for band in np.array_split(chances.argsort(), 3):
        assert passed[band].mean() == pytest.approx(chances[band].mean(), abs=0.1)


def test_a_long_history_holds_back_the_upper_tail_at_a_peak():
    weeks = np.arange(6 * 52 + 14)
    counts = np.random.default_rng(5).poisson(40 * np.exp(4 * np.exp(-(((weeks % 52 - 14) / 5) ** 2))), (3, len(weeks)))
    assert forecast_of(counts, 4).values.max() < 2 * counts.max()


def test_three_months_on_a_young_outbreaks_tail_is_like_those_of_real_ones():
    """In the corpus, the largest such outbreak grew a further 136 times."""
    counts = np.array([[3, 6, 13, 27, 55, 115, 240]])
    _, _, median, _, high = forecast_of(counts, 12).values[0, -1]
    assert median < 10 * 240 < high < 250 * 240


def test_a_young_outbreaks_mean_is_above_its_median_and_below_its_90_percent_quantile():
    counts = np.random.default_rng(6).poisson(np.geomspace(1, 5, 8)[:, None] * 1.2 ** np.arange(20))
    forecast = forecast_of(counts, 14, "D")
    assert (forecast.values[..., 2] < forecast.mean).all()
    assert (forecast.mean < forecast.values[..., 3]).all()
