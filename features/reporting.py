"""How counts are reported: their weekday pattern and their noise, from the values up to each date."""

import numpy as np

from features.signals import Signals
from features.windows import Array, Positions, rolling_mean, rolling_sum, shift

WEEKDAY_WEEKS, CUSHION = 6, 5
FLAT_COUNT = 50
"""A weekday needs about this many counts, in all regions and weeks, for half of its pattern to be believed."""
WEEKDAY_PRIOR_WEEKS, LARGE_DAILY_COUNT = 2, 300
"""What the pattern of all regions is worth. It is worth less to a region whose counts are large."""
RELIABLE_COUNT = 88
"""At this many Poisson counts a week, half of the apparent weekly growth is noise."""


def weekday_factors(signals: Signals) -> Array:
    """Each date's usual multiple of its week's mean, drawn toward that of all regions."""
    if signals.step > 1:
        return np.ones(signals.new.shape)

    def same_weekdays(counts: Array) -> Array:
        sums = counts / (signals.level + CUSHION)
        for day in range(7):
            sums[:, day::7] = rolling_sum(sums[:, day::7], WEEKDAY_WEEKS)
        return sums

    seen, expected = same_weekdays(signals.new), same_weekdays(signals.level + 0 * signals.new)
    flat = FLAT_COUNT / (np.nansum(signals.level, axis=0) + 1)
    everywhere = (seen.sum(axis=0) + flat) / (expected.sum(axis=0) + flat)
    prior = WEEKDAY_PRIOR_WEEKS / np.sqrt(1 + np.nan_to_num(signals.level) / LARGE_DAILY_COUNT)
    factors = (seen + prior * everywhere) / (expected + prior)
    # Growth raises all seven against a trailing mean.
    return factors / rolling_mean(factors, 7)


def weekday_pattern(signals: Signals, regions: Positions, dates: Positions, horizon: int) -> Array:
    """These cells by steps ahead."""
    factors = signals.once(weekday_factors)[regions[:, None], np.maximum(dates[:, None] + np.arange(-6, 1), 0)]
    return (factors / factors.mean(axis=1, keepdims=True))[:, np.arange(horizon) % 7]


def dispersion(signals: Signals) -> Array:
    """The variance about a centred mean as a multiple of Poisson's."""
    window = max(signals.week, 3)
    expected = rolling_mean(signals.new, window) * shift(signals.once(weekday_factors), window // 2)
    squares = (shift(signals.new, window // 2) - expected) ** 2
    multiple = np.maximum((rolling_sum(squares, 3 * window) + 3) / (rolling_sum(expected, 3 * window) + 3), 1)
    # Much of a day's noise cancels within its week.
    return multiple**0.75 if signals.step == 1 else multiple


def weekly_counts(signals: Signals) -> list[Array]:
    """The last week's, and those of the two before it. One that is unknown is taken to be like the next."""
    weeks = [np.nan_to_num(signals.level) * signals.week]
    for back in (1, 2):
        counts = shift(signals.level, back * signals.week) * signals.week
        weeks.append(np.where(np.isnan(counts), weeks[-1], counts))
    return weeks


def reliability(signals: Signals) -> Array:
    """From 0 to 1: the share of a region's apparent weekly growth that is not noise."""
    last, before, _ = signals.once(weekly_counts)
    return 1 / (1 + signals.once(dispersion) * (1 / (last + 1) + 1 / (before + 1)) * RELIABLE_COUNT / 2)


def last_date(signals: Signals) -> tuple[Positions, Positions]:
    """Every region's cell on it."""
    return np.arange(len(signals.new)), np.full(len(signals.new), len(signals.dates) - 1)
