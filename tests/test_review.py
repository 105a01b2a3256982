import logging

import numpy as np
import pandas as pd
import pytest

import pipeline
from pipeline.models import Model, Prediction

DAYS = pd.date_range("2024-01-01", periods=56)


class Multiple(Model):
    """Last week's level times a factor for each region. Its two members lie `apart` times apart."""

    name = "multiple"

    def __init__(self, factors=None, apart=None):
        super().__init__()
        self.factors, self.apart = factors or {}, apart or {}

    def predict(self, panel, task):
        def by_region(values):
            return np.array([[values.get(region, 1)] * task.horizon for region in panel.regions])

        median = panel.signals(task.target).level[:, -1:] * by_region(self.factors)
        members = {"hare": median * by_region(self.apart), "tortoise": median}
        return Prediction(np.repeat(median[..., None], len(task.levels), axis=2), members)


def counts(**regions):
    """100 a day in each region, ending with the values given."""
    daily = {name: [100] * (len(DAYS) - len(end)) + list(end) for name, end in ({"calm": []} | regions).items()}
    return pd.DataFrame(daily, DAYS).rename_axis("date").reset_index().melt("date", var_name="region", value_name="new")


@pytest.fixture
def reasons(tmp_path):
    def reviewed(table, model=None, **options):
        pipeline.forecast(table, 7, model=model or Multiple(), run=tmp_path, **options)
        review = pipeline.open_run(tmp_path).tables.get("review")
        return {} if review is None else dict(zip(review["region"], review["reason"], strict=True))

    return reviewed


def test_an_ordinary_outbreak_raises_nothing(reasons, outbreak):
    assert reasons(outbreak, "baseline") == {}


def test_far_from_the_baseline_and_unprecedented_growth(reasons):
    surged_before = [10] * 14 + [100] * 14
    table = counts(low=[], high=[], again=surged_before)
    assert reasons(table, Multiple({"low": 0.3, "high": 1.8, "again": 1.8})) == {
        "low": "the forecast is 70% below the baseline",
        "high": "growth beyond any in its history: 1.8 times last week's level",
    }


def test_members_that_disagree_are_named(reasons):
    assert reasons(counts(torn=[]), Multiple(apart={"torn": 3})) == {
        "torn": "members disagree: the hare's forecast is 3.0 times the tortoise's"
    }


def test_small_numbers_raise_nothing(reasons):
    assert reasons(counts(tiny=[1] * 56), Multiple({"tiny": 3}, {"tiny": 2})) == {}


def test_stale_series(reasons):
    weekly_reporter = [700, 0, 0, 0, 0, 0, 0] * 8
    lumpy = [0, 200] * 26 + [0] * 4
    assert reasons(counts(late=[np.nan], later=[np.nan] * 3, silent=lumpy, weekly=weekly_reporter)) == {
        "silent": "stale: nothing new for 4 days",
        "later": "stale: its last value is 3 days behind the others",
        "late": "stale: its last value is 1 day behind the others",
    }


def test_every_region_whose_data_is_set_aside_is_named_with_the_likely_cause(reasons):
    found = reasons(counts(late=[80, 45, 10], **{f"r{number}": [0] for number in range(7)}), "baseline")
    assert len(found) == 8
    assert found["r6"].startswith("the last day is unusually low and may be unreported: 0 where about 100 was expected")
    assert "days are unusually low and may be incomplete: 10 where about" in found["late"]


def test_a_missing_week_is_listed(tmp_path):
    weeks = counts().query("date.dt.day_of_week == 5 and date.dt.day != 20")
    pipeline.forecast(weeks, 1, model="baseline", run=tmp_path)
    repairs = pipeline.open_run(tmp_path).tables["repairs"]
    assert repairs[["fault", "date"]].to_numpy().tolist() == [["missing value", pd.Timestamp("2024-01-20")]]


def test_only_recent_and_weighty_repairs_are_raised(reasons):
    table = counts(dump=[5000, 100], old=[5000] + [100] * 20, slip=[-2, 100], cut=[-900, 100])
    totals = table.assign(total=table.groupby("region")["new"].cumsum()).drop(columns="new")
    found = reasons(totals, kind="total")
    assert found.keys() == {"dump", "cut"}
    assert "suspected backlog: +5,000 on 24 February" in found["dump"]
    assert "total fell: -900 on 24 February" in found["cut"]


def test_a_revised_week(reasons):
    weeks = counts(moved=[], nudged=[]).query("date.dt.day_of_week == 5")
    first = weeks.assign(as_of=weeks["date"] + pd.Timedelta(days=1))
    again = first[first["date"] == "2024-02-17"].assign(as_of=pd.Timestamp("2024-02-25"), new=[100, 160, 105])
    assert reasons(pd.concat([first, again])) == {"moved": "just revised: the week to 17 February went from 100 to 160"}


def test_only_the_five_largest_concerns_are_kept(reasons):
    table = counts(**{f"r{size}": [100 * size] * 55 + [np.nan] for size in range(1, 30)})
    assert list(reasons(table)) == ["r29", "r28", "r27", "r26", "r25"]


def test_a_gap_that_every_region_shares_singles_out_none(reasons):
    factors = {f"r{number}": 0.4 for number in range(12)} | {"odd": 0.1}
    assert list(reasons(counts(**{name: [] for name in factors}), Multiple(factors))) == ["odd"]


def test_the_list_is_spoken_and_safe_in_a_spreadsheet(reasons, caplog, tmp_path):
    with caplog.at_level(logging.INFO, "weekahead"):
        reasons(counts(**{"=1+1": [np.nan]}))
    assert "=1+1, new: stale" in caplog.text
    assert (tmp_path / "review.csv").read_text().splitlines()[1].startswith("'=1+1,")


def test_a_forecast_that_nobody_will_review_is_the_same_and_still_warns(caplog, tmp_path):
    table = counts(late=[np.nan], dump=[5000, 100])
    options = {"model": "baseline", "as_of": DAYS[-1] + pd.Timedelta(days=3), "totals": True, "outlook": True}
    with caplog.at_level(logging.WARNING, "weekahead"):
        alone = pipeline.forecast(table, 7, **options)
    assert "lacks its last 2 days" in caplog.text
    pd.testing.assert_frame_equal(alone, pipeline.forecast(table, 7, run=tmp_path, **options))


def test_a_backtest_keeps_the_review_of_its_last_round(tmp_path):
    pipeline.backtest(counts(low=[]), 7, model=["baseline", Multiple({"low": 0.3})], out=tmp_path, jobs=1)
    assert pipeline.open_run(tmp_path).tables["review"]["region"].tolist() == ["low"]


def test_a_doubted_value_is_quoted_as_reported_and_not_as_nowcast(reasons):
    final = counts(spike=[700], other=[]).assign(date=lambda rows: DAYS[0] + 7 * (rows["date"] - DAYS[0]))
    first = final.assign(new=final["new"] * 8 // 10, as_of=final["date"] + pd.Timedelta(days=1))
    later = final.assign(as_of=first["as_of"] + pd.Timedelta(weeks=1))
    releases = pd.concat([first, later[later["date"] < later["date"].max()]])
    assert "may be a reporting error: 560 where about 8" in reasons(releases)["spike"]
