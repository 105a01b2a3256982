"""What the default needs from a trend, whatever the data's cadence."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
import pandas as pd

from features import Builder, Columns, Design, Signals
from features.season import Season, seasonal_pattern
from features.windows import Array, Positions, ewma, interpolated, quantile
from pipeline.models.learners import Trees
from pipeline.settings.ensemble import EnsembleSettings

SMALLEST_SWING, UNFAMILIAR_SWINGS = 0.12, 5
"""A region's usual swing is at least the first, in logs. At the second's multiple of it, familiarity is a half."""


@dataclass(frozen=True)
class Record:
    """A trend's forecasts of a week's mean count from some past dates, as logs: regions by dates by steps."""

    signals: Signals
    regions: slice
    dates: Positions
    steps: Positions
    logs: Array

    @cached_property
    def observed(self) -> Array:
        logs = np.where(np.isnan(self.signals.new), np.nan, np.log1p(self.signals.level))[self.regions]
        later = np.pad(logs, [(0, 0), (0, self.steps[-1])], constant_values=np.nan)[:, self.dates[:, None] + self.steps]
        return np.where(np.isnan(logs[:, self.dates, None]), np.nan, later)

    @property
    def weights(self) -> Array:
        """Changes in small counts are mostly noise."""
        counts = self.signals.week * self.signals.level[self.regions, self.dates, None]
        return counts / (counts + 10)


@dataclass
class Trend(ABC):
    """A forecast that needs little or no training, and a record of its past errors for the booster to learn from.

    Forecasts are logs, regions by steps ahead. Whatever is fitted sees only `Signals.training`.
    """

    signals: Signals
    borrowed: list[Signals]
    horizon: int
    settings: EnsembleSettings
    builders: Sequence[Builder]
    """Features of the signals, to go beside the trend's own."""
    seed: int

    accumulates: ClassVar[bool]
    """Whether a forecast is the log of 1 + the counts summed up to a step, or of 1 + that step's alone."""

    @abstractmethod
    def forecasts(self) -> dict[str, Array]:
        """The trend alone, and then after each of its adjustments in turn."""

    @abstractmethod
    def record(self) -> Record:
        """Its past forecasts of the training data."""

    @abstractmethod
    def training_matrix(self) -> pd.DataFrame:
        """Features at past dates, with the error that followed as `label`, and a `weight`."""

    @property
    @abstractmethod
    def latest_rows(self) -> pd.DataFrame:
        """Today's features, for each region and each horizon that the booster learns."""

    @abstractmethod
    def correction(self, predictions: Array) -> Array:
        """What the booster's predictions for `latest_rows` add to the forecast. It is linear in them."""

    @abstractmethod
    def corrected(self, correction: Array) -> Array:
        """The booster's forecast."""

    @property
    @abstractmethod
    def booster_share(self) -> float: ...

    @property
    @abstractmethod
    def trees(self) -> Trees: ...

    @cached_property
    def season(self) -> Season | None:
        return seasonal_pattern(self.signals, self.horizon) if self.settings.season else None

    @cached_property
    def training_season(self) -> Season | None:
        training = self.signals.training
        return self.season if training is self.signals else self.season and seasonal_pattern(training, self.horizon)

    @property
    def weekday(self) -> Array:
        """Each step ahead's usual multiple of its week's mean."""
        return np.ones((len(self.signals.new), self.horizon))

    def logs(self, counts: Array) -> Array:
        return np.log1p(counts.cumsum(axis=1) if self.accumulates else counts)

    def counts(self, logs: Array) -> Array:
        """New counts at each step."""
        counts = np.maximum(np.expm1(logs), 0)
        return np.diff(np.maximum.accumulate(counts, axis=1), axis=1, prepend=0) if self.accumulates else counts

    def built(self, signals: Signals, borrowed: bool = False) -> Columns:
        """The builders' features, regions by dates."""
        return Design.build(signals, self.builders, borrowed).columns


def feature_frame(own: Columns, built: Columns, signals: Signals, regions: Positions, dates: Positions) -> pd.DataFrame:
    """The trend's `own` features at some cells, then the `built` ones there, indexed by region and date."""
    built = {f"{name}_2" if name in (*own, *RESERVED) else name: v[regions, dates] for name, v in built.items()}
    ids = pd.RangeIndex(len(signals.new)) if signals.regions is None else signals.regions
    cells = pd.MultiIndex([ids, signals.dates], [regions, dates], names=["region", "date"])
    return pd.DataFrame(own | built, cells, dtype=float)


RESERVED = ("horizon", "borrowed", "label", "weight")


def familiarity(logs: Array, week: int = 1) -> Array:
    """Near 1, but near 0 at dates when a region is much further from its recent mean than it usually gets.

    What was learnt from a series' ordinary swings says nothing about an outbreak far beyond them.
    """
    filled = np.nan_to_num(interpolated(logs, ends=True))
    swing = np.abs(filled - ewma(filled, 0.9 ** (1 / week)))
    usual = np.fmax(quantile(np.where(np.isnan(logs), np.nan, swing), 0.8), SMALLEST_SWING)[:, None]
    return 1 / (1 + (swing / usual / UNFAMILIAR_SWINGS) ** 8)


def interpolation(knots: Positions, horizon: int) -> Array:
    """Knots by steps: the weights that carry values at the knots to every step, held flat past the ends."""
    return np.array([np.interp(np.arange(1, horizon + 1), knots, knot) for knot in np.eye(len(knots))])
