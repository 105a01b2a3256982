"""What the default needs from a trend, whatever the data's cadence."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np
import pandas as pd

from features import Builder, Signals
from features.hindcast import Hindcast, recent_part
from features.windows import Array, interpolation
from pipeline.models.learners import Trees
from pipeline.models.pretrained import Correction
from pipeline.settings.models import EnsembleSettings


@dataclass
class Trend(ABC):
    """A forecast that needs little or no training, and a record of its past errors for the booster to learn from.

    Forecasts are logs, regions by steps ahead. Whatever is fitted sees only `Signals.training`.
    """

    signals: Signals
    horizon: int
    settings: EnsembleSettings
    pretrained: Correction
    history: Sequence[Signals] = ()
    other_targets: Sequence[Signals] = ()
    builders: Sequence[Builder] = ()
    """Features of the signals, to go beside the trend's own."""
    seed: int = 0

    accumulates: ClassVar[bool]
    """Whether a forecast is the log of 1 + the counts summed up to a step, or of 1 + that step's alone."""

    @cached_property
    def hindcast(self) -> Hindcast:
        """Weekly or monthly forecasts from every past date."""
        return self.hindcast_of(self.signals, self.history if self.signals.step > 1 else ())

    def hindcast_of(self, signals: Signals, history: Sequence[Signals] = ()) -> Hindcast:
        chosen = self.settings
        signals = recent_part(signals if chosen.leader else replace(signals, others={}))
        damping = chosen.weekly_damping, chosen.weekly_regional_damping
        return Hindcast(signals, tuple(history), chosen.season, damping, chosen.settling_weeks)

    @abstractmethod
    def forecasts(self) -> dict[str, Array]:
        """The trend alone, and then after each of its adjustments in turn."""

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

    @property
    @abstractmethod
    def booster_share(self) -> float: ...

    @property
    @abstractmethod
    def trees(self) -> Trees: ...

    @abstractmethod
    def seasonal(self, logs: Array) -> Array:
        """New counts at each step, from the season's log count a week or month."""

    def settled(self, logs: Array) -> tuple[Array, Array | None]:
        """New counts that give way to the season far ahead, and the season's own forecast, if there is one."""
        counts, season, week = self.counts(logs), self.hindcast.season, self.signals.week
        if not season.years.any():
            return counts, None
        # A week's count stands for its middle day.
        steps = (np.arange(1, self.horizon + 1) + week // 2) / week
        whole = np.arange(1, int(np.ceil(steps[-1])) + 1)
        latest = np.concatenate([season.ahead(step, slice(-1, None)) for step in whole.tolist()], axis=-1)
        usual, weight = latest @ interpolation(whole, steps)
        usual = self.seasonal(usual)
        return np.expm1(weight * np.log1p(usual) + (1 - weight) * np.log1p(counts)), usual

    def logs(self, counts: Array) -> Array:
        return np.log1p(counts.cumsum(axis=1) if self.accumulates else counts)

    def counts(self, logs: Array) -> Array:
        """New counts at each step."""
        counts = np.maximum(np.expm1(logs), 0)
        return np.diff(np.maximum.accumulate(counts, axis=1), axis=1, prepend=0) if self.accumulates else counts
