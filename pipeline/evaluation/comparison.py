"""Compares forecasts on the cells that they share. Every interval and verdict rests on the one paired test here."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from features.windows import Array, ratio
from pipeline.evaluation.scores import ranked_on, summarise

MOST_BLOCKS = 20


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
