"""One learner over all regions, forecasting directly or recursively. The default has a booster of its own."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from features import (
    TARGETS,
    Builder,
    Design,
    Increasing,
    Signals,
    calendar,
    covariates,
    lags,
    pooled,
    relative,
    training_matrix,
)
from features.matrix import outcomes_from
from features.milestones import Milestones
from features.regimes import history_weeks
from features.windows import Array
from pipeline.data.panel import Panel
from pipeline.data.repairs import batches_spread
from pipeline.models.base import PointForecast, PointModel, Task
from pipeline.models.learners import Learner, Trees, checked, fit, name_of
from pipeline.settings import Settings
from pipeline.settings.booster import BoosterSettings
from pipeline.uncertainty.nowcast import revised_signals

FEWEST_ROWS = 30
ROWS_A_LEAF = 400
"""On average, at the least. A single noisy series supports only small trees."""
L2_PENALTY = 50
FASTEST_WEEKLY_GROWTH = 3
LARGEST_GROWTH = 30
QUIET_WEEKS = 3
PLATEAU_GROWTH = 0.1
"""Weekly growth in counts below this is taken for noise."""
LONGEST_HORIZON_SHARE = 0.4
"""Of the history. Further ahead, the learner answers as for the longest horizon that it has seen."""

Predictor = Callable[[pd.DataFrame], Array]


def builders_by_group(chosen: BoosterSettings) -> dict[str, Builder]:
    return {
        "lags": lags.Lags(chosen.lags),
        "total_ratios": lags.TotalRatios(chosen.lags),
        "growth": lags.growth,
        "shape": relative.shape,
        "relative": Increasing(relative.relative),
        "milestones": Milestones(chosen.milestones),
        "calendar": calendar.calendar,
        "pooled": Increasing(pooled.pooled),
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

    def fit(self, rows: pd.DataFrame, labels: Array, weights: Array, design: Design) -> Learner:
        chosen = self.settings.booster
        trees = Trees(
            count=chosen.trees,
            leaves=min(2 ** (chosen.depth - 1) + 1, max(len(rows) // ROWS_A_LEAF, 4)),
            depth=chosen.depth,
            learning_rate=chosen.learning_rate,
            min_leaf_rows=min(chosen.min_leaf_rows, len(rows) // 4),
            huber=float(np.average(np.abs(labels - np.median(labels)), weights=weights)),
            l2_penalty=min(L2_PENALTY, len(rows) / 20),
            from_zero=chosen.target == "trend_ratio",
            random_splits=True,
            increasing=design.increasing,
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
        signals = revised_signals(panel, task.target, task.horizon)
        if signals.cumulative:
            signals = replace(signals, new=batches_spread(signals.new, signals.week))
        return Design.build(signals, self.builders)

    def _matrix(self, design: Design, panel: Panel, task: Task) -> pd.DataFrame:
        chosen = self.settings.booster
        training = design.signals.training
        sources = [design if training is design.signals else Design.build(training, self.builders)]
        sources += [Design.build(other.training, self.builders, borrowed=True) for other in panel.borrowed]
        weeks = max(sum(history_weeks(source.signals) for source in sources), 1)
        # Labels for a horizon near the history's length all come from its first days.
        longest = round(max(LONGEST_HORIZON_SHARE * weeks, 1) * training.week) if chosen.strategy == "direct" else 1
        horizon, rows_each = min(task.horizon, longest), chosen.max_rows // len(sources)
        regimes = {"recency": chosen.recency, "scarcity": chosen.regime_weeks / weeks}
        target, seed = TARGETS[chosen.target], self.settings.seed
        parts = [training_matrix(source, target, horizon, rows_each, seed, **regimes) for source in sources]
        return pd.concat(parts).reindex(columns=[*design.latest(1), "label", "weight"])

    def point_forecast(self, panel: Panel, task: Task) -> PointForecast:
        design = self.design(panel, task)
        rows = self._matrix(design, panel, task)
        labels, weights = rows.pop("label").to_numpy(), rows.pop("weight").to_numpy()
        baseline = np.tile(np.nan_to_num(design.signals.level[:, -1:]), task.horizon)
        if too_little_to_learn(rows, labels):
            return PointForecast(baseline, fallbacks=dict.fromkeys(panel.regions, "too little history to learn from"))
        predict = self.fit(rows, labels, weights, design)
        ceiling = ceilings(design.signals, task.horizon, self.settings.booster.target == "total_ratio")
        if self.settings.booster.strategy == "direct":
            median = self._outcomes(predict, design, task.horizon)
        else:
            median = self._recursively(predict, design.signals, ceiling)
        return PointForecast(np.where(np.isfinite(median), median, baseline).clip(0, ceiling))

    def _outcomes(self, predict: Predictor, design: Design, horizon: int) -> Array:
        return outcomes_from(design.signals, TARGETS[self.settings.booster.target], predict(design.latest(horizon)))

    def _recursively(self, predict: Predictor, signals: Signals, ceiling: Array) -> Array:
        """Each step's forecast is appended as if observed, and the features are built again."""
        for most in ceiling.T:
            step = self._outcomes(predict, Design.build(signals, self.builders), 1)[:, 0]
            signals = signals.extended(np.clip(step, 0, most))
        return signals.outcomes_of(signals.new[:, -ceiling.shape[1] :])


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


def ceilings(signals: Signals, horizon: int, of_totals: bool) -> Array:
    """Regions by horizons: the most counts a step within reach of recent weeks.

    A ratio of totals turns the slightest growth learnt from other regions into a surge on a large plateau. So with
    that target, counts that have stopped rising may not pass their recent peak.
    """

    def recent_peak(series: Signals) -> Array:
        return np.nan_to_num(series.level[:, -QUIET_WEEKS * series.week :]).max(axis=1, keepdims=True)

    peak = recent_peak(signals)
    # A region with cases may yet have its first death.
    active = peak + sum(recent_peak(signals.of_other(name)) for name in signals.others) > 0
    weeks = np.ceil(np.arange(1, horizon + 1) / signals.week)
    reach = np.minimum(FASTEST_WEEKLY_GROWTH ** np.minimum(weeks, 4), LARGEST_GROWTH)
    on_plateau = of_totals & (signals.growth()[:, -1:] <= PLATEAU_GROWTH)
    return np.where(on_plateau, peak, (peak + signals.offset) * reach * active)
