"""A blend of models, which is itself a model. Members are combined level by level, as the hubs' ensembles are."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from features.windows import Array
from pipeline.data.panel import Panel
from pipeline.messages import UserError
from pipeline.models import make_model
from pipeline.models.base import Model, Prediction, Task
from pipeline.settings import Settings, load_settings
from pipeline.settings.models import BlendSettings, Method


def blended(values: Array, weights: Array, method: Method) -> Array:
    """Combines along the first axis. Where a member's value is missing, the others share its weight.

    >>> blended(np.array([[1.0, 10], [5, np.nan]]), np.array([3, 1]), "mean")
    array([ 2., 10.])
    """
    if method == "median":
        return np.nanmedian(values, axis=0)
    if method == "geometric":
        return np.expm1(blended(np.log1p(values), weights, "mean"))
    return np.tensordot(weights, np.nan_to_num(values), 1) / np.tensordot(weights, np.isfinite(values), 1)


class Blend(Model):
    """`models` are names, model objects or scikit-learn regressors. What is not given comes from `[blend]`.

    >>> Blend(["ensemble", "arima"], weights=[3, 1]).shares
    {'ensemble': 0.75, 'arima': 0.25}
    """

    name = "blend"

    def __init__(
        self,
        models: Sequence[Any] | None = None,
        weights: Sequence[float] | None = None,
        *,
        method: Method | None = None,
        name: str = "blend",
        settings: Settings | None = None,
    ) -> None:
        super().__init__(settings)
        stored = self.settings.blend
        choices = [models] if isinstance(models, str) else list(stored.models if models is None else models)
        if len(choices) < 2 or "blend" in choices:
            raise UserError("A blend needs two models or more, and 'blend' cannot be one of them.")
        plain = self.settings.model_copy(update={"blend": BlendSettings()})
        self.models, self.name = [make_model(choice, plain) for choice in choices], name
        names = [model.name for model in self.models]
        if len(set(names)) < len(names):
            raise UserError("Two models in the blend share a name. Give each its own `name`.")
        if models is not None or weights is not None or method:
            weights = weights if weights is not None else stored.weights if models is None else ()
            table = {"models": names, "method": method or stored.method, "weights": list(weights)}
            self.settings = load_settings(self.settings, blend=table)
        self.uses = ("blend", *dict.fromkeys(used for model in self.models for used in model.uses))

    @property
    def shares(self) -> dict[str, float]:
        """Each member's weight, out of 1."""
        weights = self.settings.blend.weights or [1.0] * len(self.models)
        return {model.name: weight / sum(weights) for model, weight in zip(self.models, weights, strict=True)}

    def trained_until(self, step: int, levels: tuple[float, ...]) -> pd.Timestamp | None:
        return max(filter(None, (model.trained_until(step, levels) for model in self.models)), default=None)

    def predict(self, panel: Panel, task: Task) -> Prediction:
        shares = self.shares
        made = {model.name: model.predict(panel, task) for model in self.models if shares[model.name]}
        quantiles_at = partial(self._quantiles, made, task.levels)
        heaviest_first = [made[name] for name in sorted(made, key=lambda name: -shares[name])]
        return Prediction(
            quantiles_at(task.levels),
            members={name: one.quantiles[..., task.levels.index(0.5)] for name, one in made.items()},
            fallbacks={
                region: f"{why} (this is only its member {name})"
                for name, one in made.items()
                for region, why in one.fallbacks.items()
            },
            errors=next((one.errors for one in heaviest_first if one.errors is not None), None),
            quantiles_at=quantiles_at,
            rate_share=next((one.rate_share for one in heaviest_first if one.rate_share is not None), None),
        )

    def _quantiles(self, made: dict[str, Prediction], given: tuple[float, ...], wanted: tuple[float, ...]) -> Array:
        values = np.sort(np.maximum([one.at(given, wanted) for one in made.values()], 0))
        if not np.isfinite(values).all():
            raise ValueError(f"a member of {self.name} returned missing or infinite values")
        return blended(values, np.array([self.shares[name] for name in made]), self.settings.blend.method)
