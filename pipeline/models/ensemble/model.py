"""The default's one skeleton, for every cadence.

signals -> known effects removed -> trend -> correctors -> blend -> plateaus held -> season, rule -> effects restored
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
from pipeline.models.ensemble.rules import Alternative, alternatives
from pipeline.models.ensemble.trend import Trend
from pipeline.models.ensemble.weekly import WeeklyTrend
from pipeline.models.learners import Learner, checked, fit
from pipeline.settings import Settings, load_settings
from pipeline.settings.booster import BoosterSettings
from pipeline.uncertainty.nowcast import nowcast_of

FEWEST_ROWS = 200
"""With fewer to learn from, the booster corrects nothing."""
STEADY_WEEKS, STEADY_WITHIN, SMALLEST_PLATEAU = 4, 0.03, 100
"""A plateau is this many weeks within this share of each other, after this many counts in all."""
PRIOR_ROWS, PRIOR_SHARE = 0.2, 0.002
"""The ridge penalty on known effects, in rows that show a covariate's whole range: a fixed part, and a share of all."""


@dataclass(frozen=True)
class Explanation:
    """A forecast, and where it came from."""

    forecast: PointForecast
    parts: dict[str, Array]
    """The trend, each corrector and the `rest`, regions by steps. They sum to the log of 1 + the median forecast.

    The rest is what known effects, plateaus and the floor at zero changed.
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

    def point_forecast(self, panel: Panel, task: Task) -> PointForecast:
        return self.explain(panel, task).forecast

    def sketch(self, panel: Panel, task: Task) -> Array:
        """Without the booster, which takes most of the time and changes the size of the errors little."""
        trend, effects = self._trend(panel, task)
        *_, unboosted = trend.forecasts().values()
        return trend.signals.outcomes_of(_settled(trend, unboosted, alternatives(trend))[-1] * effects)

    def training_matrix(self, panel: Panel, task: Task) -> pd.DataFrame:
        """What the booster is fitted on, by region and date: features, the trend's error as `label`, and `weight`."""
        return self._trend(panel, task)[0].training_matrix()

    def explain(self, panel: Panel, task: Task) -> Explanation:
        trend, effects = self._trend(panel, task)
        forecasts, share, rows = trend.forecasts(), trend.booster_share, trend.latest_rows
        learner = self._fitted(trend) if share else None
        boosted = trend.corrected(trend.correction(learner(rows) if learner else np.zeros(len(rows))))
        *_, unboosted = forecasts.values()
        blend = share * boosted + (1 - share) * unboosted

        members = {name: trend.counts(logs) for name, logs in (forecasts | {"booster": boosted}).items()}
        stages = forecasts | {"booster": blend}
        parts = dict(zip(stages, np.diff(list(stages.values()), axis=0, prepend=0), strict=True))

        others = alternatives(trend)
        members |= {name: other.counts for name, other in others.items() if name == "season"}
        paths = _settled(trend, blend, others)
        parts |= dict(zip(others, np.diff([trend.logs(path) for path in paths], axis=0), strict=True))
        parts["rest"] = trend.logs(paths[-1] * effects) - sum(parts.values())

        def outcomes(counts: Array) -> Array:
            return trend.signals.outcomes_of(counts * effects)

        medians = {name: outcomes(counts) for name, counts in members.items()}
        sketch = outcomes(_settled(trend, unboosted, others)[-1])
        return Explanation(
            forecast=PointForecast(outcomes(paths[-1]), medians, sketch=sketch),
            parts=parts,
            accumulates=trend.accumulates,
            rows=rows,
            learner=learner,
            effect=lambda values: share * trend.correction(values),
        )

    def _inputs(self, panel: Panel, task: Task) -> tuple[Signals, list[Signals]]:
        """The target's signals, and the borrowed series."""
        chosen = self.settings.ensemble
        signals = with_closest_targets(panel.signals(task.target, task.horizon))
        if chosen.revisions:
            others = {name: nowcast_of(panel, name).new for name in signals.others}
            signals = replace(signals, new=nowcast_of(panel, task.target).new, others=others)
        return signals, _borrowed(panel, signals) if chosen.borrowing else []

    def _trend(self, panel: Panel, task: Task) -> tuple[Trend, Array]:
        """The trend of the counts without their known and holiday effects, and those effects at each step ahead."""
        signals, borrowed = self._inputs(panel, task)
        effects = known_effects(signals, task.horizon)
        if self.settings.ensemble.season:
            effects *= holiday_effects(signals.labels / effects[:, : len(signals.dates)], signals.step, task.horizon)
        past, ahead = np.split(effects, [len(signals.dates)], axis=1)
        kind = DailyTrend if signals.step == 1 else WeeklyTrend
        signals = replace(signals, new=signals.new / past)
        return kind(signals, borrowed, task.horizon, self.settings.ensemble, self.builders, self.settings.seed), ahead

    def _fitted(self, trend: Trend) -> Learner | None:
        rows = trend.training_matrix()
        labels, weights = rows.pop("label").to_numpy(), rows.pop("weight").to_numpy()
        if len(rows) < FEWEST_ROWS or too_little_to_learn(rows, labels):
            return None
        learner = self.settings.ensemble.booster if self.booster is None else self.booster
        return fit(learner, rows, labels, weights, trend.trees, self.settings.seed)


def _borrowed(panel: Panel, signals: Signals) -> list[Signals]:
    """More series to learn from: those of `--history`, and for weekly data, which has few rows, the other targets."""
    others = panel.published(signals.others) if signals.step > 1 else []
    return [*panel.borrowed, *(panel.on(name).signals(name) for name in others)]


def _settled(trend: Trend, logs: Array, others: Mapping[str, Alternative]) -> list[Array]:
    """New counts with plateaus held, and then after each of the `others` has been blended in."""
    paths = [with_plateaus_held(trend.counts(logs), trend.signals)]
    for other in others.values():
        paths.append(other.blended_into(paths[-1]))
    return paths


def with_plateaus_held(path: Array, signals: Signals) -> Array:
    """A region that has not moved for a month, or has never had a count, is not following the others."""
    month = signals.new[:, -STEADY_WEEKS * signals.week :]
    if month.shape[1] < STEADY_WEEKS * signals.week:
        return path
    weeks = month.reshape(len(month), STEADY_WEEKS, signals.week)
    sums = weeks.sum(axis=2)
    steady = (np.ptp(sums, axis=1) <= STEADY_WITHIN * sums.mean(axis=1)) & (signals.total[:, -1] >= SMALLEST_PLATEAU)
    steady |= (sums == 0).all(axis=1) & (np.nansum([signals.new, *signals.others.values()], axis=(0, 2)) == 0)
    return np.where(steady[:, None], weeks.mean(axis=1)[:, np.arange(path.shape[1]) % signals.week], path)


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
