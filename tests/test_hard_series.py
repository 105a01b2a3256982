"""The default's median on series unlike an ordinary epidemic's, at several sizes."""

import numpy as np
import pandas as pd
import pytest

from features.holidays import holiday_effects
from pipeline import Ensemble, load_panel
from pipeline.data.anomalies import flag_recent_anomalies
from pipeline.forecasting.forecast import forecast_target
from pipeline.models import Task

FEW_TREES = {"daily_trees": 20, "weekly_trees": 20}


def median(counts, horizon=3, freq="7D", end="2022-08-06", **changes):
    """Regions by steps ahead."""
    cells = [[f"r{n:02}" for n in range(len(counts))], pd.date_range(end=end, periods=counts.shape[1], freq=freq)]
    table = pd.DataFrame({"n": counts.ravel()}, pd.MultiIndex.from_product(cells, names=["region", "date"]))
    panel = load_panel(table.dropna().reset_index(), kind="new")
    return Ensemble(ensemble=FEW_TREES | changes).point_forecast(panel, Task("n", horizon, (0.5,))).median


def steady(levels, steps):
    return np.random.default_rng(steps).poisson(np.array(levels)[:, None], (len(levels), steps)).astype(float)


@pytest.mark.parametrize("closed", [2, 4])
@pytest.mark.parametrize(("small", "others", "large", "weeks"), [(12, 4, 600, 45), (40, 2, 3000, 130)])
def test_one_region_closing_does_not_empty_the_others(small, others, large, weeks, closed):
    counts = steady([small] * others + [large], weeks)
    counts[-1, -closed:] = 0
    np.testing.assert_allclose(median(counts)[:-1], small, rtol=0.3)


def test_a_large_region_that_stops_reporting_does_not_follow_the_noise_of_small_ones():
    counts = steady([2, 3, 4, 900], 75)
    counts[:3, -2:] += 3
    counts[-1, -5:] = np.nan
    np.testing.assert_allclose(median(counts)[-1], 900, rtol=0.15)


def test_an_outbreak_does_not_spread_to_regions_that_never_had_a_case():
    counts = np.zeros((5, 70))
    counts[0, -4:] = [5, 25, 110, 520]
    found = median(counts)
    assert found[0, 0] > 520 and not found[1:].round().any()


@pytest.mark.parametrize(
    ("regions", "before", "after", "freq"), [(4, 40, 320, "7D"), (10, 15, 110, "7D"), (25, 14, 120, "ME")]
)
def test_a_jump_that_many_regions_share_is_believed(regions, before, after, freq):
    counts = steady([before] * regions, 50)
    counts[:, -1] += after - before
    assert median(counts, 1, freq).min() > after / 2
    counts[1:, -1] = before
    assert median(counts, 1, "7D")[0, 0] < 2 * before


@pytest.mark.parametrize(("level", "others", "weeks"), [(25, 0, 90), (12, 7, 180)])
def test_a_jump_that_lasts_is_believed(level, others, weeks):
    counts = steady([level] * (others + 1), weeks)
    counts[0, -3:] = level * np.array([8, 19, 35])
    assert flag_recent_anomalies(counts, 7)[1].chance[0] == 0
    assert (median(counts)[0] > level * np.array([25, 20, 15])).all()


def test_a_fall_is_believed_where_past_jumps_were_shifts_in_the_level():
    counts = steady([2000] * 30, 40)
    counts[0, -1] /= 3
    assert flag_recent_anomalies(counts, 7)[1].set_aside[0]
    for region in range(1, 30):
        counts[region, region + 3 :] *= 2
    assert not flag_recent_anomalies(counts, 7)[1].set_aside[0]


def test_a_region_that_stopped_reporting_keeps_its_own_season():
    months = np.arange(63)
    expected = np.exp([5 + 1.2 * np.cos(months * np.pi / 6)] + [8 - 2 * np.cos(months * np.pi / 6)] * 4)
    counts = (expected * np.random.default_rng(0).lognormal(0, 0.15, expected.shape)).round()[:, :60]
    counts[0, -6:], counts[1:, :40] = np.nan, np.nan
    np.testing.assert_allclose(median(counts, freq="ME")[:2], expected[:2, 60:], rtol=0.3)


@pytest.mark.parametrize(("usual", "last_week", "years"), [(300, 520, 4), (80, 40, 6)])
def test_the_last_week_of_each_year_is_no_trend(usual, last_week, years):
    days = pd.date_range(f"{2022 - years}-01-01", "2021-12-31")
    counts = np.random.default_rng(years).poisson(np.where(days.strftime("%m%d") > "1224", last_week, usual))
    assert median(counts[None], 28, "D", days[-1]).mean() == pytest.approx(usual, rel=0.1)


@pytest.mark.parametrize(("end", "shares"), [("2022-12-24", [0.35, 0.35, 1]), ("2023-01-07", [1, 1, 1])])
def test_a_dip_at_each_new_year_is_foreseen_and_is_no_fault(end, shares):
    weeks = pd.date_range(end=end, periods=230, freq="7D").isocalendar().week
    counts = np.random.default_rng(0).poisson(np.where(weeks.isin([52, 53, 1]), 315, 900), (2, 230)).astype(float)
    assert not flag_recent_anomalies(counts, 7)[1].chance.any()
    np.testing.assert_allclose(median(counts, end=end) / 900, [shares] * 2, rtol=0.12)


