"""The contract that every model keeps, on daily totals and on weekly and monthly counts."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from pipeline import UserError, forecast, load_panel, simulate_outbreak
from pipeline.models import MODELS, Task, make_model
from pipeline.settings import load_settings

LEVELS = (0.025, 0.25, 0.5, 0.75, 0.975)
CONTRACT = [name for name in MODELS if name != "chronos"]  # slow to import, so it has a file of its own
NOT_MONTHLY = ("diem", "rt-mixed", "seir")
every_model = pytest.mark.parametrize("model", CONTRACT)


def run(data, model, horizon=7, as_of=None, **options):
    """Regions and dates by levels."""
    settings = {"quantiles": LEVELS, "jobs": 1, "booster": {"trees": 15, "learning_rate": 0.3}} | options
    settings |= {"blend": {"models": ["baseline", "arima"]}} if model == "blend" else {}
    table = forecast(data, horizon, as_of, model=model, **settings)
    return table.pivot(index=["region", "date"], columns="quantile", values="value")


def frame(step=1, **regions):
    parts = [
        pd.DataFrame({"date": pd.date_range("2021-01-02", periods=len(v), freq=f"{step}D"), "region": name, "n": v})
        for name, v in regions.items()
    ]
    return pd.concat(parts, ignore_index=True)


@pytest.fixture(params=["daily totals", "weekly counts", "monthly counts"])
def shape(request):
    """Data that runs on past the origin, and the options that go with it."""
    if request.param == "monthly counts":
        months = pd.date_range("2018-01-31", periods=32, freq="ME")
        cells = pd.MultiIndex.from_product([list("abcd"), months], names=["region", "date"]).to_frame(index=False)
        cases = np.random.default_rng(3).poisson(300 * np.exp(np.sin(cells["date"].dt.month * np.pi / 6)))
        return cells.assign(cases=cases), {"as_of": months[-3] + pd.Timedelta(days=1), "horizon": 3, "kind": "new"}
    data = simulate_outbreak(regions=4, days=63 if request.param == "daily totals" else 140).drop(columns="deaths")
    options = {"as_of": data["date"].max() - pd.Timedelta(days=13), "horizon": 7}
    if request.param == "weekly counts":
        data = data[data["date"].dt.day_of_week == 5]
        data, options["horizon"] = data.assign(cases=data.groupby("region")["cases"].diff()).dropna(), 2
    return data, options


@every_model
def test_forecasts_are_whole_ordered_and_blind_to_the_future(model, shape):
    data, options = shape
    if model in NOT_MONTHLY and data["date"].dt.is_month_end.all():
        with pytest.raises(UserError, match=f"{model} .* needs daily or weekly data"):
            run(data, model, **options)
        return
    first = run(data, model, **options)
    assert len(first) == 4 * options["horizon"]
    assert (np.diff(first, axis=1) > 0).all()
    assert (first >= 0).all(axis=None)
    if options["horizon"] == 7:
        last = data[data["date"] < options["as_of"]].groupby("region")["cases"].last()
        assert first.sub(last, axis=0, level="region").min(axis=None) >= 0
        assert first.groupby("region").diff().min(axis=None) >= 0

    # One rerun changes all that must not matter: later data, the order of rows and --jobs.
    rewritten = data.assign(cases=data["cases"].mask(data["date"] >= options["as_of"], 3))
    again = run(rewritten.sample(frac=1, random_state=0), model, jobs=2, **options)
    pd.testing.assert_frame_equal(again, first, check_exact=True)


@every_model
def test_a_plateau_stays_flat_among_exploding_regions(model):
    days = np.arange(45)
    exploding = {f"r{n}": np.round(5 * n * np.exp(0.15 * days)) for n in range(1, 6)}
    flat = np.minimum(80_000, np.round(80_000 * np.exp(0.3 * (days - 14))))
    assert run(frame(flat=flat, **exploding), model, 14).loc["flat", 0.5].between(80_000, 80_800).all()


@every_model
@pytest.mark.parametrize("step", [1, 7])
@pytest.mark.parametrize("regions", [["small"], ["zeros"], ["small", "zeros"]], ids="+".join)
def test_two_weeks_of_history_give_modest_forecasts(model, step, regions):
    series = {"small": [20, 26] * (7 // step), "zeros": [0] * (14 // step)}
    result = run(frame(step, **{name: series[name] for name in regions}), model, 4, kind="new")
    for name in regions:
        low, median, high = result.loc[name, [0.025, 0.5, 0.975]].to_numpy().T
        assert ((median > 10) & (median < 60) if name == "small" else median < 1).all()
        assert (high - low > np.maximum(0.5 * median, 0.5)).all()


@every_model
def test_regions_that_end_early_are_forecast_for_the_same_dates(model):
    data = frame(a=[50.0] * 42, b=[50.0] * 35, c=[50.0] * 41 + [np.nan])
    medians = run(data, model, kind="new")[0.5].unstack()
    assert medians.index.tolist() == ["a", "b", "c"]
    assert medians.columns[0] == pd.Timestamp("2021-02-13")
    np.testing.assert_allclose(medians, 50, rtol=0.2)


@pytest.mark.parametrize("model", [name for name in CONTRACT if name not in ("baseline", "blend")])
@pytest.mark.parametrize(
    "daily",
    [[100] * 28 + [0, 0, 0, 0, 0, 700, 0] * 3, [100] * 38 + [5000] + [100] * 3],
    ids=["weekly batches", "backlog"],
)
def test_lumpy_reporting_keeps_the_weekly_rate(model, daily):
    medians = run(frame(a=np.cumsum(daily)), model, kind="total")[0.5]
    assert medians.iloc[-1] - sum(daily) == pytest.approx(700, rel=0.15)


CUT = pd.Timestamp("2021-03-13")
SPLITS = {"hold-out": {"held_out": frozenset({"Region 01"})}, "train-until": {"train_until": CUT}}
QUICK = load_settings(booster={"trees": 5}, ensemble={"daily_trees": 5, "weekly_trees": 5})


def split_panels(split, step, spoilt):
    """Two panels under one split. In the second, the `spoilt` tables hold nonsense wherever the split holds out."""
    counts = simulate_outbreak(regions=5, days=126).set_index(["date", "region"])[["cases", "deaths"]]
    counts = counts.groupby("region").diff().dropna().clip(lower=0).reset_index()
    held = counts["region"] == "Region 01" if split == "hold-out" else counts["date"] > CUT
    nonsense = counts.copy()
    nonsense.loc[held, ["cases", "deaths"]] = np.random.default_rng(0).integers(0, 5000, (held.sum(), 2))
    for changed in ((), spoilt):
        data, history = (nonsense if name in changed else counts for name in ("data", "history"))
        panel = load_panel(data, history=history.drop(columns="cases"), kind="new", weekly=step == 7)
        yield replace(panel, known=replace(panel.known, **SPLITS[split]))


@pytest.mark.parametrize("model", ["ensemble", "lightgbm"])
@pytest.mark.parametrize("split", SPLITS)
@pytest.mark.parametrize("step", [1, 7])
def test_nothing_that_a_split_holds_out_reaches_a_training_matrix(model, split, step):
    learner, task = make_model(model, QUICK), Task("deaths", 3, (0.5,))
    clean, spoilt = (learner.training_matrix(panel, task) for panel in split_panels(split, step, ["data", "history"]))
    assert len(clean) > 50
    pd.testing.assert_frame_equal(clean, spoilt)


@pytest.mark.parametrize("model", ["ensemble", "lightgbm", "catboost", "adaboost"])
@pytest.mark.parametrize("split", SPLITS)
@pytest.mark.parametrize("step", [1, 7])
def test_borrowed_counts_that_a_split_holds_out_change_no_forecast(model, split, step):
    learner, task = make_model(model, QUICK), Task("deaths", 3, (0.5,))
    clean, spoilt = (learner.point_forecast(panel, task).median for panel in split_panels(split, step, ["history"]))
    np.testing.assert_array_equal(clean, spoilt)


@pytest.mark.parametrize("split", SPLITS)
def test_a_holiday_effect_seen_only_where_a_split_holds_out_is_not_learnt(split):
    days = pd.date_range("2021-01-02", periods=141)
    flags = pd.DataFrame({"date": days, "holiday": (np.arange(141) % 10 == 0).astype(int)})
    steady = 1000 + np.arange(140) * 2.0
    dipping = steady * np.where(flags["holiday"][:-1] & (days[:-1] > CUT) & (np.arange(140) < 125), 0.2, 1)
    data = frame(**{"Region 00": steady, "Region 01": dipping})
    panel, task = load_panel(data, kind="new", covariates=flags, known_ahead="holiday"), Task("n", 1, (0.5,))
    model = make_model("ensemble", QUICK)
    assert model.point_forecast(panel, task).median[0, 0] < 1100
    panel = replace(panel, known=replace(panel.known, **SPLITS[split]))
    assert model.point_forecast(panel, task).median[0, 0] == pytest.approx(1280, rel=0.05)
