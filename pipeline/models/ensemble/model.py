"""The default's one skeleton, for every cadence.

signals -> known effects removed -> trend -> trees trained ahead -> trees fitted here -> season -> effects restored
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from features import Builder, Signals
from features.covariates import given_static
from features.holidays import holiday_effects
from features.pooled import with_closest_targets
from features.windows import Array, shift
from pipeline.data.panel import Panel
from pipeline.models.base import PointForecast, PointModel, Task
from pipeline.models.booster import builders_by_group, too_little_to_learn
from pipeline.models.ensemble.daily import DailyTrend
from pipeline.models.ensemble.trend import Trend
from pipeline.models.ensemble.weekly import WeeklyTrend
from pipeline.models.learners import Learner, checked, fit
from pipeline.models.pretrained import Pretrained, digest_of, read_pretrained
from pipeline.settings import Settings, load_settings
from pipeline.settings.models import BoosterSettings
from pipeline.uncertainty.nowcast import revised_signals

FEWEST_ROWS = 200
"""With fewer to learn from, the booster corrects nothing."""
PRIOR_ROWS, PRIOR_SHARE = 0.2, 0.002
"""The ridge penalty on known effects, in rows that show a covariate's whole range: a fixed part, and a share of all."""


@dataclass(frozen=True)
class Explanation:
    """A forecast, and where it came from."""

    forecast: PointForecast
    parts: dict[str, Array]
    """The trend, each corrector and the `rest`, regions by steps. They sum to the log of 1 + the median forecast.

    The rest is what known effects and the floor at zero changed.
    """
    accumulates: bool
    """Whether that is the forecast of new counts summed up to each step, as for daily data, or of the step's own."""
    rows: pd.DataFrame
    """What the booster predicted from, indexed by region and date."""
    learner: Learner | None
    """None if the booster is switched off or had too little to learn from."""
    effect: Callable[[Array], Array]
    """Turns a value for each of `rows`, such as one feature's Shapley values, into its share of `parts["booster"]`."""


