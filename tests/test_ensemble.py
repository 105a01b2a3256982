"""Each part of the default, on simulated series whose future is known."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

from features.pooled import leader_of
from features.season import Season
from pipeline import forecast, load_panel, replay, simulate_outbreak
from pipeline.models import Task
from pipeline.models.ensemble import Ensemble
from pipeline.settings.models import EnsembleSettings
from pipeline.uncertainty.nowcast import revised_signals

WEEK = pd.Timedelta(weeks=1)


def weekly(start="2020-01-04", **targets):
    """A long table from arrays of regions by weeks."""
    regions, weeks = next(iter(targets.values())).shape
    cells = [[f"r{n:03}" for n in range(regions)], pd.date_range(start, periods=weeks, freq=WEEK)]
    columns = {name: counts.ravel().round() for name, counts in targets.items()}
    return pd.DataFrame(columns, pd.MultiIndex.from_product(cells, names=["region", "date"])).reset_index()


def random_walks(regions, weeks, step):
    return 5000 * np.exp(np.random.default_rng(0).normal(0, step, (regions, weeks)).cumsum(axis=1))


def log_error(data, target, truth, ensemble=None, **options):
    panel = load_panel(data, kind="new", **options)
    median = Ensemble(ensemble=ensemble).point_forecast(panel, Task(target, truth.shape[1], (0.5,))).median
    return np.abs(np.log(median / truth)).mean()


def test_a_first_report_that_always_runs_low_is_scaled_up():
    final = weekly(admissions=np.full((20, 20), 1000.0))
    first = final.assign(admissions=900.0, as_of=final["date"] + pd.Timedelta(days=4))
    releases = pd.concat([first, final.assign(as_of=first["as_of"] + WEEK)])
    panel = load_panel(releases, final["date"].max() + WEEK)
    np.testing.assert_allclose(panel.signals("admissions").new[:, -2:], [[1000, 900]] * 20)
    np.testing.assert_allclose(revised_signals(panel, "admissions").new[:, -2:], 1000, rtol=0.01)
    assert log_error(releases, "admissions", np.full((20, 2), 1000), as_of=panel.origin) < 0.03


def test_a_weekly_target_follows_one_that_moves_a_week_sooner():
    walks = random_walks(20, 42, 0.2)
    data, truth = weekly(visits=walks[:, 1:-1], admissions=walks[:, :-2]), walks[:, -2:-1]
    assert log_error(data, "admissions", truth) < 0.5 * log_error(data, "admissions", truth, {"leader": False})


def test_cases_are_found_to_lead_deaths_and_not_the_reverse():
    panel = load_panel(simulate_outbreak(regions=12, days=140))
    assert leader_of(panel.signals("deaths")) == "cases"
    assert leader_of(panel.signals("cases")) is None


def test_borrowed_seasons_predict_a_peak_that_the_target_has_never_seen():
    dates = pd.date_range("2015-01-03", periods=52 * 6 + 5, freq=WEEK)
    curve = np.exp(2 * np.cos(2 * np.pi * dates.day_of_year.to_numpy() / 365.25) ** 3)
    counts = np.random.default_rng(0).poisson(500 * curve, (8, len(dates))).astype(float)
    data, truth = weekly(dates[-24], admissions=counts[:, -24:-4]), counts[:, -4:]
    history = weekly(dates[0], visits=counts[:, :-52])
    assert log_error(data, "admissions", truth, history=history) < 0.5 * log_error(data, "admissions", truth)


@pytest.mark.parametrize("daily_growth", [0, 0.01])
def test_a_region_that_never_reports_at_weekends_is_forecast_not_to(daily_growth):
    dates = pd.date_range("2021-01-04", periods=77)
    expected = 1000 * np.exp(daily_growth * np.arange(77)) * (dates.day_of_week < 5)
    counts = pd.DataFrame({"date": dates, "new_cases": np.random.default_rng(0).poisson(expected)})
    np.testing.assert_allclose(forecast(counts[:70], 7, quantiles=[0.5])["value"], expected[70:], rtol=0.08, atol=30)


@pytest.mark.parametrize("step", [0.1, 0.3])
def test_intervals_learn_how_wild_the_series_are(step):
    walks = random_walks(400, 22, step)
    table = forecast(weekly(n=walks[:, :-2]), 2, kind="new", quantiles=[0.1, 0.9])
    low, _, high = table.pivot(index=["region", "date"], columns="quantile", values="value").to_numpy().T
    truth = walks[:, -2:].ravel()
    assert np.mean((low <= truth) & (truth <= high)) == pytest.approx(0.8, abs=0.1)


def test_noise_around_a_steady_level_is_not_taken_for_growth():
    counts, level = 200 * np.random.default_rng(0).lognormal(0, 0.5, (1, 300)), np.full((1, 4), 200)
    errors = [log_error(weekly(n=counts[:, :end]), "n", level) for end in range(292, 300)]
    assert np.mean(errors) < 0.3 * np.abs(np.log(counts[0, 291:299] / 200)).mean()


def test_weekly_deaths_turn_when_cases_turned_two_weeks_before():
    cases = 1e4 * np.exp(np.cumsum(np.random.default_rng(0).normal(0, 0.25, (20, 46)), axis=1))
    deaths = 0.01 * (cases[:, :-4] + 2 * cases[:, 1:-3] + 2 * cases[:, 2:-2] + cases[:, 3:-1]) / 6
    data, truth = weekly(cases=cases[:, 4:-2], deaths=deaths[:, :-2]), deaths[:, -2:]
    assert log_error(data, "deaths", truth) < 0.7 * log_error(data, "deaths", truth, {"leader": False})


@pytest.mark.parametrize(("freq", "horizon"), [("D", 120), ("7D", 260), ("ME", 24)])
def test_far_ahead_the_forecast_settles_on_the_season(freq, horizon):
    dates = pd.date_range("2016-01-02", "2026-01-01", freq=freq)
    wave = 20 + 1000 * np.exp(-(((dates.day_of_year.to_numpy() - 190) / 40) ** 2))
    seen = np.count_nonzero(dates < "2020-04-01")
    draws = (pd.DataFrame({"date": dates, "n": counts}) for counts in np.random.default_rng(0).poisson([wave] * 3))
    assert np.mean([log_error(data[:seen], "n", wave[None, seen : seen + horizon]) for data in draws]) < 0.12


def test_a_surge_out_of_season_is_not_pulled_back_to_the_usual():
    counts = np.random.default_rng(0).poisson(500 * np.exp(np.sin(np.arange(208)[None] * 2 * np.pi / 52.18)))
    counts[0, -4:] = [430, 750, 1250, 2050]
    assert (forecast(weekly(n=counts), 3, kind="new", quantiles=[0.5])["value"] > 2050).all()


def test_growth_that_has_gone_on_for_years_is_carried_on():
    months = np.arange(84)
    expected = 300 * 1.01**months * np.exp(0.6 * np.sin(months * np.pi / 6))
    data = pd.DataFrame({"date": pd.date_range("2015-01-31", periods=72, freq="ME"), "n": expected[:72].round()})
    assert log_error(data, "n", expected[None, 72:]) < 0.05


def test_a_season_is_trusted_only_where_it_repeats():
    walks = random_walks(40, 209, 0.15)
    walks[:20] *= np.exp(2 * np.cos(np.arange(209) * 2 * np.pi / 52.18))
    weight = Season(np.log1p(walks), 52.18, settling_weeks=18).ahead(13)[1][:, -1]
    assert weight[:20].min() > 0.6
    assert np.median(weight[20:]) < 0.2


def test_a_quiet_off_season_is_no_plateau():
    counts = np.maximum(500 * np.sin(np.arange(235)[None] * 2 * np.pi / 52.18), 0).round()
    table = forecast(weekly(n=counts[:, :200]), 22, kind="new", quantiles=[0.5])
    assert table["value"].iloc[-1] == pytest.approx(counts[0, 221], rel=0.25)


@pytest.fixture(scope="module", params=["daily", "weekly"])
def with_history(request):
    """Deaths beside cases, with populations, and a history that has neither cases nor populations."""
    data = simulate_outbreak(regions=6, days=140).assign(population=1e6, latitude=50.0)
    history = simulate_outbreak(regions=3, days=100, seed=1)[["date", "region", "deaths"]]
    doctors = pd.DataFrame({"region": data["region"].unique(), "doctors": np.arange(6.0)})
    panel = load_panel(data, history=history, covariates=doctors, weekly=request.param == "weekly")
    return panel, Task("deaths", 4, (0.5,))


def test_only_the_static_columns_that_the_user_gave_become_features(with_history):
    assert {"doctors", "latitude", "population"} & set(Ensemble().training_matrix(*with_history)) == {"doctors"}


def test_a_users_feature_is_missing_where_a_borrowed_series_lacks_what_it_needs(with_history):
    def per_million(signals):
        return {"per_million": 1e6 * signals.level / signals.static["population"][:, None]}

    model = Ensemble(extra_features=[per_million], ensemble={"features": ["lags"]})
    matrix = model.training_matrix(*with_history)
    assert 0.2 < matrix["per_million"].notna().mean() < 0.9
    assert matrix["lag_0"].notna().mean() > 0.95
    assert "noise" not in matrix
    assert model.identity() is None


@pytest.mark.parametrize("booster", ["lightgbm", "catboost", "adaboost", Ridge()], ids=str)
def test_the_parts_sum_to_the_forecast_with_any_booster(with_history, booster):
    model = Ensemble(booster=booster, ensemble={"daily_trees": 10, "weekly_trees": 10})
    found = model.explain(*with_history)
    increase = found.forecast.median * np.arange(1, 5)
    counts = increase if found.accumulates else np.diff(increase, prepend=0)
    np.testing.assert_allclose(sum(found.parts.values()), np.log1p(counts), atol=1e-9)
    assert np.ptp(found.learner(found.rows)) > 0
    np.testing.assert_allclose(found.effect(found.learner(found.rows)), found.parts["booster"], atol=1e-9)


def test_every_number_and_feature_group_of_the_cadence_moves_the_forecast(with_history):
    panel, task = with_history
    quick = {"daily_trees": 5, "weekly_trees": 5, "daily_leaves": 40, "weekly_leaves": 40}
    usual = Ensemble(ensemble=quick).point_forecast(panel, task).median
    changes = [{name: span.low} for name, span in EnsembleSettings.search_ranges(panel.step).items()]
    changes.remove({"settling_weeks": 7})  # it needs years of data
    for change in [*changes, {"features": ["level"]}, {"features": ["recent"]}]:
        assert (Ensemble(ensemble=quick | change).point_forecast(panel, task).median != usual).any(), change


def test_a_target_draws_on_the_three_closest_of_many():
    walks = random_walks(12 * 5, 41, 0.2).reshape(12, 5, 41)
    data = weekly(own=walks[0, :, :-1], **{f"t{n}": walks[n, :, 1:] for n in range(11, -1, -1)})
    panel, task = load_panel(data, kind="new", value_column=list(data.select_dtypes("number"))), Task("own", 1, (0.5,))
    matrix = Ensemble(ensemble={"features": ["leading"]}).training_matrix(panel, task)
    assert "t0_ratio" in matrix
    assert len([name for name in matrix if name.endswith("_ratio")]) == 3


@pytest.mark.parametrize("contest", ["sberbank-2020", "kaggle-week-2", "kaggle-week-3", "kaggle-week-4"])
def test_the_default_beats_the_baseline_and_makes_the_top_ten(shared, contest):
    ours = replay(shared / contest).query("ours").iloc[0]
    assert ours["relative"] < 1
    assert ours["place"] <= (3 if contest == "sberbank-2020" else 10)


@pytest.mark.parametrize(
    ("contest", "start", "end", "rival", "most"),
    [
        ("archives/chickenpox-hungary", "2014-03-01", "2014-04-10", "Chronos-2", 1.02),
        ("us-deaths-2020", "2020-07-06", "2020-07-20", "COVIDhub-ensemble", 1.09),
    ],
)
def test_the_default_keeps_its_accuracy(shared, contest, start, end, rival, most):
    """`most` is a few percent above the default's score, as a multiple of the best rival's, on these rounds."""
    skill = replay(shared / contest, start, end, jobs=1).set_index("model")
    skill = skill["relative_log" if "relative_log" in skill else "relative"]
    assert skill["ensemble"] / skill[rival] < most
