"""CatBoost, trained for the median."""

import pandas as pd
from catboost import CatBoostRegressor

from features.windows import Array
from pipeline.models.booster import Booster, Predictor


class CatBoost(Booster):
    name = "catboost"

    def fit(self, rows: pd.DataFrame, labels: Array, weights: Array) -> Predictor:
        chosen = self.settings.booster
        learner = CatBoostRegressor(
            loss_function="MAE",
            iterations=chosen.trees,
            learning_rate=chosen.learning_rate,
            depth=chosen.depth,
            border_count=63,
            random_seed=self.settings.seed,
            thread_count=1,
            allow_writing_files=False,
        )
        learner.fit(rows.to_numpy(), labels, sample_weight=weights, logging_level="Silent")
        return lambda new: learner.predict(new.to_numpy(), thread_count=1)