class Ensemble(PointModel):
    """The default model.

    `ensemble` changes some of the `[ensemble]` settings. `extra_features` are builders for the booster, and
    `booster` is a scikit-learn regressor to take LightGBM's place.

    >>> Ensemble(ensemble={"weekly_damping": 0.7}, name="calmer").settings.ensemble.weekly_damping
    0.7
    """

    name = "ensemble"
    uses = ("ensemble", "covariates", "history")

    def __init__(
        self,
        settings: Settings | None = None,
        *,
        ensemble: Mapping[str, Any] | None = None,
        extra_features: Sequence[Builder] = (),
        booster: Any = None,
        name: str = "ensemble",
    ) -> None:
        super().__init__(settings)
        changes = {**(ensemble or {}), **({"booster": booster} if isinstance(booster, str) else {})}
        if changes:
            self.settings = load_settings(self.settings, ensemble=self.settings.ensemble.model_dump() | changes)
        self.extra_features = tuple(extra_features)
        self.booster = None if booster is None or isinstance(booster, str) else checked(booster)
        self.name = name

    @property
    def builders(self) -> list[Builder]:
        """The features that the booster gets beside the trend's own."""
        groups = builders_by_group(BoosterSettings()) | {"static": given_static}
        return [*(groups[name] for name in self.settings.ensemble.features if name in groups), *self.extra_features]

    @property
    def pretrained(self) -> Pretrained:
        return read_pretrained(self.settings.ensemble.pretrained)

    def trained_until(self, step: int, levels: tuple[float, ...]) -> pd.Timestamp | None:
        return self.pretrained.trained_until if step > 1 else super().trained_until(step, levels)

    def identity(self) -> str | None:
        own = super().identity()
        return own and own + digest_of(self.settings.ensemble.pretrained)

    def point_forecast(self, panel: Panel, task: Task) -> PointForecast:
        return self.explain(panel, task).forecast

    def training_matrix(self, panel: Panel, task: Task) -> pd.DataFrame:
        """What the booster is fitted on, by region and date: features, the trend's error as `label`, and `weight`."""
        return self._trend(panel, task)[0].training_matrix()

    def explain(self, panel: Panel, task: Task) -> Explanation:
        trend, effects = self._trend(panel, task)
        stages, rows = trend.forecasts(), trend.latest_rows
        share = trend.booster_share
        learner = self._fitted(trend) if share else None
        correction = trend.correction(learner(rows) if learner else np.zeros(len(rows)))
        *_, unboosted = stages.values()
        members = {name: trend.counts(logs) for name, logs in (stages | {"booster": unboosted + correction}).items()}

        stages["booster"] = unboosted + share * correction
        counts, seasonal = trend.settled(stages["booster"])
        parts = dict(zip(stages, np.diff(list(stages.values()), axis=0, prepend=0), strict=True))
        floored = trend.logs(trend.counts(stages["booster"]))
        if seasonal is not None:
            members["season"], parts["season"] = seasonal, trend.logs(counts) - floored
        parts["rest"] = floored - stages["booster"] + trend.logs(counts * effects) - trend.logs(counts)

        medians = {name: trend.signals.outcomes_of(member * effects) for name, member in members.items()}
        return Explanation(
            forecast=PointForecast(trend.signals.outcomes_of(counts * effects), medians, hindcast=trend.hindcast),
            parts=parts,
            accumulates=trend.accumulates,
            rows=rows,
            learner=learner,
            effect=lambda values: share * trend.correction(values),
        )

    def _trend(self, panel: Panel, task: Task) -> tuple[Trend, Array]:
        """The trend of the counts without their known and holiday effects, and those effects at each step ahead."""
        chosen = self.settings.ensemble
        if chosen.revisions:
            signals = revised_signals(panel, task.target, task.horizon)
        else:
            signals = with_closest_targets(panel.signals(task.target, task.horizon))
        effects = known_effects(signals, task.horizon)
        if chosen.season:
            effects *= holiday_effects(signals.labels / effects[:, : len(signals.dates)], signals.step, task.horizon)
        past, ahead = np.split(effects, [len(signals.dates)], axis=1)
        # Daily data has rows enough without the other targets'.
        borrowed = panel.published(signals.others) if chosen.borrowing and signals.step > 1 else []
        trend = (DailyTrend if signals.step == 1 else WeeklyTrend)(
            replace(signals, new=signals.new / past),
            task.horizon,
            chosen,
            self.pretrained.median,
            history=panel.borrowed if chosen.borrowing else [],
            other_targets=[panel.on(name).signals(name) for name in borrowed],
            builders=self.builders,
            seed=self.settings.seed,
        )
        return trend, ahead

    def _fitted(self, trend: Trend) -> Learner | None:
        rows = trend.training_matrix()
        features, labels = rows.drop(columns=["label", "weight"]), rows["label"].to_numpy()
        if len(rows) < FEWEST_ROWS or too_little_to_learn(features, labels):
            return None
        learner = self.settings.ensemble.booster if self.booster is None else self.booster
        return fit(learner, features, labels, rows["weight"].to_numpy(), trend.trees, self.settings.seed)


def known_effects(signals: Signals, horizon: int) -> Array:
    """The immediate effect of covariates known in advance, such as a holiday's dip: a multiplier for each date.

    It is fitted on how a date departs from the same weekday in the weeks on either side, so that a
    covariate which merely drifts along with the epidemic gets no credit for it.
    """
    regions, dates = signals.new.shape
    if not signals.known_ahead:
        return np.ones((regions, dates + horizon))

    def departure(values: Array) -> Array:
        return values - (shift(values, signals.week) + shift(values, -signals.week)) / 2

    raw = np.nan_to_num(np.array(list(signals.known_ahead.values())))
    low, high = (extreme(raw[..., :dates], axis=(1, 2), keepdims=True) for extreme in (np.min, np.max))
    usual = np.median(raw[..., :dates], axis=2, keepdims=True)
    covariates = (np.clip(raw, low, high) - usual) / np.where(high > low, high - low, 1)
    change = departure(np.log1p(signals.labels))
    seen = np.isfinite(change)
    rows = departure(covariates[..., :dates])[:, seen]
    weighted = rows * (signals.level / (signals.level + 10))[seen]
    penalty = (PRIOR_ROWS + PRIOR_SHARE * seen.sum()) * np.eye(len(rows))
    effects = np.linalg.solve(weighted @ rows.T + penalty, weighted @ change[seen])
    return np.exp(np.tensordot(effects, covariates, 1))
