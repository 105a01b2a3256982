"""The interface that every model keeps, and point models, whose quantiles come from their own past errors."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
from joblib import Parallel, delayed

from features.windows import Array
from pipeline.data.cadence import steps_a_week
from pipeline.data.panel import Panel
from pipeline.settings import Settings
from pipeline.settings.models import ModelSettings
from pipeline.storage.cache import Arrays, cached, key_of
from pipeline.uncertainty.errors import ErrorSizes, PastForecast
from pipeline.uncertainty.marginals import Distribution
from pipeline.uncertainty.nowcast import nowcast_of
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
    errors: Array | None = None
    """Past forecasts by regions by horizons: each error over its expected size, or NaN.

    Paths persist and move together as these did. Without them, paths do so to a typical degree.
    """
    quantiles_at: Callable[[tuple[float, ...]], Array] | None = None
    """The quantiles at any other levels. Without it, they are interpolated."""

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


class PointModel(Model):
    past_origins = 6
    """How many earlier weeks are forecast again, each from the data of its day, to measure the errors."""
    plain = False
    """Whether the median is to stand exactly as given: not rounded to a whole count, and without late reports."""

    @abstractmethod
    def point_forecast(self, panel: Panel, task: Task) -> PointForecast: ...

    def predict(self, panel: Panel, task: Task) -> Prediction:
        # Past errors say nothing about the median.
        origins = 0 if task.levels == (0.5,) else self.past_origins
        weeks_apart = max(panel.step // 7, 1)
        jobs = (delayed(self._as_seen)(panel, task, back * weeks_apart) for back in range(origins + 1))
        (_, now), *earlier = filter(None, Parallel(task.threads, prefer="threads")(jobs))
        past = [_aligned(then, forecast, panel, task.target) for then, forecast in earlier]

        nowcast, series = nowcast_of(panel, task.target), panel.series[task.target]
        sizes = ErrorSizes(replace(panel.signals(task.target), new=nowcast.new), task.horizon, nowcast.incomplete)
        # Reports still to come will add to a total, on top of what is forecast.
        late = nowcast.unreported.sum(axis=1, keepdims=True) / sizes.spans * (series.cumulative and not self.plain)
        whole = series.spec.is_count and not (series.cumulative or self.plain)
        distribution = Distribution.around(now.median + late, past, sizes, nowcast, whole)
        members = {name: median + late for name, median in now.members.items()}
        quantiles = distribution.quantiles(task.levels)
        return Prediction(quantiles, members, now.fallbacks, distribution.errors, distribution.quantiles)

    def _as_seen(self, panel: Panel, task: Task, weeks: int) -> tuple[Panel, PointForecast] | None:
        then = panel.earlier(weeks)
        if weeks and (then.is_empty or then.steps_missed > 2 * steps_a_week(panel.step)):
            return None
        # Asking just what that week's own run asked lets the two share a cache entry.
        horizon = task.horizon - panel.steps_missed + then.steps_missed
        asked = replace(task, horizon=horizon, threads=1)
        if (identity := self.identity()) is None:
            return then, self.point_forecast(then, asked)
        key = key_of(identity, then.fingerprint, task.target, horizon)
        return then, _unpacked(cached(key, lambda: _packed(self.point_forecast(then, asked))))


def _aligned(then: Panel, forecast: PointForecast, panel: Panel, target: str) -> PastForecast:
    """An earlier forecast on today's regions, and in today's unit."""
    old, new = then.series[target], panel.series[target]
    median = new.spec.transform(old.spec.inverse(forecast.median)) * (1 if old.cumulative == new.cumulative else np.nan)
    padded = np.vstack([median, np.full(median.shape[1], np.nan)])
    return PastForecast(padded[then.regions.get_indexer(panel.regions)], panel.dates.get_loc(then.dates[-1]))


def _packed(forecast: PointForecast) -> Arrays:
    fallbacks = np.array(list(forecast.fallbacks.items()), dtype=str)
    return {"_median": forecast.median, "_fallbacks": fallbacks, **forecast.members}


def _unpacked(arrays: Arrays) -> PointForecast:
    median, fallbacks = arrays.pop("_median"), arrays.pop("_fallbacks")
    return PointForecast(median, arrays, dict(fallbacks.tolist()))
