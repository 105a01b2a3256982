"""The weekly trend: shared and regional growth, both damped, and a drift toward the recent mean.

It is bent toward what other targets have just done, and then corrected by what it missed in similar weeks.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from features import Columns, Signals, weekly
from features.weekly import Decomposition
from features.windows import Array, Positions, ewma, mean_over_regions
from pipeline.models.ensemble.analogue import Hindcast, analogue, ridge_slopes
from pipeline.models.ensemble.trend import Trend, feature_frame
from pipeline.models.learners import Trees

LONGEST_WEEKS = 800
LEAD_MEMORIES = (0.3, 0.7)
"""A target's lead is measured against its last week or two, and against its last month."""
LARGEST_LEAD, LEAD_RIDGE = 1.0, 1

TREND_SHARE = 0.7
"""The booster starts from this share of the trend's change, so that with nothing learnt it is the more cautious."""
WEEKS_TO_HALF_SHARE = 50
ROWS, OWN_ROWS_SHARE = 30_000, 0.4
FEATURE_NOISE = {
    "shared_height": 0.3,
    "shared_burden": 0.3,
    "shared_growth": 0.05,
    "shared_growth_before": 0.05,
    "shared_growth_4w": 0.05,
    "from_new_year": 5,
}
"""Added in training to features that all regions share, which would otherwise name the week outright."""


