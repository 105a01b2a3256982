import numpy as np
import pytest
from scipy.special import ndtri

from pipeline import Blend, UserError, forecast, load_panel, load_settings, open_run
from pipeline.forecasting.forecast import forecast_target
from pipeline.models import Model, Prediction, make_model


class Normal(Model):
    def __init__(self, mean, deviation):
        super().__init__()
        self.name, self.mean, self.deviation = f"normal {mean}", mean, deviation

    def predict(self, panel, task):
        quantiles = self.mean + self.deviation * ndtri(task.levels)
        return Prediction(np.tile(quantiles, (len(panel.regions), task.horizon, 1)))


@pytest.mark.parametrize(
    ("options", "median"),
    [({}, 3499 / 3), ({"weights": [2, 0, 1]}, 1099), ({"method": "median"}, 301), ({"method": "geometric"}, 453.0)],
)
def test_members_are_combined_and_kept(steered, tmp_path, options, median):
    means = [99, 301, 3099]
    table = forecast(steered[0], 2, model=Blend([Normal(mean, 10) for mean in means], **options), run=tmp_path, jobs=1)
    np.testing.assert_allclose(table.loc[table["quantile"] == 0.5, "value"], median, rtol=1e-3)
    members = open_run(tmp_path).tables["members"].groupby("member")["value"].mean()
    assert members[f"normal {means[0]}"] == means[0]


def test_paths_have_the_blends_distribution(steered):
    model = Blend([Normal(1000, 20), Normal(2000, 100)], [3, 1])
    paths = forecast_target(model, load_panel(steered[0]), "admissions", 2, (0.25, 0.5, 0.75), 1).paths(400)
    assert (paths.mean(), paths.std()) == pytest.approx((1250, 40), rel=0.01)


def test_a_config_gives_the_weighted_mean_of_its_models(steered, tmp_path, caplog):
    (config := tmp_path / "mix.toml").write_text(
        'model = "blend"\n[blend]\nmodels = ["baseline", "lightgbm"]\nweights = [1, 3]\n[booster]\ntrees = 5'
    )
    options = {"config": config, "jobs": 1}
    mixed = forecast(steered[0], 2, **options)
    assert "booster" not in caplog.text
    flat, trees = (forecast(steered[0], 2, model=name, **options)["value"] for name in ("baseline", "lightgbm"))
    np.testing.assert_allclose(mixed["value"], (flat + 3 * trees) / 4, rtol=1e-4)


def test_identity_follows_weights_and_members_but_theirs_does_not():
    one, other = (Blend(["baseline", "arima"], weights) for weights in ([1, 1], [1, 2]))
    assert one.identity() != other.identity() and Blend(["baseline", Normal(1, 1)]).identity() is None
    stored = make_model("blend", load_settings(blend={"models": ["baseline", "arima"], "weights": [1, 2]}))
    assert stored.models[1].identity() == make_model("arima", load_settings()).identity()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((["arima"],), "two models or more"),
        ((["arima", "blend"],), "cannot be one of them"),
        ((["arima", "arima"],), "share a name"),
        ((["arima", "sier"],), "Did you mean 'seir'"),
        ((["arima", "seir"], [1]), "give 2 weights"),
        ((["arima", "seir"], [0, 0]), "not all zero"),
    ],
)
def test_mistakes_are_named(arguments, message):
    with pytest.raises(UserError, match=message):
        Blend(*arguments)
