"""Quantiles around a median, as wide as the model's recent out-of-sample errors call for.

Errors are taken in log(1 + count). Their prior size has two parts: uncertain growth, which builds with the
horizon, and counting noise, which fades with the count. Past errors then set one factor on that size.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from features import Signals
from features.windows import Array, rolling_mean, shift

WEEK_AHEAD_ERROR = 0.15
HORIZON_POWER = 0.7
TAIL_DEGREES = 6
"""Errors follow Student's t."""
MEAN_ERROR = 0.8
"""The mean absolute error, in sizes, at which the factor is 1."""
LARGEST_ERROR = 4
WEEKLY_MEMORY = 0.7
PRIOR_WEEKS = 2
NOISE_WEEKS = 4


@dataclass(frozen=True)
class PastForecast:
    median: Array
    last_date: int
    """Where, on today's grid, the data that it saw ended."""


def quantiles_around(median: Array, past: list[PastForecast], signals: Signals, levels: tuple[float, ...]) -> Array:
    """Regions by horizons by levels, in the terms of `Signals.outcome`."""
    total = weight = float(PRIOR_WEEKS)
    for forecast in past:
        seen = signals.new[:, : forecast.last_date + 1]
        came = signals.new[:, forecast.last_date + 1 :][:, : forecast.median.shape[1]]
        came = np.cumsum(came, axis=1) if signals.cumulative else came
        centre, size = _expected(forecast.median[:, : came.shape[1]], seen, signals)
        errors = np.abs(np.log1p(came) - centre) / size
        weeks_ago = (len(signals.dates) - seen.shape[1]) / signals.week
        share = WEEKLY_MEMORY ** (weeks_ago - 1) / median.size
        total += share * np.nansum(np.minimum(errors, LARGEST_ERROR)) / MEAN_ERROR
        weight += share * np.isfinite(errors).sum()
    centre, size = _expected(median, signals.new, signals)
    logs = centre[..., None] + (size * total / weight)[..., None] * stdtrit(TAIL_DEGREES, levels)
    return np.expm1(logs) / _spans(median, signals)[:, None]


def _spans(median: Array, signals: Signals) -> Array:
    return np.array([signals.span(step + 1) for step in range(median.shape[1])], dtype=float)


def _expected(median: Array, seen: Array, signals: Signals) -> tuple[Array, Array]:
    """The log count at the median, and the prior size of its error."""
    spans = _spans(median, signals)
    centre = np.log1p(np.maximum(median, 0) * spans)
    # From the middle of the last week seen to the middle of the span forecast.
    weeks = (np.arange(1, len(spans) + 1) - (spans - 1) / 2 + (signals.week - 1) / 2) / signals.week
    noise = _dispersion(seen, signals.week)[:, None] / (np.exp(centre) - 1 + _dispersion(seen, signals.week)[:, None])
    return centre, np.sqrt((WEEK_AHEAD_ERROR * weeks**HORIZON_POWER) ** 2 + noise)


def _dispersion(new: Array, week: int) -> Array:
    """Each region's variance from day to day as a multiple of Poisson's. Weekly counts are taken as Poisson."""
    new = new[:, -(NOISE_WEEKS + 1) * week :]
    expected = shift(rolling_mean(new, week), -(week // 2))
    squares = np.nansum((new - expected) ** 2, axis=1)
    return np.maximum((squares + 3) / (np.nansum(expected, axis=1) + 3), 1) ** 0.75
