"""What is asked of one origin. A contest asks it, and the driver answers it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

import pandas as pd

from pipeline.forecasting.forecast import Forecast
from pipeline.forecasting.outlook import Outlook
from pipeline.settings.contest import FunctionMetric


@dataclass(frozen=True)
class Question:
    origin: pd.Timestamp
    horizon: int
    targets: tuple[str, ...]
    levels: tuple[float, ...]
    regions: tuple[str, ...] | None = None
    dates: tuple[pd.Timestamp, ...] | None = None
    """With `regions`, the part of the forecast to keep. None keeps all."""
    path_horizons: tuple[tuple[str, int], ...] = ()
    """The targets whose paths are wanted, and how far. That may be past `horizon`, as for a season's peak."""
    metric: str | None = None
    """Set if it rewards another point than the median. The forecast table then has that `point` too."""
    scored: bool = True
    """Whether it will be scored against the baseline. If not, only the baseline's medians are kept, for charts."""
    outlook: Outlook = field(default_factory=Outlook)

    def scored_by(self, metric: str) -> "Question":
        rewards_another_point = metric in ("rmse", "rmsse") or isinstance(metric, FunctionMetric)
        return replace(self, metric=metric if rewards_another_point else None)


Format = Callable[[pd.DataFrame, Question, Mapping[str, Forecast]], pd.DataFrame]
"""A pure function to an entry as it would be handed in, from one model's forecast table and its forecasts by target."""


def quantiles_of(table: pd.DataFrame, asked: Question, forecasts: Mapping[str, Forecast]) -> pd.DataFrame:
    return table
