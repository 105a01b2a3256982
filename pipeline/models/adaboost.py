"""AdaBoost: the model of that name, and its learner."""

import pandas as pd
from sklearn.ensemble import AdaBoostRegressor
from sklearn.tree import DecisionTreeRegressor

from features.windows import Array
from pipeline.models.booster import Booster
from pipeline.models.learners import Learner, Trees

MISSING = -1e6
"""AdaBoost refuses NaN. Trees can split this off from every real value."""


class AdaBoost(Booster):
    name = learner = "adaboost"


def fit_trees(rows: pd.DataFrame, labels: Array, weights: Array, trees: Trees, seed: int) -> Learner:
    def inputs(frame: pd.DataFrame) -> Array:
        return frame.fillna(MISSING).to_numpy()

    tree = DecisionTreeRegressor(max_depth=trees.depth, min_samples_leaf=trees.min_leaf_rows, max_features="sqrt")
    estimator = AdaBoostRegressor(tree, n_estimators=trees.count, learning_rate=trees.learning_rate, random_state=seed)
    return Learner(estimator.fit(inputs(rows), labels, sample_weight=weights), inputs)
