"""Models that forecast a median, and take their quantiles from their own out-of-sample errors."""

from abc import abstractmethod
from dataclasses import dataclass, field, replace

import numpy as np
from joblib import Parallel, delayed

from features.windows import Array
from pipeline.cache import Arrays, cached, key_of
from pipeline.data.panel import Panel
from pipeline.models.base import Model, Prediction, Task
from pipeline.models.revisions import revised_signals
from pipeline.models.spread import PastForecast, quantiles_around


@dataclass(frozen=True)
class Centre:
    median: Array
    """Regions by horizons, in the terms of `Signals.outcome`."""
    members: dict[str, Array] = field(default_factory=dict)
    fallbacks: dict[str, str] = field(default_factory=dict)


class PointModel(Model):
    past_origins = 6
    """How many earlier weeks are forecast again, each from the data of its day, to measure the errors."""

    @abstractmethod
    def centre(self, panel: Panel, task: Task) -> Centre: ...

    def predict(self, panel: Panel, task: Task) -> Prediction:
        jobs = (delayed(self._as_seen)(panel, task, weeks) for weeks in range(self.past_origins + 1))
        (_, now), *earlier = filter(None, Parallel(task.threads, prefer="threads")(jobs))
        past = [_aligned(then, centre, panel, task.target) for then, centre in earlier]
        quantiles = quantiles_around(now.median, past, revised_signals(panel, task.target), task.levels)
        return Prediction(quantiles, now.members, now.fallbacks)

    def _as_seen(self, panel: Panel, task: Task, weeks: int) -> tuple[Panel, Centre] | None:
        then = panel.earlier(weeks)
        if weeks and (then.is_empty or then.steps_missed > 2 * 7 // panel.step):
            return None
        # Asking just what that week's own run asked lets the two share a cache entry.
        horizon = task.horizon - panel.steps_missed + then.steps_missed
        asked = replace(task, horizon=horizon, threads=1)
        if (identity := self.identity()) is None:
            return then, self.centre(then, asked)
        key = key_of(identity, then.fingerprint, task.target, horizon)
        return then, _unpacked(cached(key, lambda: _packed(self.centre(then, asked))))


def _aligned(then: Panel, centre: Centre, panel: Panel, target: str) -> PastForecast:
    """An earlier forecast on today's regions, and in today's unit."""
    old, new = then.series[target], panel.series[target]
    rescale = old.unit / new.unit if old.cumulative == new.cumulative else np.nan
    padded = np.vstack([centre.median * rescale, np.full(centre.median.shape[1], np.nan)])
    return PastForecast(padded[then.regions.get_indexer(panel.regions)], panel.dates.get_loc(then.dates[-1]))


def _packed(centre: Centre) -> Arrays:
    fallbacks = np.array(list(centre.fallbacks.items()), dtype=str)
    return {"_median": centre.median, "_fallbacks": fallbacks, **centre.members}


def _unpacked(arrays: Arrays) -> Centre:
    median, fallbacks = arrays.pop("_median"), arrays.pop("_fallbacks")
    return Centre(median, arrays, dict(fallbacks.tolist()))
