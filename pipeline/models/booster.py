"""One learner over all regions, fitted at each origin, forecasting directly or recursively."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from features import Builder, Design, Increasing, Signals, calendar, covariates, lags, pooled, relative
from features.calendar import Milestones
from features.matrix import drawn_rows, history_weeks, latest_cells, regime_effect, row_weights, scale_of
from features.trend import DampedTrend
from features.windows import Array, Positions
from pipeline.data.panel import Panel
from pipeline.data.repairs import batches_spread
from pipeline.models.base import PointForecast, PointModel, Task
from pipeline.models.learners import Learner, Trees, checked, fit, name_of
from pipeline.settings import Settings
from pipeline.settings.models import BoosterSettings, EnsembleSettings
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
LONGEST_HORIZON_SHARE = 0.6
"""Of the history. Further ahead, the learner answers as for the longest horizon that it has seen."""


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


@dataclass(frozen=True)
class Boosting:
    """One origin's rows to learn from and to predict from. The daily default and each booster are presets of this."""

    signals: Signals
    history: Sequence[Signals]
    builders: Sequence[Builder]
    settings: BoosterSettings
    horizons: Positions
    seed: int = 0
    trend_settings: EnsembleSettings = field(default_factory=EnsembleSettings)
    borrowed: bool = False

    @cached_property
    def trend(self) -> DampedTrend:
        chosen = self.trend_settings
        numbers = chosen.daily_damping, chosen.daily_persistence, chosen.daily_decline, chosen.daily_delay
        return DampedTrend(self.signals, *numbers, follows=chosen.leader)

    @cached_property
    def design(self) -> Design:
        return Design.build(self.signals, self.builders, self.borrowed)

    @cached_property
    def latest_rows(self) -> pd.DataFrame:
        """For each region in turn, every horizon from the last date."""
        return self._rows(*latest_cells(self.signals, self.horizons))

    def outcomes(self, predictions: Array) -> Array:
        """Regions by horizons."""
        scale = scale_of(self.settings.target, self.trend, *latest_cells(self.signals, self.horizons))
        return scale.outcome(predictions).reshape(-1, len(self.horizons))

    def training_matrix(self) -> pd.DataFrame:
        """Features, `label` and `weight`. Rows from `--history` follow the signals' own."""
        own, lent = self.signals.training, (replace(one, cumulative=self.signals.cumulative) for one in self.history)
        sources = [self if own is self.signals else replace(self, signals=own)]
        sources += [replace(self, signals=one.training, borrowed=True) for one in lent]
        weeks = max(sum(history_weeks(one.signals) for one in sources), 1)
        parts = [one._labelled(weeks, self.settings.max_rows / len(sources)) for one in sources]
        rows = pd.concat(parts).reindex(columns=[*self.latest_rows, "label", "weight"])
        return rows.assign(weight=rows["weight"] / rows["weight"].mean())

    def _labelled(self, weeks: float, most: float) -> pd.DataFrame:
        signals, chosen = self.signals, self.settings
        # Labels for a horizon near the history's length all come from its first days.
        horizons = self.horizons[self.horizons <= max(LONGEST_HORIZON_SHARE * weeks, 1) * signals.week]
        by_cell = row_weights(signals, chosen.recency, of_trend=chosen.target == "trend_ratio")
        rows = drawn_rows(signals, horizons, by_cell, most, self.seed)
        regions, dates, steps, outcomes, weights = (rows[name].to_numpy() for name in rows)
        if chosen.regime_weeks:
            to_trend = scale_of("trend_ratio", self.trend, regions, dates, steps)
            errors = to_trend.label(outcomes)
            outcomes = to_trend.outcome(errors - regime_effect(errors, rows, signals.week, chosen.regime_weeks / weeks))
        labels = scale_of(chosen.target, self.trend, regions, dates, steps).label(np.maximum(outcomes, 0))
        return self._rows(regions, dates, steps).assign(label=labels, weight=weights)[np.isfinite(labels)]

    def _rows(self, regions: Positions, dates: Positions, horizons: Positions) -> pd.DataFrame:
        of_trend = self.trend.features(regions, dates) if self.settings.target == "trend_ratio" else {}
        return self.design.rows(regions, dates, horizons).assign(**of_trend)


class Booster(PointModel):
    uses = ("booster", "covariates", "history")
    learner: Any
    """A learner's name, or a scikit-learn regressor."""

    def __init__(self, settings: Settings | None = None, extra_features: Sequence[Builder] = ()) -> None:
        super().__init__(settings)
        self.extra_features = extra_features

    @property
    def builders(self) -> list[Builder]:
        groups = builders_by_group(self.settings.booster)
        return [*(groups[name] for name in self.settings.booster.features), *self.extra_features]

    def boosting(self, panel: Panel, task: Task) -> Boosting:
        signals, chosen = revised_signals(panel, task.target, task.horizon), self.settings.booster
        if signals.cumulative:
            signals = replace(signals, new=batches_spread(signals.new, signals.week))
        horizons = np.arange(task.horizon if chosen.strategy == "direct" else 1) + 1
        return Boosting(signals, panel.borrowed, self.builders, chosen, horizons, self.settings.seed)

    def training_matrix(self, panel: Panel, task: Task) -> pd.DataFrame:
        return self.boosting(panel, task).training_matrix()

    def fit(self, boosting: Boosting) -> Learner | None:
        """None if there is too little to learn from."""
        rows, chosen = boosting.training_matrix(), self.settings.booster
        labels, weights = rows.pop("label").to_numpy(), rows.pop("weight").to_numpy()
        if too_little_to_learn(rows, labels):
            return None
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
            increasing=boosting.design.increasing,
        )
        return fit(self.learner, rows, labels, weights, trees, self.settings.seed)

    def point_forecast(self, panel: Panel, task: Task) -> PointForecast:
        boosting, chosen = self.boosting(panel, task), self.settings.booster
        signals = boosting.signals
        baseline = np.tile(np.nan_to_num(signals.level[:, -1:]), task.horizon)
        if (learner := self.fit(boosting)) is None:
            return PointForecast(baseline, fallbacks=dict.fromkeys(panel.regions, "too little history to learn from"))
        ceiling = ceilings(signals, task.horizon, chosen.target == "total_ratio")
        if chosen.strategy == "direct":
            median = boosting.outcomes(learner(boosting.latest_rows))
        else:
            for most in ceiling.T:  # each step is appended as if observed, and the features are built again
                step = boosting.outcomes(learner(boosting.latest_rows))[:, 0]
                boosting = replace(boosting, signals=boosting.signals.extended(np.clip(step, 0, most)))
            median = signals.outcomes_of(boosting.signals.new[:, -task.horizon :])
        return PointForecast(np.where(np.isfinite(median), median, baseline).clip(0, ceiling))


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
