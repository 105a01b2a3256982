"""The weekly and monthly forecast: the hindcast's trend, and its correction by the trees that were trained ahead."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.constants import golden

from features import Columns, Signals
from features.hindcast import Hindcast, recent_part
from features.windows import Array, Positions, interpolated, interpolation, mean_over_regions
from pipeline.models.ensemble.analogue import Weeks, analogue, states_of
from pipeline.models.ensemble.trend import Trend, feature_frame
from pipeline.models.learners import Trees

LOCAL_STEPS = range(1, 5)
"""What the analogue and the trees fitted here learn, whatever the horizon. Their last correction is then held."""
OWN_ROWS, HISTORY_ROWS, OTHER_TARGET_ROWS = 4000, 4000, 1500


@dataclass(frozen=True)
class PastForecasts:
    """For each of the `LOCAL_STEPS`: a sample of regions and dates, and the pretrained trees' corrections there."""

    hindcast: Hindcast
    cells: list[tuple[Positions, Positions]]
    corrections: list[Array]

    @property
    def weeks(self) -> Weeks:
        parts, errors, pretrained = self.hindcast.parts, [], []
        for step, cells, corrections in zip(LOCAL_STEPS, self.cells, self.corrections, strict=True):
            made, sampled = self.hindcast.ahead(step), np.full(parts.logs.shape, np.nan)
            sampled[cells] = corrections * made.scale[cells]
            pretrained.append(interpolated(mean_over_regions(sampled, parts.weights), ends=True))
            errors.append(mean_over_regions(made.errors * made.scale, parts.weights) - pretrained[-1])
        return Weeks(states_of(self.hindcast, np.vstack(pretrained).mean(axis=0)), np.vstack(errors).T)


