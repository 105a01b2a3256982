"""What a search may change in a model, and where it starts."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from copy import copy
from dataclasses import dataclass
from numbers import Integral
from typing import Any, get_args

from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from pipeline.evaluation.diagnostics import GROUPS, Featured, groups_used, groups_with_features, with_features
from pipeline.evaluation.splits import Split
from pipeline.messages import UserError, suggestion
from pipeline.models import Model, make_model
from pipeline.models.blend import Blend
from pipeline.models.booster import Booster, Regressor
from pipeline.settings import MODEL_TABLES, Settings, load_settings
from pipeline.settings.models import LearnerName, Target

Parameters = dict[str, Any]
Ranges = Mapping[str, Any]
"""By parameter: `(low, high)`, `(low, high, "log")`, a list of choices, or an Optuna distribution."""
Numeric = FloatDistribution | IntDistribution

BOOSTER_RANGES: Ranges = {
    "target": [name for name in get_args(Target) if name != "count"],  # the plain count is only a yardstick
    "strategy": ["direct", "recursive"],
    "lags": (2, 8),
    "recency": (0.0, 5.0),
    "regime_weeks": (0.0, 30.0),
}
TREE_RANGES: Ranges = {
    "trees": (30, 300, "log"),
    "learning_rate": (0.02, 0.3, "log"),
    "depth": (3, 8),
    "min_leaf_rows": (5, 200, "log"),
}
USE = "use_"
"""The prefix of a parameter that switches a feature group."""


@dataclass(frozen=True)
class Space:
    models: dict[str, Model]
    """Untuned. The parameter `model` chooses among them."""
    start: Parameters
    ranges: dict[str, BaseDistribution]
    make: Callable[..., Any] | None = None
    """A user's function from parameters to a model."""

    @property
    def distributions(self) -> dict[str, BaseDistribution]:
        return {"model": CategoricalDistribution(list(self.models))} | self.ranges

    def untuned(self, name: str) -> Parameters:
        return {"model": name} | self.start

    def allowed(self, parameters: Parameters) -> Parameters:
        """Those of another search that lie in this one's ranges. The rest are untuned."""

        def holds(span: Any, value: Any) -> bool:
            return (
                value in span.choices if isinstance(span, CategoricalDistribution) else span.low <= value <= span.high
            )

        spans = self.distributions
        kept = {name: value for name, value in parameters.items() if name in spans and holds(spans[name], value)}
        return self.untuned(next(iter(self.models))) | kept

    def changes(self, parameters: Parameters) -> Parameters:
        return {name: parameters[name] for name, value in self.start.items() if parameters[name] != value}

    def model(self, parameters: Parameters) -> Model:
        untuned, changes = self.models[parameters["model"]], self.changes(parameters)
        if not changes:
            return untuned
        return make_model(self.make(**changes), untuned.settings) if self.make else with_parameters(untuned, changes)

    def described(self, parameters: Parameters) -> str:
        words = []
        for name, value in self.changes(parameters).items():
            if name.removeprefix(USE) in GROUPS and name.startswith(USE):
                words.append(f"{'with' if value else 'without'} {name.removeprefix(USE)}")
            else:
                words.append(f"{name} = {value:.3g}" if isinstance(value, float) else f"{name} = {value}")
        return f"{parameters['model']}, {', '.join(words) or 'untuned'}"


def space_for(settings: Settings, ranges: Ranges | None, split: Split) -> Space:
    """The user's `ranges`, or else the usual ones for their model."""
    choices, make = settings.model, None
    if callable(choices[0]) and not isinstance(choices[0], Model):
        make, keywords = choices[0], inspect.signature(choices[0]).parameters.values()
        if ranges is None or any(keyword.default is keyword.empty for keyword in keywords):
            raise UserError("A function that makes a model needs a default for each argument, and a `space` to search.")
        choices = [make(), *choices[1:]]
    models = {model.name: model for model in (make_model(choice, settings) for choice in choices)}
    if len(choices) > 1 and not (named_boosters(settings) and len(models) > 1):
        raise UserError("Tune one model at a time. Only lightgbm, catboost and adaboost can be searched together.")
    model = next(iter(models.values()))
    if ranges is None and isinstance(model, Blend) and model.settings.blend.method != "median":
        return Space(models, {"weights": tuple(model.shares.values())}, {})
    ranges = _usual_ranges(model, split) if ranges is None else ranges
    if not ranges or "model" in ranges:
        raise UserError("`space` needs at least one parameter to search, and none may be named 'model'.")
    values = {keyword.name: keyword.default for keyword in keywords} if make else _parameters_of(model)
    for name in ranges.keys() - values.keys():
        raise UserError(f"`space`: {model.name} has no parameter '{name}'. {suggestion(name, values)}")
    spans = {name: _distribution(name, given, values[name]) for name, given in ranges.items()}
    return Space(models, {name: values[name] for name in ranges}, spans, make)


