"""One LightGBM over all regions and horizons, learning the untrained forecast's past log errors."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from features.windows import Array
from pipeline.models.ensemble.daily.outset import Outbreak, Outset
from pipeline.models.ensemble.material import Material
from pipeline.models.ensemble.trees import FEWEST_ROWS, fit_and_predict

KNOTS = np.array([3, 7, 14, 21, 28])
"""The horizons that are learnt. Others are interpolated."""
TRAINING_DAYS, HALF_LIFE_DAYS, ROWS = 120, 60, 15_000
SIZE_POWER = 0.75
MANY_REGIONS = 1000
PARAMETERS = {"alpha": 0.1, "num_iterations": 100, "learning_rate": 0.2, "num_leaves": 15, "feature_fraction": 0.6}

Rows = tuple[Array, Array, Array]
"""Features, labels and weights."""


def corrections(outbreak: Outbreak, now: Outset, material: Material) -> Array:
    """What to add to the log of the running increase, regions by days ahead."""
    regions, days = outbreak.daily.shape
    covariates = list(material.covariates().values())
    parts = list(_past_errors(outbreak, covariates, material.trainable, TRAINING_DAYS))
    for signals in material.borrowed:
        blank = [np.full(signals.new.shape, np.nan)] * len(covariates)
        parts += _past_errors(
            Outbreak.of(signals, material.without), blank, np.isfinite(signals.new), len(signals.dates)
        )
    if sum(len(labels) for _, labels, _ in parts) < FEWEST_ROWS:
        return np.zeros((regions, material.horizon))
    rows, labels, weights = map(np.concatenate, zip(*parts, strict=True))
    # Drawing rows in proportion to their weight keeps the fit small and loses little.
    chance = np.minimum(ROWS * weights / weights.sum(), 1)
    drawn = np.random.default_rng(material.seed).random(len(rows)) < chance
    weights = (weights / chance)[drawn]
    latest = np.vstack([_rows(now, covariates, days, knot) for knot in KNOTS])
    parameters = PARAMETERS | {"seed": material.seed}
    at_knots = fit_and_predict(rows[drawn], labels[drawn], weights / weights.mean(), latest, parameters)
    between = [np.interp(np.arange(1, material.horizon + 1), KNOTS, knot) for knot in np.eye(len(KNOTS))]
    return at_knots.reshape(len(KNOTS), regions).T @ np.array(between)


def _rows(outset: Outset, covariates: list[Array], days: int, horizon: int) -> Array:
    extra = [values[:, days - 1] for values in covariates]
    return np.column_stack([outset.features, *extra, np.full(len(outset.features), horizon)]).astype(np.float32)


def _past_errors(
    outbreak: Outbreak, covariates: list[Array], trainable: NDArray[np.bool_], span: int
) -> Iterator[Rows]:
    if not trainable.any():
        return
    last = int(np.flatnonzero(trainable.any(axis=0))[-1]) + 1
    stretch = -(-span // TRAINING_DAYS)
    first, gap = (7, 7) if len(trainable) >= MANY_REGIONS else (3, 2)
    for back in range(first, min(last - 13, span), gap * stretch):
        start = last - back
        outset = outbreak.outset(start)
        came = outbreak.daily[:, start : start + KNOTS[-1]].cumsum(axis=1)
        for knot in KNOTS[: np.searchsorted(KNOTS, back, side="right")]:
            end = start + knot - 1
            kept = (outset.increase[:, 6] > 1) & trainable[:, end] & np.isfinite(outbreak.signals.new[:, end])
            labels = np.log1p(came[:, knot - 1]) - np.log1p(outset.increase[:, knot - 1])
            weights = outset.increase[:, 6] ** SIZE_POWER * 0.5 ** ((back - knot) / (HALF_LIFE_DAYS * stretch))
            yield _rows(outset, covariates, start, knot)[kept], labels[kept], weights[kept]
