from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm, spearmanr

from pipeline import load_panel, simulate_outbreak
from pipeline.forecasting.forecast import forecast_target
from pipeline.forecasting.overrides import Override, edited
from pipeline.models import Model, Prediction
from pipeline.models.baseline import Baseline

LEVELS = (0.025, 0.25, 0.5, 0.75, 0.975)


def walks(shared, regions=12, weeks=30, kind="new", seed=0):
    """Weekly counts whose logs walk at random, with this share of each step common to all regions."""
    random = np.random.default_rng(seed)
    steps = shared**0.5 * random.normal(size=weeks) + (1 - shared) ** 0.5 * random.normal(size=(regions, weeks))
    counts = (5000 * np.exp(0.1 * steps.cumsum(axis=1))).round()
    keys = pd.MultiIndex.from_product(
        [[f"R{number:02}" for number in range(regions)], pd.date_range("2024-01-06", periods=weeks, freq="7D")],
        names=["region", "date"],
    )
    values = counts.cumsum(axis=1) if kind == "total" else counts
    return load_panel(pd.DataFrame({"cases": values.ravel()}, keys).reset_index(), kind=kind)


def forecast_of(panel, model=None, levels=LEVELS):
    return forecast_target(model or Baseline(), panel, "cases", 4, levels, 1)


class Normal(Model):
    name = "normal"

    def predict(self, panel, task):
        quantiles = np.tile(norm.ppf(task.levels, 1000, 100), (len(panel.regions), task.horizon, 1))
        return Prediction(quantiles, {"low": quantiles[..., 0]})


@pytest.mark.parametrize("kind", ["new", "total"])
@pytest.mark.parametrize("model", [Baseline(), Normal()])
def test_paths_agree_with_the_quantiles_and_totals_never_fall(kind, model):
    forecast = forecast_of(walks(0.5, kind=kind), model)
    paths = replace(forecast, seed=1).paths(400)
    below = (paths[..., None] <= forecast.values[:, :, None]).mean(axis=2)
    np.testing.assert_allclose(below, np.broadcast_to(LEVELS, below.shape), atol=0.01)
    assert (paths >= forecast.floor[:, None, None]).all()
    assert kind == "new" or (np.diff(paths, axis=1) >= 0).all()


def test_a_model_that_gives_only_quantiles_gets_tails_beyond_them():
    paths = forecast_of(walks(0.5), Normal()).paths(1000)
    assert paths[0, 0].max() == pytest.approx(norm.ppf(0.9995, 1000, 100), abs=0.5)


def test_paths_move_together_as_past_errors_did_and_persist():
    apart, together = (forecast_of(walks(shared)).paths(2000) for shared in (0, 0.95))
    assert spearmanr(apart[0, 0], apart[1, 0])[0] < 0.35
    assert spearmanr(together[0, 0], together[1, 0])[0] > 0.5
    # A random walk's third and fourth steps correlate at the root of 3/4.
    assert spearmanr(apart[0, 2], apart[0, 3])[0] == pytest.approx(0.87, abs=0.15)


def test_a_regions_paths_depend_on_the_seed_and_not_on_which_others_are_asked_for():
    forecast = forecast_of(walks(0.5))
    np.testing.assert_array_equal(forecast.paths(50, ["R07"])[0], forecast.paths(50)[7])
    assert not np.array_equal(forecast.paths(50), replace(forecast, seed=4).paths(50))


def test_paths_honour_manual_edits():
    forecast = forecast_of(walks(0.5), Normal())
    edits = [Override("R00", "cap", 1250.0), Override("R01", "scale", 2.0), Override("R02", "model", "baseline")]
    baseline = forecast_of(forecast.panel)
    before, after = forecast.paths(1000), edited(forecast, edits, lambda _: baseline).paths(1000)
    assert before[0].max() > after[0].max() == 1250
    np.testing.assert_allclose(after[1], 2 * before[1], atol=1)
    np.testing.assert_allclose(np.median(after[2], axis=1), baseline.values[2, :, 2], rtol=0.001)
    np.testing.assert_array_equal(after[3:], before[3:])


def test_members_are_in_the_inputs_terms():
    forecast = forecast_of(walks(0.5, kind="total"), Normal())
    np.testing.assert_array_equal(forecast.members["low"], forecast.values[..., 0])


def test_the_median_alone_needs_no_past_forecasts():
    class Counting(Baseline):
        calls = 0

        def point_forecast(self, panel, task):
            self.calls += 1
            return super().point_forecast(panel, task)

    model, panel = Counting(), load_panel(simulate_outbreak(regions=2, days=84))
    alone = forecast_of(panel, model, (0.5,))
    assert model.calls == 1
    np.testing.assert_array_equal(alone.values[..., 0], forecast_of(panel).values[..., 2])
