"""CatBoost: the model of that name, and its learner."""

import pandas as pd
from catboost import CatBoostRegressor

from features.windows import Array
from pipeline.models.booster import Booster
from pipeline.models.learners import Learner, Trees

SPLIT_NOISE = 5
"""The noise in each candidate split's score, as a multiple of CatBoost's own."""


class CatBoost(Booster):
    name = learner = "catboost"


def fit_trees(rows: pd.DataFrame, labels: Array, weights: Array, trees: Trees, seed: int) -> Learner:
    """Without monotone constraints, which double CatBoost's time and gain nothing over noisy splits."""
    estimator = CatBoostRegressor(
        loss_function="MAE",
        iterations=trees.count,
        learning_rate=trees.learning_rate,
        depth=trees.depth,
        border_count=63,
        random_seed=seed,
        thread_count=1,
        allow_writing_files=False,
    )
    if trees.random_splits:
        estimator.set_params(
            loss_function=f"Huber:delta={trees.huber}", l2_leaf_reg=2 * trees.l2_penalty, random_strength=SPLIT_NOISE
        )
    estimator.fit(rows.to_numpy(), labels, sample_weight=weights, logging_level="Silent")
    return Learner(estimator, pd.DataFrame.to_numpy, {"thread_count": 1})
