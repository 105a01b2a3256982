from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from pipeline import UserError, backtest, forecast, load_settings, open_run, residuals, simulate_outbreak
from pipeline.api.inputs import Inputs
from pipeline.contests import open_contest
from pipeline.data.dataset import load_dataset
from pipeline.data.panel import Panel
from pipeline.models.base import PointForecast, PointModel
from pipeline.models.rt_mixed.model import project

QUICK = {"jobs": 1, "quantiles": [0.5]}
CUT = pd.Timestamp("2021-03-06")


class Hundred(PointModel):
    name = "hundred"

    def point_forecast(self, panel, task):
        return PointForecast(np.full((len(panel.regions), task.horizon), 100.0))


@pytest.fixture(scope="module")
def outbreak():
    return simulate_outbreak(regions=10, days=98).drop(columns="deaths")


def estimates(table, split):
    settings = load_settings()
    panel = Panel.as_of(split(load_dataset(table, settings)))
    return project(panel.signals("cases"), panel.series["cases"].spec, panel, settings, 7).regression.estimates


def test_a_region_split_scores_only_the_regions_held_out(outbreak, tmp_path):
    backtest(outbreak, 7, "2021-03-21", hold_out=0.3, model="rt-mixed", out=tmp_path, **QUICK)
    held_out = (
        Inputs.read(backtest, outbreak, {}).plan_backtest(7, None, None).holding_out(0.3, None, 0).dataset.held_out
    )
    assert len(held_out) == 3
    assert set(open_run(tmp_path).tables["scores"]["region"]) == set(residuals(tmp_path)["region"]) == held_out


def test_a_region_held_out_does_not_move_the_coefficients(outbreak):
    other = outbreak.assign(
        cases=outbreak["cases"].mask(outbreak["region"] == "Region 01", outbreak["cases"] ** 2 // 900)
    )
    for held_out, same in [({"Region 01"}, True), (set(), False)]:
        one, two = (estimates(t, lambda data, held=held_out: replace(data, held_out=held)) for t in (outbreak, other))
        assert np.allclose(*one.align(two, fill_value=0)) == same


def test_a_fixed_period_learns_nothing_after_it_and_is_tested_only_after_it(outbreak, tmp_path):
    fixed = estimates(outbreak, lambda data: replace(data, train_until=CUT))
    np.testing.assert_allclose(fixed, estimates(outbreak[outbreak["date"] <= CUT], lambda data: data))
    backtest(outbreak, 7, train_until=CUT, model="baseline", out=tmp_path, **QUICK)
    origins = open_run(tmp_path).tables["scores"]["origin"]
    assert list(origins.unique()) == list(pd.date_range("2021-03-07", "2021-04-04", freq="7D"))


@pytest.mark.parametrize(
    ("split", "message"),
    [
        ({"hold_out": 30}, "write 0.3"),
        ({"hold_out": 0.01}, "one side empty"),
        ({"train_until": "2021-01-05"}, "two weeks to train on"),
        ({"train_until": "2022-01-01"}, "something to test on"),
    ],
)
def test_a_split_with_an_empty_side_is_refused(outbreak, split, message):
    with pytest.raises(UserError, match=message):
        backtest(outbreak, 7, **split)


@pytest.mark.parametrize("kind", ["new", "total"])
def test_residuals_by_hand_with_the_biggest_outlier_first(long_table, tmp_path, kind):
    daily = np.array([[10], [110], [400], [30]]) * np.ones(35)
    table = long_table(cases=daily if kind == "new" else daily.cumsum(axis=1))
    table["population"] = np.repeat([2000, 9000, 1000, 3000], 35)
    backtest(table, 7, model=Hundred(), kind=kind, out=tmp_path / "run", **QUICK)
    found = residuals(tmp_path / "run", out=tmp_path / "residuals.csv")
    assert list(found["region"]) == ["R03", "R00", "R02", "R01"]
    assert list(found["outlier"]) == [True, True, True, False]
    np.testing.assert_allclose(found["hundred"], np.log(701 / np.array([211, 71, 2801, 771])), atol=0.001)
    assert (found["baseline"] == 0).all()
    assert list(pd.read_csv(tmp_path / "residuals.csv")["count"]) == [210, 70, 2800, 770]


def test_residuals_need_a_scored_run(outbreak, tmp_path):
    forecast(outbreak, 7, model="baseline", run=tmp_path, **QUICK)
    with pytest.raises(UserError, match="not scored"):
        residuals(tmp_path)


def test_a_hub_is_backtested_on_its_own_rounds(shared):
    hub = open_contest(shared / "flusight")

    def origins(*dates):
        plan = hub.plan_backtest(None, *(map(pd.Timestamp, dates) if dates else (None, None)), None)
        return [str(one.origin.date()) for one in plan.rounds]

    assert origins()[-2:] == ["2025-05-24", "2025-05-31"]
    assert origins("2024-05-10", "2024-11-23") == ["2024-05-11", "2024-11-16", "2024-11-23"]
