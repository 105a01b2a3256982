"""Brief peaks and dips that come back on the same dates each year, such as a fall in reporting over Christmas."""

import numpy as np
from scipy.ndimage import maximum_filter1d, median_filter, minimum_filter1d, uniform_filter1d

from features.season import YEAR
from features.windows import Array, interpolated, mean_over_regions, quantile

WEEKS_AROUND = 3
"""A date departs from the median of its weekday over this many weeks on either side."""
MOST_YEARS = 10
STANDARD_ERRORS = 3.5
"""An effect of fewer is taken for chance, and a larger one is shrunk the less the further it exceeds this."""
SMALLEST_NOISE = 0.1
"""In logs. Slighter effects than a few times this are left to the seasonal pattern."""


def holiday_effects(counts: Array, step: int, horizon: int = 0) -> Array:
    """A multiplier for each region and date, as far as the horizon. It is exactly 1 where nothing clearly recurs."""
    (regions, dates), year = counts.shape, YEAR / step
    if dates <= 2 * year or step > 7:
        return np.ones((regions, dates + horizon))
    departures = _departures(counts, step)
    # Dates in other years are matched to the nearest in the year around the last one.
    since = np.arange(dates + horizon) - dates
    years = np.round(since / year)
    day, years = (since - np.round(years * year) + year // 2 + 1).astype(int), -years.astype(int)[:dates]
    table = np.full((regions, day.max() + 1, years.max() + 1), np.nan)
    table[:, day[:dates], years] = departures
    table = table[..., :MOST_YEARS]

    size = np.nan_to_num(quantile(counts, 0.5))[:, None, None]
    shared = _recurring(mean_over_regions(table, size / (size + 10)), step)
    effects = (shared + _recurring(table - shared[..., None], step))[:, day]
    if step == 7:
        # A holiday falls a week earlier or later in some years, and the counts show which.
        low, high = (extreme(effects, 3, axis=1)[:, :dates] for extreme in (minimum_filter1d, maximum_filter1d))
        effects[:, :dates] = np.where(np.isnan(departures), effects[:, :dates], departures.clip(low, high))
    return np.exp(effects)


def _departures(counts: Array, step: int) -> Array:
    logs, week = np.log1p(counts), 7 // step
    for weekday in range(week):
        filled = np.nan_to_num(interpolated(logs[:, weekday::week], ends=True))
        level = median_filter(filled.ravel(), 2 * WEEKS_AROUND + 1).reshape(filled.shape)[:, WEEKS_AROUND:-WEEKS_AROUND]
        # The first and last dates are set against the nearest whole window.
        logs[:, weekday::week] -= np.pad(level, [(0, 0), (WEEKS_AROUND, WEEKS_AROUND)], mode="edge")
    return logs


def _recurring(table: Array, step: int) -> Array:
    """The median over years, where the years agree on it. `table` is regions by times of year by years."""
    years = np.isfinite(table).sum(axis=2)
    median = np.nan_to_num((quantile(table, 0.5) - quantile(-table, 0.5)) / 2)
    usual_noise = quantile(np.abs(table).reshape(len(table), -1), 0.68)[:, None]
    noise = np.fmax(np.fmax(1.5 * quantile(np.abs(table - median[..., None]), 0.5), usual_noise), SMALLEST_NOISE)
    # Two years can agree by chance, so only those beyond them count.
    score = median / noise * np.sqrt(np.maximum(years - 2, 0))
    if step == 1:
        # Days that depart alike vouch for each other, though a week of them is worth fewer than seven.
        size, evidence = (maximum_filter1d(np.abs(uniform_filter1d(v, 7, axis=1)), 7, axis=1) for v in (median, score))
        score = np.where(np.abs(median) > 0.6 * size, np.maximum(np.abs(score), 2 * evidence), score)
    return median * np.maximum(1 - (STANDARD_ERRORS / (np.abs(score) + 1e-9)) ** 6, 0)
