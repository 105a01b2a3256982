"""Lays features and labels out as the rows that a learner sees."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd

from features.regimes import regime_effect, row_weights
from features.relative import reliability
from features.signals import Builder, Columns, Signals
from features.targets import Target
from features.trend import log_trend
from features.windows import Array, Positions, rolling_mean, shift


class LookAheadError(Exception):
    """A builder's value on one date depends on later dates."""


@dataclass(frozen=True)
class Increasing:
    """Marks a builder whose features may raise a forecast as they rise, but never lower it."""

    build: Builder

    def __call__(self, signals: Signals) -> Columns:
        return self.build(signals)


@dataclass(frozen=True)
class Design:
    """Features built once for a set of signals; rows are then picked by region, date and horizon."""

    signals: Signals
    columns: Columns
    increasing: frozenset[str] = frozenset()
    """The columns from `Increasing` builders."""

    @classmethod
    def build(cls, signals: Signals, builders: Sequence[Builder], borrowed: bool = False) -> "Design":
        """A `borrowed` series goes without the features that ask for what it lacks, such as a population."""
        columns: Columns = {}
        increasing: set[str] = set()
        for build in builders:
            with suppress(*((LookupError, ValueError) if borrowed else ())):
                columns |= (built := _columns_of(build, signals))
                _refuse_look_ahead(build, signals, built)
                increasing.update(built if isinstance(build, Increasing) else ())
        return cls(signals, columns, frozenset(increasing))

    def rows(self, regions: Positions, dates: Positions, horizons: Positions) -> pd.DataFrame:
        rows = {name: values[regions, dates] for name, values in self.columns.items()}
        rows["horizon"] = horizons.astype(float)
        if "weekday" in rows:
            rows["weekday_ahead"] = (rows["weekday"] + horizons) % 7
        for name, values in self.signals.known_ahead.items():
            rows[f"{name}_now"] = rolling_mean(values, self.signals.week)[regions, dates]
            rows[f"{name}_ahead"] = values[regions, dates + horizons]
        return pd.DataFrame(rows, dtype=np.float32)

    def latest(self, horizon: int) -> pd.DataFrame:
        """The rows to predict from: for each region in turn, every horizon from the last date."""
        region_count, date_count = self.signals.new.shape
        regions, steps = np.divmod(np.arange(region_count * horizon), horizon)
        return self.rows(regions, np.full_like(regions, date_count - 1), steps + 1)


def _columns_of(build: Builder, signals: Signals) -> Columns:
    return {name: np.broadcast_to(values, signals.new.shape) for name, values in build(signals).items()}


def _refuse_look_ahead(build: Builder, signals: Signals, built: Columns) -> None:
    """Builds a user's features again on shortened data. Ours have tests for this."""
    build, length = build.build if isinstance(build, Increasing) else build, len(signals.dates)
    if str(getattr(build, "__module__", "")).startswith(("features.", "pipeline.")):
        return
    for kept in sorted({length // 4, length // 2, length - 1} - {0}, reverse=True):
        with suppress(LookupError, ValueError):  # it may need a longer history
            for name, values in _columns_of(build, signals.subset(dates=slice(kept))).items():
                if name in built and not np.allclose(values, built[name][:, :kept], equal_nan=True):
                    raise LookAheadError(
                        f"The feature '{name}' looks ahead: its values up to {signals.dates[kept - 1].date()} change "
                        "when the later dates are removed. Build each date's value from that date and earlier ones."
                    )


def training_matrix(
    design: Design,
    target: Target,
    horizon: int,
    max_rows: int | None = None,
    seed: int = 0,
    *,
    recency: float = 0,
    scarcity: float = 0,
) -> pd.DataFrame:
    """Features, a `label` and a `weight`, indexed by the positions of the region and the date.

    A row exists only if its label lies wholly within the signals and ends on a trainable cell. Rows from before a
    region's first count of any target teach nothing and are left out. Past `max_rows`, rows are drawn by weight.
    `features.regimes` explains `recency` and `scarcity`.
    """
    signals, random = design.signals, np.random.default_rng(seed)
    allowed = np.ones(signals.new.shape) if signals.trainable is None else np.where(signals.trainable, 1.0, np.nan)
    counted = np.nan_to_num(signals.total) + sum(np.nancumsum(other, axis=1) for other in signals.others.values())
    weights = np.where((counted > 0) & np.isfinite(signals.new), row_weights(signals, recency), np.nan)
    parts = []
    for ahead in range(1, horizon + 1):
        outcome = signals.outcome(ahead) * shift(allowed, -ahead)
        if scarcity:
            errors = np.log(outcome + signals.offset) - log_trend(signals, ahead)
            effect = regime_effect(errors, weights * (signals.once(reliability) + 1e-3), signals.week, scarcity)
            outcome = (outcome + signals.offset) * np.exp(-effect) - signals.offset
        label = target.label(signals, ahead, outcome)
        usable = np.flatnonzero(np.isfinite(label * weights))
        drawn, weight = _drawn(weights.ravel()[usable], (max_rows or np.inf) / horizon, random)
        parts.append((usable[drawn], np.full(len(weight), ahead), label.ravel()[usable[drawn]], weight))
    cells, horizons, labels, drawn_weights = map(np.concatenate, zip(*parts, strict=True))
    regions, dates = np.divmod(cells, len(signals.dates))
    matrix = design.rows(regions, dates, horizons).assign(label=labels, weight=drawn_weights)
    return matrix.set_axis(pd.MultiIndex.from_arrays([regions, dates], names=["region", "date"]))


def _drawn(weights: Array, most: float, random: np.random.Generator) -> tuple[Positions, Array]:
    """At most about `most` positions, each with a chance in proportion to its weight, and weights that undo that."""
    if not len(weights):
        return np.arange(0), weights
    chance = np.minimum(most * weights / weights.sum(), 1) if len(weights) > most else np.ones(len(weights))
    drawn = np.flatnonzero(random.random(len(weights)) < chance)
    return drawn, weights[drawn] / chance[drawn] * chance.sum() / weights.sum()


def outcomes_from(signals: Signals, target: Target, labels: Array) -> Array:
    """Turns labels predicted for `Design.latest` into outcomes, regions by horizons."""
    labels = labels.reshape(len(signals.new), -1)
    steps = range(labels.shape[1])
    return np.hstack([target.invert(signals, step + 1, labels[:, step : step + 1]) for step in steps])
