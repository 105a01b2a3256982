"""Turns scored cells into standings, comparing models only on the cells that they share."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from features.windows import Array, ratio
from pipeline.evaluation.comparison import differences
from pipeline.evaluation.quantiles import CELL, positions
from pipeline.evaluation.scores import ROOT_METRICS, ranked_on, summarise
from pipeline.messages import UserError

SHARE_TO_BE_RANKED = 0.75


def by_cell(scores: pd.DataFrame, loss: str) -> pd.DataFrame:
    """Cells by models."""
    cells = scores.groupby(CELL, observed=True)
    codes, models = pd.factorize(scores["model"])
    losses = np.full((cells.ngroups, len(models)), np.nan)
    losses[cells.ngroup(), codes] = scores[loss]
    return pd.DataFrame(losses, cells.size().index, list(models))


def on_shared_cells(scores: pd.DataFrame, metric: str) -> pd.DataFrame:
    """So that leaving out the hard cells flatters nobody."""
    models, scored = scores["model"].nunique(), scores.dropna(subset=ranked_on(metric))
    return scored[scored.groupby(CELL, observed=True)["model"].transform("size") == models]


def relative_skill(losses: pd.DataFrame, baseline: str, root: bool = False) -> pd.Series:
    """Each model's geometric mean of pairwise ratios of mean loss, over the baseline's."""

    def shared_means(part: pd.DataFrame) -> Array:
        present = part.notna().to_numpy(float)
        return ratio(part.fillna(0).to_numpy().T @ present, present.T @ present)

    if root:
        means = np.mean([shared_means(part) ** 0.5 for _, part in losses.groupby("target", observed=True)], axis=0)
    else:
        means = shared_means(losses)
    tiny = 1e-12  # lets a perfect score be compared
    skill = np.exp(pd.DataFrame(np.log((means + tiny) / (means.T + tiny)), losses.columns).mean(axis=1))
    return skill / skill[baseline]


def standings(scores: pd.DataFrame, metric: str, baseline: str, unplaced: Collection[str] = ()) -> pd.DataFrame:
    """A row a model, best first, over the cells that the baseline forecast.

    A model with under 75% of those cells gets no place and no relative score. `unplaced` models are
    compared with the baseline alone, and take no place from anyone.
    """
    scores = scores[scores[metric].notna()]
    scores = scores[positions(scores, scores[scores["model"] == baseline]) >= 0]
    if scores.empty:
        raise UserError(f"The baseline '{baseline}' has no forecasts that can be scored on these dates.")
    losses = by_cell(scores, ranked_on(metric))
    board = pd.DataFrame({"cells": losses.notna().mean(), metric: summarise(scores, metric, ["model"])}, losses.columns)
    field = board.index[(board["cells"] >= SHARE_TO_BE_RANKED) & ~board.index.isin(unplaced)]

    def relative(table: pd.DataFrame) -> pd.Series:
        skill = relative_skill(table[field.union([baseline])], baseline, metric in ROOT_METRICS)
        for model in table.columns.intersection(list(unplaced)).difference([baseline]):
            skill[model] = relative_skill(table[[model, baseline]], baseline, metric in ROOT_METRICS)[model]
        return skill

    if metric == "wis":
        board["relative"] = relative(by_cell(scores, metric))
    board[ranked := "relative_log" if metric == "wis" else "relative"] = relative(losses)
    covered = scores.filter(["cover_50", "cover_95"]).groupby(scores["model"]).mean()
    board, margins = board.join(covered.dropna(axis=1, how="all")), losses.sub(losses[baseline], axis=0)
    for name, gaps in {"cells_beating": margins, "regions_beating": margins.groupby("region").mean()}.items():
        board[name] = gaps.lt(0).sum() / gaps.notna().sum()
    order = board[ranked].round(10)
    board.insert(0, "place", order[field].rank(method="min").astype("Int64"))
    return board.loc[order.sort_values(kind="stable").index].rename_axis("model").reset_index()


def gap_to_rival(scores: pd.DataFrame, metric: str, ours: str, rival: str) -> dict[str, float]:
    """Our loss over the rival's, less one, on shared cells, with its 90% interval. One round gives none."""
    pair = on_shared_cells(scores[scores["model"].isin([ours, rival])], metric)
    if pair["origin"].nunique() < 2:
        return {}
    found = differences(pair, metric).set_index("model").loc[ours, ["difference", "low", "high"]].to_numpy(float)
    gaps = np.maximum(ratio(found, summarise(pair, ranked_on(metric), ["model"])[rival]), -1)
    return dict(zip(("gap", "gap_low", "gap_high"), gaps.tolist(), strict=True))


def breakdown(scores: pd.DataFrame, metric: str, baseline: str, by: str) -> pd.DataFrame:
    """Each model's score, and its ratio to the baseline's on the same cells, for each value of `by`."""
    loss = ranked_on(metric)
    given, judged = scores.dropna(subset=loss), scores.columns.intersection([loss, "point"])
    shared = given.merge(given.loc[given["model"] == baseline, [*CELL, *judged]], on=CELL, suffixes=("", "_baseline"))
    own = summarise(shared, loss, ["model", by])
    reference = summarise(shared.assign(**{name: shared[f"{name}_baseline"] for name in judged}), loss, ["model", by])
    return pd.DataFrame({loss: own, "relative": own / reference.where(reference > 0)}).reset_index()
