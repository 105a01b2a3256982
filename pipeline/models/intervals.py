"""Quantiles around a median, as wide as the model's recent out-of-sample errors call for.

Errors are taken in log(1 + count). Their prior size has three parts: uncertain growth, which builds with the
horizon; a share of the change that is forecast; and counting noise, which fades with the count. Past errors
then set a factor on that size for all regions, and a smaller one for each.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri, stdtrit

from features import Signals
from features.windows import Array, rolling_mean, shift

WEEK_AHEAD_ERROR = 0.13
HORIZON_POWER = 0.65
SHARE_OF_CHANGE = 0.25
TAIL_DEGREES = 8
"""Errors follow Student's t."""
MEAN_ERROR = 0.8
"""The mean absolute error, in sizes, at which the factor is 1."""
LARGEST_ERROR = 4
WEEKLY_MEMORY = 0.7
PRIOR_WEEKS, REGIONAL_PRIOR_WEEKS = 1, 10
NOISE_WEEKS = 4
NOISE_AT_ZERO = 0.3
"""The variance of log(1 + count) where none is expected."""


@dataclass(frozen=True)
class PastForecast:
    median: Array
    last_date: int
    """Where, on today's grid, the data that it saw ended."""


@dataclass(frozen=True)
class Distribution:
    centre: Array
    size: Array
    spans: Array
    errors: Array

    @classmethod
    def around(cls, median: Array, past: list[PastForecast], signals: Signals) -> "Distribution":
        centre, size = _expected(median, signals, len(signals.dates) - 1)
        errors = np.full((len(past), *median.shape), np.nan)
        return cls(centre, size * _factors(past, signals, errors), _spans(median, signals), errors)

    def quantiles(self, levels: tuple[float, ...]) -> Array:
        """Regions by horizons by levels, in the terms of `Signals.outcome`."""
        logs = self.centre[..., None] + self.size[..., None] * stdtrit(TAIL_DEGREES, levels)
        return np.expm1(logs) / self.spans[:, None]


def interpolated_quantiles(quantiles: Array, levels: tuple[float, ...], wanted: tuple[float, ...]) -> Array:
    """Straight lines between the levels given, and beyond them, with levels as normal scores."""
    if len(levels) == 1:
        return np.repeat(quantiles, len(wanted), axis=-1)
    given, scores = ndtri(levels), ndtri(wanted)
    above = np.searchsorted(given, scores).clip(1, len(given) - 1)
    low, high = quantiles[..., above - 1], quantiles[..., above]
    return low + (high - low) * (scores - given[above - 1]) / (given[above] - given[above - 1])


def _factors(past: list[PastForecast], signals: Signals, signed: Array) -> Array:
    """For each region, how large the errors have been against their prior size."""
    totals, weights = np.zeros((2, len(past), len(signals.new)))
    for number, forecast in enumerate(past):
        horizon = forecast.median.shape[1]
        came = signals.new[:, forecast.last_date + 1 :][:, :horizon]
        came = np.cumsum(came, axis=1) if signals.cumulative else came
        centre, size = _expected(forecast.median[:, : came.shape[1]], signals, forecast.last_date)
        errors = (np.log1p(came) - centre) / size
        signed[number, :, : came.shape[1]] = errors[:, : signed.shape[2]]
        errors = np.minimum(np.abs(errors), LARGEST_ERROR) / MEAN_ERROR
        totals[number], weights[number] = np.nansum(errors, axis=1) / horizon, np.isfinite(errors).sum(axis=1) / horizon
    weeks_ago = (len(signals.dates) - 1 - np.array([forecast.last_date for forecast in past])) / signals.week
    recency = WEEKLY_MEMORY ** (weeks_ago - 1)
    overall = (recency @ totals.mean(axis=1) + PRIOR_WEEKS) / (recency @ weights.mean(axis=1) + PRIOR_WEEKS)
    usual = (totals.sum() + 1e-9) / (weights.sum() + 1e-9)
    regional = (totals.sum(axis=0) / usual + REGIONAL_PRIOR_WEEKS) / (weights.sum(axis=0) + REGIONAL_PRIOR_WEEKS)
    return overall * regional[:, None]


def _spans(median: Array, signals: Signals) -> Array:
    return np.array([signals.span(step + 1) for step in range(median.shape[1])], dtype=float)


def _expected(median: Array, signals: Signals, last_date: int) -> tuple[Array, Array]:
    """The log count at the median, and the prior size of its error, from the data up to `last_date`."""
    spans, week = _spans(median, signals), signals.week
    counts = np.maximum(median, 0) * spans
    centre = np.log1p(counts)
    # From the middle of the last week seen to the middle of the span forecast.
    weeks = (np.arange(1, len(spans) + 1) - (spans - 1) / 2 + (week - 1) / 2) / week
    change = np.nan_to_num(centre - np.log1p(signals.level[:, last_date, None] * spans))
    dispersion = _dispersion(signals.new[:, : last_date + 1], week)[:, None]
    growth = WEEK_AHEAD_ERROR * weeks**HORIZON_POWER
    noise = dispersion / (counts + dispersion) * (counts + NOISE_AT_ZERO) / (counts + 1)
    return centre, np.sqrt(growth**2 + (SHARE_OF_CHANGE * change) ** 2 + noise)


def _dispersion(new: Array, week: int) -> Array:
    """Each region's variance from step to step, as a tempered multiple of Poisson's."""
    window = max(week, 3)
    new = new[:, -(NOISE_WEEKS + 1) * window :]
    expected = shift(rolling_mean(new, window), -(window // 2))
    squares = np.nansum((new - expected) ** 2, axis=1)
    return np.maximum((squares + 3) / (np.nansum(expected, axis=1) + 3), 1) ** 0.75
