"""Late reports and doubtful newest values, on simulated series whose true counts are known."""

import numpy as np
import pandas as pd
import pytest

from pipeline import forecast, load_panel
from pipeline.forecasting.forecast import forecast_target
from pipeline.models.baseline import Baseline
from pipeline.models.ensemble import Ensemble
from pipeline.uncertainty.nowcast import nowcast_of

LEVELS = (0.025, 0.5, 0.975)


def table_of(counts, step):
    dates = pd.date_range("2022-01-01", periods=counts.shape[1], freq=f"{step}D", name="date")
    regions = pd.Index([f"r{number:03}" for number in range(len(counts))], name="region")
    return pd.DataFrame(counts, regions, dates).stack().rename("n").reset_index()


def steady(level, steps, regions=3, seed=0):
    random = np.random.default_rng(seed)
    return random.poisson(level * random.lognormal(0, 0.04, (regions, steps))).astype(float)


def ending(counts, *factors):
    """With the first region's last values multiplied by these."""
    changed = counts.copy()
    changed[0, -len(factors) :] = (changed[0, -len(factors) :] * factors).round()
    return changed


def released(final, shares, step, kind="new"):
    """Every release of counts of which these shares are in at each age, drawn case by case."""
    arrivals = np.random.default_rng(1).multinomial(final.astype(int), np.diff(shares, prepend=0)).cumsum(axis=2)
    dates, releases = np.arange(final.shape[1]), []
    for last in dates:
        seen = arrivals[:, dates[: last + 1], np.minimum(last - dates[: last + 1], len(shares) - 1)]
        table = table_of(seen.cumsum(axis=1) if kind == "total" else seen, step)
        releases.append(table.assign(as_of=table["date"].max() + pd.Timedelta(days=1)))
    return load_panel(pd.concat(releases), kind=kind)


def forecast_of(panel, model=None, horizon=2):
    return forecast_target(model or Ensemble(), panel, "n", horizon, LEVELS, 1)


FAULTS = [(7, [0]), (7, [0.9, 0.5]), (7, [0.9, 0.7, 0.3]), (7, [40]), (1, [0]), (1, [0] * 7), (1, [0.8, 0.45, 0.1])]


@pytest.mark.parametrize(("level", "seed"), [(200, 1), (20_000, 2)])
@pytest.mark.parametrize(("step", "factors"), FAULTS, ids=str)
def test_a_likely_fault_is_set_aside_and_both_readings_are_covered(step, factors, level, seed):
    counts = ending(steady(level, 30 if step == 7 else 56, seed=seed), *factors)
    panel = load_panel(table_of(counts, step), kind="new")
    nowcast = nowcast_of(panel, "n")
    assert nowcast.new[0, -len(factors) :].mean() == pytest.approx(level, rel=0.15)
    np.testing.assert_array_equal(nowcast.new[1:], counts[1:])
    low, _, high = forecast_of(panel, Baseline()).values[0, 0]
    assert low <= min(level, counts[0, -1]) and high >= max(level, counts[0, -1])


@pytest.mark.parametrize("factors", [[0], [0, 1], [40]], ids=str)
def test_one_regions_fault_does_not_move_the_others(factors):
    rising = (steady(100, 20) * np.exp(0.1 * np.arange(20))).round()
    clean, faulty = (
        forecast_target(Ensemble(), load_panel(table_of(counts, 7), kind="new"), "n", 2, (0.5,), 1).values
        for counts in (rising, ending(rising, *factors))
    )
    np.testing.assert_allclose(faulty[1:], clean[1:], rtol=0.08)
    np.testing.assert_allclose(faulty[0], clean[0], rtol=0.2)


@pytest.mark.parametrize(
    "counts",
    [
        steady(500, 40, regions=200),
        ending(steady(500, 40), 0.5, 0.5, 0.5),
        ending(steady(500, 40), 2, 4, 8),
        ending(steady(2, 40), 30),
        np.round(2.0 ** np.arange(15))[None],
    ],
    ids=["noise", "lasting fall", "surge", "first cases", "doubling"],
)
def test_noise_and_real_changes_are_believed(counts):
    np.testing.assert_array_equal(nowcast_of(load_panel(table_of(counts, 7), kind="new"), "n").new, counts)


@pytest.mark.parametrize(
    ("step", "steps", "shares"),
    [(7, 20, [0.5, 0.8, 0.95, 1]), (7, 24, [0.1, 0.2, 0.4, 0.6, 0.8, 0.9, 1]), (1, 70, np.linspace(0.1, 1, 12))],
)
def test_delays_are_learnt_and_the_nowcast_covers_the_final_counts(step, steps, shares):
    final = steady(200, steps, regions=10)
    forecast = forecast_of(released(final, shares, step), Baseline())
    rows = forecast.nowcast("baseline")
    low, median, high = rows["value"].to_numpy().reshape(10, -1, 3)[:, 1 - len(shares) :].transpose(2, 0, 1)
    truth = final[:, 1 - len(shares) :]
    assert rows["date"].max() == forecast.panel.dates[-1]
    assert median[:, -1].mean() == pytest.approx(truth[:, -1].mean(), rel=0.07)
    assert np.mean((low <= truth) & (truth <= high)) >= 0.88
    assert np.mean(high / low) < 1.5


