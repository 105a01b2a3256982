"""The models, by name. Each is imported when asked for, since some libraries are slow to load."""

from copy import copy
from importlib import import_module

from pipeline.messages import UserError, suggestion
from pipeline.models.base import Model, Prediction, Task
from pipeline.models.user_code import load_model
from pipeline.settings import Settings

__all__ = ["MODELS", "Model", "Prediction", "Task", "make_model"]

MODELS = {
    "ensemble": "ensemble.Ensemble",
    "baseline": "baseline.Baseline",
    "lightgbm": "lightgbm.LightGBM",
    "catboost": "catboost.CatBoost",
    "adaboost": "adaboost.AdaBoost",
    "diem": "diem.model.Diem",
    "rt-mixed": "rt_mixed.model.RtMixed",
    "seir": "seir.Seir",
    "arima": "arima.Arima",
    "chronos": "chronos.Chronos",
    "blend": "blend.Blend",
}


def make_model(choice: object, settings: Settings) -> Model:
    """From a name, a `Model`, a scikit-learn regressor, or the `module:name` of either in a user's code."""
    if isinstance(choice, Model):
        return choice
    if not isinstance(choice, str):
        return import_module(f"{__name__}.booster").Regressor(choice, settings=settings)
    if ":" in choice:
        model = copy(make_model(load_model(choice, settings), settings))
        if getattr(model, "name", None) in (None, *MODELS):  # it must not pass for the model that it builds on
            model.name = choice.rpartition(":")[2]
        return model
    if choice not in MODELS:
        raise UserError(f"No model is named '{choice}'. {suggestion(choice, MODELS)}")
    module, name = MODELS[choice].rsplit(".", 1)
    return getattr(import_module(f"{__name__}.{module}"), name)(settings=settings)
