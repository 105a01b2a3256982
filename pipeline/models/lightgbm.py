"""LightGBM, with a loss that is nearly the median's and much quicker to fit."""

import lightgbm
import numpy as np
import pandas as pd

from features.windows import Array
from pipeline.models.booster import Booster, Predictor

# One thread gives the same trees on any machine load; cores are spent on rounds instead.
REPRODUCIBLE = {"num_threads": 1, "force_col_wise": True, "deterministic": True, "verbose": -1}


class LightGBM(Booster):
    name = "lightgbm"

    def fit(self, rows: pd.DataFrame, labels: Array, weights: Array) -> Predictor:
        chosen = self.settings.booster
        parameters = REPRODUCIBLE | {
            "objective": "huber",
            "alpha": float(np.mean(np.abs(labels - np.median(labels)))) / 2,
            "learning_rate": chosen.learning_rate,
            "num_leaves": min(2 ** (chosen.depth - 1) + 1, 1024),
            "min_data_in_leaf": min(chosen.min_leaf_rows, len(rows) // 4),
            "feature_fraction": 0.6,
            "max_bin": 63,
            "seed": self.settings.seed,
        }
        trees = lightgbm.train(parameters, lightgbm.Dataset(rows.to_numpy(), labels, weight=weights), chosen.trees)
        return lambda new: np.asarray(trees.predict(new.to_numpy(), num_threads=1))
