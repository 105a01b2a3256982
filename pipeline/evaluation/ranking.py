"""Compares and ranks models on the cells that they share. Every interval and verdict rests on one paired test."""

from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from features.windows import Array, ratio
from pipeline.evaluation.quantiles import CELL, positions
from pipeline.evaluation.scores import ROOT_METRICS, ranked_on, summarise
from pipeline.messages import UserError

MOST_BLOCKS = 20

SHARE_TO_BE_RANKED = 0.75


def margin(gaps: Array, overlap: float = 1, confidence: float = 0.95) -> Array:
    """How far the mean of paired differences must be from zero, by a one-sided t-test along the first axis.

    `overlap` is how many of them score a date, on average, and so share its errors. One difference gives NaN.

    >>> margin(np.array([1.0, 2, 3, np.nan])).round(3).item()
    1.686
    """
    count = np.isfinite(gaps).sum(axis=0)
    squares = np.nansum((gaps - ratio(np.nansum(gaps, axis=0), count)) ** 2, axis=0)
    return stdtrit(count - 1, confidence) * np.sqrt(overlap * ratio(squares, count * (count - 1)))


def paired_by(scores: pd.DataFrame) -> str:
    """What counts as a separate piece of evidence. Forecasts from one origin have only their regions."""
    return "origin" if scores["origin"].nunique() > 1 else "region"


def differences(scores: pd.DataFrame, metric: str, by: Sequence[str] = ()) -> pd.DataFrame:
    """`model, against, difference, low, high` for each ordered pair of models, in each group of `by`.

    The 90% interval is a jackknife's: each block of neighbouring origins, or of regions, is left out in turn. That
    serves any metric, a root of a mean included.
    """
    loss, keys, unit = ranked_on(metric), ["all", *by], paired_by(scores)
    codes, units = pd.factorize(scores[unit], sort=True)
    cells = scores.filter(dict.fromkeys(["model", "target", *by, loss, "truth", "point"]))
    cells = cells.assign(all=0, block=codes * min(MOST_BLOCKS, len(units)) // len(units))
    whole = summarise(cells, loss, [*keys, "model"]).unstack("model")

    def gaps(rows: pd.DataFrame) -> Array:
        """Groups by models by models."""
        means = summarise(rows, loss, [*keys, "model"]).unstack("model").reindex_like(whole).to_numpy(float)
        return means[:, :, None] - means[:, None, :]

    present = cells.groupby([*keys, "block"], observed=True).size().unstack("block").reindex(whole.index).notna()
    gap, others = gaps(cells), present.sum(axis=1).to_numpy()[:, None, None] - 1
    left_out = np.stack([gaps(cells[cells["block"] != one]) for one in present]) if others.any() else gap[None]
    overlap = cells.groupby(scores["date"])["block"].nunique().mean() if unit == "origin" else 1
    reach = margin(np.where(present.to_numpy().T[..., None, None], others * left_out, np.nan), overlap)

    pairs = pd.MultiIndex.from_product([whole.columns.astype(str)] * 2, names=["model", "against"]).to_frame(False)
    pairs = whole.index.to_frame(index=False).merge(pairs, "cross").drop(columns="all")
    pairs = pairs.assign(difference=gap.ravel(), low=(gap - reach).ravel(), high=(gap + reach).ravel())
    return pairs[pairs["model"] != pairs["against"]].reset_index(drop=True)


def comparison(scores: pd.DataFrame, metric: str, by: Sequence[str], pairs: pd.DataFrame) -> pd.DataFrame:
    """A row for each model in each group, best first, with its difference from the best."""
    loss, keys = ranked_on(metric), [*by, "model"]
    shown = dict.fromkeys([loss, metric, "mae", "cover_50", "cover_95"])
    table = pd.DataFrame({name: summarise(scores, name, keys) for name in shown}).dropna(axis=1, how="all")
    table = table.assign(scored=scores.groupby(keys, observed=True).size(), all=0).reset_index().astype({"model": str})
    table = table.sort_values([*by, loss], kind="stable", ignore_index=True)
    groups = [table[key] for key in ("all", *by)]
    baseline = table[loss].where(table["model"] == "baseline").groupby(groups, observed=True).transform("max")
    table.insert(len(keys) + 1, "relative", table[loss] / baseline.where(baseline > 0))
    table["against"] = table["model"].groupby(groups, observed=True).transform("first")
    return table.merge(pairs, "left", [*keys, "against"]).drop(columns=["all", "against"])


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
