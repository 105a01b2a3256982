"""Totals that add up, and the chance of passing a limit."""

import numpy as np
import pandas as pd
import pytest

from pipeline import UserError, backtest, forecast, load_panel, open_run

QUICK = {"model": "baseline", "kind": "new", "jobs": 1}


def counts(weeks=30, seed=0, **means):
    """Regions as columns of Poisson counts."""
    dates = pd.date_range("2024-01-06", periods=weeks, freq="7D", name="date")
    return pd.DataFrame(
        np.random.default_rng(seed).poisson(list(means.values()), (weeks, len(means))), dates, list(means)
    )


def long(wide):
    return wide.rename_axis(columns="region").stack().reset_index(name="cases")


@pytest.fixture
def by_age():
    wide = counts(**{"A/x": 100, "A/y": 200, "B/z": 50, "B/w": 70})
    return pd.concat(
        [long(wide).assign(age_group="young"), long(wide[::-1].set_axis(wide.index) * 2).assign(age_group="old")]
    )


def parts_of(data):
    panel = load_panel(data, kind="new")
    hierarchy = panel.on("cases").hierarchy
    return {
        name: set(panel.regions[row > 0])
        for name, row in zip(hierarchy.sums.index, hierarchy.members.toarray(), strict=True)
    }


def test_paths_and_means_add_up_over_regions_parents_and_groups(by_age):
    options = QUICK | {"totals": True, "group_column": "age_group"}
    paths = forecast(by_age, 2, paths=20, **options).pivot(
        index=["date", "path"], columns=["region", "group"], values="value"
    )
    means = forecast(by_age, 2, **options).pivot_table("mean", "date", ["region", "group"])
    for table in (paths, means):
        assert table.shape[1] == 7 * 3
        np.testing.assert_allclose(table["A", "old"], table["A/x", "old"] + table["A/y", "old"])
        np.testing.assert_allclose(table["B/z", "Total"], table["B/z", "old"] + table["B/z", "young"])
        np.testing.assert_allclose(
            table["Total", "Total"], table["A", "Total"] + table["B", "old"] + table["B", "young"]
        )
    np.testing.assert_allclose(means["Total", "Total"], 3 * 420, rtol=0.15)


def test_the_datas_own_total_is_the_sum_and_is_not_counted_twice():
    wide = counts(a=100, b=200, c=300)
    data = long(wide.assign(US=wide.sum(axis=1)))
    assert parts_of(data) == {"US": {"a", "b", "c"}}
    means = forecast(data, 1, totals=True, **QUICK).groupby("region")["mean"].first()
    assert means["US"] == pytest.approx(means[["a", "b", "c"]].sum())


def test_a_large_region_is_no_total_but_a_parents_own_row_is():
    assert parts_of(long(counts(a=100, b=100, big=200))) == {"Total": {"a", "b", "big"}}
    assert parts_of(long(counts(a=9000, b=9000, big=19_500))) == {"Total": {"a", "b", "big"}}
    wide = counts(**{"A/x": 100, "A/y": 200, "F": 5000, "F/island": 10})
    assert parts_of(long(wide.assign(A=wide["A/x"] + wide["A/y"]))) == {
        "A": {"A/x", "A/y"},
        "F (total)": {"F", "F/island"},
        "Total": {"A/x", "A/y", "F", "F/island"},
    }


def test_a_total_with_cases_of_its_own_keeps_its_forecast(caplog):
    wide = counts(a=100, b=200)
    data = long(wide.assign(Total=wide.sum(axis=1) + 100))
    pd.testing.assert_frame_equal(forecast(data, 1, totals=True, **QUICK), forecast(data, 1, **QUICK))
    assert "differ from the sums of their parts" in caplog.text


def test_rates_are_not_added(caplog):
    assert set(forecast(long(counts(a=100, b=200) / 7), 1, totals=True, **QUICK | {"kind": "rate"})["region"]) == {
        "a",
        "b",
    }
    assert "do not add up" in caplog.text


def test_the_chance_on_a_date_agrees_with_the_quantiles_and_the_chance_by_then_is_larger():
    data = long(counts(a=5000, b=200))
    upper = forecast(data, 3, quantiles=[0.8], **QUICK).query("region == 'a' and quantile == 0.8")["value"].iloc[-1]
    limits = pd.DataFrame({"Region": ["A"], "beds": [upper]})
    table = forecast(data, 3, exceeds=limits, **QUICK).groupby(["region", "date"]).last()
    chance, chance_by = table.loc["a", ["chance", "chance_by"]].to_numpy().T
    assert chance[-1] == pytest.approx(0.2, abs=0.01)
    assert chance[-1] < chance_by[-1] < chance.sum()
    assert table.loc["b", "limit"].isna().all()


