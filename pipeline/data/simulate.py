"""Seeded, simulated outbreaks: regions with waves of cases and deaths, and counties that follow their mobility."""

import numpy as np
import pandas as pd

from features.windows import Array, rolling_mean, shift

WEEKDAY_REPORTING = np.array([0.8, 1.05, 1.1, 1.15, 1.2, 0.95, 0.75])
WAVE_DAYS = 110
DAYS_TO_DEATH = 14
FATALITY = 0.02

QUIET_MOBILITY, QUIET_LOG_R = 55, -0.18
MOBILITY_EFFECT = 0.012
"""On log R, of one point of mobility 4 to 14 days before."""
FIRST_BURST_DAY, DAYS_BETWEEN_BURSTS = 15, 85
GENERATION_MEAN, GENERATION_SD, GENERATION_DAYS = 7.5, 3.4, 21


def simulate_outbreak(regions: int = 24, days: int = 210, seed: int = 0) -> pd.DataFrame:
    """Running totals of cases and deaths, with columns `date, region, population, cases, deaths`.

    >>> simulate_outbreak(regions=2, days=30).shape
    (60, 5)
    """
    random = np.random.default_rng(seed)
    dates = pd.date_range("2021-01-03", periods=days)
    population = np.exp(random.uniform(np.log(2e5), np.log(8e6), (regions, 1))).round(-3)
    time = np.arange(days) + random.normal(0, 7, (regions, 1))
    wave = random.uniform(0.8, 1.5, (regions, 1)) * -np.cos(2 * np.pi * time / WAVE_DAYS)
    drift = rolling_mean(random.normal(0, 0.03, (regions, days)).cumsum(axis=1), 14)
    take_off = 1 / (1 + np.exp(-(time - 15) / 4))
    infections = population * 1e-4 * np.exp(wave + drift) * take_off
    reporting = WEEKDAY_REPORTING[dates.day_of_week] * random.gamma(40, 1 / 40, (regions, days))
    dying = FATALITY * np.nan_to_num(shift(rolling_mean(infections, 7), DAYS_TO_DEATH - 3))
    cases, deaths = (random.poisson(mean * reporting).cumsum(axis=1) for mean in (infections, dying))
    return _long("Region", dates, population, cases=cases, deaths=deaths)


def simulate_counties(counties: int = 30, days: int = 200, seed: int = 0) -> pd.DataFrame:
    """`date, region, population, mobility, cases`. Mobility is a percentage of normal, and cases a running total.

    >>> simulate_counties(counties=2, days=30).shape
    (60, 5)
    """
    random = np.random.default_rng(seed)
    dates = pd.date_range("2021-01-03", periods=days)
    population = np.exp(random.uniform(np.log(2e5), np.log(4e6), (counties, 1))).round(-3)
    mobility = QUIET_MOBILITY + random.normal(0, 2, (counties, days))
    for day in range(FIRST_BURST_DAY, days + DAYS_BETWEEN_BURSTS, DAYS_BETWEEN_BURSTS):
        centre, height = random.normal(day, 9, (counties, 1)), random.uniform(35, 60, (counties, 1))
        mobility += height * np.exp(-0.5 * ((np.arange(days) - centre) / 9) ** 2)
    felt = np.nan_to_num(shift(rolling_mean(mobility, 11), 4), nan=QUIET_MOBILITY)
    r = np.exp(random.normal(QUIET_LOG_R, 0.02, (counties, 1)) + MOBILITY_EFFECT * (felt - QUIET_MOBILITY))

    lags, scale = np.arange(GENERATION_DAYS, 0, -1), GENERATION_SD**2 / GENERATION_MEAN
    oldest_first = lags ** (GENERATION_MEAN / scale - 1) * np.exp(-lags / scale)  # a gamma density
    infections = np.tile(population * 1e-4, GENERATION_DAYS + days)
    for day in range(days):
        recent = infections[:, day : day + GENERATION_DAYS]
        infections[:, day + GENERATION_DAYS] = r[:, day] * np.average(recent, axis=1, weights=oldest_first)
    reporting = WEEKDAY_REPORTING[dates.day_of_week] * random.gamma(60, 1 / 60, (counties, days))
    cases = random.poisson(infections[:, GENERATION_DAYS:] * reporting).cumsum(axis=1)
    return _long("County", dates, population, mobility=mobility.round(1), cases=cases)


def _long(place: str, dates: pd.DatetimeIndex, population: Array, **grids: np.ndarray) -> pd.DataFrame:
    regions = np.array([f"{place} {number + 1:02}" for number in range(len(population))])
    facts = {"region": regions.repeat(len(dates)), "population": population.astype(int).repeat(len(dates))}
    return pd.DataFrame({"date": np.tile(dates, len(regions))} | facts | {name: grids[name].ravel() for name in grids})
