import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from pipeline import UserError, forecast, load_panel, project_r, surges
from pipeline.data.simulate import simulate_counties
from pipeline.models.diem.curve import fit_curve, traces_of
from pipeline.models.diem.model import lag_of

DAYS = np.arange(200)
ONE_CORE = {"jobs": 1, "kind": "new"}


def waves(rate, shocks, days=DAYS):
    return np.exp(1 + rate * days + sum(size * expit((days - centre) / width) for size, centre, width in shocks))


def reported(means, seed=0):
    random = np.random.default_rng(seed)
    weekday = np.resize([0.7, 1.1, 1.2, 1.2, 1.1, 0.9, 0.8], np.shape(means)[1])
    return random.poisson(np.array(means) * weekday * random.gamma(100, 0.01, np.shape(means)))


def day_number(dates):
    return (dates - pd.Timestamp("2021-01-03")).dt.days


@pytest.fixture(scope="module")
def two_waves(long_table):
    """Three rates, and for each a second shock of size 2.5 and width 5 on day 120."""
    return long_table(cases=reported([waves(rate, [(7, 20, 5), (2.5, 120, 5)]) for rate in (-0.015, -0.025, -0.04)]))


@pytest.fixture(scope="module")
def monitored(two_waves):
    return surges(two_waves, **ONE_CORE)


def test_recovers_the_rates_and_the_shock(monitored):
    second = monitored[day_number(monitored["centre"]) > 60]
    assert list(second["region"]) == ["R00", "R01", "R02"]
    np.testing.assert_allclose(second["rate"], [-0.015, -0.025, -0.04], atol=0.003)
    np.testing.assert_allclose(day_number(second["centre"]), 120, atol=2)
    np.testing.assert_allclose(second["size"], 2.5, atol=0.3)
    np.testing.assert_allclose(second["width"], 5, atol=1.2)
    assert (second["status"] == "ok").all()
    assert not second["under_way"].any()


def test_after_the_first_wave_one_alarm_sounds_before_the_next_is_at_its_steepest(monitored):
    alarms = day_number(monitored["alarm"].dropna())
    assert alarms[alarms > 35].between(105, 120).tolist() == [True] * 3


def test_an_alarm_needs_its_own_day_and_no_later_one(two_waves, monitored):
    region = two_waves[two_waves["region"] == "R01"]
    alarm = monitored.loc[monitored["region"] == "R01", "alarm"].max()
    then = surges(region[region["date"] <= alarm], **ONE_CORE)
    assert then["alarm"].max() == alarm
    assert then["under_way"].all()
    assert not surges(region, as_of=alarm, **ONE_CORE)["under_way"].any()


def test_two_waves_are_two_shocks_and_not_one_with_a_dip_cut_from_it():
    traces = traces_of(load_panel(simulate_counties()).signals("cases").new, 1)
    sizes = np.concatenate([fit_curve(trace).shocks[:, 0] for trace in traces])
    assert -1 < sizes.min() < sizes.max() < 4


def test_noise_alone_rarely_sounds(long_table):
    quiet = [level * np.exp(rate * DAYS) for level, rate in [(30, 0), (1000, 0), (20000, -0.02)] for _ in range(4)]
    table = surges(long_table(cases=reported(quiet)), **ONE_CORE)
    assert table["alarm"].count() <= 1
    assert not table["under_way"].any()


def test_says_which_regions_cannot_be_judged(long_table):
    crowded = waves(-0.02, [(5, 15, 5), *[(1.3, centre, 6) for centre in (45, 75, 105)]], DAYS[:120])
    table = surges(long_table(cases=reported([np.full(120, 0.5), np.zeros(120), crowded])), **ONE_CORE)
    assert table.groupby("region")["status"].first().tolist() == ["too small", "too small", "crowded"]


def test_weekly_data_gives_the_same_rate_and_shock(two_waves):
    table = surges(two_waves[two_waves["region"] == "R01"], weekly=True, **ONE_CORE)
    assert table["rate"].iloc[0] == pytest.approx(-0.025, abs=0.003)
    assert day_number(table["centre"]).max() == pytest.approx(120, abs=2)


def test_a_forecast_from_late_in_a_shock_returns_to_the_slope(long_table, medians):
    truth = waves(-0.03, [(8, 20, 5), (2.5, 120, 5)])
    made = medians(forecast(long_table(cases=truth[None, :130].round()), 42, model="diem", **ONE_CORE))[0]
    np.testing.assert_allclose(made, truth[130:172], rtol=0.2)
    assert np.log(made[-1] / made[-8]) / 7 == pytest.approx(-0.03, abs=0.003)


def test_deaths_follow_lagged_cases_through_a_drifting_ratio(long_table, medians):
    shocks = [[(9, 20, 5), (2.5, centre, 5)] for centre in (112, 116, 120)]
    cases = np.array([waves(-0.02, own) for own in shocks])
    deaths = np.array([waves(-0.02, own, DAYS - 16) for own in shocks]) * 0.1 * np.exp(-0.006 * DAYS)
    table = long_table(cases=cases[:, :125].round(), deaths=deaths[:, :125].round())
    assert lag_of(load_panel(table, kind="new").signals("deaths"), "cases") == pytest.approx(16, abs=2)
    made = medians(forecast(table, 12, model="diem", target="deaths", **ONE_CORE))
    np.testing.assert_allclose(made, deaths[:, 125:137], rtol=0.15)


def test_writes_the_table_and_charts_with_names_as_text(long_table, tmp_path):
    table = long_table(**{"../$a$": reported([waves(-0.02, [(7, 20, 5)], DAYS[:60]), np.zeros(60)])})
    surges(table.replace({"R00": "=1+1 $\\x$"}), out=tmp_path / "out", **ONE_CORE)
    assert sorted(path.name for path in (tmp_path / "out").glob("[!.]*")) == [
        "a-fits.png",
        "a-seismogram.png",
        "surges.csv",
    ]
    assert "\n'=1+1" in (tmp_path / "out" / "surges.csv").read_text()
    assert (tmp_path / "out" / "a-fits.png").read_bytes().startswith(b"\x89PNG")


def test_never_writes_over_its_input(two_waves, tmp_path):
    two_waves.to_csv(tmp_path / "surges.csv", index=False)
    with pytest.raises(UserError, match="is an input"):
        surges(tmp_path / "surges.csv", out=tmp_path)


def test_a_surge_is_not_called_over_while_counts_climb(shared):
    """Utah's cases had risen by a quarter in the week, though its fitted shock was spent."""
    rows = pd.read_parquet(shared / "us-deaths-2020" / "observations.parquet")
    table = surges(rows[rows["region"] == "Utah"], target="cases", jobs=1)
    assert table["under_way"].all()


@pytest.mark.parametrize("command", [surges, project_r])
def test_months_and_values_below_zero_are_refused_with_the_cause(command):
    months = pd.DataFrame({"date": pd.date_range("2018-01-31", periods=36, freq="ME"), "cases": [200, 260, 230] * 12})
    with pytest.raises(UserError, match="daily or weekly data"):
        command(months)
    excess = pd.DataFrame({"date": pd.date_range("2021-01-02", periods=60, freq="7D"), "excess": [-40, 25, -5] * 20})
    with pytest.raises(UserError, match="can be negative"):
        command(excess)