def test_a_dip_in_one_year_alone_is_no_holiday():
    counts = steady([700, 50], 220)
    counts[:, 100] /= 4
    assert (holiday_effects(counts, 7, 52) == 1).all()


def test_a_calm_random_walk_is_forecast_by_its_last_value():
    changes = np.random.default_rng(0).standard_t(3, (60, 36)) * 0.01
    walks = (400 * np.exp(changes.cumsum(axis=1))).round()
    assert np.abs(median(walks, 6, "ME") / walks[:, -1:] - 1).mean() < 0.015


def test_daily_noise_around_a_steady_level_is_forecast_by_its_mean():
    counts = steady([60] * 8, 150)
    assert np.abs(median(counts, 14, "D").mean(axis=1) / 60 - 1).mean() < 0.03


def test_closed_weekends_are_no_holidays():
    days = pd.date_range("2019-01-01", periods=1150)
    expected = 500 * np.exp(1.5 * np.sin(np.arange(1150) * 2 * np.pi / 365)) * (days.day_of_week < 5)
    assert (holiday_effects(np.random.default_rng(0).poisson(expected)[None].astype(float), 1, 60) == 1).all()


def forecast_of(horizon, freq="7D", kind="new", population=None, weekly=False, **regions):
    """The first region's median and 97.5% quantile at each step."""
    dates = pd.date_range(end="2022-07-30", periods=len(next(iter(regions.values()))), freq=freq, name="date")
    rows = pd.DataFrame(regions, dates).rename_axis(columns="region").stack().dropna().rename("n").reset_index()
    panel = load_panel(rows.assign(population=population) if population else rows, kind=kind, weekly=weekly)
    return forecast_target(Ensemble(), panel, "n", horizon, (0.5, 0.975), 1).values[0].T


@pytest.mark.parametrize(("level", "times", "weeks"), [(100, 4, 70), (900, 3, 40), (60, 9, 150), (2000, 9, 16)])
def test_a_normal_week_after_a_spike_is_believed(level, times, weeks):
    (counts,) = steady([level], weeks)
    counts[-2] *= times
    np.testing.assert_allclose(forecast_of(4, a=counts)[0], level, rtol=0.25)


@pytest.mark.parametrize(("level", "weeks"), [(100, 60), (700, 120)])
def test_no_one_case_flips_the_forecast_after_a_leap(level, weeks):
    (counts,) = steady([level], weeks)
    medians = [forecast_of(4, a=np.r_[counts, round(level * times)])[0] for times in np.geomspace(3, 8, 13)]
    # Each leap is 8.5% larger than the one before.
    assert np.abs(np.diff(np.log(medians), axis=0)).max() < np.log(1.6)


@pytest.mark.parametrize("weeks", [3, 4, 9])
def test_a_change_to_weekly_batches_adds_no_cases(weeks):
    counts = np.r_[steady([230], 40)[0], np.tile([0, 0, 0, 0, 0, 7 * 230, 0], weeks)]
    assert forecast_of(7, "D", a=counts)[0].sum() == pytest.approx(7 * 230, rel=0.25)


@pytest.mark.parametrize(("level", "days", "back"), [(100, 210, 10), (35, 140, 4), (300, 126, 18)])
def test_a_backlog_in_daily_totals_is_no_weekly_trend(level, days, back):
    (counts,) = steady([level], days)
    counts[-back] *= 50
    added = forecast_of(1, "D", "total", weekly=True, a=counts.cumsum())[0] - counts.sum()
    assert added == pytest.approx(7 * level, rel=0.2)


@pytest.mark.parametrize(("level", "back"), [(100, 3), (400, 2)])
def test_a_mistyped_total_adds_nothing(level, back):
    totals = steady([level], 60)[0].cumsum()
    totals[-back] *= 10
    assert forecast_of(1, kind="total", a=totals)[0] - totals[-1] == pytest.approx(level, rel=0.2)


@pytest.mark.parametrize(("level", "weeks"), [(500, 50), (150, 90)])
def test_two_weeks_in_one_report_are_no_rise(level, weeks):
    a, b, c = steady([level] * 3, weeks)
    a[-2:] = np.nan, a[-2:].sum()
    np.testing.assert_allclose(forecast_of(2, a=a, b=b, c=c)[0], level, rtol=0.15)


def test_a_total_of_cases_stays_within_the_population():
    totals = (3 * 1.25 ** np.arange(26)).round()
    assert forecast_of(28, "D", "total", a=totals).max() > 3000
    assert forecast_of(28, "D", "total", population=3000, a=totals).max() == 3000


def test_a_share_slows_toward_its_ceiling():
    shares = np.r_[np.full(30, 4.0), 7, 12, 20, 31, 45] + np.random.default_rng(0).normal(0, 0.1, 35)
    assert 45 < forecast_of(4, kind="share", a=shares.round(1))[0].max() < 85


def test_a_rates_unit_changes_nothing():
    rates = (np.exp(np.random.default_rng(0).normal(0, 0.2, 60).cumsum()) * 40).round()
    small, large = (forecast_of(4, kind="rate", a=rates * unit) / unit for unit in (0.001, 1000))
    np.testing.assert_allclose(small, large, rtol=0.002)
