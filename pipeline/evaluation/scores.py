"""Scores forecast tables cell by cell. Summaries come last, in `ranking`."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from pipeline.evaluation.metrics import LOSSES
from pipeline.messages import UserError

CELL = ["origin", "region", "target", "date"]


def score_cells(forecasts: pd.DataFrame, truth: pd.DataFrame, levels: Sequence[float]) -> pd.DataFrame:
    """A row for each model and each cell of `truth` that it forecast, with every loss.

    `truth` has the cell's keys, `truth`, `horizon` and optionally a `weight` for the pinball loss. A loss
    that needs a level which the model left out is missing.
    """
    cells = pd.MultiIndex.from_frame(truth[CELL])
    wanted = np.round(levels, 6)
    parts = []
    for model, rows in forecasts.groupby("model", observed=True, sort=False):
        cell = cells.get_indexer(pd.MultiIndex.from_frame(rows[CELL]))
        level = pd.Index(wanted).get_indexer(rows["quantile"].round(6))
        scored = (cell >= 0) & (level >= 0)
        if np.bincount(cell[scored] * len(wanted) + level[scored]).max(initial=0) > 1:
            raise UserError(f"'{model}' forecasts the same cell and level twice. Keep one row of each.")
        quantiles = np.full((len(truth), len(wanted)), np.nan)
        quantiles[cell[scored], level[scored]] = rows["value"].to_numpy()[scored]
        forecast = np.isfinite(quantiles).any(axis=1)
        part = truth[forecast]
        losses = {name: loss(quantiles[forecast], part["truth"].to_numpy(), wanted) for name, loss in LOSSES.items()}
        losses["pinball"] *= np.asarray(part.get("weight", 1.0))
        parts.append(part.assign(model=model, **losses))
    scores = pd.concat(parts, ignore_index=True)
    return scores[["model", *CELL, "horizon", "truth", *LOSSES]].astype({"model": "category"})


def with_horizon(truth: pd.DataFrame, step: int, first: int = 1) -> pd.DataFrame:
    """Numbers the steps past each origin, from `first`."""
    return truth.assign(horizon=(truth["date"] - truth["origin"]).dt.days // step + first)
