"""The weekly and monthly forecast: the hindcast's trend, and its correction by the trees that were trained ahead."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np
import pandas as pd

from features import Columns, Signals
from features.hindcast import Hindcast, recent_part
from features.signals import stacked
from features.windows import Array, Positions, interpolated, interpolation, mean_over_regions
from pipeline.models.ensemble.analogue import Weeks, analogue, ridge, states_of
from pipeline.models.ensemble.trend import Trend, feature_frame
from pipeline.models.learners import Trees

LOCAL_STEPS = range(1, 5)
"""What the analogue and the trees fitted here learn, whatever the horizon. Their last correction is then held."""
OWN_ROWS, HISTORY_ROWS, OTHER_TARGET_ROWS = 2400, 1400, 500
BORROWED_REGIONS = 8
"""The smoothest few show a borrowed series' waves better than all do."""

Cells = tuple[Positions, Positions]
"""Regions, and a date for each."""


@dataclass(frozen=True)
class PastForecasts:
    """For each of the `LOCAL_STEPS`: a sample of regions and dates, and the network's inputs and corrections there."""

    hindcast: Hindcast
    cells: list[Cells]
    inputs: list[Array]
    corrections: list[Array]

    @property
    def errors(self) -> Array:
        """What is left after the corrections, at each of the cells in turn."""
        made = [self.hindcast.ahead(step).errors[at] for step, at in zip(LOCAL_STEPS, self.cells, strict=True)]
        return np.concatenate(made) - np.concatenate(self.corrections)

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
        return self._hindcast(self.signals)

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
            shared = self.smoothness**2 * analogue(states_of(now, pretrained)[-1], past, noise)
            found["analogue"] = stages[-1] + now.parts.loading[:, -1:] * (shared @ self._to_every_step(LOCAL_STEPS))
            found["analogue"] += self.correction(self._ridge())
        return found

    def _ridge(self) -> Array:
        """The error to expect in each of `latest_rows`, as a linear function of what the network sees and says."""
        network, past = self.pretrained.network, self._training
        now = network.inputs(stacked([self._features(self.hindcast, step, self._latest_cells) for step in LOCAL_STEPS]))
        rows = np.vstack(
            [np.column_stack(both) for one in past for both in zip(one.inputs, one.corrections, strict=True)]
        )
        weights = np.concatenate([one.hindcast.parts.weights[*np.hstack(one.cells)] for one in past])
        errors = np.concatenate([one.errors for one in past])
        return ridge(np.hstack([now, network.outputs(now)]), rows, errors, np.sqrt(weights))

    def training_matrix(self) -> pd.DataFrame:
        parts = []
        for number, past in enumerate(self._training):
            weight = row_weights(past.hindcast)[*np.hstack(past.cells)]
            parts.append(self._rows(past.hindcast, past.cells, number > 0, label=past.errors, weight=weight))
        return pd.concat(parts).reindex(columns=[*self.latest_rows, "label", "weight"])

    @cached_property
    def latest_rows(self) -> pd.DataFrame:
        return self._rows(self.hindcast, [self._latest_cells] * len(LOCAL_STEPS))

    def correction(self, predictions: Array) -> Array:
        scales = np.hstack([self.hindcast.ahead(step).scale[:, -1:] for step in LOCAL_STEPS])
        return (scales * predictions.reshape(len(LOCAL_STEPS), -1).T) @ self._to_every_step(LOCAL_STEPS)

    @property
    def smoothness(self) -> float:
        """From 0 to 1. In a noisy series, little can be learnt beyond what the pretrained trees know."""
        return float(self.hindcast.smoothness["smoothness"][0, -1] ** 2)

    @property
    def booster_share(self) -> float:
        return self.settings.weekly_booster_share * (1 + self.smoothness) / 2

    @property
    def trees(self) -> Trees:
        count, leaves = self.settings.weekly_trees, self.settings.weekly_leaves
        # With nothing drawn at random, the seed leaves the median as it is.
        options = {"feature_share": 1, "l2_penalty": 30, "bins": 15, "binned_rows": 500}
        return Trees.correcting(count, leaves, learning_rate=0.1, huber=0.5, **options)

    def _to_every_step(self, steps: Sequence[int] | Positions) -> Array:
        return interpolation(np.array(steps), np.arange(1, self.horizon + 1))

    @property
    def _options(self) -> tuple[bool, tuple[float, float]]:
        return self.settings.season, (self.settings.weekly_damping, self.settings.weekly_regional_damping)

    def _hindcast(self, signals: Signals) -> Hindcast:
        signals = recent_part(signals if self.settings.leader else replace(signals, others={}))
        return Hindcast(signals, tuple(self.history), *self._options)

    def _features(self, past: Hindcast, step: int, cells: Cells) -> Columns:
        built = self.built(past.signals, borrowed=past is not self.hindcast)
        if past is not self.hindcast:  # a borrowed series may lack what a user's feature needs
            built = dict.fromkeys(self.built(self.hindcast.signals), np.full(past.parts.logs.shape, np.nan)) | built
        return median_features(past, step, *cells, built)

    @cached_property
    def _latest_cells(self) -> Cells:
        regions, dates = self.hindcast.signals.new.shape
        return np.arange(regions), np.full(regions, dates - 1)

    def _latest_correction(self, step: int) -> Array:
        features = self._features(self.hindcast, step, self._latest_cells)
        return self.hindcast.ahead(step).scale[:, -1] * self.pretrained(features)

    @cached_property
    def _training(self) -> list[PastForecasts]:
        """What may be learnt from: the target's own past, then the borrowed series."""
        training = self.signals.training
        own = self.hindcast if training is self.signals else self._hindcast(training)
        sources = [(own, OWN_ROWS)]
        wave_size = own.parts.growth.cumsum().std()
        for borrowed, rows in ((self.history, HISTORY_ROWS), (self.other_targets, OTHER_TARGET_ROWS)):
            for waves in filter(None, (other.training.once(_smoothest_waves) for other in borrowed)):
                # Rounded, so that a replay's rounds can share one hindcast.
                stretch = round(np.clip(wave_size / (np.nanstd(mean_over_regions(np.log(waves.new))) + 1e-9), 1, 2), 1)
                sources.append((_stretched_hindcast(waves, stretch, *self._options), rows // len(borrowed)))
        return [self._past_forecasts(*source) for source in sources]

    def _past_forecasts(self, past: Hindcast, most: int) -> PastForecasts:
        known = (np.isfinite(past.ahead(step).errors) for step in LOCAL_STEPS)
        cells = [_evenly_drawn(usable, most // len(LOCAL_STEPS), at) for at, usable in enumerate(known)]
        # The trees would be slow on so many rows, and the network alone is nearly as good.
        network = self.pretrained.network
        inputs = [network.inputs(self._features(past, step, cells[step - 1])) for step in LOCAL_STEPS]
        return PastForecasts(past, cells, inputs, [network.outputs(rows)[:, 0] for rows in inputs])

    def _rows(self, past: Hindcast, cells: list[Cells], borrowed: bool = False, **outcome: Array) -> pd.DataFrame:
        """For each of the `LOCAL_STEPS` in turn, at its cells."""
        by_step = zip(LOCAL_STEPS, cells, strict=True)
        own = stacked([past.ahead(step).features(*at, self.settings.features) for step, at in by_step])
        horizon = np.repeat(LOCAL_STEPS, [len(regions) for regions, _ in cells])
        last = {"horizon": horizon, "borrowed": np.full(len(horizon), borrowed), **outcome}
        return feature_frame(own, self.built(past.signals, borrowed), last, past.signals, *np.hstack(cells))


def median_features(past: Hindcast, step: int, regions: Positions, dates: Positions, built: Columns) -> Columns:
    """What the trees that are trained ahead see: the hindcast's features, after any that were `built`."""
    own = past.ahead(step).features(regions, dates) | {"log_step": np.full(len(regions), np.log(step))}
    return {name: values[regions, dates] for name, values in built.items()} | own


def row_weights(past: Hindcast) -> Array:
    """Long runs of zeros teach little."""
    return np.minimum(past.parts.level + 1 / 10, 1)


def _evenly_drawn(usable: np.ndarray, most: int, offset: int) -> Cells:
    """About `most` cells, spread over regions and dates. They are the same whatever the seed and the oldest date."""
    regions, dates = np.nonzero(usable)
    place = (usable.shape[1] - dates) * (1 + 5**0.5) / 2 + regions * 2**0.5 + offset / len(LOCAL_STEPS)
    drawn = place % 1 * len(regions) < most
    return regions[drawn], dates[drawn]


def _smoothest_waves(other: Signals) -> Signals | None:
    """A borrowed series' smoothest regions, as multiples of their means."""
    other = other.subset((other.new > 0).mean(axis=1) > 0.5)
    if not len(other.new):
        return None
    other = other.subset(np.argsort(_roughness(other.new), kind="stable").argsort() < BORROWED_REGIONS)
    values = np.where(other.new > 0, other.new, np.nan)
    return replace(other.with_counts(values / np.nanmean(values, axis=1, keepdims=True) + 0.05), others={})


@lru_cache(4)
def _stretched_hindcast(waves: Signals, power: float, seasonal: bool, damping: tuple[float, float]) -> Hindcast:
    """Of counts of about 100, whose waves the `power` brings to the size of the target's."""
    return Hindcast(recent_part(waves.with_counts(100 * waves.new**power)), (), seasonal, damping)


def _roughness(counts: Array) -> Array:
    """For each region, the mean size of its logs' second differences, over how many of those it has."""
    bends = np.abs(np.diff(np.log(np.where(counts > 0, counts, np.nan)), 2))
    return (np.nansum(bends, axis=1) + 1) / (np.isfinite(bends).sum(axis=1) + 1) ** 2