class WeeklyTrend(Trend):
    accumulates = False

    @cached_property
    def hindcast(self) -> Hindcast:
        return self._hindcast(self.signals, tuple(self.history))

    def forecasts(self) -> dict[str, Array]:
        now, weights = self.hindcast, self.hindcast.parts.weights[:, -1]
        steps = now.knots[: np.searchsorted(now.knots, max(self.horizon, LOCAL_STEPS[-1])) + 1]
        made = [now.ahead(step) for step in steps]
        parts = {"trend": [one.trend[:, -1] for one in made]}
        parts |= {name: [one.adjustments[name][:, -1] for one in made] for name in made[0].adjustments}
        parts["pretrained"] = [self._latest_correction(step) for step in steps]
        stages = np.cumsum(list(parts.values()), axis=0).swapaxes(1, 2) @ self._to_every_step(steps)
        found = dict(zip(parts, stages, strict=True))
        if self.settings.analogue:
            pretrained = np.average(np.mean(parts["pretrained"][: len(LOCAL_STEPS)], axis=0), weights=weights)
            past, noise = [one.weeks for one in self._training], self.settings.weekly_analogue_noise
            shared = self.smoothness * analogue(states_of(now, pretrained)[-1], past, noise)
            found["analogue"] = stages[-1] + now.parts.loading[:, -1:] * (shared @ self._to_every_step(LOCAL_STEPS))
        return found

    def training_matrix(self) -> pd.DataFrame:
        parts = []
        for number, past in enumerate(self._training):
            for step, (regions, dates), corrections in zip(LOCAL_STEPS, past.cells, past.corrections, strict=True):
                rows = self._rows(past.hindcast, step, regions, dates, borrowed=number > 0)
                left = past.hindcast.ahead(step).errors[regions, dates] - corrections
                parts.append(rows.assign(label=left, weight=row_weights(past.hindcast)[regions, dates]))
        return pd.concat(parts).reindex(columns=[*self.latest_rows, "label", "weight"])

    @cached_property
    def latest_rows(self) -> pd.DataFrame:
        return pd.concat(self._rows(self.hindcast, step, *self._latest_cells) for step in LOCAL_STEPS)

    def correction(self, predictions: Array) -> Array:
        scales = np.hstack([self.hindcast.ahead(step).scale[:, -1:] for step in LOCAL_STEPS])
        return (scales * predictions.reshape(len(LOCAL_STEPS), -1).T) @ self._to_every_step(LOCAL_STEPS)

    @property
    def smoothness(self) -> float:
        """From 0 to 1. In a noisy series, little can be learnt beyond what the pretrained trees know."""
        return float(self.hindcast.smoothness["smoothness"][0, -1] ** 2)

    @property
    def booster_share(self) -> float:
        return self.settings.weekly_booster_share

    @property
    def trees(self) -> Trees:
        count, leaves = self.settings.weekly_trees, self.settings.weekly_leaves
        options = {"feature_share": 0.3, "l2_penalty": 30, "random_splits": True}
        return Trees.correcting(count, leaves, learning_rate=0.1, huber=0.5, **options)

    def _to_every_step(self, steps: Sequence[int] | Positions) -> Array:
        return interpolation(np.array(steps), np.arange(1, self.horizon + 1))

    def _hindcast(self, signals: Signals, history: tuple[Signals, ...] = ()) -> Hindcast:
        chosen = self.settings
        signals = recent_part(signals if chosen.leader else replace(signals, others={}))
        return Hindcast(signals, history, chosen.season, (chosen.weekly_damping, chosen.weekly_regional_damping))

    def _pretrained(self, past: Hindcast, step: int, regions: Positions, dates: Positions) -> Array:
        """As multiples of the hindcast's scale."""
        built = self.built(past.signals, borrowed=past is not self.hindcast)
        if past is not self.hindcast:  # a borrowed series may lack what a user's feature needs
            built = dict.fromkeys(self.built(self.hindcast.signals), np.full(past.parts.logs.shape, np.nan)) | built
        return self.pretrained(median_features(past, step, regions, dates, built))

    @cached_property
    def _latest_cells(self) -> tuple[Positions, Positions]:
        regions, dates = self.hindcast.signals.new.shape
        return np.arange(regions), np.full(regions, dates - 1)

    def _latest_correction(self, step: int) -> Array:
        return self.hindcast.ahead(step).scale[:, -1] * self._pretrained(self.hindcast, step, *self._latest_cells)

    @cached_property
    def _training(self) -> list[PastForecasts]:
        """What may be learnt from: the target's own past, then the borrowed series."""
        training = self.signals.training
        own = self.hindcast if training is self.signals else self._hindcast(training, tuple(self.history))
        sources, wave_size = [(own, OWN_ROWS)], own.parts.growth.cumsum().std()
        for borrowed, rows in ((self.history, HISTORY_ROWS), (self.other_targets, OTHER_TARGET_ROWS)):
            rescaled = (_rescaled(other.training, wave_size) for other in borrowed)
            sources += [(self._hindcast(other), rows // len(borrowed)) for other in rescaled if len(other.new)]
        return [self._past_forecasts(*source) for source in sources]

    def _past_forecasts(self, past: Hindcast, most: int) -> PastForecasts:
        known = (np.isfinite(past.ahead(step).errors) for step in LOCAL_STEPS)
        cells = [_evenly_drawn(usable, most // len(LOCAL_STEPS), at) for at, usable in enumerate(known)]
        return PastForecasts(past, cells, [self._pretrained(past, step, *cells[step - 1]) for step in LOCAL_STEPS])

    def _rows(
        self, past: Hindcast, step: int, regions: Positions, dates: Positions, borrowed: bool = False
    ) -> pd.DataFrame:
        own = past.ahead(step).features(regions, dates, self.settings.features)
        rows = feature_frame(own, self.built(past.signals, borrowed), past.signals, regions, dates)
        return rows.assign(horizon=float(step), borrowed=float(borrowed))


def median_features(past: Hindcast, step: int, regions: Positions, dates: Positions, built: Columns) -> Columns:
    """What the trees that are trained ahead see: the hindcast's features, after any that were `built`."""
    own = past.ahead(step).features(regions, dates) | {"step": np.full(len(regions), step)}
    return {name: values[regions, dates] for name, values in built.items()} | own


def row_weights(past: Hindcast) -> Array:
    """Long runs of zeros teach little."""
    return np.minimum(past.parts.level + 1 / 10, 1)


def _evenly_drawn(usable: np.ndarray, most: int, offset: int) -> tuple[Positions, Positions]:
    """About `most` cells, spread over regions and dates. They are the same whatever the seed and the oldest date."""
    regions, dates = np.nonzero(usable)
    place = (usable.shape[1] - dates) * golden + regions * 2**0.5 + offset / len(LOCAL_STEPS)
    drawn = place % 1 * len(regions) < most
    return regions[drawn], dates[drawn]


def _rescaled(other: Signals, wave_size: float) -> Signals:
    """Another signal as counts of about 100, its waves stretched (at most squared) to the size of the target's."""
    other = other.subset((other.new > 0).mean(axis=1) > 0.5)
    if not len(other.new):
        return other
    values = np.where(other.new > 0, other.new, np.nan)
    relative = values / np.nanmean(values, axis=1, keepdims=True) + 0.05
    stretch = np.clip(wave_size / (np.nanstd(mean_over_regions(np.log(relative))) + 1e-9), 1, 2)
    return replace(other.with_counts(100 * relative**stretch), others={})
