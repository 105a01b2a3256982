"""The interface that every model keeps, and point models, whose quantiles come from the learnt spread."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from features.hindcast import Hindcast, recent_part
from features.windows import Array
from pipeline.data.panel import Panel
from pipeline.models.pretrained import Pretrained, read_pretrained
from pipeline.settings import Settings
from pipeline.settings.models import ModelSettings
from pipeline.uncertainty.marginals import Marginals
from pipeline.uncertainty.nowcast import nowcast_of
from pipeline.uncertainty.predictors import Predictors
from pipeline.uncertainty.quantiles import interpolated_quantiles


@dataclass(frozen=True)
class Task:
    target: str
    horizon: int
    """Steps past the panel's last date."""
    levels: tuple[float, ...]
    threads: int = 1


@dataclass(frozen=True)
class Prediction:
    """Forecasts of `Signals.outcome`: counts a step, which the forecast step turns into the input's terms."""

    quantiles: Array
    """Regions by horizons by levels."""
    members: dict[str, Array] = field(default_factory=dict)
    """The medians of a combined model's parts."""
    fallbacks: dict[str, str] = field(default_factory=dict)
    """Regions that got the baseline, and why."""
    errors: Array | Callable[[], Array] | None = None
    """Past forecasts by regions by horizons: each error over its expected size, or NaN.

    Paths persist and move together as these did. Without them, paths do so to a typical degree.
    This and `rate_share` may be functions, which are called only if paths are drawn.
    """
    quantiles_at: Callable[[tuple[float, ...]], Array] | None = None
    """The quantiles at any other levels. Without it, they are interpolated."""
    rate_share: Array | Callable[[], Array] | None = None
    """Regions by horizons: the share of the variance that is not counting noise. Without it, a typical one is taken."""

    def at(self, given: tuple[float, ...], wanted: tuple[float, ...]) -> Array:
        """The quantiles at the `wanted` levels, where `quantiles` holds those at the `given` ones."""
        if wanted == given:
            return self.quantiles
        if self.quantiles_at:
            return self.quantiles_at(wanted)
        return interpolated_quantiles(np.sort(self.quantiles), given, wanted)


class Model(ABC):
    name: str
    uses: tuple[str, ...] = ()
    """Which of the settings that only some models read, such as `history` or `booster`, this one does."""

    def __init__(self, settings: Settings | None = None) -> None:
        self.settings = settings or Settings()

    @abstractmethod
    def predict(self, panel: Panel, task: Task) -> Prediction: ...

    def trained_until(self, step: int, levels: tuple[float, ...]) -> pd.Timestamp | None:
        """The last date seen by any trees that were trained ahead and that shape such a forecast."""
        return None

    def identity(self) -> str | None:
        """Text that is equal only for models that forecast alike: the class, and all that the instance holds.

        None if any of that is a user's own code, whose edits we cannot see, so that its results are never reused.
        """
        held = _identity_of(vars(self))
        return held and f"{type(self).__name__}{held}" if type(self).__module__.startswith("pipeline.") else None


def _identity_of(value: object) -> str | None:
    if isinstance(value, Model):
        return value.identity()
    if isinstance(value, Settings):
        return value.model_dump_json(include=set(ModelSettings.model_fields))
    if isinstance(value, list | tuple | dict | frozenset):
        parts = [_identity_of(part) for part in (value.items() if isinstance(value, dict) else value)]
        return None if None in parts else repr(parts)
    return repr(value) if isinstance(value, str | int | float | None) else None


@dataclass(frozen=True)
class PointForecast:
    median: Array
    """Regions by horizons, in the terms of `Signals.outcome`."""
    members: dict[str, Array] = field(default_factory=dict)
    fallbacks: dict[str, str] = field(default_factory=dict)
    hindcast: Hindcast | None = None
    """The default's forecasts from past dates. Other models leave it out."""


class PointModel(Model):
    plain = False
    """Whether the median is to stand exactly as given: not rounded to a whole count, and without late reports."""

    @abstractmethod
    def point_forecast(self, panel: Panel, task: Task) -> PointForecast: ...

    @property
    def pretrained(self) -> Pretrained:
        return read_pretrained()

    def trained_until(self, step: int, levels: tuple[float, ...]) -> pd.Timestamp | None:
        return self.pretrained.trained_until if len(levels) > 1 else None

    def predict(self, panel: Panel, task: Task) -> Prediction:
        now, spec = self.point_forecast(panel, task), panel.series[task.target].spec
        nowcast = nowcast_of(panel, task.target)
        signals = replace(panel.signals(task.target), new=nowcast.new, others={})
        # Reports still to come will add to a total, on top of what is forecast.
        late = nowcast.unreported.sum(axis=1, keepdims=True) * (spec.cumulative and not self.plain)
        late = late / np.arange(1, task.horizon + 1)
        predictors = Predictors(signals, now.hindcast or Hindcast(recent_part(signals)), spec.is_count)
        whole = spec.is_count and not (spec.cumulative or self.plain)
        around = Marginals(predictors, now.median + late, bool(now.hindcast), self.pretrained.spread, nowcast, whole)
        members = {name: median + late for name, median in now.members.items()}
        at = around.quantiles
        return Prediction(at(task.levels), members, now.fallbacks, around.past_errors, at, around.rate_share)
