"""The yardstick for the boosters' labels: last week's level, with growth that fades."""

import numpy as np

from features.relative import FASTEST_GROWTH, reliability, split_growth
from features.signals import Signals
from features.windows import Array, rolling_mean, shift

DAMPING = 0.5
"""The share of growth that is left after each week."""
PERSISTENCE = 0.5
"""The share of last week's growth that carries on."""
DECLINE = 0.1
"""The weekly fall in logs that growth fades to."""
LONGEST_DECLINE_WEEKS = 4
NOISE_AUTOCORRELATION = -0.4
"""At this correlation between one week's growth and the next, growth is all noise. Pure noise gives -0.5."""
WEEKDAY_WEEKS, WEEKDAY_PRIOR_COUNT = 6, 20


def log_trend(signals: Signals, horizon: int, dates: slice = slice(None)) -> Array:
    """The forecast from each of those dates, as log(outcome + offset). See `Signals.outcome`."""
    weeks = weeks_of_growth(signals, horizon)
    elapsed = (horizon - (signals.span(horizon) - 1) / 2) / signals.week
    change = signals.once(_growth)[:, dates] * weeks - DECLINE * np.clip(elapsed - weeks, 0, LONGEST_DECLINE_WEEKS)
    outcome = signals.level[:, dates] * np.exp(change)
    if signals.step == 1 and not signals.cumulative:
        outcome *= np.nan_to_num(shift(signals.once(_weekday_factors), -horizon % 7)[:, dates], nan=1)
    return np.log(outcome + signals.offset)


def weeks_of_growth(signals: Signals, horizon: int) -> float:
    """How many weeks' worth of undamped growth the outcome at that horizon holds."""
    week = signals.week
    # A week's mean lags its last day, so growth has those days to make up.
    steps = np.cumsum(DAMPING ** (np.arange(1, horizon + 1) / week)) + (week - 1) / 3
    return float(steps[-signals.span(horizon) :].mean() / week)


def _growth(signals: Signals) -> Array:
    shared, excess = split_growth(signals, 1)[0], split_growth(signals, 2)[1]
    signal_share = np.clip(1 - _autocorrelation(signals) / NOISE_AUTOCORRELATION, 0, 1)
    return PERSISTENCE * signal_share * (np.tanh(shared) + signals.once(reliability) * excess)


def _autocorrelation(signals: Signals) -> Array:
    """One row: the correlation of each week's growth with the week before's, over all regions up to each date."""
    weights, growth = signals.once(reliability), signals.growth().clip(-FASTEST_GROWTH, FASTEST_GROWTH)
    weights, before = weights / (weights.sum(axis=0) + 0.5), shift(growth, signals.week)

    def so_far(values: Array) -> Array:
        return np.nansum(values * weights, axis=0, keepdims=True).cumsum(axis=1) / signals.week

    # The prior is worth two weeks of brisk growth.
    return (so_far(growth * before) + 0.5 * PERSISTENCE) / (so_far((growth**2 + before**2) / 2) + 0.5)


def weekday_pattern(signals: Signals, horizon: int) -> Array:
    """Each step ahead's usual multiple of its week's mean, drawn towards 1 where counts are few."""
    if signals.step > 1 or len(signals.dates) < 7:
        return np.ones((len(signals.new), horizon))
    factors = signals.once(_weekday_factors)[:, -7:]
    return (factors / factors.mean(axis=1, keepdims=True))[:, np.arange(horizon) % 7]


def _weekday_factors(signals: Signals) -> Array:
    """Each day's usual ratio to its week's mean."""

    def same_weekdays(values: Array) -> Array:
        return np.nansum([shift(values, 7 * back) for back in range(WEEKDAY_WEEKS)], axis=0) + WEEKDAY_PRIOR_COUNT

    factors = same_weekdays(signals.new) / same_weekdays(np.where(np.isnan(signals.new), np.nan, signals.level))
    # Growth raises all seven against a trailing mean.
    return factors / rolling_mean(factors, 7)
