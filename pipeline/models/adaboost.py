"""AdaBoost, the most conservative of the boosters."""

import pandas as pd
from sklearn.ensemble import AdaBoostRegressor
from sklearn.tree import DecisionTreeRegressor

from features.windows import Array
from pipeline.models.booster import Booster, Predictor

MISSING = -1e6
"""AdaBoost refuses NaN. Trees can split this off from every real value."""


class AdaBoost(Booster):
    name = "adaboost"
    past_origins = 4

    def fit(self, rows: pd.DataFrame, labels: Array, weights: Array) -> Predictor:
        chosen = self.settings.booster
        tree = DecisionTreeRegressor(
            max_depth=chosen.depth, min_samples_leaf=min(chosen.min_leaf_rows, len(rows) // 4), max_features="sqrt"
        )
        learner = AdaBoostRegressor(
            tree, n_estimators=chosen.trees, learning_rate=chosen.learning_rate, random_state=self.settings.seed
        )
        learner.fit(rows.fillna(MISSING).to_numpy(), labels, sample_weight=weights)
        return lambda new: learner.predict(new.fillna(MISSING).to_numpy())
