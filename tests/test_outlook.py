"""Trends, peaks, seasonal limits and rates, against series whose answers are known."""

import numpy as np
import pandas as pd
import pytest

from pipeline import UserError, backtest, forecast, open_run
from pipeline.data.spec import TargetSpec
from pipeline.forecasting.outlook import over_weeks, peak, peak_outside

QUICK = {"model": "baseline", "kind": "new", "jobs": 1}


def series(freq="7D", start="2019-01-05", **values):
    wide = pd.DataFrame(values)
    wide.index = pd.date_range(start, periods=len(wide), freq=freq, name="date")
    return wide.rename_axis(columns="region").stack().reset_index(name="cases")


def outlook_of(data, horizon, folder, **options):
    forecast(data, horizon, run=folder, **QUICK | options)
    return open_run(folder).tables["outlook"].set_index("region")


@pytest.mark.parametrize(("freq", "days", "horizon"), [("7D", 7, 4), ("D", 1, 21)])
@pytest.mark.parametrize("kind", ["new", "total"])
def test_growth_is_rising_with_its_peak_beyond_and_decline_is_falling(tmp_path, freq, days, horizon, kind):
    weeks = np.arange(84 // days) * days / 7
    means = {"up": 300 * 1.3**weeks, "flat": 4000 + 0 * weeks, "down": 90_000 * 0.75**weeks}
    new = {name: np.random.default_rng(3).poisson(mean) for name, mean in means.items()}
    data = series(freq, **{name: one.cumsum() if kind == "total" else one for name, one in new.items()})
    found = outlook_of(data, horizon, tmp_path, model="ensemble", kind=kind)
    assert found["trend"][["up", "down"]].tolist() == ["rising", "falling"]
    assert found["steady"].idxmax() == "flat"
    np.testing.assert_allclose(found[["rising", "steady", "falling"]].sum(axis=1), 1)
    assert found["week"]["flat"] == pytest.approx(4000 * 7 / days, rel=0.15)
    assert found["peak_beyond"]["up"] > 0.15 > found["peak_beyond"]["down"]
    assert found["peak_passed"]["down"] > 0.5 > found["peak_passed"]["up"]
    assert found["peak_date"]["down"] < found["peak_date"]["up"]
    assert found["peak"]["down"] < 1.1 * new["down"][-1]


def test_the_answers_are_those_of_the_paths():
    data = series(a=np.random.default_rng(0).poisson(150, 30))
    paths = forecast(data, 5, paths=1000, **QUICK).pivot(index="date", columns="path", values="value")
    table = forecast(data, 5, outlook=True, **QUICK).groupby("date").first()
    latest = data["cases"].iloc[-1]
    margin = 2 * (latest + 1) ** 0.5  # more than 10% of so small a count
    np.testing.assert_allclose(table["rising"], (paths > latest + margin).mean(axis=1), atol=0.02)
    np.testing.assert_allclose(table["falling"], (paths < latest - margin).mean(axis=1), atol=0.02)
    expected = paths.max().quantile([0.1, 0.5, 0.9])
    np.testing.assert_allclose(table[["peak_low", "peak", "peak_high"]].iloc[0], expected, atol=1)


def test_a_peak_by_hand():
    draws = [[5, 9, 4], [5, 8, 4], [6, 7, 5], [3, 2, 1], [5, 6, 12]]
    ahead, dates = np.array(draws, float).T[None], pd.date_range("2024-03-02", periods=3, freq="7D")
    found = {name: one[0] for name, one in peak(ahead, dates).items()}
    assert [found[f"peak{end}"] for end in ("_low", "", "_high")] == [3, 8, 12]
    assert [found[f"peak_date{end}"] for end in ("_low", "", "_high")] == list(dates)
    assert peak_outside(np.full((1, 1, 5), 4.0), ahead, 7) == {"peak_passed": 0.2, "peak_beyond": 0.2}


def test_a_week_of_days_is_summed_or_averaged_over_its_gaps():
    days = np.array([[1, 2, 3, np.nan, 5, 6, 7, 13]])
    np.testing.assert_allclose(over_weeks(days, 1, TargetSpec("level")), [[4, 6]])
    np.testing.assert_allclose(over_weeks(days, 1, TargetSpec("new")), [[28, 42]])


@pytest.mark.parametrize("percentile", [75, 40])
def test_a_seasonal_limit_is_a_percentile_of_the_same_month(percentile):
    data = series("ME", "2017-01-31", a=np.random.default_rng(1).poisson(np.tile(50 + 40 * np.arange(12), 6)))[:-4]
    table = forecast(data, 3, exceeds="Seasonal", seasonal_percentile=percentile, **QUICK).groupby("date").first()
    expected = data.groupby(data["date"].dt.month)["cases"].quantile(percentile / 100)
    np.testing.assert_allclose(table["limit"], expected[[9, 10, 11]])


def test_a_seasonal_limit_follows_the_weeks_and_says_when_years_are_too_few(caplog):
    wave = 500 + 400 * np.sin(2 * np.pi * np.arange(270) / (365.25 / 7))
    new = np.where(np.arange(260) > 170, wave[:260], np.nan)
    data = (
        series(usual=wave[:260], high=wave[:260] * np.r_[np.ones(250), [3] * 10], new=new).dropna().round({"cases": 0})
    )
    table = forecast(data, 6, exceeds="seasonal", absent="missing", **QUICK).groupby(["region", "date"]).first()
    np.testing.assert_allclose(table.loc["usual", "limit"], wave[260:266], atol=50)
    assert table.loc["high", "chance"].iloc[0] > 0.9
    assert table.loc["new", "limit"].isna().all()
    assert "too few years for a seasonal limit for new" in caplog.text


def test_a_running_totals_usual_value_adds_what_past_years_added():
    totals = series("ME", "2017-01-31", a=10 * np.arange(48))
    table = forecast(totals, 2, exceeds="seasonal", **QUICK | {"kind": "total"})
    assert table["limit"].unique().tolist() == [480, 490]


def test_a_seasonal_limit_in_a_backtest_knows_only_earlier_years(tmp_path):
    data = series("ME", "2016-01-31", a=np.repeat([100, 200, 300, 400, 5000], 12))
    backtest(data, 1, "2020-03-01", "2020-03-01", exceeds="seasonal", out=tmp_path, **QUICK)
    assert open_run(tmp_path).tables["exceedance"][["limit", "passed"]].to_numpy().tolist() == [[325, True]]


def test_rates_rank_regions_and_a_total_has_its_parts_population(tmp_path):
    data = series(city=[900] * 20, town=[300] * 20, isle=[40] * 20)
    people = pd.DataFrame({"region": ["city", "town", "isle"], "population": [900_000, 50_000, 10_000]})
    options = {"covariates": [people], "totals": True, "per": 1000}
    found = outlook_of(data, 1, tmp_path, **options)
    assert found["rank"].dropna().to_dict() == {"town": 1, "isle": 2, "city": 3}
    expected = {"city": 1, "town": 6, "isle": 4, "Total": 1240 / 960}
    table = forecast(data, 1, exceeds_rate=5, **options, **QUICK).query("quantile == 0.5").set_index("region")
    assert found["rate"].to_dict() == pytest.approx(expected, rel=0.02) == table["rate"].to_dict()
    assert table["limit"].to_dict() == {"city": 4500, "town": 250, "isle": 50, "Total": 4800}
    with pytest.raises(UserError, match="no populations are known"):
        forecast(data, 1, per=1000, **QUICK)


@pytest.mark.parametrize(("own", "whole"), [(True, 5000), (False, 1000)])
def test_a_regions_population_is_counted_once_whether_or_not_its_groups_have_their_own(tmp_path, own, whole):
    young = series(a=[30] * 12, b=[50] * 12).assign(age_group="young", population=1000)
    data = pd.concat([young, young.assign(age_group="old", cases=7, population=4000 if own else 1000)])
    forecast(data, 1, totals=True, run=tmp_path, **QUICK)
    people = open_run(tmp_path).tables["regions"].set_index(["region", "group"])["population"]
    assert (people["a", "Total"], people["Total", "Total"]) == (whole, 2 * whole)
    assert people.fillna(0)[[("a", "young"), ("Total", "young")]].tolist() == [1000 * own, 2000 * own]


@pytest.mark.parametrize("as_of", ["2023-12-24", "2024-01-07"])
def test_a_total_that_restarts_each_year_does_so_in_its_sums_and_is_not_falling(tmp_path, as_of):
    data = series(start="2021-01-02", a=[400] * 160, b=[600] * 160)
    data["cases"] = data.groupby(["region", data["date"].dt.year])["cases"].cumsum()
    table = forecast(data, 3, as_of, totals=True, exceeds=9000, run=tmp_path, kind="total", jobs=1)
    total = table.set_index(["region", "date", "quantile"]).loc["Total", pd.Timestamp("2024-01-13"), 0.5]
    assert (total["value"], total["chance"]) == (pytest.approx(2000, rel=0.15), pytest.approx(0, abs=0.02))
    outlook = open_run(tmp_path).tables["outlook"].set_index("region").loc["Total"]
    assert outlook["week"] == pytest.approx(1000, rel=0.1)
    assert max(outlook["rising"], outlook["falling"]) < 0.5


@pytest.mark.parametrize(("kind", "values"), [("new", [20, 20, 20]), ("total", [20, 40, 60])])
def test_less_than_a_week_of_days_has_an_outlook(tmp_path, kind, values):
    found = outlook_of(series("D", a=values), 7, tmp_path, kind=kind).loc["a"]
    assert found["week_low"] < 140 < found["week_high"]
    assert np.isnan(found["usual"])


@pytest.mark.parametrize("unassigned", [0, 30])
def test_the_datas_own_total_is_never_ranked_among_its_regions(tmp_path, unassigned):
    a, b = np.random.default_rng(2).poisson([[200], [400]], (2, 40))
    people = pd.DataFrame({"region": ["a", "b", "Realm"], "population": [1000, 9000, 10_000]})
    found = outlook_of(series(a=a, b=b, Realm=a + b + unassigned), 1, tmp_path, covariates=[people])
    assert found["rank"].dropna().to_dict() == {"a": 1, "b": 2}
    assert open_run(tmp_path).tables["regions"].query("is_sum")["region"].tolist() == ["Realm"]


def test_a_large_run_has_an_outlook_only_on_request(tmp_path, monkeypatch):
    monkeypatch.setattr("pipeline.api.forecast.CELLS_WITH_AN_OUTLOOK", 3)
    for asked in (False, True):
        forecast(series(a=[5] * 9, b=[9] * 9), 2, run=tmp_path, outlook=asked, **QUICK)
        assert ("outlook" in open_run(tmp_path).tables) == asked


def test_a_total_that_is_redefined_is_no_rise(tmp_path):
    totals = np.random.default_rng(0).poisson(50, 90).cumsum()
    totals[-4:] -= round(0.3 * totals[-5])
    counts = pd.DataFrame({"date": pd.date_range("2024-12-02", periods=90), "admissions": totals})
    forecast(counts, 7, kind="total", run=tmp_path)
    (found,) = open_run(tmp_path).tables["outlook"].query("model == 'ensemble'").itertuples()
    assert found.latest_week == pytest.approx(350, rel=0.15)
    assert found.rising < 0.5
