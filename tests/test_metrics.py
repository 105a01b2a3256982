"""Each metric against another library or a hand calculation, and the point that it rewards."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import mean_pinball_loss, root_mean_squared_error

from pipeline import UserError, backtest, open_run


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