def test_a_limit_for_a_region_is_for_all_its_groups_together(by_age):
    limits = pd.DataFrame({"county": ["x"], "limit": [300]})
    table = forecast(by_age, 1, totals=True, exceeds=limits, group_column="age_group", **QUICK).dropna()
    assert set(zip(table["region"], table["group"], strict=True)) == {("A/x", "Total")}
    with pytest.raises(UserError, match="row 1: no region 'xx'"):
        forecast(by_age, 1, exceeds=limits.assign(county="xx"), group_column="age_group", **QUICK)


def test_a_backtest_sets_the_chances_against_what_happened(tmp_path):
    wide = counts(a=10, b=1000)
    backtest(long(wide), 2, exceeds=100, out=tmp_path, **QUICK)
    table = open_run(tmp_path).tables["reliability"].query("passed == 'on the date'")
    assert table[["forecasts", "happened"]].to_numpy().tolist() == [[16, 0], [16, 1]]


def test_a_totals_nowcast_is_read_off_the_paths():
    wide = counts(**{f"r{at}": 30 for at in range(12)})
    wide.iloc[-1] //= 2
    table = forecast(long(wide), 1, totals=True, nowcast=True, incomplete=1, **QUICK)
    table = table[table["date"] == wide.index[-1]].pivot(index="region", columns="quantile", values="value")
    widths = table[0.975] - table[0.025]
    assert table[0.5]["Total"] == pytest.approx(360, rel=0.2)
    # The regions are independent, so their variances add.
    assert widths["Total"] == pytest.approx(np.linalg.norm(widths.drop("Total")), rel=0.15)


def test_two_limits_for_one_region_are_an_error_however_it_is_spelt():
    limits = pd.DataFrame({"region": ["A/x", "b", "X"], "limit": [10, 20, 30]})
    with pytest.raises(UserError, match="row 3: A/x already has the limit 10, in row 1"):
        forecast(long(counts(**{"A/x": 9, "A/y": 9, "b": 9})), 1, exceeds=limits, **QUICK)


def test_a_past_origins_run_holds_what_its_totals_came_to(tmp_path):
    wide = counts(a=100, b=200, later=400)
    data = long(wide).query("region != 'later' or date > '2024-06-01'")
    forecast(data, 2, "2024-05-05", totals=True, run=tmp_path, absent="missing", **QUICK)
    tables = open_run(tmp_path).tables
    assert tables["observations"].query("region == 'Total'")["value"].tolist() == (wide["a"] + wide["b"]).tolist()
    assert tables["regions"].set_index("region")["is_sum"].to_dict() == {"a": False, "b": False, "Total": True}


def test_a_backtest_scores_the_sums_apart_from_their_parts(by_age, tmp_path):
    options = QUICK | {"model": "arima", "start": "2024-07-14", "group_column": "age_group"}
    plain, board = backtest(by_age, 1, **options), backtest(by_age, 1, totals=True, out=tmp_path, **options)
    pd.testing.assert_frame_equal(board[plain.columns], plain)
    scores = open_run(tmp_path).tables["scores"]
    whole = scores.query("region == 'Total' and group == 'Total' and model == 'baseline'")
    assert whole["truth"].tolist() == by_age.groupby("date")["cases"].sum().iloc[-2:].tolist()
    sums = scores[~scores["region"].str.contains("/") | (scores["group"] == "Total")]
    expected = sums.groupby("model")["wis"].mean().to_dict()
    assert board.set_index("model")["totals_wis"].to_dict() == pytest.approx(expected)


def test_too_many_paths_for_the_memory_are_refused_before_forecasting(monkeypatch):
    monkeypatch.setattr("pipeline.limits.memory_left", lambda: 2e9)
    with pytest.raises(UserError, match=r"75,000,000 rows of paths needs about .* GB"):
        forecast(long(counts(a=5, b=7)), 100, totals=True, paths=250_000, **QUICK)


def test_sharing_a_rounds_targets_among_workers_changes_nothing(monkeypatch):
    monkeypatch.setattr("pipeline.forecasting.driver.ROWS_A_WORKER", 100)
    data = pd.concat(long(counts(seed=at, a=40, b=90)).assign(target=name) for at, name in enumerate("wxyz"))
    alone, shared = (forecast(data, 2, totals=True, outlook=True, **QUICK | {"jobs": jobs}) for jobs in (1, 2))
    assert list(shared["target"].unique()) == list("wxyz")
    pd.testing.assert_frame_equal(alone, shared)
