"""The default on daily data: a preset of the boosters, which learns the trend's error in the running increase."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from features import Builder, lags
from features.calendar import Milestones
from features.hindcast import MOST_CELLS
from features.matrix import error_growth
from features.pooled import pooled
from features.relative import relative
from features.reporting import last_date, weekday_pattern
from features.windows import Array, interpolation
from pipeline.models.booster import Boosting
from pipeline.models.ensemble.trend import Trend
from pipeline.models.learners import Trees
from pipeline.settings.models import BoosterSettings

GROUPS: dict[str, Builder] = {
    "level": lags.level,
    "recent": lags.recent,
    "per_head": lags.per_head,
    "peers": relative,
    "age": Milestones(),
    "shared": pooled,
}
PRESET = BoosterSettings(recency=2, regime_weeks=0, max_rows=15_000)
KNOTS = np.array([2, 7, 14, 28])
"""The horizons that the booster learns. Others are interpolated."""
FEWEST_DAYS = 120
"""With thousands of regions, so many days have rows enough."""


class DailyTrend(Trend):
    accumulates = True

    def forecasts(self) -> dict[str, Array]:
        trend = self._boosting.trend
        own = self.logs(trend.path(*last_date(trend.signals), self.horizon, led=False))
        return {"trend": own, "leader": self.logs(self._path)} if trend.leader else {"trend": own}

    def training_matrix(self) -> pd.DataFrame:
        return self._boosting.training_matrix()

    @property
    def latest_rows(self) -> pd.DataFrame:
        return self._boosting.latest_rows

    def correction(self, predictions: Array) -> Array:
        to_steps = error_growth(KNOTS[:, None] / 7) * interpolation(KNOTS, np.arange(1, self.horizon + 1))
        # Where next to nothing is expected, there is nothing to correct.
        return predictions.reshape(-1, len(KNOTS)) @ to_steps * np.minimum(self._path.cumsum(axis=1), 1)

    @property
    def booster_share(self) -> float:
        return self.settings.daily_booster_share

    @property
    def trees(self) -> Trees:
        count, leaves = self.settings.daily_trees, self.settings.daily_leaves
        return replace(Trees.correcting(count, leaves, learning_rate=0.2, huber=0.1), min_leaf_rows=100)

    def seasonal(self, logs: Array) -> Array:
        recent = self._boosting.signals
        return np.expm1(logs) / 7 * weekday_pattern(recent, *last_date(recent), self.horizon)

    @cached_property
    def _path(self) -> Array:
        return self._boosting.trend.path(*last_date(self._boosting.signals), self.horizon)

    @cached_property
    def _boosting(self) -> Boosting:
        chosen = self.settings
        parents = self.signals.parents if chosen.parents else None
        recent = self.signals.last(max(MOST_CELLS // len(self.signals.new), FEWEST_DAYS))
        return Boosting(
            replace(recent, cumulative=True, known_ahead={}, parents=parents),
            self.history,
            [*(GROUPS[name] for name in chosen.features if name in GROUPS), *self.builders],
            PRESET,
            KNOTS,
            self.seed,
            chosen,
        )
