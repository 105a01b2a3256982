"""The answer to a question: quantiles, and paths from the reported past to the last date asked."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from features.windows import Array
from pipeline.data.cadence import steps_between
from pipeline.forecasting.question import Question
from pipeline.forecasting.target import TargetForecast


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
        forecast = self.targets[target]
        if dates[-1] > forecast.dates[-1]:
            forecast = forecast.continued_by(self.seasons[target])
        steps = steps_between(forecast.dates[0], pd.DatetimeIndex(dates), forecast.panel.step).to_numpy()
        known, past = forecast.panel.regions, max(-steps[0], 0)
        rows = known[known.isin(regions)].get_indexer(regions)
        return forecast.paths(count, self.seed, regions, past)[np.ix_(rows, past + steps)]


Format = Callable[[Forecast], pd.DataFrame]
"""A pure function from a forecast to an entry: the forecast table's rows as they would be handed in."""


def quantiles_of(forecast: Forecast) -> pd.DataFrame:
    return forecast.quantiles
