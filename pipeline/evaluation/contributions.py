"""Shares one prediction out among its features, by Shapley values. It works alike for every learner."""

import numpy as np
import pandas as pd

from pipeline.data.panel import Panel
from pipeline.messages import UserError
from pipeline.models import Task
from pipeline.models.booster import Booster, Predictor, too_little_to_learn

BACKGROUND_ROWS = 1000
AVERAGE = "(average prediction)"


def explained(model: Booster, panel: Panel, task: Task, region: str) -> pd.DataFrame:
    """`feature, value, contribution` for the last step that the learner predicts, the largest first."""
    rows = model.training_matrix(panel, task)
    labels, weights = rows.pop("label").to_numpy(), rows.pop("weight").to_numpy()
    if too_little_to_learn(rows, labels):
        raise UserError(f"'{task.target}' has too little history to learn from, so its forecast is the baseline.")
    steps = task.horizon if model.settings.booster.strategy == "direct" else 1
    latest = model.design(panel, task).latest(steps)
    row = latest.iloc[(panel.regions.get_loc(region) + 1) * steps - 1]
    average, shares = shapley_values(model.fit(rows, labels, weights), row, rows, model.settings.seed)
    table = pd.DataFrame({"value": row.astype(float), "contribution": shares})
    table = table.sort_values("contribution", key=abs, ascending=False, kind="stable")
    table.loc[AVERAGE] = np.nan, average
    return table.rename_axis("feature").reset_index()


def shapley_values(predict: Predictor, row: pd.Series, training: pd.DataFrame, seed: int) -> tuple[float, pd.Series]:
    """The mean prediction over some training rows, and what each feature adds to reach `row`'s.

    Each of those rows is turned into `row` one feature at a time, in a random order, and the feature is
    credited with the change in the prediction. So the parts add up exactly.
    """
    random = np.random.default_rng(seed)
    background = training.sample(min(BACKGROUND_ROWS, len(training)), random_state=random).to_numpy()
    count, width = background.shape
    turns = random.permuted(np.tile(np.arange(width), (count, 1)), axis=1)
    switched = turns[:, None, :] < np.arange(width + 1)[None, :, None]
    paths = np.where(switched, row.to_numpy(), background[:, None, :]).reshape(-1, width)
    predictions = predict(pd.DataFrame(paths, columns=training.columns)).reshape(count, width + 1)
    shares = np.take_along_axis(np.diff(predictions, axis=1), turns, axis=1).mean(axis=0)
    return float(predictions[:, 0].mean()), pd.Series(shares, training.columns)
