"""The interface that every model keeps, and point models, whose quantiles come from their own past errors."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
from joblib import Parallel, delayed

from features.windows import Array
from pipeline.data.cadence import steps_a_week
from pipeline.data.panel import Panel
from pipeline.settings import Settings
from pipeline.settings.models import ModelSettings
from pipeline.storage.cache import Arrays, cached, key_of
from pipeline.uncertainty.errors import ErrorSizes, PastForecast
from pipeline.uncertainty.marginals import Distribution, forecast_quantiles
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
    errors: Array | None = None
    """Past forecasts by regions by horizons: each error over its expected size, or NaN.

    Paths persist and move together as these did. Without them, paths do so to a typical degree.
    """
    quantiles_at: Callable[[tuple[float, ...]], Array] | None = None
    """The quantiles at any other levels. Without it, they are interpolated."""
    rate_share: Array | None = None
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
    sketch: Array | None = None
    """The median that `PointModel.sketch` would give, where that is not `median`."""


class PointModel(Model):
    past_origins = 6
    """How many earlier weeks are forecast again, each from the data of its day, to measure the errors."""
    plain = False
    """Whether the median is to stand exactly as given: not rounded to a whole count, and without late reports."""

    @abstractmethod
    def point_forecast(self, panel: Panel, task: Task) -> PointForecast: ...

    def sketch(self, panel: Panel, task: Task) -> Array:
        """A median whose errors stand for this model's. One that is slow to fit may leave its costly part out."""
        return self.point_forecast(panel, task).median

    def predict(self, panel: Panel, task: Task) -> Prediction:
        (now, sizes, predictors), spec = self.assess(panel, task), panel.series[task.target].spec
        whole = spec.is_count and not (spec.cumulative or self.plain)
        distribution = Distribution.of(predictors)
        at = partial(forecast_quantiles, distribution, sizes, nowcast_of(panel, task.target), whole)
        return Prediction(at(task.levels), now.members, now.fallbacks, sizes.past_errors, at, distribution.rate_share)

    def assess(self, panel: Panel, task: Task) -> tuple[PointForecast, ErrorSizes, Predictors]:
        """The point forecast, and what is known about its errors."""
        # Past errors say nothing about the median.
        origins = 0 if task.levels == (0.5,) else self.past_origins
        weeks = max(panel.step // 7, 1) * np.arange(1, origins + 1)
        jobs = [delayed(self._now)(panel, task), *(delayed(self._past)(panel, task, int(back)) for back in weeks)]
        now, *past = filter(None, Parallel(task.threads, prefer="threads")(jobs))

        nowcast, series = nowcast_of(panel, task.target), panel.series[task.target]
        signals = replace(panel.signals(task.target), new=nowcast.new)
        sizes = ErrorSizes.of(signals, task.horizon, past, series.spec.is_count)
        # Reports still to come will add to a total, on top of what is forecast.
        late = nowcast.unreported.sum(axis=1, keepdims=True) / sizes.spans * (series.cumulative and not self.plain)
        members = {name: median + late for name, median in now.members.items()}
        return replace(now, members=members), sizes, Predictors.of(now.median + late, members.values(), sizes, nowcast)

    def _now(self, panel: Panel, task: Task) -> PointForecast:
        asked = replace(task, threads=1)
        now = self._cached("forecast", panel, asked, lambda: _packed(self.point_forecast(panel, asked)))
        # Next week's run will ask for this.
        self._cached("sketch", panel, asked, lambda: {"median": now["_sketch"]})
        return _unpacked(now)

    def _past(self, panel: Panel, task: Task, weeks: int) -> PastForecast | None:
        """The forecast from that many weeks before, on today's regions and in today's unit."""
        then = panel.earlier(weeks)
        if then.is_empty or then.steps_missed > panel.steps_missed + 2 * steps_a_week(panel.step):
            return None
        # Asking just what that week's own run asked lets the two share a cache entry.
        asked = replace(task, horizon=task.horizon - panel.steps_missed + then.steps_missed, threads=1)
        median = self._cached("sketch", then, asked, lambda: {"median": self.sketch(then, asked)})["median"]
        old, new = then.series[task.target], panel.series[task.target]
        median = new.spec.transform(old.spec.inverse(median)) * (1 if old.cumulative == new.cumulative else np.nan)
        padded = np.vstack([median, np.full(median.shape[1], np.nan)])
        return PastForecast(padded[then.regions.get_indexer(panel.regions)], panel.dates.get_loc(then.dates[-1]))

    def _cached(self, name: str, panel: Panel, task: Task, compute: Callable[[], Arrays]) -> Arrays:
        if (identity := self.identity()) is None:
            return compute()
        return cached(key_of(name, identity, panel.fingerprint, task.target, task.horizon), compute)


def _packed(forecast: PointForecast) -> Arrays:
    fallbacks = np.array(list(forecast.fallbacks.items()), dtype=str)
    sketch = forecast.median if forecast.sketch is None else forecast.sketch
    return {"_median": forecast.median, "_fallbacks": fallbacks, "_sketch": sketch, **forecast.members}


def _unpacked(arrays: Arrays) -> PointForecast:
    median, fallbacks, sketch = (arrays.pop(name) for name in ("_median", "_fallbacks", "_sketch"))
    return PointForecast(median, arrays, dict(fallbacks.tolist()), sketch)
