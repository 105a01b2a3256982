"""What is known, for each region and horizon, about how far and which way the outcome may lie from a median."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from features import Signals
from features.season import YEAR
from features.windows import Array, lagged, mean_over_regions, ratio
from pipeline.uncertainty.errors import TEMPERING, ErrorSizes, correlation_of_changes
from pipeline.uncertainty.nowcast import Nowcast

ZERO_STEPS = {1: 26, 7: 52}
"""Over which zeros are counted, by the steps in a week."""
WAVE_DAYS, USUAL_WEEKS = 90, 104
LARGEST_GROWTH, LARGEST_HEIGHT = 0.5, 2
MOVING_CORRELATION = 0.25
"""A series is steady up to this autocorrelation, and surely moving from twice this."""
SURPRISING_DEVIATIONS, FACTOR_IF_SURPRISED = 3, 1.5
REGIONS_FOR_AN_OUTBREAK = 4
"""With cases in this many, the other regions get half the room for growth that a pandemic would give them."""


@dataclass(frozen=True)
class Predictors:
    """Arrays have one shape. Counts are sums over each horizon's span, and distances are in their logs."""

    median: Array
    weeks: Array
    dispersion: Array
    is_count: Array
    is_monthly: Array
    zeros: Array
    """Their share of the recent counts."""
    rate: Array
    """The recent mean count."""
    steadiness: Array
    """From 0 to 1: how surely the weeks are just noise around one rate."""

    history: Array
    """The factor by which simple rules' errors have differed from the prior."""
    recent: Array
    """The further factor for the model's own errors, in all regions."""
    regional: Array
    independent: Array
    """How many independent regions those errors are worth."""
    bias: Array
    """From -1 if the recent forecasts were all too high, to 1 if they were all too low."""
    revision: Array
    """The nowcast's variance."""

    change: Array
    """From the last week to the median."""
    simple_rule: Array
    """From the median to the best simple rule's forecast."""
    is_single: Array
    """Whether the model is one method, with no members."""
    highest_member: Array
    height: Array
    """Of the median over the last two years' typical count."""
    growth: Array
    """Weekly, in all regions, over the last two weeks."""
    outbreak: Array
    """Large where most counts so far came in the last two weeks, and are growing."""
    own_outbreak: Array

    record: Array
    years: Array
    excess: Array
    """How far this wave is past the record of the earlier ones."""

    @classmethod
    def of(cls, median: Array, members: Collection[Array], sizes: ErrorSizes, nowcast: Nowcast) -> "Predictors":
        signals, week = sizes.signals, sizes.signals.week
        counts, level = np.maximum(median, 0) * sizes.spans, np.nan_to_num(signals.level)
        weekly = week * level[:, ::-week][:, USUAL_WEEKS - 1 :: -1]
        surprise, (history, simple) = _surprise(weekly), sizes.history
        steadiness = _steadiness(weekly) * (1 - surprise)
        dispersion = sizes.dispersion(counts, steadiness)
        recent, regional, bias = sizes.recent

        def distance_to(other: Array) -> Array:
            offset = dispersion**TEMPERING
            return np.log((np.maximum(other, 0) + offset) / (counts + offset))

        def highest(new: Array) -> Array:
            return np.nanmax(new, axis=1, keepdims=True, initial=0) * sizes.spans

        latest, logs = signals.new[:, -ZERO_STEPS[week] :], np.log1p(weekly)
        growth = mean_over_regions(logs - lagged(logs, 2), 1 - (weekly + 1.001) ** -0.5)[:, -1:] / 2
        record, earlier = highest(signals.new), highest(signals.new[:, : -(WAVE_DAYS // signals.step)])
        revision = nowcast.variance[:, -week:].mean(axis=1, keepdims=True)
        if signals.cumulative:
            revision = np.nansum(nowcast.variance * nowcast.new**2, axis=1, keepdims=True) / (counts + 1) ** 2
        outbreak, own_outbreak = _young_growth(signals, weekly)
        arrays = {
            "median": counts,
            "weeks": sizes.weeks,
            "dispersion": dispersion,
            "is_count": sizes.is_count,
            "is_monthly": signals.step > 7,
            "zeros": np.nan_to_num(ratio((latest == 0).sum(axis=1), np.isfinite(latest).sum(axis=1)))[:, None],
            "rate": sizes.rate,
            "steadiness": steadiness,
            "history": np.maximum(history, FACTOR_IF_SURPRISED * surprise),
            "recent": recent,
            "regional": regional,
            "independent": len(counts) / (1 + (len(counts) - 1) * correlation_of_changes(signals)),
            "bias": bias,
            "revision": revision,
            "change": -distance_to(level[:, -1:] * sizes.pattern),
            "simple_rule": distance_to(simple),
            "is_single": not members,
            "highest_member": distance_to(np.max([median, *members], axis=0) * sizes.spans),
            "height": (np.log1p(counts / sizes.spans * week) - logs.mean(axis=1, keepdims=True)).clip(
                -LARGEST_HEIGHT, LARGEST_HEIGHT
            ),
            "growth": growth.clip(-LARGEST_GROWTH, LARGEST_GROWTH),
            "outbreak": outbreak,
            "own_outbreak": own_outbreak,
            "record": record,
            "years": np.isfinite(signals.new).sum(axis=1, keepdims=True) * signals.step / YEAR,
            "excess": np.maximum(np.log1p(np.maximum(counts, record)) - np.log1p(earlier), 0),
        }
        return cls(**{name: np.broadcast_to(values, counts.shape) for name, values in arrays.items()})


def _steadiness(weekly: Array) -> Array:
    """From the autocorrelation, at the most that chance allows, in the region and in all regions."""
    roots = np.sqrt(weekly)
    roots = roots - roots.mean(axis=1, keepdims=True)
    own = ratio((roots[:, 1:] * roots[:, :-1]).sum(axis=1), (roots**2).sum(axis=1))[:, None]
    likely = (
        np.nan_to_num(own + mean_over_regions(own)) / 2
        + 1 / np.sqrt(weekly.shape[1] * min(len(weekly), 4))
        + 2 / weekly.shape[1]
    )
    return (2 - likely / MOVING_CORRELATION).clip(0, 1)


def _surprise(weekly: Array) -> Array:
    """From 0 to 1, as the last week leaves the range of the others. A calm past then no longer describes the series."""
    roots = np.sqrt(weekly)
    sizes = np.abs(roots - roots.mean(axis=1, keepdims=True)) / np.maximum(roots.std(axis=1, keepdims=True), 0.5)
    return (sizes[:, -1:] - SURPRISING_DEVIATIONS).clip(0, 1)


def _young_growth(signals: Signals, weekly: Array) -> tuple[Array, Array]:
    """In all regions and in each: the last two weeks' share of all counts, times the root of growth beyond chance."""
    last = weekly[:, -1:]
    growth = np.log1p(last) - np.log1p(lagged(weekly, 1)[:, -1:])
    shared = mean_over_regions(growth, last / (last + 3)) - np.sqrt(2 / (last.sum() + 1))
    own = growth - 2 * np.sqrt(2 / (last + 1))
    youth = ratio(np.nansum(signals.new[:, -2 * signals.week :], axis=1), signals.total[:, -1]).clip(0, 1)[:, None]
    reach = np.count_nonzero(last) / (np.count_nonzero(last) + REGIONS_FOR_AN_OUTBREAK)
    everywhere = reach * mean_over_regions(youth) * np.sqrt(shared.clip(0, 1))
    return np.nan_to_num(everywhere), np.nan_to_num(youth**2 * np.sqrt(own.clip(0, 1)))
