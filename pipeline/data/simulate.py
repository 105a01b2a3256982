"""A seeded, simulated outbreak: waves, a weekday pattern and reporting noise."""

import numpy as np
import pandas as pd

from features.windows import rolling_mean, shift

WEEKDAY_REPORTING = np.array([0.8, 1.05, 1.1, 1.15, 1.2, 0.95, 0.75])
WAVE_DAYS = 110
DAYS_TO_DEATH = 14
FATALITY = 0.02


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
    return pd.DataFrame(
        {
            "date": np.tile(dates, regions),
            "region": np.repeat([f"Region {number + 1:02}" for number in range(regions)], days),
            "population": np.repeat(population.astype(int), days),
            "cases": random.poisson(infections * reporting).cumsum(axis=1).ravel(),
            "deaths": random.poisson(dying * reporting).cumsum(axis=1).ravel(),
        }
    )
