"""Amazon's pretrained Chronos-2, on log(1 + new counts), with no training here. Needs the `chronos` extra."""

from functools import cache, partial
from importlib.metadata import version
from importlib.util import find_spec
from typing import Any

import joblib
import numpy as np

from features import Signals
from features.windows import Array
from pipeline.data.nowcast import revised_signals
from pipeline.data.panel import Panel
from pipeline.data.repairs import batches_spread
from pipeline.messages import UserError
from pipeline.models.base import Model, Prediction, Task
from pipeline.models.baseline import Baseline
from pipeline.models.intervals import interpolated_quantiles
from pipeline.settings import Settings
from pipeline.storage.cache import Arrays, cached, key_of

CHECKPOINT = "amazon/chronos-2"
REGIONS_AT_ONCE = 16
SHORTEST_WEEKS = 3
LARGEST_GROWTH = 1000
"""No quantile exceeds this multiple of a region's largest count. From a few small counts, the tails can be absurd."""


class Chronos(Model):
    """`checkpoint` is a name on the Hugging Face Hub, or a folder that holds a copy or a fine-tuned Chronos-2."""

    name = "chronos"

    def __init__(
        self, settings: Settings | None = None, *, checkpoint: str = CHECKPOINT, name: str = "chronos"
    ) -> None:
        super().__init__(settings)
        self.checkpoint, self.name = str(checkpoint), name

    def identity(self) -> str | None:
        return super().identity() if self.checkpoint == CHECKPOINT else None

    def predict(self, panel: Panel, task: Task) -> Prediction:
        if find_spec("chronos") is None:
            raise UserError("The model chronos needs PyTorch and its own library: pip install 'weekahead[chronos]'")
        signals = revised_signals(panel, task.target)
        logs = np.log1p(batches_spread(signals.new, signals.week) if signals.cumulative else signals.new)
        fallbacks = {
            region: why for region, row in zip(panel.regions, logs, strict=True) if (why := _fault(row, signals))
        }
        usable = ~panel.regions.isin(fallbacks)
        made = self._forecast(logs[usable], task) if usable.any() else None
        baseline = Baseline(self.settings).predict(panel, task) if fallbacks else None

        def quantiles_at(levels: tuple[float, ...]) -> Array:
            quantiles = np.empty((len(logs), task.horizon, len(levels)))
            if baseline and baseline.quantiles_at:
                quantiles[:] = baseline.quantiles_at(levels)
            if made:
                ahead = interpolated_quantiles(np.sort(made["logs"]), tuple(made["levels"]), levels)
                ceiling = np.nanmax(logs[usable], axis=1) + np.log(LARGEST_GROWTH)
                counts = np.expm1(ahead.clip(0, ceiling[:, None, None]))
                # A total's quantile adds up each step's, as if a path kept its rank throughout.
                quantiles[usable] = np.stack([signals.outcomes_of(path) for path in counts.transpose(2, 0, 1)], axis=2)
            return quantiles

        return Prediction(quantiles_at(task.levels), fallbacks=fallbacks, quantiles_at=quantiles_at)

    def _forecast(self, logs: Array, task: Task) -> Arrays:
        compute = partial(_run, self.checkpoint, logs, task)
        if self.identity() is None:
            return compute()
        return cached(key_of(CHECKPOINT, version("chronos-forecasting"), joblib.hash(logs), task.horizon), compute)


def _fault(logs: Array, signals: Signals) -> str | None:
    """Chronos-2 scales a series by its own spread, so it needs a few values that differ."""
    seen = logs[np.isfinite(logs)]
    if len(seen) < SHORTEST_WEEKS * signals.week:
        return "too short a history"
    return None if np.ptp(seen) > 1e-6 else "its counts have never changed"


def _run(checkpoint: str, logs: Array, task: Task) -> Arrays:
    """`logs`: regions by steps ahead by the model's own `levels`."""
    import torch

    network = _loaded(checkpoint)

    def forecast(rows: Array) -> Array:
        torch.set_num_threads(1)  # the same sums at any --jobs; cores are spent on batches instead
        series = [row[np.isfinite(row).argmax() :].astype(np.float32) for row in rows]
        return torch.cat(network.predict(series, task.horizon)).numpy().swapaxes(1, 2)

    batches = np.split(logs, range(REGIONS_AT_ONCE, len(logs), REGIONS_AT_ONCE))
    parts = joblib.Parallel(task.threads, prefer="threads")(map(joblib.delayed(forecast), batches))
    return {"logs": np.concatenate(parts).astype(float), "levels": np.array(network.quantiles)}


@cache
def _loaded(checkpoint: str) -> Any:
    from chronos import Chronos2Pipeline
    from transformers.utils import logging

    logging.disable_progress_bar()
    try:
        return Chronos2Pipeline.from_pretrained(checkpoint, device_map="cpu")
    except (OSError, ValueError):
        raise UserError(
            f"Chronos-2 could not be loaded from '{checkpoint}'. Its first use downloads about 480 MB from the "
            "Hugging Face Hub: check the connection, or give the folder of a copy as `Chronos(checkpoint=...)`."
        ) from None
