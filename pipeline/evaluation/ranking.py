"""Turns scored cells into standings, comparing models only on the cells that they share."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from features.windows import Array, ratio
from pipeline.evaluation.scores import CELL, ROOT_METRICS
from pipeline.messages import UserError
from pipeline.settings.contest import FunctionMetric

SHARE_TO_BE_RANKED = 0.75
RESAMPLES = 2000


def ranked_on(metric: str) -> str:
    """CDC ranks WIS on log(1 + x)."""
    return "wis_log" if metric == "wis" else metric


def summarise(scores: pd.DataFrame, metric: str, by: list[str]) -> pd.Series:
    """The metric for each group."""
    if isinstance(metric, FunctionMetric) and not metric.takes_history:
        groups = scores.dropna(subset="point").groupby(by, observed=True)[["truth", "point"]]
        return groups.apply(lambda rows: np.mean(metric.function(*rows.to_numpy().T))).rename(str(metric))
    if metric == "wape":
        sums = (
            scores.dropna(subset=metric)
            .assign(truth=scores["truth"].abs())
            .groupby(by, observed=True)[[metric, "truth"]]
            .sum()
        )
        return (sums[metric] / sums["truth"].where(sums["truth"] > 0)).rename(metric)
    if metric not in ROOT_METRICS:
        return scores.groupby(by, observed=True)[metric].mean()
    roots = scores.groupby(list(dict.fromkeys([*by, "target"])), observed=True)[metric].mean() ** 0.5
    return roots.groupby(by, observed=True).mean()


def _by_cell(scores: pd.DataFrame, loss: str) -> pd.DataFrame:
    """Cells by models."""
    cells = scores.groupby(CELL, observed=True)
    codes, models = pd.factorize(scores["model"])
    losses = np.full((cells.ngroups, len(models)), np.nan)
    losses[cells.ngroup(), codes] = scores[loss]
    return pd.DataFrame(losses, cells.size().index, list(models))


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
    of_baseline = (scores["model"] == baseline).groupby([scores[key] for key in CELL], observed=True)
    scores = scores[of_baseline.transform("any")]
    if scores.empty:
        raise UserError(f"The baseline '{baseline}' has no forecasts that can be scored on these dates.")
    losses = _by_cell(scores, ranked_on(metric))
    board = pd.DataFrame({"cells": losses.notna().mean()})
    field = board.index[(board["cells"] >= SHARE_TO_BE_RANKED) & ~board.index.isin(unplaced)]

    def relative(table: pd.DataFrame) -> pd.Series:
        skill = relative_skill(table[field.union([baseline])], baseline, metric in ROOT_METRICS)
        for model in table.columns.intersection(list(unplaced)).difference([baseline]):
            skill[model] = relative_skill(table[[model, baseline]], baseline, metric in ROOT_METRICS)[model]
        return skill

    board[metric] = summarise(scores, metric, ["model"])
    board["relative"] = relative(_by_cell(scores, metric) if metric == "wis" else losses)
    if metric == "wis":
        board["relative_log"] = relative(losses)
    for name in ("cover_50", "cover_95"):
        if scores[name].notna().any():
            board[name] = summarise(scores, name, ["model"])
    margins = losses.sub(losses[baseline], axis=0)
    board["cells_beating"] = margins.lt(0).sum() / margins.notna().sum()
    regional = margins.groupby("region", observed=True).mean()
    board["regions_beating"] = regional.lt(0).sum() / regional.notna().sum()
    order = board["relative_log" if metric == "wis" else "relative"].round(10)
    board.insert(0, "place", order[field].rank(method="min").astype("Int64"))
    return board.loc[order.sort_values(kind="stable").index].rename_axis("model").reset_index()


def gap_to_rival(scores: pd.DataFrame, metric: str, ours: str, rival: str) -> dict[str, float]:
    """Our loss over the rival's, less one, on shared cells, with a 90% interval from resampling rounds."""
    pair = _by_cell(scores[scores["model"].isin([ours, rival])], ranked_on(metric)).dropna()
    rounds = pair.groupby("origin").sum()[[ours, rival]].to_numpy()
    if len(rounds) < 2:
        return {}
    drawn = rounds[np.random.default_rng(0).integers(len(rounds), size=(RESAMPLES, len(rounds)))].sum(axis=1)
    power = 0.5 if metric in ROOT_METRICS else 1.0
    low, high = np.quantile(ratio(drawn[:, 0], drawn[:, 1]), [0.05, 0.95]) ** power - 1
    return {"gap": float(ratio(*rounds.sum(axis=0))) ** power - 1, "gap_low": low, "gap_high": high}


def breakdown(scores: pd.DataFrame, metric: str, baseline: str, by: str) -> pd.DataFrame:
    """Each model's score, and its ratio to the baseline's on the same cells, for each value of `by`."""
    loss = ranked_on(metric)
    judged = scores.columns.intersection([loss, "point"])
    given = scores.dropna(subset=loss)
    shared = given.merge(given.loc[given["model"] == baseline, [*CELL, *judged]], on=CELL, suffixes=("", "_baseline"))
    own = summarise(shared, loss, ["model", by])
    reference = summarise(shared.assign(**{name: shared[f"{name}_baseline"] for name in judged}), loss, ["model", by])
    return pd.DataFrame({loss: own, "relative": own / reference.where(reference > 0)}).reset_index()
