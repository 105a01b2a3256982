"""The models, by name or from a user's module. Each is imported when asked for, as some libraries are slow to load."""

import inspect
import sys
import traceback
from copy import copy
from importlib import import_module
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType

import cloudpickle

from pipeline.messages import UserError, suggestion
from pipeline.models.base import Model, Prediction, Task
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


def load_model(reference: str, settings: Settings) -> object:
    """A function or a class is called to make the model, with the run's `settings` if it takes them."""
    module_name, _, name = reference.rpartition(":")
    module_name = module_name.removesuffix(".py")
    if not all(part.isidentifier() for part in (*module_name.split("."), name)):
        raise UserError(f"--model: write '{reference}' as module:name, such as mine:model for `model` in mine.py.")
    folders = [str(folder.resolve()) for folder in (*(config.parent for config in settings.source), Path())]
    try:
        module = _imported(module_name, folders)
        if not hasattr(module, name):
            raise UserError(f"--model: {module.__file__} has no '{name}'. {suggestion(name, vars(module))}")
        if not inspect.isfunction(found := getattr(module, name)) and not inspect.isclass(found):
            return found
        given = {"settings": settings} if "settings" in inspect.signature(found).parameters else {}
        return found(**given)
    except UserError:
        raise
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and f"{module_name}.".startswith(f"{error.name}."):
            fix = "Put it in this folder or beside the config, or install it."
            raise UserError(f"--model: there is no module '{module_name}'. {fix}") from None
        place = reference
        for frame, line in traceback.walk_tb(error.__traceback__):
            if frame.f_globals.get("__name__") == module_name:
                place = f"{frame.f_code.co_filename}, line {line}"
        raise UserError(f"{place}: {type(error).__name__}: {error}") from error


def _imported(name: str, folders: list[str]) -> ModuleType:
    # Last on the path, so that no file of theirs takes a library's place.
    sys.path += [folder for folder in folders if folder not in sys.path]
    before, module = set(sys.modules), import_module(name)
    # Workers are sent the code itself. They may lack these files, or hold an older version.
    for new in sys.modules.keys() - before:
        local = "." not in new and PathFinder.find_spec(new, folders)
        if local and local.origin == getattr(sys.modules[new], "__file__", None):
            cloudpickle.register_pickle_by_value(sys.modules[new])
    return module
