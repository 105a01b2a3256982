import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from pipeline import forecast, load_panel
from pipeline.data.repairs import repair_counts, repair_totals


def totals(*values):
    return repair_totals(np.array([values], dtype=float), week=7)


def test_a_dip_that_is_made_good_is_bridged_and_reported():
    repaired = totals(100, 120, 114, 130)
    assert_array_equal(repaired.total, [[100, 120, 120, 130]])
    assert_array_equal(repaired.new, [[np.nan, 20, 0, 10]])
    assert repaired.changes["total fell"].tolist() == [[False, False, True, False]]


def test_a_forecast_made_before_the_fall_still_sees_the_higher_total():
    data = pd.DataFrame({"date": pd.date_range("2020-04-01", periods=4), "cum_cases": [100, 120, 114, 115]})
    seen = {day: load_panel(data, day).signals("cum_cases").total[0].tolist() for day in ("2020-04-03", "2020-04-05")}
    assert seen == {"2020-04-03": [100, 120], "2020-04-05": [100, 114, 114, 115]}


def test_a_total_that_drops_to_zero_is_a_blank_unless_it_stays_there():
    assert totals(100, 120, 0).total[0, -1] == totals(100, 120, 0, 0, 0).total[0, -1] == 120
    assert_array_equal(totals(100, *[0] * 9, 200).new[0, 1:], 10)
    assert totals(100, 120, *[0] * 40).total[0, -1] == 0


@pytest.mark.parametrize("model", ["baseline", "ensemble"])
@pytest.mark.parametrize("kind", ["new", "total"])
def test_weekends_that_are_never_reported_are_not_forecast_as_working_days(kind, model):
    days = pd.bdate_range("2024-01-01", periods=30)
    counts = np.full(30, 100).cumsum() if kind == "total" else 100
    table = forecast(pd.DataFrame({"date": days, "n": counts}), 7, kind=kind, model=model, quantiles=[0.5])
    medians = np.diff(table["value"], prepend=3000) if kind == "total" else table["value"].to_numpy()
    assert medians[:2].tolist() == [0, 0]
    assert medians.sum() == pytest.approx(500, rel=0.1)


def test_a_bridged_value_is_listed_however_little_it_changed(tmp_path):
    counts = np.random.default_rng(0).poisson(5000, 40)
    counts[-4] = 3000
    data = pd.DataFrame({"date": pd.date_range("2023-01-07", periods=40, freq="7D"), "cases": counts})
    forecast(data, 1, model="baseline", run=tmp_path / "run")
    listed = pd.read_csv(tmp_path / "run" / "repairs.csv")
    assert listed[["fault", "reported"]].to_numpy().tolist() == [["lone dip or spike", 3000]]


def test_a_backlog_leaves_the_new_counts_but_stays_in_the_total():
    repaired = repair_counts(np.array([[100.0] * 20 + [5000] + [100] * 3]), week=7)
    assert (repaired.new == 100).all()
    assert repaired.total[0, -1] == 7300
    assert np.flatnonzero(repaired.changes["backlog"]).tolist() == [20]


def test_neither_weekly_batches_nor_fast_growth_are_backlogs():
    batches, doubling = [100] * 28 + [0, 0, 0, 0, 0, 700, 0] * 2, 2 ** (np.arange(42) / 2)
    assert not repair_counts(np.array([batches, doubling]), week=7).changes["backlog"].any()


def test_a_weeks_backlog_is_found_in_its_days_unless_the_week_is_one_batch():
    days, batches = np.full(70, 100), np.tile([0, 0, 0, 700, 0, 0, 0], 10)
    days[-4], batches[-4] = 5000, 3500
    data = pd.DataFrame({"date": pd.date_range("2023-01-01", periods=70), "cases": days, "deaths": batches})
    panel = load_panel(data, kind="new", weekly=True)
    assert [panel.signals(name).new[0, -1] for name in ("cases", "deaths")] == [700, 3500]
    assert panel.signals("cases").total[0, -1] == days.sum()


@given(st.lists(st.integers(1, 1000), min_size=2, max_size=30))
def test_repaired_totals_never_fall_and_invent_no_cases(values):
    repaired = totals(*values)
    assert (np.diff(repaired.total) >= 0).all()
    assert repaired.total[0, -1] == values[-1]
    assert (repaired.new[:, 1:] >= 0).all()
