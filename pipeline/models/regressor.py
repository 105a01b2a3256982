"""Any scikit-learn regressor, on the boosters' features and targets."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone, is_regressor
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from features import Builder
from features.windows import Array
from pipeline.messages import UserError
from pipeline.models.booster import Booster, Predictor
from pipeline.settings import Settings


class Regressor(Booster):
    """A fresh copy of `estimator` is fitted at each origin, on a frame of named features.

    >>> from sklearn.linear_model import Ridge
    >>> Regressor(Ridge()).name
    'ridge'
    """

    def __init__(
        self,
        estimator: BaseEstimator,
        name: str | None = None,
        *,
        extra_features: Sequence[Builder] = (),
        settings: Settings | None = None,
    ) -> None:
        if isinstance(estimator, type) or not hasattr(estimator, "__sklearn_tags__") or not is_regressor(estimator):
            raise UserError(f"{estimator!r} is not a scikit-learn regressor. Give one such as Ridge().")
        super().__init__(settings, extra_features)
        self.estimator = estimator
        self.name = name or type(_last_step(estimator)[1]).__name__.lower()

    def identity(self) -> None:
        """The estimator may hold the user's own code, so its forecasts are never reused."""

    def fit(self, rows: pd.DataFrame, labels: Array, weights: Array) -> Predictor:
        learner = clone(self.estimator)
        unseeded = [
            key for key, value in learner.get_params().items() if key.endswith("random_state") and value is None
        ]
        learner.set_params(**dict.fromkeys(unseeded, self.settings.seed))
        if get_tags(learner).input_tags.allow_nan:
            filler = FunctionTransformer()
        else:
            filler = SimpleImputer(strategy="median").set_output(transform="pandas")
        prefix, last = _last_step(learner)
        weighted = {f"{prefix}sample_weight": weights} if has_fit_parameter(last, "sample_weight") else {}
        # Some estimators refuse a feature with no values, such as a milestone that no region has reached.
        known = _finite(rows).dropna(axis="columns", how="all")
        learner.fit(filler.fit_transform(known), labels, **weighted)
        return lambda new: np.ravel(learner.predict(filler.transform(_finite(new[known.columns]))))


def _finite(rows: pd.DataFrame) -> pd.DataFrame:
    """In double precision, which linear solvers need."""
    return rows.astype(float).replace([np.inf, -np.inf], np.nan)


def _last_step(estimator: BaseEstimator) -> tuple[str, BaseEstimator]:
    """The estimator that predicts, and the prefix by which a pipeline hands it arguments."""
    if not isinstance(estimator, Pipeline):
        return "", estimator
    name, step = estimator.steps[-1]
    prefix, last = _last_step(step)
    return f"{name}__{prefix}", last