def named_boosters(settings: Settings) -> bool:
    return all(name in get_args(LearnerName) for name in settings.model)


def _usual_ranges(model: Model, split: Split) -> Ranges:
    if not isinstance(model, Featured):
        raise UserError(
            f"'{model.name}' has no ranges of its own to search. Tune ensemble, a booster, or a blend that has "
            "weights; or in Python give ranges as `space`."
        )
    groups = {USE + group: [True, False] for group in groups_with_features(model, split)}
    if isinstance(model, Booster):
        return {**BOOSTER_RANGES, **({} if isinstance(model, Regressor) else TREE_RANGES), **groups}
    table, numbers = model.settings.ensemble, {}
    for name, span in table.search_ranges(split.dataset.step).items():
        kind: Any = IntDistribution if type(table).model_fields[name].annotation is int else FloatDistribution
        numbers[name] = kind(span.low, span.high, log=span.log)
    return numbers | groups


def _distribution(name: str, given: Any, start: Any) -> BaseDistribution:
    """Widened, if need be, to hold the model's own value."""
    try:
        if isinstance(given, tuple):
            low, high, *scale = given
            whole = all(isinstance(number, Integral) for number in (low, high, start))
            kind: Any = IntDistribution if whole else FloatDistribution
            given = kind(low, high, log={(): False, ("log",): True}[tuple(scale)])
        if isinstance(given, Numeric):
            kind, low, high = type(given), min(given.low, start), max(given.high, start)
            return given if given.low <= start <= given.high else kind(low, high, log=given.log and start > 0)
        choices = given.choices if isinstance(given, CategoricalDistribution) else given
        if isinstance(choices, list | tuple) and all(map(_is_plain, [*choices, start])):
            return CategoricalDistribution(list(dict.fromkeys([*choices, start])))
    except (ValueError, TypeError, KeyError):
        pass
    raise UserError(
        f"`space`: {name} cannot be searched over {given!r} from its present value, {start!r}. Give (low, high) or "
        '(low, high, "log") for a number, or else a list of choices.'
    )


def _parameters_of(model: Model) -> Parameters:
    """All that can be set. Of two with one name, a regressor's hides a setting's, which hides an attribute's."""
    values = {name: value for name, value in vars(model).items() if _is_plain(value) and name != "name"}
    for table in tables_of(model):
        values |= getattr(model.settings, table).model_dump()
    if isinstance(model, Featured):
        values |= {USE + group: group in groups_used(model) for group in GROUPS}
    for estimator in _estimators(model).values():
        values |= estimator.get_params()
    return values


def with_parameters(model: Model, changes: Parameters) -> Model:
    variant, left = copy(model), dict(changes)

    def taken(names: Iterable[str]) -> Parameters:
        return {name: left.pop(name) for name in names if name in left}

    for attribute, estimator in _estimators(model).items():
        from sklearn.base import clone

        setattr(variant, attribute, clone(estimator).set_params(**taken(estimator.get_params())))
    if isinstance(variant, Featured):
        used = groups_used(variant)
        # In their old order, since a booster's random choices follow the order of its columns.
        groups = [group for group in dict.fromkeys([*used, *GROUPS]) if left.pop(USE + group, group in used)]
        variant = with_features(variant, groups, variant.extra_features)
    for table in tables_of(model):
        stored = getattr(variant.settings, table)
        keys = stored.model_dump(exclude_unset=True) | taken(type(stored).model_fields)
        variant.settings = load_settings(variant.settings, **{table: keys})
    vars(variant).update(left)
    return variant


def tables_of(model: Model) -> list[str]:
    """A blend's members have their own settings, so only `[blend]` is its own."""
    return ["blend"] if isinstance(model, Blend) else [name for name in model.uses if name in MODEL_TABLES]


def _estimators(model: Model) -> dict[str, Any]:
    return {name: value for name, value in vars(model).items() if hasattr(value, "get_params")}


def _is_plain(value: object) -> bool:
    return isinstance(value, str | int | float | None)
