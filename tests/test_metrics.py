"""Each metric against another library or a hand calculation, and the point that it rewards."""

import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyRegressor
from sklearn.metrics import mean_pinball_loss, root_mean_squared_error

from pipeline import (
    Regressor,
    UserError,
    backtest,
    blend,
    leaderboard,
    open_run,
    score,
    submit,
    write_simulated_contest,
)


@pytest.fixture(scope="module")
def skewed():
    """Steady weekly counts whose mean is well above their median."""
    dates = pd.date_range("2022-01-01", periods=40, freq="7D")
    rows = pd.MultiIndex.from_product([list("abcdefgh"), dates], names=["region", "date"]).to_frame(index=False)
    return rows.assign(admissions=np.random.default_rng(1).lognormal(5, 0.7, len(rows)).round())


def backtested(counts, folder, metric):
    board = backtest(counts, 2, start="2022-09-11", model="baseline", metric=metric, out=folder)
    tables = open_run(folder).tables
    return board.iloc[0], tables["forecasts"].query("quantile == 0.5").merge(tables["truth"])


def test_rmse_is_taken_of_the_mean(skewed, tmp_path):
    score, cells = backtested(skewed, tmp_path, "rmse")
    assert score["rmse"] == pytest.approx(root_mean_squared_error(cells["truth"], cells["point"]))
    assert cells["point"].sum() > 1.1 * cells["value"].sum()


def test_smape_is_taken_of_the_median(skewed, tmp_path):
    score, cells = backtested(skewed, tmp_path, "smape")
    by_hand = 100 * ((cells["value"] - cells["truth"]).abs() / ((cells["value"] + cells["truth"]) / 2)).mean()
    assert score["smape"] == pytest.approx(by_hand)


def test_a_function_of_all_cells_gives_its_own_figure(skewed, tmp_path):
    score, cells = backtested(skewed, tmp_path, root_mean_squared_error)
    assert score["root_mean_squared_error"] == pytest.approx(root_mean_squared_error(cells["truth"], cells["point"]))


def test_a_function_that_punishes_shortfalls_gets_a_high_quantile(skewed, tmp_path):
    score, cells = backtested(skewed, tmp_path, lambda truth, point: np.maximum(9 * (truth - point), point - truth))
    assert score["custom"] == pytest.approx(10 * mean_pinball_loss(cells["truth"], cells["point"], alpha=0.9))
    ninetieth = open_run(tmp_path).tables["forecasts"].query("quantile == 0.9")
    assert ninetieth["point"].to_numpy() == pytest.approx(ninetieth["value"].to_numpy(), rel=0.02, abs=1)


@pytest.mark.parametrize(("metric", "message"), [("mape", "choose from"), (lambda *_: -1, "zero or more")])
def test_a_metric_that_cannot_rank_is_refused(metric, message, skewed):
    with pytest.raises(UserError, match=message):
        backtest(skewed, 1, start="2022-09-25", model="baseline", metric=metric)


def test_wape_is_the_errors_sum_over_the_truths(skewed, tmp_path):
    score, cells = backtested(skewed, tmp_path, "wape")
    assert score["wape"] == pytest.approx((cells["value"] - cells["truth"]).abs().sum() / cells["truth"].sum())


def by_series(counts, cells, figure):
    """The mean of a figure of each series' errors and of the steps in its history, weighted by its cells."""
    figures = []
    for (origin, region), own in cells.groupby(["origin", "region"]):
        steps = counts.loc[(counts["region"] == region) & (counts["date"] < origin), "admissions"].diff()
        figures += [figure(own.get("point", own["value"]) - own["truth"], steps)] * len(own)
    return np.mean(figures)


def own_mase(truth, forecast, history):
    return np.mean(abs(truth - forecast)) / np.nanmean(abs(np.diff(history)))


@pytest.mark.parametrize(
    ("metric", "figure"),
    [
        ("mase", lambda errors, steps: errors.abs().mean() / steps.abs().mean()),
        ("rmsse", lambda errors, steps: np.sqrt((errors**2).mean() / (steps**2).mean())),
        (own_mase, lambda errors, steps: errors.abs().mean() / steps.abs().mean()),
    ],
    ids=["mase", "rmsse", "own"],
)
def test_scaled_errors_go_by_the_history_that_the_origin_saw(metric, figure, skewed, tmp_path):
    board, cells = backtested(skewed, tmp_path, metric)
    name = getattr(metric, "__name__", metric)
    assert board[name] == pytest.approx(by_series(skewed, cells, figure))
    assert ("point" in cells) == (metric != "mase")
    assert score(skewed, tmp_path, metric=metric)[name].item() == pytest.approx(board[name])


def test_a_series_that_never_moved_has_no_scaled_error(skewed, tmp_path):
    flat = skewed[skewed["region"] == "a"].assign(region="flat", admissions=5)
    board, cells = backtested(pd.concat([skewed, flat]), tmp_path, "mase")
    expected = by_series(skewed, cells.query("region != 'flat'"), lambda e, steps: e.abs().mean() / steps.abs().mean())
    assert board["mase"] == pytest.approx(expected)


@pytest.mark.parametrize("metric", ["mase", "rmsse", "wape"])
def test_a_contest_ranks_and_blends_by_it(metric, tmp_path):
    contest = write_simulated_contest(tmp_path / "contest", regions=3, days=50)
    options, models = {"metric": metric, "jobs": 1}, ["baseline", Regressor(DummyRegressor(), "flat")]
    backtest(contest, model=models, out=tmp_path / "past", **options)
    entries = [tmp_path / "baseline.csv", tmp_path / "flat.csv"]
    for model, entry in zip(models, entries, strict=True):
        submit(contest, entry, model=model, **options)
    board = leaderboard(contest, entries, **options).set_index("model")
    assert board.loc["flat", "relative"] == pytest.approx(board.loc["flat", metric] / board.loc["baseline", metric])
    unseen = pd.DataFrame(blend(contest, entries, backtests=tmp_path / "past", **options).attrs["unseen"])
    assert unseen[metric].gt(0).all()
