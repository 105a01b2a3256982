"""Lays features and labels out as the rows that a learner sees. Trees cannot extrapolate, so labels are changes."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import boxcox, inv_boxcox

from features.signals import Builder, Columns, Signals
from features.trend import DampedTrend
from features.windows import Array, Positions, carry_forward, rolling_mean, shift

ACTIVE_COUNT = 10
"""At this many counts a week, a region counts as half active."""
WEIGHT_POWER = 0.85
TYPICAL_DRIFT = 0.05
"""A standard deviation in logs. Shared errors that vary far less than this over time show one steady regime."""
RESERVED = ("horizon", "label", "weight")

ROOT = 0.25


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
        """Indexed by region and date."""
        signals = self.signals
        rows = {f"{name}_2" if name in RESERVED else name: v[regions, dates] for name, v in self.columns.items()}
        rows["horizon"] = horizons.astype(float)
        if "weekday" in rows:
            rows["weekday_ahead"] = (rows["weekday"] + horizons) % 7
        for name, values in signals.known_ahead.items():
            rows[f"{name}_now"] = rolling_mean(values, signals.week)[regions, dates]
            rows[f"{name}_ahead"] = values[regions, dates + horizons]
        return pd.DataFrame(rows, signals.index(regions, dates), dtype=np.float32)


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


def latest_cells(signals: Signals, horizons: Positions) -> tuple[Positions, Positions, Positions]:
    """Regions, dates and horizons to predict: for each region in turn, these horizons from the last date."""
    regions, at = np.indices((len(signals.new), len(horizons))).reshape(2, -1)
    return regions, np.full_like(regions, len(signals.dates) - 1), horizons[at]


def history_weeks(signals: Signals) -> float:
    """The length of the history, with the weeks before most regions were active counted in part."""
    counts = np.nan_to_num(signals.level) * signals.week
    active = np.maximum.accumulate((counts / (counts + ACTIVE_COUNT)).sum(axis=0))
    return float(active.sum() / (active[-1] + 1e-9) / signals.week)


def row_weights(signals: Signals, recency: float, of_trend: bool) -> Array:
    """Lower for small counts, whose ratios are mostly noise, and halved `recency` times over the history.

    A trend already forecasts small counts well, so the errors `of_trend` weigh nearly in proportion to the count.
    """
    counts = signals.level * signals.week
    size = signals.level**WEIGHT_POWER if of_trend else (counts + 1) / (counts + ACTIVE_COUNT) * (signals.total > 0)
    age = np.arange(len(signals.dates))[::-1] / signals.week / max(history_weeks(signals), 1)
    weights = size * 0.5 ** np.minimum(recency * age, 50)
    weights[:, : signals.week] = 0  # they show no growth yet
    return weights * np.isfinite(signals.new)


def drawn_rows(signals: Signals, horizons: Positions, weights: Array, most: float, seed: int) -> pd.DataFrame:
    """`region, date, horizon, outcome, weight` for about `most` cells, drawn by weight. `weight` undoes the draw."""
    random, parts = np.random.default_rng(seed), []
    for ahead in horizons:
        outcomes = signals.outcome(ahead)
        regions, dates = np.nonzero(np.isfinite(outcomes + shift(signals.new, -ahead)) & (weights > 0))
        weight, room = weights[regions, dates], most / len(horizons)
        chance = np.minimum(room * weight / weight.sum(), 1) if len(weight) > room else 1
        rows = {"region": regions, "date": dates, "horizon": ahead, "outcome": outcomes[regions, dates]}
        parts.append(pd.DataFrame(rows | {"weight": weight / chance})[random.random(len(weight)) < chance])
    return pd.concat(parts)


def regime_effect(errors: Array, rows: pd.DataFrame, week: int, scarcity: float) -> Array:
    """The part of the trend's log errors that all regions shared in their week, and that is not expected to recur.

    Three hundred regions in one phase of an epidemic are many examples of how regions differ, but only one example of
    how an epidemic as a whole moves on. `scarcity` is the length of a regime over that of the history.
    """
    weights, dates, horizons = (rows[name].to_numpy() for name in ("weight", "date", "horizon"))

    def mean_by(values: Array, groups: Positions) -> Array:
        return np.bincount(groups, weights * values)[groups] / np.bincount(groups, weights)[groups]

    shared = mean_by(errors, dates // week * (horizons.max(initial=0) + 1) + horizons)
    variance = mean_by((shared - mean_by(shared, horizons)) ** 2, horizons)
    doubt = scarcity**2 * np.minimum(variance / TYPICAL_DRIFT**2, 1)
    return shared * doubt / (1 + doubt)


@dataclass(frozen=True)
class Scale:
    """A label is how far an outcome (see `Signals.outcome`) lies from `start`, on a Box-Cox scale: by default, logs."""

    start: Array | float
    offset: Array | float
    unit: Array | float = 1
    power: float = 0

    def label(self, outcome: Array) -> Array:
        return (boxcox(outcome + self.offset, self.power) - boxcox(self.start + self.offset, self.power)) / self.unit

    def outcome(self, label: Array) -> Array:
        least, start = boxcox(0, self.power), boxcox(self.start + self.offset, self.power)
        return inv_boxcox(np.maximum(start + label * self.unit, least), self.power) - self.offset


def error_growth(weeks: Array) -> Array:
    """A trend's log errors are divided by this, so that all horizons' labels are alike in size."""
    return np.sqrt(np.minimum(weeks, 4))


def scale_of(target: str, trend: DampedTrend, regions: Positions, dates: Positions, horizons: Positions) -> Scale:
    signals, cells = trend.signals, (regions, dates)
    spans = horizons.astype(float) if signals.cumulative else 1
    match target:
        case "trend_ratio":
            return Scale(trend.outcomes(regions, dates, horizons), 1 / spans, error_growth(horizons / signals.week))
        case "total_ratio":  # for each step
            return Scale(0, (signals.total[cells] + 1) / spans, unit=spans)
        case "increase_ratio":
            return Scale(carry_forward(signals.new)[cells], 1)
        case "mean_ratio":
            return Scale(signals.level[cells], signals.offset)
        case "fourth_root":  # as a share of the region's highest level so far
            peak = np.fmax.accumulate(signals.level, axis=1)[cells] + signals.offset
            return Scale(signals.level[cells], signals.offset, unit=peak**ROOT / ROOT, power=ROOT)
        case _:  # the count itself
            return Scale(0, 1, power=1)