@pytest.mark.parametrize(("share", "silent"), [(0.55, 3), (0.3, 5)])
def test_delays_are_remembered_across_a_break_in_publication(share, silent):
    final = table_of(np.full((3, 30), 500.0), 7)
    days = final["date"].drop_duplicates() + pd.Timedelta(days=1)
    days = [*days[: -silent - 1], days.iloc[-1]]
    seen = (final[final["date"] < day].assign(as_of=day) for day in days)
    releases = [rows.assign(n=rows["n"].mask(rows["date"] == rows["date"].max(), 500 * share)) for rows in seen]
    np.testing.assert_allclose(nowcast_of(load_panel(pd.concat(releases), kind="new"), "n").new[:, -1], 500, rtol=0.02)


def test_each_region_has_its_own_delay():
    final = table_of(np.full((4, 20), 1000.0), 7)
    first = final.assign(n=np.repeat([300, 900, 900, 1000], 20), as_of=final["date"] + pd.Timedelta(days=1))
    releases = pd.concat([first, final.assign(as_of=first["as_of"] + pd.Timedelta(weeks=1))])
    nowcast = nowcast_of(load_panel(releases, first["as_of"].max(), kind="new"), "n")
    np.testing.assert_allclose(nowcast.new, 1000, rtol=0.01)


@pytest.mark.parametrize("kind", ["new", "total"])
def test_a_forecast_starts_from_the_counts_that_are_still_to_come(kind):
    final = steady(5000, 16, regions=1)
    panel = released(final, [0.5, 0.8, 1], 7, kind)
    median = forecast_target(Ensemble(), panel, "n", 1, (0.5,), 1).values.item()
    assert median - (final.sum() if kind == "total" else 0) == pytest.approx(5000, rel=0.12)


def test_periods_called_incomplete_are_estimated_and_never_lowered():
    counts = ending(steady(100, 30), 0.9, 0.8)
    counts[1, -1] = 150
    rows = forecast_of(load_panel(table_of(counts, 7), kind="new", incomplete=2), Baseline()).nowcast("baseline")
    values = rows["value"].to_numpy().reshape(3, -1, 3)[:, -2:]
    assert (values[..., 0] >= counts[:, -2:]).all()
    assert values[0, -1, 1] == pytest.approx(100, rel=0.25)
    assert values[1, -1, 1] == pytest.approx(150, rel=0.05)


@pytest.mark.parametrize("kind", ["new", "total"])
def test_incomplete_periods_give_the_forecast_made_without_them(kind):
    counts = (steady(100, 30) * np.exp(np.sin(np.arange(30) / 4)) * np.r_[[1] * 28, 0.5, 0.2]).round()
    counts = counts.cumsum(axis=1) if kind == "total" else counts
    called = forecast_of(load_panel(table_of(counts, 7), kind=kind, incomplete=2), Baseline())
    cut = forecast_of(load_panel(table_of(counts[:, :-2], 7), called.panel.origin, kind=kind), Baseline())
    np.testing.assert_array_equal(called.values[..., 1:], cut.values[..., 1:])
    assert kind == "new" or (called.paths(50, past=2)[:, 1:] >= counts[:, -1:, None]).all()


def test_a_region_with_only_incomplete_periods_is_still_forecast():
    counts = steady(100, 20)
    counts[0, :-1] = np.nan
    forecast = forecast_of(load_panel(table_of(counts, 7).dropna(), kind="new", incomplete=2), Baseline())
    np.testing.assert_allclose(forecast.values[..., 1], 100, rtol=0.3)


@pytest.mark.parametrize("totals", [False, True])
def test_paths_hold_the_nowcast_if_it_is_asked_for(totals):
    rows = table_of(steady(100, 20), 7)
    options = {"model": "baseline", "kind": "new", "incomplete": 2, "totals": totals}
    assert forecast(rows, 2, paths=2, **options)["date"].min() > rows["date"].max()
    quantiles = forecast(rows, 2, nowcast=True, **options)
    medians = quantiles[quantiles["quantile"] == 0.5].set_index(["region", "date"])["value"].sort_index()
    drawn = forecast(rows, 2, nowcast=True, paths=500, **options).groupby(["region", "date"])["value"].median()
    assert drawn.index.get_level_values("date").min() < rows["date"].max()
    assert list(drawn.index) == list(medians.index)
    np.testing.assert_allclose(drawn, medians, rtol=0.05)


@pytest.mark.parametrize("daily", [30, 300, 8000])
def test_a_total_that_falls_and_stalls_has_a_bounded_interval(daily):
    totals = np.cumsum(np.random.default_rng(0).poisson(daily, 120))
    totals[-4:] = totals[-5] - 8 * daily
    rows = pd.DataFrame({"date": pd.date_range("2023-01-01", periods=120), "total_cases": totals})
    assert forecast(rows, 2, model="baseline")["value"].max() < 3 * totals[-1]
