"""LightGBM as the ensemble uses it: starting from no correction, and robust to wild labels."""

import lightgbm
import numpy as np

from features.windows import Array
from pipeline.models.lightgbm import REPRODUCIBLE

FEWEST_ROWS = 200
CORRECTING = {"objective": "huber", "boost_from_average": False, "min_data_in_leaf": 50, "max_bin": 63}


def fit_and_predict(rows: Array, labels: Array, weights: Array, new_rows: Array, parameters: dict[str, float]) -> Array:
    trees = lightgbm.train(REPRODUCIBLE | CORRECTING | parameters, lightgbm.Dataset(rows, labels, weight=weights))
    return np.asarray(trees.predict(new_rows, num_threads=1))
