"""Compares forecasts on the cells that they share, with a paired interval for each difference."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from pipeline.evaluation.ranking import ranked_on, summarise
from pipeline.evaluation.scores import CELL

CONFIDENCE = 0.9
MOST_BLOCKS = 20
MISSES_SHOWN = 5


def on_shared_cells(scores: pd.DataFrame, metric: str) -> pd.DataFrame:
    """So that leaving out the hard cells flatters nobody."""
    models, scored = scores["model"].nunique(), scores.dropna(subset=ranked_on(metric))
    return scored[scored.groupby(CELL, observed=True)["model"].transform("size") == models]


def paired_by(scores: pd.DataFrame) -> str:
    """What counts as a separate piece of evidence. Forecasts from one origin have only their regions."""
    return "origin" if scores["origin"].nunique() > 1 else "region"


def differences(scores: pd.DataFrame, metric: str, by: Sequence[str] = ()) -> pd.DataFrame:
    """`model, against, difference, low, high` for each ordered pair of models, in each group of `by`.

    The interval is a jackknife's: each block of neighbouring origins, or of regions, is left out in turn. That serves
    any metric, a root of a mean included. Blocks that score the same dates share their errors, which widens it.
    """
    loss, keys, unit = ranked_on(metric), ["all", *by], paired_by(scores)
    codes, units = pd.factorize(scores[unit], sort=True)
    block = codes * min(MOST_BLOCKS, len(units)) // len(units)
    cells = scores.filter(dict.fromkeys(["model", "target", *by, loss, "truth", "point"]))
    cells = cells.assign(all=0, block=block).astype({"target": "category"})
    overlap = cells.groupby(scores["date"])["block"].nunique().mean() if unit == "origin" else 1

    whole = summarise(cells, loss, [*keys, "model"]).unstack("model")

    def gaps(rows: pd.DataFrame) -> np.ndarray:
        """Groups by models by models."""
        means = summarise(rows, loss, [*keys, "model"]).unstack("model").reindex_like(whole).to_numpy(float)
        return means[:, :, None] - means[:, None, :]

    present = cells.groupby([*keys, "block"], observed=True).size().unstack("block").reindex(whole.index).notna()
    count, gap = present.sum(axis=1).to_numpy()[:, None, None], gaps(cells)
    margin = np.full_like(gap, np.nan)
    if present.shape[1] > 1:
        left_out = np.stack([gaps(cells[block != one]) for one in present])
        weights = present.to_numpy().T[..., None, None]
        spread = (weights * (left_out - (weights * left_out).sum(axis=0) / count) ** 2).sum(axis=0)
        margin = stdtrit(count - 1, 0.5 + CONFIDENCE / 2) * np.sqrt(overlap * spread * (count - 1) / count)

    models = list(whole.columns)
    pairs = whole.index.to_frame(index=False).merge(pd.DataFrame({"model": models}), "cross")
    pairs = pairs.merge(pd.DataFrame({"against": models}), "cross").drop(columns="all")
    pairs = pairs.assign(difference=gap.ravel(), low=(gap - margin).ravel(), high=(gap + margin).ravel())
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


def worst_misses(forecasts: pd.DataFrame, scores: pd.DataFrame) -> pd.DataFrame:
    """One model's worst cells in each target, one to a series. WIS counts both the median's miss and the ranges'."""
    worst = scores.sort_values(["wis", "mae"], ascending=False)
    worst = worst[worst["mae"] > 0].drop_duplicates(["region", "target"]).groupby("target").head(MISSES_SHOWN)
    misses = worst[["model", *CELL, "truth"]].rename(columns={"truth": "observed"})
    for name, level in {"median": 0.5, "low_95": 0.025, "high_95": 0.975}.items():
        values = forecasts.loc[forecasts["quantile"] == level, [*CELL, "value"]]
        misses = misses.merge(values.rename(columns={"value": name}), "left", CELL) if len(values) else misses
    return misses.sort_values("target", kind="stable", ignore_index=True)