class WeeklyTrend(Trend):
    accumulates = False

    def forecasts(self) -> dict[str, Array]:
        changes = {"trend": self._unled.change[:, -1]}
        if self.settings.leader and self.signals.others:
            changes["leader"] = self._now.change[:, -1]
        if self.settings.analogue:
            changes["analogue"] = self._now.change[:, -1] + analogue(self._now, self._training, self.settings)
        return {name: self._from_last_level(change) for name, change in changes.items()}

    def training_matrix(self) -> pd.DataFrame:
        random = np.random.default_rng(self.seed)
        parts: list[pd.DataFrame] = []
        others = len(self._training) - 1
        shares = [OWN_ROWS_SHARE, *[(1 - OWN_ROWS_SHARE) / others] * others] if others else [1]
        for past, share in zip(self._training, shares, strict=True):
            known = np.flatnonzero(np.isfinite(past.outcome))
            drawn = random.choice(known, min(len(known), int(ROWS * share)), replace=False)
            regions, weeks, steps = np.unravel_index(drawn, past.outcome.shape)
            rows = self._rows(past, regions, weeks, steps, borrowed=bool(parts))
            noisy = {name: random.normal(rows[name], size) for name, size in FEATURE_NOISE.items() if name in rows}
            error = (past.outcome - TREND_SHARE * past.change)[regions, weeks, steps] / past.step_scale[steps]
            parts.append(rows.assign(**noisy, label=error, weight=past.weight[regions, weeks]))
        return pd.concat(parts).reindex(columns=[*self.latest_rows(), "label", "weight"])

    def latest_rows(self) -> pd.DataFrame:
        regions, steps = np.indices((len(self.signals.new), self.horizon)).reshape(2, -1)
        return self._rows(self._now, regions, np.full_like(steps, len(self._now.signals.dates) - 1), steps)

    def correction(self, predictions: Array) -> Array:
        return self._now.step_scale * predictions.reshape(-1, self.horizon)

    def corrected(self, correction: Array) -> Array:
        return self._from_last_level(TREND_SHARE * self._now.change[:, -1] + correction)

    @property
    def booster_share(self) -> float:
        """The booster earns its share with history."""
        weeks = sum(len(past.signals.dates) for past in self._training)
        return self.settings.weekly_booster_share * weeks / (weeks + WEEKS_TO_HALF_SHARE)

    @property
    def trees(self) -> Trees:
        count, leaves = self.settings.weekly_trees, self.settings.weekly_leaves
        return Trees.correcting(count, leaves, learning_rate=0.1, huber=0.15, feature_share=0.5, l2_penalty=10)

    def _from_last_level(self, change: Array) -> Array:
        return np.maximum(self._now.parts.level[:, -1:] + change, 0)

    def _rows(
        self, past: Hindcast, regions: Positions, weeks: Positions, steps: Positions, borrowed: bool = False
    ) -> pd.DataFrame:
        own: Columns = {}
        for group, build in weekly.BUILDERS.items():
            if group in self.settings.features and (self.settings.season or group != "season"):
                own |= build(past.parts)
        own = {name: np.broadcast_to(values, past.parts.logs.shape)[regions, weeks] for name, values in own.items()}
        rows = feature_frame(own, self.built(past.signals, borrowed), past.signals, regions, weeks)
        return rows.assign(horizon=steps + 1.0, borrowed=float(borrowed))

    @cached_property
    def _unled(self) -> Hindcast:
        return self._hindcast(self.signals)

    @cached_property
    def _now(self) -> Hindcast:
        """The target with all its regions and weeks, to forecast from."""
        if self.signals.training is self.signals:
            return self._own_training
        return self._led(self._unled, self._leads(self._unled))

    @cached_property
    def _training(self) -> list[Hindcast]:
        """What may be learnt from: the target's own past, then the borrowed series."""
        own = self._own_training
        rescaled = (_rescaled(other.training, own.parts.curve.std()) for other in self.borrowed)
        return [own, *(self._hindcast(other) for other in rescaled if len(other.new))]

    @cached_property
    def _own_training(self) -> Hindcast:
        past, leads, _ = self._lead_regression
        return self._led(past, leads)

    @cached_property
    def _lead_regression(self) -> tuple[Hindcast, Array, Array]:
        """The training data's hindcast, its leads, and the slopes of its errors on them."""
        training = self.signals.training
        past = self._unled if training is self.signals else self._hindcast(training)
        leads = self._leads(past)
        slopes = ridge_slopes([(leads, past.error, past.weight)], past.step_scale, LEAD_RIDGE)
        # A target that seems to push this one the other way is following it, not leading it.
        leading = slopes.reshape(-1, len(LEAD_MEMORIES), self.horizon).sum(axis=1) > 0
        return past, leads, slopes * np.repeat(leading, len(LEAD_MEMORIES), axis=0)

    def _led(self, own: Hindcast, leads: Array) -> Hindcast:
        return replace(own, change=own.change + leads @ self._lead_regression[2])

    def _leads(self, own: Hindcast) -> Array:
        """Regions by weeks by leads: how far each other target has just moved beyond this one."""
        leads = np.zeros((*own.parts.logs.shape, 0))
        for name in own.signals.others if self.settings.leader else ():
            other = self._decomposed(own.signals.of_other(name))
            both, gap = (own.parts.seen & other.seen).astype(float), other.level - own.parts.level
            for memory in LEAD_MEMORIES:
                usual = ewma(gap * both, memory) / (ewma(both, memory) + 1e-9)
                leads = np.dstack([leads, np.clip(gap - usual, -LARGEST_LEAD, LARGEST_LEAD) * both * other.reliability])
        return leads

    def _decomposed(self, signals: Signals) -> Decomposition:
        return Decomposition.of(signals, self.settings.weekly_regional_damping, self.settings.smoothing)

    def _hindcast(self, signals: Signals) -> Hindcast:
        signals = signals.subset(dates=slice(max(len(signals.dates) - LONGEST_WEEKS, 0), None))
        parts, chosen, steps = self._decomposed(signals), self.settings, np.arange(1, self.horizon + 1)
        pace = ewma(parts.growth, 0.4)[:, None]
        # The faster a rise, the sooner it burns out.
        damping = chosen.weekly_damping / (1 + np.maximum(pace, 0))
        change = (
            pace * np.cumsum(damping**steps, axis=1)
            + parts.slope[..., None] * np.cumsum(chosen.weekly_regional_damping**steps)
            - np.minimum(chosen.weekly_reversion * steps, 1) * (parts.level - ewma(parts.level, 0.9))[..., None]
        )
        return Hindcast(signals, parts, change)


def _rescaled(other: Signals, wave_size: float) -> Signals:
    """Another signal as counts of about 100, its waves stretched (at most squared) to the size of the target's."""
    other = other.subset((other.new > 0).mean(axis=1) > 0.5)
    if not len(other.new):
        return other
    values = np.where(other.new > 0, other.new, np.nan)
    relative = values / np.nanmean(values, axis=1, keepdims=True) + 0.05
    stretch = np.clip(wave_size / (np.nanstd(mean_over_regions(np.log(relative))) + 1e-9), 1, 2)
    return other.with_counts(100 * relative**stretch)
