"""The answer to a question: quantiles, and paths from the reported past to the last date asked."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy.special import ndtri

from features.windows import Array, carry_forward, steps_since
from pipeline.data.cadence import steps_between
from pipeline.forecasting.question import Question
from pipeline.forecasting.target import FINE_LEVELS, TargetForecast
from pipeline.models.intervals import interpolated_quantiles

SEASON_PERSISTENCE = 0.88
"""The correlation of a season-long forecast's errors from one week to the next.

Over months they fade faster than over the weekly horizons, since a wave that comes early also ends early.
"""
REVISION_CORRELATION = 0.5
"""Between the revision of the newest weeks and the error of the next week's forecast."""


@dataclass(frozen=True)
class Forecast:
    """One model's."""

    model: str
    question: Question
    quantiles: pd.DataFrame
    """Rows of the forecast table."""
    targets: Mapping[str, TargetForecast]
    seasons: Mapping[str, TargetForecast] = field(default_factory=dict)
    """For the targets whose paths run past the question's horizon, a forecast that goes so far."""
    seed: int = 0

    def reaches(self, target: str, date: pd.Timestamp) -> bool:
        return target in self.targets and date <= self.seasons.get(target, self.targets[target]).dates[-1]

    def paths(self, target: str, regions: tuple[str, ...], dates: tuple[pd.Timestamp, ...], count: int) -> Array:
        """Regions by dates by paths. They agree with the quantiles as far as those go."""
        near, seed = self.targets[target], self.seed
        ahead = _paths_ahead(near, regions, count, seed)
        remaining = steps_between(near.dates[0], dates[-1], near.panel.step) + 1
        if remaining > ahead.shape[1]:
            far = _paths_ahead(self.seasons[target], regions, count, seed)
            ahead = np.hstack([ahead, far[:, ahead.shape[1] : remaining]])
            # Each week keeps its distribution, and its draws are joined into paths by a first-order autoregression.
            kept = SEASON_PERSISTENCE ** (near.panel.step / 7)
            errors = np.random.default_rng([seed, 6]).standard_normal(ahead.shape)
            for step in range(1, remaining):
                errors[:, step] = kept * errors[:, step - 1] + (1 - kept**2) ** 0.5 * errors[:, step]
            ahead = _in_order_of(errors, np.sort(ahead, axis=2))
        return _on_dates(near, regions, dates, ahead, seed)


Format = Callable[[Forecast], pd.DataFrame]
"""A pure function from a forecast to an entry: the forecast table's rows as they would be handed in."""


def quantiles_of(forecast: Forecast) -> pd.DataFrame:
    return forecast.quantiles


def _in_order_of(errors: Array, ascending: Array) -> Array:
    """The path with the k-th smallest error gets the k-th smallest value."""
    return np.take_along_axis(ascending, errors.argsort(axis=2).argsort(axis=2), axis=2)


def _paths_ahead(forecast: TargetForecast, regions: tuple[str, ...], count: int, seed: int) -> Array:
    known = forecast.panel.regions
    return forecast.paths(count, seed, regions)[known[known.isin(regions)].get_indexer(regions)]


def _on_dates(
    forecast: TargetForecast, regions: tuple[str, ...], dates: tuple[pd.Timestamp, ...], ahead: Array, seed: int
) -> Array:
    """The paths on these dates: as reported, then as they may yet be revised, then as they run `ahead`."""
    days = pd.DatetimeIndex(dates)
    steps = steps_between(forecast.dates[0], days, forecast.panel.step).to_numpy()
    past = [_past_paths(forecast, regions, days[steps < 0], ahead[:, 0], seed)] if steps[0] < 0 else []
    return np.hstack([*past, ahead[:, steps[steps >= 0]]])


def _past_paths(
    forecast: TargetForecast, regions: tuple[str, ...], dates: pd.DatetimeIndex, first_step: Array, seed: int
) -> Array:
    panel, count = forecast.panel, first_step.shape[1]
    reported = panel.series[forecast.task.target].reported[panel.regions.get_indexer(regions)]
    values = pd.DataFrame(reported, columns=panel.dates).reindex(columns=dates).to_numpy()[..., None]
    # Where a region has stopped reporting, a straight line joins its last value to each path.
    silent = steps_since(np.isfinite(reported))[:, -1:] + panel.steps_missed + 1
    along = (1 + steps_between(forecast.dates[0], dates, panel.step).to_numpy() / silent)[..., None]
    last = carry_forward(reported)[:, -1:, None]
    paths = np.where(along > 0, last + along * (first_step[:, None] - last), values)

    levels = tuple(sorted({0.5, *FINE_LEVELS}))
    nowcast = forecast.at(levels).nowcast("", regions).set_index(["region", "date", "quantile"])["value"]
    recent = np.flatnonzero(dates.isin(nowcast.index.unique("date")))
    quantiles = nowcast.reindex(pd.MultiIndex.from_product([regions, dates[recent], levels])).to_numpy()
    evenly = (np.arange(count) + 0.5) / count
    drawn = interpolated_quantiles(quantiles.reshape(len(regions), len(recent), len(levels)), levels, tuple(evenly))
    random = np.random.default_rng([seed, 4])
    errors = ndtri(evenly)[np.lexsort([random.random(first_step.shape), first_step]).argsort(axis=1)]
    errors = REVISION_CORRELATION * errors + (1 - REVISION_CORRELATION**2) ** 0.5 * random.standard_normal(errors.shape)
    drawn = _in_order_of(errors[:, None], drawn)
    paths[:, recent] = np.where(np.isnan(drawn), paths[:, recent], drawn)
    return paths
