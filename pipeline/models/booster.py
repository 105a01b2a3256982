"""One learner over all regions, forecasting directly or recursively. The default has a booster of its own."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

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
from pipeline.models.learners import Learner, Trees, checked, fit, name_of
from pipeline.settings import Settings
from pipeline.settings.models import BoosterSettings

FEWEST_ROWS = 30
FASTEST_WEEKLY_GROWTH = 3
LARGEST_GROWTH = 30
QUIET_WEEKS = 3

Predictor = Callable[[pd.DataFrame], Array]


def builders_by_group(chosen: BoosterSettings) -> dict[str, Builder]:
    return {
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


class Booster(PointModel):
    uses = ("booster", "covariates", "history")
    learner: Any
    """A learner's name, or a scikit-learn regressor."""

    def __init__(self, settings: Settings | None = None, extra_features: Sequence[Builder] = ()) -> None:
        super().__init__(settings)
        self.extra_features = extra_features

    def fit(self, rows: pd.DataFrame, labels: Array, weights: Array) -> Learner:
        chosen = self.settings.booster
        trees = Trees(
            count=chosen.trees,
            leaves=min(2 ** (chosen.depth - 1) + 1, 1024),
            depth=chosen.depth,
            learning_rate=chosen.learning_rate,
            min_leaf_rows=min(chosen.min_leaf_rows, len(rows) // 4),
            huber=float(np.mean(np.abs(labels - np.median(labels)))) / 2,
        )
        return fit(self.learner, rows, labels, weights, trees, self.settings.seed)

    @property
    def builders(self) -> list[Builder]:
        groups = builders_by_group(self.settings.booster)
        return [*(groups[name] for name in self.settings.booster.features), *self.extra_features]

    def training_matrix(self, panel: Panel, task: Task) -> pd.DataFrame:
        """Features, `label` and `weight`. Rows from `--history` follow the panel's own."""
        return self._matrix(self.design(panel, task), panel, task)

    def design(self, panel: Panel, task: Task) -> Design:
        signals = pooled.with_closest_targets(revised_signals(panel, task.target, task.horizon))
        if signals.cumulative:
            signals = replace(signals, new=batches_spread(signals.new, signals.week))
        return Design.build(signals, self.builders)

    def _matrix(self, design: Design, panel: Panel, task: Task) -> pd.DataFrame:
        chosen = self.settings.booster
        horizon = task.horizon if chosen.strategy == "direct" else 1
        rows_each = chosen.max_rows // (1 + len(panel.borrowed))
        training = design.signals.training
        sources = [design if training is design.signals else Design.build(training, self.builders)]
        sources += [Design.build(other.training, self.builders, borrowed=True) for other in panel.borrowed]
        parts = []
        for source in sources:
            part = training_matrix(source, TARGETS[chosen.target], horizon, rows_each, self.settings.seed)
            # Ratios of small counts are mostly noise.
            weekly_count = source.signals.level[tuple(np.array(part.index.to_frame()).T)] * source.signals.week
            parts.append(part.assign(weight=(weekly_count + 1) / (weekly_count + 10)))
        return pd.concat(parts).reindex(columns=[*design.latest(1), "label", "weight"])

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


class LightGBM(Booster):
    name = learner = "lightgbm"


class CatBoost(Booster):
    name = learner = "catboost"


class AdaBoost(Booster):
    name = learner = "adaboost"
    past_origins = 4


class Regressor(Booster):
    """Any scikit-learn regressor. A fresh copy is fitted at each origin, on a frame of named features.

    >>> from sklearn.linear_model import Ridge
    >>> Regressor(Ridge()).name
    'ridge'
    """

    def __init__(
        self,
        estimator: Any,
        name: str | None = None,
        *,
        extra_features: Sequence[Builder] = (),
        settings: Settings | None = None,
    ) -> None:
        super().__init__(settings, extra_features)
        self.learner = checked(estimator)
        self.name = name or name_of(estimator)


def too_little_to_learn(rows: pd.DataFrame, labels: Array) -> bool:
    return bool(len(rows) < FEWEST_ROWS or np.ptp(labels) == 0 or all(rows[name].nunique() <= 1 for name in rows))


def restrained(median: Array, signals: Signals) -> Array:
    """Keeps growth learnt from other regions off a plateau: a forecast stays within reach of recent weeks."""
    recent = np.nan_to_num(rolling_max(signals.level[:, -QUIET_WEEKS * signals.week :], QUIET_WEEKS * signals.week))
    recent = recent[:, -1:]
    weeks = np.ceil(np.arange(1, median.shape[1] + 1) / signals.week)
    reach = np.minimum(FASTEST_WEEKLY_GROWTH ** np.minimum(weeks, 4), LARGEST_GROWTH)
    return np.clip(median, 0, np.where(recent > 0, (recent + signals.offset) * reach, 0))
