"""One learner over all regions, forecasting directly or recursively. Subclasses choose the learner."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from features import TARGETS, Builder, Design, Signals, calendar, covariates, lags, pooled, training_matrix
from features.matrix import outcomes_from
from features.milestones import Milestones
from features.windows import Array, rolling_max
from pipeline.data.nowcast import revised_signals
from pipeline.data.panel import Panel
from pipeline.data.repairs import batches_spread
from pipeline.models.base import PointForecast, PointModel, Task
from pipeline.settings import Settings

FEWEST_ROWS = 30
FASTEST_WEEKLY_GROWTH = 3
LARGEST_GROWTH = 30
QUIET_WEEKS = 3

Predictor = Callable[[pd.DataFrame], Array]


class Booster(PointModel):
    uses = ("booster", "covariates", "history")

    def __init__(self, settings: Settings | None = None, extra_features: Sequence[Builder] = ()) -> None:
        super().__init__(settings)
        self.extra_features = extra_features

    @abstractmethod
    def fit(self, rows: pd.DataFrame, labels: Array, weights: Array) -> Predictor: ...

    @property
    def builders(self) -> list[Builder]:
        chosen = self.settings.booster
        groups: dict[str, Builder] = {
            "lags": lags.Lags(chosen.lags),
            "total_ratios": lags.TotalRatios(chosen.lags),
            "growth": lags.growth,
            "milestones": Milestones(chosen.milestones),
            "calendar": calendar.calendar,
            "pooled": pooled.pooled,
            "leading": pooled.leading,
            "static": covariates.static,
            "covariates": covariates.LaggedCovariates(chosen.covariate_lag_days),
        }
        return [*(groups[name] for name in chosen.features), *self.extra_features]

    def training_matrix(self, panel: Panel, task: Task) -> pd.DataFrame:
        """Features, `label` and `weight`. Rows from `--history` follow the panel's own."""
        return self._matrix(self.design(panel, task), panel, task)

    def design(self, panel: Panel, task: Task) -> Design:
        signals = revised_signals(panel, task.target, task.horizon)
        if signals.cumulative:
            signals = replace(signals, new=batches_spread(signals.new, signals.week))
        return Design.build(signals, self.builders)

    def _matrix(self, design: Design, panel: Panel, task: Task) -> pd.DataFrame:
        chosen = self.settings.booster
        horizon = task.horizon if chosen.strategy == "direct" else 1
        rows_each = chosen.max_rows // (1 + len(panel.borrowed))
        sources = [(design, panel.trainable)]
        sources += [(Design.build(borrowed, self.builders), np.array(True)) for borrowed in panel.borrowed]
        parts = []
        for source, trainable in sources:
            part = training_matrix(source, TARGETS[chosen.target], horizon, rows_each, trainable, self.settings.seed)
            # Ratios of small counts are mostly noise.
            weekly_count = source.signals.level[tuple(np.array(part.index.to_frame()).T)] * source.signals.week
            parts.append(part.assign(weight=(weekly_count + 1) / (weekly_count + 10)))
        return pd.concat(parts)[parts[0].columns]

    def point_forecast(self, panel: Panel, task: Task) -> PointForecast:
        design = self.design(panel, task)
        rows = self._matrix(design, panel, task)
        labels, weights = rows.pop("label").to_numpy(), rows.pop("weight").to_numpy()
        baseline = np.tile(np.nan_to_num(design.signals.level[:, -1:]), task.horizon)
        if too_little_to_learn(rows, labels):
            return PointForecast(baseline, fallbacks=dict.fromkeys(panel.regions, "too little history to learn from"))
        predict = self.fit(rows, labels, weights)
        if self.settings.booster.strategy == "direct":
            median = self._outcomes(predict, design, task.horizon)
        else:
            median = self._recursively(predict, design.signals, task.horizon)
        return PointForecast(restrained(np.where(np.isfinite(median), median, baseline), design.signals))

    def _outcomes(self, predict: Predictor, design: Design, horizon: int) -> Array:
        return outcomes_from(design.signals, TARGETS[self.settings.booster.target], predict(design.latest(horizon)))

    def _recursively(self, predict: Predictor, signals: Signals, horizon: int) -> Array:
        """Each step's forecast is appended as if observed, and the features are built again."""
        ceilings = restrained(np.full((len(signals.new), horizon), np.inf), signals)
        for ceiling in ceilings.T:
            step = self._outcomes(predict, Design.build(signals, self.builders), 1)[:, 0]
            signals = signals.extended(np.clip(step, 0, ceiling))
        return signals.outcomes_of(signals.new[:, -horizon:])


def too_little_to_learn(rows: pd.DataFrame, labels: Array) -> bool:
    return bool(len(rows) < FEWEST_ROWS or np.ptp(labels) == 0 or (rows.nunique() <= 1).all())


def restrained(median: Array, signals: Signals) -> Array:
    """Keeps growth learnt from other regions off a plateau: a forecast stays within reach of recent weeks."""
    recent = np.nan_to_num(rolling_max(signals.level[:, -QUIET_WEEKS * signals.week :], QUIET_WEEKS * signals.week))
    recent = recent[:, -1:]
    weeks = np.ceil(np.arange(1, median.shape[1] + 1) / signals.week)
    reach = np.minimum(FASTEST_WEEKLY_GROWTH ** np.minimum(weeks, 4), LARGEST_GROWTH)
    return np.clip(median, 0, np.where(recent > 0, (recent + signals.offset) * reach, 0))
