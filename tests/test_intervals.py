"""Widths and tails, on simulated series whose future is known."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import poisson

from pipeline import load_panel
from pipeline.forecasting.forecast import forecast_target
from pipeline.models.base import PointForecast, PointModel
from pipeline.models.baseline import Baseline
from pipeline.models.ensemble import Ensemble

LEVELS = (0.025, 0.25, 0.5, 0.75, 0.975)


class Knowing(PointModel):
    """Its median is a function of the step's number, so that only the intervals are on trial."""

    name = "knowing"

    def __init__(self, mean):
        super().__init__()
        self.mean = mean

    def point_forecast(self, panel, task):
        return PointForecast(np.tile(self.mean(len(panel.dates) + np.arange(task.horizon)), (len(panel.regions), 1)))


def quantiles(counts, model, horizon, step=7, name="n", kind="new"):
    """Levels by regions by dates."""
    dates = pd.date_range("2015-01-03", periods=counts.shape[1], freq=f"{step}D", name="date")
    regions = pd.Index([f"r{number:03}" for number in range(len(counts))], name="region")
    panel = load_panel(pd.DataFrame(counts, regions, dates).stack().rename(name).reset_index(), kind=kind)
    return forecast_target(model, panel, name, horizon, LEVELS, 1).values.transpose(2, 0, 1)


@pytest.mark.parametrize("step", [1, 7])
@pytest.mark.parametrize(("level", "noise"), [(100, 0), (5000, 0), (500, 0.2)])
def test_a_stable_series_intervals_hold_what_they_say(level, noise, step):
    random = np.random.default_rng(0)
    counts = random.poisson(level * random.lognormal(0, noise, (100, 108)))
    low, lower, _, upper, high = quantiles(counts[:, :-8], Knowing(lambda steps: 0.0 * steps + level), 8, step)
    truth = counts[:, -8:]
    assert (0.35 if step == 1 else 0.4) < np.mean((lower <= truth) & (truth <= upper)) < 0.61
    assert 0.91 < np.mean((low <= truth) & (truth <= high)) < 0.999


def test_small_counts_get_whole_quantiles_close_to_poissons():
    counts = np.random.default_rng(0).poisson(4, (20, 150))
    found = quantiles(counts, Knowing(lambda steps: 0.0 * steps + 4), 1)[..., 0]
    assert (found == found.round()).all()
    np.testing.assert_allclose(np.median(found, axis=1)[:-1], poisson.ppf(LEVELS[:-1], 4), atol=1)
    assert 8 <= np.median(found[-1]) <= 12


def test_far_ahead_the_spread_is_that_of_past_years():
    def mean(weeks):
        return 300 * np.exp(2 * np.sin(2 * np.pi * weeks / 52.18))

    random = np.random.default_rng(0)
    years = np.repeat(random.lognormal(0, 0.3, (10, 16)), 26, axis=1)
    low, *_, high = quantiles(random.poisson(mean(np.arange(416)) * years), Knowing(mean), 52)[..., 25:]
    assert 0.7 < np.median(np.log(high / low)) / (2 * 1.96 * 0.3) < 2


def test_a_doubtful_value_in_winter_does_not_hold_up_the_summers_quantiles():
    counts = np.random.default_rng(0).poisson(300 * np.exp(3 * np.cos(2 * np.pi * np.arange(210) / 52.18)), (3, 210))
    counts[0, -1] *= 4
    high = quantiles(counts, Ensemble(), 26)[-1]
    assert high[0, 0] > counts[0, -1] and high[0, -1] < 10 * high[1:, -1].max()


def test_a_damped_median_leaves_room_for_growth_to_go_on():
    totals = np.round(20 * 2 ** (np.arange(44) / 3))[None]
    *_, median, _, high = quantiles(totals[:, :30], Ensemble(), 14, step=1, kind="total")[..., -1]
    assert median < totals[0, -1] < high


def test_a_region_that_stopped_long_ago_is_far_less_certain():
    walks = (500 * np.exp(np.random.default_rng(0).normal(0, 0.1, (6, 60)).cumsum(axis=1))).round()
    walks[0, -22:] = np.nan
    low, *_, high = quantiles(walks, Baseline(), 1)[..., 0]
    assert np.log(high / low)[0] > 3 * np.median(np.log(high / low)[1:])


def test_a_percentage_stays_under_100_and_a_rate_need_not():
    values = np.minimum(np.random.default_rng(0).normal(97, 2, (1, 40)), 99.9).round(1)
    assert quantiles(values, Baseline(), 8, name="pct_occupied").max() == 100
    assert quantiles(values, Baseline(), 8, name="rate").max() > 100
