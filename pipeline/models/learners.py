"""Fits LightGBM, CatBoost, AdaBoost or a user's regressor, for the boosters and the default alike.

Each library has a module, imported when it is asked for, since they are slow to load. All run on one thread, which
gives the same trees under any load; cores are spent on rounds instead.
"""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd

from features.windows import Array
from pipeline.messages import UserError


@dataclass(frozen=True)
class Trees:
    """How to grow the trees. A user's regressor brings its own settings."""

    count: int
    leaves: int
    """For LightGBM. CatBoost and AdaBoost go by `depth`."""
    depth: int
    learning_rate: float
    min_leaf_rows: int
    huber: float
    """The error at which LightGBM's loss turns from squared to absolute: nearly the median's, and much quicker."""
    feature_share: float = 0.6
    l2_penalty: float = 0
    from_zero: bool = False
    """Whether LightGBM starts from zero, as a correction should, and not from the labels' mean."""
    random_splits: bool = False
    """Whether LightGBM and CatBoost split partly at random. The smoother fit does better on new weeks."""
    bins: int = 63
    """How many LightGBM cuts each feature into."""
    binned_rows: int = 200_000
    """LightGBM places its bins' edges by a sample of this many rows. That is most of a small fit's time."""
    increasing: frozenset[str] = frozenset()
    """The features that may only raise LightGBM's prediction."""

    @classmethod
    def correcting(cls, count: int, leaves: int, **options: Any) -> "Trees":
        """For the default's booster, which learns a trend's errors."""
        return cls(count, leaves, (leaves - 1).bit_length(), min_leaf_rows=50, from_zero=True, **options)


@dataclass(frozen=True)
class Learner:
    """A fitted learner. Call it on a frame of features to predict."""

    estimator: Any
    """The library's own object: a `lightgbm.Booster`, a `CatBoostRegressor` or a scikit-learn regressor."""
    inputs: Callable[[pd.DataFrame], Any]
    """Turns a frame of features into what `estimator` takes."""
    options: dict[str, int] | None = None

    def __call__(self, rows: pd.DataFrame) -> Array:
        return np.ravel(self.estimator.predict(self.inputs(rows), **self.options or {}))


def fit(learner: Any, rows: pd.DataFrame, labels: Array, weights: Array, trees: Trees, seed: int) -> Learner:
    """`learner` is "lightgbm", "catboost", "adaboost" or a scikit-learn regressor, of which a copy is fitted."""
    if not isinstance(learner, str):
        return _regressor(learner, rows, labels, weights, seed)
    return import_module(f"pipeline.models.{learner}").fit_trees(rows, labels, weights, trees, seed)


def checked(estimator: Any) -> Any:
    from sklearn.base import is_regressor

    if isinstance(estimator, type) or not hasattr(estimator, "__sklearn_tags__") or not is_regressor(estimator):
        raise UserError(f"{estimator!r} is not a scikit-learn regressor. Give one such as Ridge().")
    return estimator


def name_of(estimator: Any) -> str:
    return type(_last_step(estimator)[1]).__name__.lower()


def _regressor(template: Any, rows: pd.DataFrame, labels: Array, weights: Array, seed: int) -> Learner:
    from sklearn.base import clone
    from sklearn.utils import get_tags
    from sklearn.utils.validation import has_fit_parameter

    estimator = clone(template)
    unseeded = [key for key, value in estimator.get_params().items() if key.endswith("random_state") and value is None]
    estimator.set_params(**dict.fromkeys(unseeded, seed))
    # Some estimators refuse a feature with no values, such as a milestone that no region has reached.
    medians = _finite(rows).dropna(axis="columns", how="all").median()

    def inputs(frame: pd.DataFrame) -> pd.DataFrame:
        known = _finite(frame[medians.index])
        return known if get_tags(estimator).input_tags.allow_nan else known.fillna(medians)

    prefix, last = _last_step(estimator)
    weighted = {f"{prefix}sample_weight": weights} if has_fit_parameter(last, "sample_weight") else {}
    estimator.fit(inputs(rows), labels, **weighted)
    return Learner(estimator, inputs)


def _finite(rows: pd.DataFrame) -> pd.DataFrame:
    """In double precision, which linear solvers need."""
    return rows.astype(float).replace([np.inf, -np.inf], np.nan)


def _last_step(estimator: Any) -> tuple[str, Any]:
    """The estimator that predicts, and the prefix by which a pipeline hands it arguments."""
    from sklearn.pipeline import Pipeline

    if not isinstance(estimator, Pipeline):
        return "", estimator
    name, step = estimator.steps[-1]
    prefix, last = _last_step(step)
    return f"{name}__{prefix}", last
