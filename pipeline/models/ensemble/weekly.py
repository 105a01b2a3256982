"""The weekly and monthly forecast: the hindcast's trend, and its correction by the trees that were trained ahead."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np
import pandas as pd

from features import Columns, Design, Signals
from features.hindcast import Hindcast, recent_part
from features.matrix import RESERVED
from features.signals import stacked
from features.windows import Array, Positions, interpolated, interpolation, mean_over_regions
from pipeline.models.ensemble.analogue import Weeks, analogue, ridge, states_of
from pipeline.models.ensemble.trend import Trend
from pipeline.models.learners import Trees
from pipeline.models.network import Network

LOCAL_STEPS = range(1, 5)
"""What the analogue and the trees fitted here learn, whatever the horizon. Their last correction is then held."""
OWN_ROWS, HISTORY_ROWS, OTHER_TARGET_ROWS = 2400, 1400, 500
FIRST_WEEKS = 10
"""Errors in a series' first weeks hang on where it happens to begin, and count for less."""
NEVER_WEEKS = 1_000_000
BORROWED_REGIONS = 8
"""The smoothest few show a borrowed series' waves better than all do."""

Cells = tuple[Positions, Positions]
"""Regions, and a date for each."""


@dataclass(frozen=True)
class Rows:
    """A hindcast's features at some cells, for each of the `LOCAL_STEPS` in turn, and what the network makes of them.

    The pretrained trees would be slow on so many rows, and the network alone is nearly as good.
    """

    hindcast: Hindcast
    cells: list[Cells]
    built: Columns
    network: Network

    @classmethod
    def sampled(cls, past: Hindcast, most: int, network: Network) -> "Rows":
        known = enumerate(np.isfinite(past.ahead(step).errors) for step in LOCAL_STEPS)
        return cls(past, [_evenly_drawn(usable, most // len(LOCAL_STEPS), at) for at, usable in known], {}, network)

    @cached_property
    def columns(self) -> Columns:
        by_step = zip(LOCAL_STEPS, self.cells, strict=True)
        return stacked([median_features(self.hindcast, step, *at, self.built) for step, at in by_step])

    @cached_property
    def inputs(self) -> Array:
        """The network's, with its correction last."""
        inputs = self.network.inputs(self.columns)
        return np.hstack([inputs, self.network.outputs(inputs)], dtype=np.float32)

    @cached_property
    def errors(self) -> Array:
        """What is left after that correction."""
        made = [self.hindcast.ahead(step).errors[at] for step, at in zip(LOCAL_STEPS, self.cells, strict=True)]
        return (np.concatenate(made) - self.inputs[:, -1]) * np.tanh(np.hstack(self.cells)[1] / FIRST_WEEKS)

    @property
    def steps(self) -> Positions:
        return np.repeat(LOCAL_STEPS, [len(regions) for regions, _ in self.cells])

    @cached_property
    def weeks(self) -> Weeks:
        parts, errors, pretrained = self.hindcast.parts, [], []
        for step, cells in zip(LOCAL_STEPS, self.cells, strict=True):
            made, sampled = self.hindcast.ahead(step), np.full(parts.logs.shape, np.nan)
            sampled[cells] = self.inputs[self.steps == step, -1] * made.scale[cells]
            pretrained.append(interpolated(mean_over_regions(sampled, parts.weights), ends=True))
            errors.append(mean_over_regions(made.errors * made.scale, parts.weights) - pretrained[-1])
        shared = np.vstack(errors) * np.tanh(np.arange(parts.logs.shape[1]) / FIRST_WEEKS)
        return Weeks(states_of(self.hindcast, np.vstack(pretrained).mean(axis=0)), shared.T)

    def frame(self, groups: Collection[str], borrowed: bool = False, **outcome: Array) -> pd.DataFrame:
        """For the trees fitted here."""
        own = {name: self.columns[name] for name in self.hindcast.ahead(1).names(groups)}
        last = {"horizon": self.steps, "borrowed": np.full(len(self.steps), borrowed), **outcome}
        cells, taken = np.hstack(self.cells), {*own, *RESERVED, "borrowed"}
        built = {f"{name}_2" if name in taken else name: values[*cells] for name, values in self.built.items()}
        columns = own | built | last
        return pd.DataFrame(np.array([*columns.values()], float).T, self.hindcast.signals.index(*cells), [*columns])


class WeeklyTrend(Trend):
    accumulates = False

    def forecasts(self) -> dict[str, Array]:
        found = dict(self._stages)
        if self.settings.analogue:
            now, past = self.hindcast, self._training
            pretrained = self._parts["pretrained"][:, : len(LOCAL_STEPS)].mean(axis=1)
            state = states_of(now, np.average(pretrained, weights=now.parts.weights[:, -1]))[-1]
            shared = analogue(state, [one.weeks for one in past], self.settings.weekly_analogue_noise)
            shared = now.parts.loading[:, -1:] * shared @ self._to_every_step(LOCAL_STEPS)
            weights = np.sqrt(np.concatenate([one.hindcast.parts.weights[*np.hstack(one.cells)] for one in past]))
            slopes = ridge(np.vstack([one.inputs for one in past]), np.hstack([one.errors for one in past]), weights)
            own = self.correction(self._latest.inputs @ slopes)
            found["analogue"] = found["pretrained"] + self.smoothness**2 * (shared + own)
        return found

    def seasonal(self, logs: Array) -> Array:
        """The regression and the pretrained trees correct the season as well as the trend."""
        return self.counts(logs + self._stages["pretrained"] - self._stages["trend"])

    def training_matrix(self) -> pd.DataFrame:
        parts = []
        for number, past in enumerate(self._training):
            weight = row_weights(past.hindcast)[*np.hstack(past.cells)]
            parts.append(past.frame(self.settings.features, number > 0, label=past.errors, weight=weight))
        return pd.concat(parts)

    @cached_property
    def latest_rows(self) -> pd.DataFrame:
        return self._latest.frame(self.settings.features)

    def correction(self, predictions: Array) -> Array:
        scales = np.hstack([self.hindcast.ahead(step).scale[:, -1:] for step in LOCAL_STEPS])
        scales = scales / self.hindcast.out_of_range[:, -1:]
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
        return Trees.correcting(count, leaves, learning_rate=0.2, huber=0.5, **options)

    def _to_every_step(self, steps: Sequence[int] | Positions) -> Array:
        return interpolation(np.array(steps), np.arange(1, self.horizon + 1))

    @cached_property
    def _knots(self) -> Positions:
        knots = self.hindcast.knots
        return knots[: np.searchsorted(knots, max(self.horizon, LOCAL_STEPS[-1])) + 1]

    @cached_property
    def _parts(self) -> dict[str, Array]:
        """Regions by knots."""
        now, latest = self.hindcast, self._latest
        made, further = [now.ahead(step) for step in self._knots], self._knots[len(LOCAL_STEPS) :]
        parts = {"trend": [now.trend(step)[:, -1] for step in self._knots]}
        parts |= {name: [one.adjustments[name][:, -1] for one in made] for name in made[0].adjustments}
        rows = [latest.columns, *(median_features(now, step, *latest.cells[0], latest.built) for step in further)]
        corrections = self.pretrained(stacked(rows)).reshape(len(made), -1)
        # The trees have seen other series' outbreaks, and keep half their say.
        corrections *= (1 + 1 / now.out_of_range[:, -1]) / 2
        parts["pretrained"] = [one.scale[:, -1] * own for one, own in zip(made, corrections, strict=True)]
        return {name: np.column_stack(values) for name, values in parts.items()}

    @cached_property
    def _stages(self) -> dict[str, Array]:
        stages = np.cumsum(list(self._parts.values()), axis=0) @ self._to_every_step(self._knots)
        return dict(zip(self._parts, stages, strict=True))

    @cached_property
    def _latest(self) -> Rows:
        regions, dates = (signals := self.hindcast.signals).new.shape
        cells = [(np.arange(regions), np.full(regions, dates - 1))] * len(LOCAL_STEPS)
        return Rows(self.hindcast, cells, Design.build(signals, self.builders).columns, self.pretrained.network)

    @cached_property
    def _training(self) -> list[Rows]:
        """What may be learnt from: the target's own past, then the borrowed series."""
        training = self.signals.training
        own = self.hindcast if training is self.signals else self.hindcast_of(training, self.history)
        network = self.pretrained.network
        found = [Rows.sampled(own, OWN_ROWS, network)]
        wave_size = own.parts.growth.cumsum().std()
        for borrowed, rows in ((self.history, HISTORY_ROWS), (self.other_targets, OTHER_TARGET_ROWS)):
            for waves in filter(None, (other.training.once(_smoothest_waves) for other in borrowed)):
                # Rounded, so that a replay's rounds can share the rows.
                power = round(np.clip(wave_size / (np.nanstd(mean_over_regions(np.log(waves.new))) + 1e-9), 1, 2), 1)
                found.append(_borrowed_rows(waves, power, own.seasonal, own.damping, rows // len(borrowed), network))
        return list(map(self._with_built, found))

    def _with_built(self, rows: Rows) -> Rows:
        built, past = self._latest.built, rows.hindcast
        if not built:
            return rows
        if past is not self.hindcast:  # a borrowed series may lack what a user's feature needs
            lent = Design.build(past.signals, self.builders, borrowed=True).columns
            built = {name: lent.get(name, np.full(past.parts.logs.shape, np.nan)) for name in built}
        return replace(rows, built=built)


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


@lru_cache(8)
def _borrowed_rows(
    waves: Signals, power: float, seasonal: bool, damping: tuple[float, float], most: int, network: Network
) -> Rows:
    """Of counts of about 100, whose waves the `power` brings to the size of the target's.

    Its trend never settles on the season, as its errors are to show what a trend misses in one that it has not seen.
    """
    stretched = recent_part(waves.with_counts(100 * waves.new**power))
    return Rows.sampled(Hindcast(stretched, (), seasonal, damping, NEVER_WEEKS), most, network)


def _roughness(counts: Array) -> Array:
    """For each region, the mean size of its logs' second differences, over how many of those it has."""
    bends = np.abs(np.diff(np.log(np.where(counts > 0, counts, np.nan)), 2))
    return (np.nansum(bends, axis=1) + 1) / (np.isfinite(bends).sum(axis=1) + 1) ** 2
