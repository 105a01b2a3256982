"""LightGBM: the model of that name, and the learner that the default's booster uses too."""

import lightgbm
import pandas as pd

from features.windows import Array
from pipeline.models.booster import Booster
from pipeline.models.learners import Learner, Trees


class LightGBM(Booster):
    name = learner = "lightgbm"


def fit_trees(rows: pd.DataFrame, labels: Array, weights: Array, trees: Trees, seed: int) -> Learner:
    parameters = {
        "objective": "huber",
        "alpha": trees.huber,
        "boost_from_average": not trees.from_zero,
        "learning_rate": trees.learning_rate,
        "num_leaves": trees.leaves,
        "min_data_in_leaf": trees.min_leaf_rows,
        "feature_fraction": trees.feature_share,
        "lambda_l2": trees.l2_penalty,
        "extra_trees": trees.random_splits,
        "max_bin": trees.bins,
        "bin_construct_sample_cnt": trees.binned_rows,
        "data_random_seed": 38,  # the bins are the same whatever the seed
        "seed": seed,
        "num_threads": 1,
        "force_row_wise": True,
        "deterministic": True,
        "verbose": -1,
    }
    if trees.increasing:
        parameters["monotone_constraints"] = rows.columns.isin(trees.increasing).astype(int).tolist()
    data = lightgbm.Dataset(rows.to_numpy(), labels, weight=weights)
    estimator = lightgbm.train(parameters, data, trees.count, keep_training_booster=True)  # or it is written and parsed
    return Learner(estimator, pd.DataFrame.to_numpy, {"num_threads": 1})
