import numpy as np
import pandas as pd
import pytest
from scipy.optimize import brentq
from statsmodels.regression.mixed_linear_model import MixedLM

from features.weather import carried_along, celsius, relative_humidity, wet_bulb
from pipeline.models.rt_mixed.mixed import fit_mixed
from pipeline.models.rt_mixed.renewal import cori_sums, generation_interval, posterior_r, renewed


def test_the_generation_interval_has_its_mean_and_spread():
    interval = generation_interval(7.5, 3.4)
    lags = np.arange(len(interval))
    assert (interval[0], interval.sum()) == (0, pytest.approx(1))
    assert lags @ interval == pytest.approx(7.5, abs=0.05)
    assert np.sqrt((lags - 7.5) ** 2 @ interval) == pytest.approx(3.4, abs=0.05)


@pytest.mark.parametrize("growth", [-0.05, 0.1])
def test_r_of_steady_growth_is_the_gamma_formula_and_renews_it(growth):
    counts, interval = 1e6 * np.exp(growth * np.arange(70))[None], generation_interval(7.5, 3.4)
    r = posterior_r(*cori_sums(counts[:, :60], interval, 3), 1.0, 1)[0, -1]
    assert r == pytest.approx((1 + growth * 3.4**2 / 7.5) ** (7.5 / 3.4) ** 2, rel=0.005)
    np.testing.assert_allclose(renewed(counts[:, :60], interval, np.full((1, 10), r)), counts[:, 60:], rtol=1e-3)


@pytest.fixture
def crossed():
    random = np.random.default_rng(0)
    rows = pd.DataFrame(
        {"a": random.integers(20, size=300), "b": random.integers(8, size=300), "x": random.normal(size=300)}
    )
    effects = random.normal(0, 0.8, 20)[rows["a"]] + random.normal(0, 0.5, 8)[rows["b"]]
    return rows.assign(y=1 + 2 * rows["x"] + effects + random.normal(size=300), one=1.0)


def fitted(rows, weights, groups):
    codes = {name: rows[name].to_numpy() for name in groups}
    return fit_mixed(rows[["one", "x"]].to_numpy(), rows["y"].to_numpy(), weights, codes, np.zeros(2))


def test_the_mixed_model_agrees_with_statsmodels(crossed):
    parts = {"a": "0 + C(a)", "b": "0 + C(b)"}
    theirs = MixedLM.from_formula("y ~ x", crossed, groups="one", re_formula="0", vc_formula=parts).fit()
    ours = fitted(crossed, np.ones(300), "ab")
    np.testing.assert_allclose(ours.coefficients, theirs.fe_params, rtol=1e-3)
    np.testing.assert_allclose(ours.errors, theirs.bse_fe, rtol=0.01)
    np.testing.assert_allclose([*ours.spreads.values(), ours.noise], np.sqrt([*theirs.vcomp, theirs.scale]), rtol=0.01)
    np.testing.assert_allclose(np.concatenate(list(ours.effects.values())), theirs.random_effects[1], atol=0.005)
    assert list(ours.intercepts({"a": np.array([3, -1, 25])})) == [ours.effects["a"][3], 0, 0]


def test_without_groups_it_is_weighted_least_squares(crossed):
    weights = np.linspace(0.1, 1, 300)
    line = np.polyfit(crossed["x"], crossed["y"], 1, w=np.sqrt(weights))
    np.testing.assert_allclose(fitted(crossed, weights, "").coefficients, line[::-1])


@pytest.mark.parametrize(("temperature", "humidity"), [(5, 80), (20, 50), (32, 70), (40, 15)])
def test_wet_bulb_solves_the_psychrometric_equation(temperature, humidity):
    def saturation(degrees):
        return 6.112 * np.exp(17.67 * degrees / (degrees + 243.5))

    vapour = saturation(temperature) * humidity / 100
    wet = brentq(lambda wet: saturation(wet) - 0.00066 * 1013.25 * (temperature - wet) - vapour, -20, 50)
    dew = brentq(lambda dew: saturation(dew) - vapour, -40, 50)
    assert wet_bulb(np.array(temperature), np.array(humidity)) == pytest.approx(wet, abs=0.05)
    assert relative_humidity(np.array(temperature), np.array(dew)) == pytest.approx(humidity, abs=0.3)


def test_weather_is_carried_along_the_normals_change():
    daily = np.array([[*[99] * 3, *[20] * 7, np.nan, np.nan]])
    normals = celsius(np.array([[*[86] * 10, 77, 68]]))
    np.testing.assert_allclose(carried_along(daily, normals)[0, -2:], [15, 10])
