"""A series' seasonal pattern: what is usual at each time of year, and whether it repeats."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.fft import irfft, rfft
from scipy.special import expit

from features.signals import Signals
from features.windows import Array, interpolated, mean_over_regions, ratio, rolling_mean, shift

YEAR = 365.25
BANDWIDTHS = (5, 10, 20, 40, np.inf)
"""How many days either side of a date may count as the same time of year. The other years' errors weigh them."""
YEARLY_MEMORY = 0.7
"""A year's weight against the next nearer one's."""
TIE_POWER = 35
"""Near ties are averaged: a fit with 2% more error has half the weight."""
POOLING_ODDS = 3
"""The log odds in favour of the shared shape, where a region's own fits it no better."""
FEWEST_YEARS = 1.5
DRIFT_YEARS = 2
"""A steady drift is carried on for at most this many years' worth."""
SWINGS_A_YEAR = 16
"""Counts move slowly, so a year is worth only about this many independent observations of the pattern."""


@dataclass(frozen=True)
class Season:
    """In log(1 + count a step). Arrays are regions by dates, and run on as far as the horizon.

    The values for a date come from the other years alone, so past dates show how well the pattern forecasts.
    """

    centre: Array
    """The usual value. Where the pattern is not trusted, that is the region's usual level all year round."""
    trust: Array
    """For each region, from 0 to 1: how surely the pattern repeats from year to year."""


def seasonal_pattern(signals: Signals, horizon: int = 0) -> Season | None:
    """None with under a year and a half of data."""
    week, dates = signals.week, len(signals.dates)
    days = YEAR / 12 if signals.step > 7 else 7
    if dates // week * days < FEWEST_YEARS * YEAR:
        return None
    # Daily data goes by whole weeks, which have no weekday pattern.
    ends = np.arange(dates - 1, week - 2, -week)[::-1]
    logs = np.log1p(rolling_mean(signals.new, week)[:, ends])
    weekly = _pattern(logs, days, horizon // week + 2)
    place = np.maximum(np.arange(dates + horizon) - ends[0] + week // 2, 0) / week
    before, share = place.astype(int), place % 1
    return Season(weekly.centre[:, before] * (1 - share) + weekly.centre[:, before + 1] * share, weekly.trust)


def in_earlier_years(values: Array, year: float) -> Array:
    """The mean at the same time of earlier years, the nearer counting for more. `year` is in steps."""
    total, weight = np.zeros((2, *values.shape))
    filled, present = np.nan_to_num(values), np.isfinite(values)
    for back in range(1, int((values.shape[-1] - 1) / year) + 1):
        steps = round(back * year)
        total[..., steps:] += filled[..., :-steps] / (back + 3)
        weight[..., steps:] += present[..., :-steps] / (back + 3)
    return ratio(total, weight)


def _pattern(logs: Array, days: float, ahead: int) -> Season:
    """A shape that all regions share, plus each region's own departure from it and any steady drift."""
    dates, drift = logs.shape[1], _drift(logs, days, ahead)
    logs = logs - drift[:, :dates]

    def best_fit(values: Array) -> Array:
        fits = _in_other_years(values, days, ahead, BANDWIDTHS)
        errors = np.array([np.nansum(np.abs(values - fit[:, :dates])) for fit in fits]) + 1e-9
        return np.average(fits, axis=0, weights=(errors.min() / errors) ** TIE_POWER)

    usual = best_fit(logs)
    if len(logs) > 1:
        shared = best_fit(mean_over_regions(logs - _mean(logs)))
        pooled = shared + best_fit(logs - shared[:, :dates])
        # A region takes the shared shape only as far as that has fitted it better than its own.
        own, others = (
            np.nansum(np.abs(logs - fit[:, :dates]), axis=1, keepdims=True) + 1e-9 for fit in (usual, pooled)
        )
        usual += (pooled - usual) * expit(TIE_POWER * np.log(own / others) + POOLING_ODDS)
    flat = _in_other_years(logs, days, ahead, [np.inf])[0]

    # Each year's own level is set aside, since the question is whether the shape repeats.
    shape = _within_year(np.where(np.isnan(logs), np.nan, usual[:, :dates]), days)
    seen = _within_year(logs, days)
    agreement = np.nan_to_num(ratio(_mean(shape * seen), np.sqrt(_mean(shape**2) * _mean(seen**2)) - 1e-9))[:, 0]
    explained = np.clip(agreement, 1e-6, 1) ** 2
    observations = SWINGS_A_YEAR * np.maximum(np.isfinite(logs).sum(axis=1) * days / YEAR - 1, 1e-6)
    # James and Stein's shrinkage: one less the share of the agreement that chance would give.
    trust = np.maximum(1 - (1 - explained) / (explained * observations), 0)

    centre = flat + trust[:, None] * (usual - flat)
    return Season(np.maximum(centre + drift, 0), trust)


def _drift(logs: Array, days: float, ahead: int) -> Array:
    """Growth or decline that has gone on steadily from year to year, and that fades after the last date."""
    years = (np.arange(logs.shape[1] + ahead) - logs.shape[1]) * days / YEAR
    yearly = logs - shift(logs, round(YEAR / days))
    mean = _mean(yearly)
    steadiness = np.fmax(1 - ratio(_mean((yearly - mean) ** 2), 2 * mean**2), 0)
    enough = np.isfinite(yearly).sum(axis=1, keepdims=True) * days >= FEWEST_YEARS * YEAR
    damped = np.where(years < 0, years, DRIFT_YEARS * np.tanh(years / DRIFT_YEARS))
    return np.nan_to_num(mean * steadiness * enough) * damped


def _in_other_years(values: Array, days: float, ahead: int, bandwidths: Sequence[float]) -> list[Array]:
    """For each bandwidth, the weighted mean of the values at about the same time of year, at least half a year away."""
    dates = values.shape[1]
    years = np.abs(np.arange(1 - dates, dates + ahead)) * days / YEAR
    length, means = 1 << len(years).bit_length(), []
    spectra = rfft(np.array([np.nan_to_num(values), np.isfinite(values)]), length)
    overall, recency = np.nan_to_num(_mean(values)), YEARLY_MEMORY ** years.round() * (years > 0.5)
    for bandwidth in bandwidths:
        kernel = np.exp(-(((years - years.round()) * YEAR / bandwidth) ** 2) / 2) * recency
        sums, weights = irfft(spectra * rfft(kernel, length), length)[..., dates - 1 : len(years)]
        mean = interpolated(sums / np.where(weights > 1e-3, weights, np.nan), ends=True)
        means.append(np.where(np.isnan(mean), overall, mean))
    return means


def _within_year(values: Array, days: float) -> Array:
    """Less the mean of the year around each date, or of the first or last whole year."""
    year, dates = round(YEAR / days), values.shape[1]
    return values - rolling_mean(values, year)[:, np.clip(np.arange(dates) + year // 2, year - 1, dates - 1)]


def _mean(values: Array) -> Array:
    return mean_over_regions(values.T).T
