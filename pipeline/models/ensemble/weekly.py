"""The weekly trend: shared and regional growth, both damped, and a drift toward the recent mean.

Two regressions and the analogue correct it in turn. Monthly data takes the same path, with months for weeks.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial

import numpy as np
import pandas as pd

from features import Columns, Signals, weekly
from features.season import YEAR, Season
from features.weekly import Decomposition
from features.windows import Array, Positions, ewma, mean_over_regions
from pipeline.models.ensemble.analogue import analogue
from pipeline.models.ensemble.regressions import (
    Corrector,
    Hindcast,
    autoregression_share,
    fit_autoregression,
    fit_leader,
)
from pipeline.models.ensemble.trend import Record, Trend, feature_frame, interpolation
from pipeline.models.learners import Trees

LONGEST_WEEKS, MOST_CELLS = 800, 400_000
"""How much history the correctors get: less where there are thousands of regions, but two years at least."""
KNOTS = np.array([1, 2, 3, 4, 5, 6, 8, 10, 13, 17, 21, 26])
"""The steps that are forecast. Those between are interpolated, and those beyond are left to the season."""

FIRST_RECORDED, RECORD_WEEKS = 4, 156
"""The record leaves out the first weeks, in which the filter has yet to settle."""
SEASONAL_YEARS = 4
"""With fewer, the seasonal pattern would tell the booster which year a row is from, and little else."""
TREND_SHARE = 0.7
"""The booster starts from this share of the trend's change, so that with nothing learnt it is the more cautious."""
WEEKS_TO_HALF_SHARE = 50
ROWS, OWN_ROWS_SHARE = 12_000, 0.4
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
        changes = {name: stage.change[:, -1] for name, stage in self._stages[0].items()}
        if self.settings.analogue:
            changes["analogue"] = self._now.change[:, -1] + analogue(self._now, self._training, self.settings)
        return {name: self._from_last_level(change) for name, change in changes.items()}

    def record(self) -> Record:
        past, signals = self._stages[1], self.signals.training
        weeks = np.arange(len(past.parts.dates))[FIRST_RECORDED:][-RECORD_WEEKS:]
        logs = past.parts.level[:, weeks, None] + past.change[:, weeks]
        return Record(signals, slice(None), weeks + len(signals.dates) - len(past.parts.dates), past.steps, logs)

    def training_matrix(self) -> pd.DataFrame:
        random, others = np.random.default_rng(self.seed), len(self._training) - 1
        shares = [OWN_ROWS_SHARE, *[(1 - OWN_ROWS_SHARE) / others] * others] if others else [1]
        parts = []
        for number, (past, share) in enumerate(zip(self._training, shares, strict=True)):
            known = np.flatnonzero(np.isfinite(past.outcome))
            drawn = random.choice(known, min(len(known), int(ROWS * share)), replace=False)
            cells = regions, weeks, steps = np.unravel_index(drawn, past.outcome.shape)
            rows = self._rows(past, regions, weeks, steps, borrowed=number > 0)
            noisy = {name: random.normal(rows[name], size) for name, size in FEATURE_NOISE.items() if name in rows}
            start = (TREND_SHARE if number else self._trend_share) * past.change[cells]
            error = (past.outcome[cells] - start) / past.step_scale[steps]
            parts.append(rows.assign(**noisy, label=error, weight=past.weight[regions, weeks]))
        return pd.concat(parts).reindex(columns=[*self.latest_rows, "label", "weight"])

    @cached_property
    def latest_rows(self) -> pd.DataFrame:
        regions, steps = np.indices((len(self.signals.new), len(self._steps))).reshape(2, -1)
        return self._rows(self._now, regions, np.full_like(steps, len(self._now.signals.dates) - 1), steps)

    def correction(self, predictions: Array) -> Array:
        return self._at_every_step(self._now.step_scale * predictions.reshape(-1, len(self._steps)))

    def corrected(self, correction: Array) -> Array:
        return self._from_last_level(self._trend_share * self._now.change[:, -1], correction)

    @property
    def booster_share(self) -> float:
        """The booster earns its share with history."""
        weeks = sum(len(past.signals.dates) for past in self._training)
        return self.settings.weekly_booster_share * weeks / (weeks + WEEKS_TO_HALF_SHARE)

    @property
    def trees(self) -> Trees:
        count, leaves = self.settings.weekly_trees, self.settings.weekly_leaves
        return Trees.correcting(count, leaves, learning_rate=0.2, huber=0.15, feature_share=0.5, l2_penalty=10)

    @cached_property
    def _steps(self) -> Positions:
        return np.unique(np.minimum(KNOTS, self.horizon))

    def _at_every_step(self, values: Array) -> Array:
        return values @ interpolation(self._steps, self.horizon)

    def _from_last_level(self, change: Array, correction: Array | float = 0) -> Array:
        return np.maximum(self._now.parts.level[:, -1:] + self._at_every_step(change) + correction, 0)

    @cached_property
    def _plain(self) -> tuple[Hindcast, Hindcast]:
        """The uncorrected trend of the target, and of its training data."""
        now, training = self._hindcast(self.signals, self.season), self.signals.training
        if training is self.signals:
            return now, now
        return now, self._hindcast(training, self.training_season)

    @cached_property
    def _autoregression_share(self) -> float:
        return autoregression_share(self._plain[1]) if self.settings.autoregression else 0

    @property
    def _trend_share(self) -> float:
        """A change that the autoregression has fitted needs no more caution."""
        return TREND_SHARE + (1 - TREND_SHARE) * self._autoregression_share

    @cached_property
    def _stages(self) -> tuple[dict[str, Hindcast], Hindcast]:
        """The target before and after each regression, and its training data after the last."""
        fits: dict[str, Callable[[Hindcast], Corrector]] = {}
        if self.settings.leader and self.signals.others:
            fits["leader"] = partial(fit_leader, hindcast=self._hindcast)
        if self._autoregression_share:
            fits["autoregression"] = partial(fit_autoregression, share=self._autoregression_share)
        now, training = self._plain
        stages = {"trend": now}
        for name, fit in fits.items():
            correct, unsplit = fit(training), training is now
            now = stages[name] = replace(now, change=now.change + correct(now))
            training = now if unsplit else replace(training, change=training.change + correct(training))
        return stages, training

    @property
    def _now(self) -> Hindcast:
        return list(self._stages[0].values())[-1]

    @cached_property
    def _training(self) -> list[Hindcast]:
        """What may be learnt from: the target's own past, then the borrowed series."""
        own = self._stages[1]
        rescaled = (_rescaled(other.training, own.parts.curve.std()) for other in self.borrowed)
        return [own, *(self._hindcast(other) for other in rescaled if len(other.new))]

    def _hindcast(self, signals: Signals, season: Season | None = None) -> Hindcast:
        weeks = int(np.clip(MOST_CELLS // len(signals.new), 105, LONGEST_WEEKS))
        kept = slice(max(len(signals.dates) - weeks, 0), None)
        signals = signals.subset(dates=kept)
        chosen, steps = self.settings, self._steps
        parts = Decomposition.of(signals, chosen.weekly_regional_damping, chosen.smoothing)

        def summed_powers(damping: Array | float) -> Array:
            return np.cumsum(damping ** np.arange(1, steps[-1] + 1), axis=-1)[..., steps - 1]

        pace = ewma(parts.growth, 0.4)[:, None]
        change = (
            # The faster a rise, the sooner it burns out.
            parts.loading[..., None] * pace * summed_powers(chosen.weekly_damping / (1 + np.maximum(pace, 0) / 2))
            + parts.slope[..., None] * summed_powers(chosen.weekly_regional_damping)
            - np.minimum(chosen.weekly_reversion * steps, 1) * (parts.level - ewma(parts.level, 0.9))[..., None]
        )
        return Hindcast(signals, parts, steps, change, season.centre[:, kept] if season else None)

    def _rows(
        self, past: Hindcast, regions: Positions, weeks: Positions, steps: Positions, borrowed: bool = False
    ) -> pd.DataFrame:
        groups = set(self.settings.features) - (set() if self.settings.season else {"season"})
        own: Columns = {}
        for group, build in weekly.BUILDERS.items():
            own |= build(past.parts) if group in groups else {}
        own = {name: np.broadcast_to(values, past.parts.logs.shape)[regions, weeks] for name, values in own.items()}
        years = len(self._training[0].parts.dates) * self.signals.step / YEAR
        if "season" in groups and past.usual is not None and years >= SEASONAL_YEARS:
            own["anomaly"] = past.parts.level[regions, weeks] - past.usual[regions, weeks]
            own["seasonal_change"] = weekly.seasonal_change(past.parts, past.usual, past.steps)[regions, weeks, steps]
        rows = feature_frame(own, self.built(past.signals, borrowed), past.signals, regions, weeks)
        return rows.assign(horizon=past.steps[steps].astype(float), borrowed=float(borrowed))


def _rescaled(other: Signals, wave_size: float) -> Signals:
    """Another signal as counts of about 100, its waves stretched (at most squared) to the size of the target's."""
    other = other.subset((other.new > 0).mean(axis=1) > 0.5)
    if not len(other.new):
        return other
    values = np.where(other.new > 0, other.new, np.nan)
    relative = values / np.nanmean(values, axis=1, keepdims=True) + 0.05
    stretch = np.clip(wave_size / (np.nanstd(mean_over_regions(np.log(relative))) + 1e-9), 1, 2)
    return other.with_counts(100 * relative**stretch)
