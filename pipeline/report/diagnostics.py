"""Where a scored run went wrong, as tables."""

import numpy as np
import pandas as pd

from pipeline.data.kinds import unit_of
from pipeline.evaluation.ranking import summarise
from pipeline.evaluation.scores import CELL, coverage
from pipeline.report.view import RunView, Scoreboard, central_widths


def quantiles_and_truth(view: RunView, board: Scoreboard, model: str) -> tuple[pd.DataFrame, pd.Series]:
    """The model's quantiles by level, for the cells that the compared models share."""
    truth = board.shared.drop_duplicates(CELL)
    truth = truth.astype({"region": str, "target": str}).set_index(CELL)["truth"]
    rows = view.forecasts(model) if model in board.ours else view.rivals(model)
    cell = truth.index.get_indexer(pd.MultiIndex.from_frame(rows[CELL]))
    level, levels = pd.factorize(rows["quantile"].round(6), sort=True)
    quantiles = np.full((len(truth), len(levels)), np.nan)
    quantiles[cell[cell >= 0], level[cell >= 0]] = rows["value"].to_numpy()[cell >= 0]
    forecast = np.isfinite(quantiles).any(axis=1)
    return pd.DataFrame(quantiles, truth.index, levels)[forecast], truth[forecast]


def coverages(quantiles: pd.DataFrame, truth: pd.Series) -> pd.Series:
    """By each central interval's width, the share of outcomes inside it."""
    values, levels = quantiles.to_numpy(), quantiles.columns.to_numpy(float)
    inside = {width: coverage(width)(values, truth.to_numpy(), levels) for width in central_widths(levels)}
    return pd.DataFrame(inside).mean().dropna()


def log_residuals(quantiles: pd.DataFrame, truth: pd.Series) -> pd.Series:
    """The log of the median over the truth, with one count added to each."""
    units = {target: unit_of(values.to_numpy()) for target, values in truth.groupby("target")}
    unit = truth.index.get_level_values("target").map(units).to_numpy(float)
    median = quantiles.reindex(columns=[0.5])[0.5]
    return np.log((median.clip(lower=0) + unit) / (truth.clip(lower=0) + unit)).dropna()


def errors_by_series(board: Scoreboard) -> pd.DataFrame:
    """By region and target: our `error`, the `baseline`'s, its `share` of all ours, and the worst `origin`."""
    keys, loss = ["region", "target"], board.loss
    ours = board.scores[board.scores["model"] == board.ours[0]].dropna(subset=loss)
    theirs = board.scores[board.scores["model"] == board.baseline].merge(ours[CELL])
    table = pd.DataFrame({"error": summarise(ours, loss, keys), "baseline": summarise(theirs, loss, keys)})
    table["share"] = ours.groupby(keys, observed=True)[loss].sum() / (ours[loss].sum() or 1)
    by_round = summarise(ours, loss, [*keys, "origin"]).sort_values().reset_index("origin")
    table["origin"] = by_round.groupby(keys, observed=True)["origin"].last()
    return table.dropna(subset="error").reset_index().astype(dict.fromkeys(keys, str))
