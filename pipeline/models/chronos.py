"""Amazon's pretrained Chronos models, on log(1 + new counts), with no training here. Needs the `chronos` extra."""

import inspect
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import joblib
import numpy as np

from features import Signals
from features.windows import Array, Positions
from pipeline.data.panel import Panel
from pipeline.data.repairs import batches_spread
from pipeline.messages import UserError
from pipeline.models.base import Model, Prediction, Task
from pipeline.models.baseline import Baseline
from pipeline.settings import Settings, load_settings
from pipeline.uncertainty.nowcast import revised_signals
from pipeline.uncertainty.quantiles import interpolated_quantiles

SERIES_AT_ONCE = 100
"""Covariates included. The series of one batch inform each other, and Chronos-2's authors advise about this many."""
SAMPLED_LEVELS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
"""For a checkpoint that draws samples and so has no levels of its own."""
SHORTEST_WEEKS = 3
LARGEST_GROWTH = 1000
"""No quantile exceeds this multiple of a region's largest count. From a few small counts, the tails can be absurd."""


class Chronos(Model):
    """`checkpoint` takes the place of the one in the `[chronos]` table."""

    name = "chronos"
    uses = ("chronos", "covariates")

    def __init__(
        self, settings: Settings | None = None, *, checkpoint: str | Path | None = None, name: str = "chronos"
    ) -> None:
        super().__init__(settings)
        self.name = name
        if checkpoint is not None:
            table = self.settings.chronos.model_dump() | {"checkpoint": str(checkpoint)}
            self.settings = load_settings(self.settings, chronos=table)

    def identity(self) -> str | None:
        """A folder's weights may be trained further, so its forecasts are never reused."""
        return None if Path(self.settings.chronos.checkpoint).exists() else super().identity()

    def predict(self, panel: Panel, task: Task) -> Prediction:
        if find_spec("chronos") is None:
            raise UserError("The model chronos needs PyTorch and its own library: pip install 'weekahead[chronos]'")
        signals = revised_signals(panel, task.target, task.horizon)
        logs = np.log1p(batches_spread(signals.new, signals.week) if signals.cumulative else signals.new)
        fallbacks = {
            region: why for region, row in zip(panel.regions, logs, strict=True) if (why := _fault(row, signals))
        }
        usable = ~panel.regions.isin(fallbacks)
        inputs = [_inputs(logs[row], signals, row) for row in np.flatnonzero(usable)]
        made = _run(self.settings, inputs, task) if inputs else None
        baseline = Baseline(self.settings).predict(panel, task) if fallbacks else None

        def quantiles_at(levels: tuple[float, ...]) -> Array:
            quantiles = np.empty((len(logs), task.horizon, len(levels)))
            if baseline and baseline.quantiles_at:
                quantiles[:] = baseline.quantiles_at(levels)
            if made:
                ahead = interpolated_quantiles(*made, levels)
                ceiling = np.nanmax(logs[usable], axis=1) + np.log(LARGEST_GROWTH)
                counts = np.expm1(ahead.clip(0, ceiling[:, None, None]))
                # A total's quantile adds up each step's, as if a path kept its rank throughout.
                quantiles[usable] = np.stack([signals.outcomes_of(path) for path in counts.transpose(2, 0, 1)], axis=2)
            return quantiles

        return Prediction(quantiles_at(task.levels), fallbacks=fallbacks, quantiles_at=quantiles_at)


def _fault(logs: Array, signals: Signals) -> str | None:
    """Chronos scales a series by its own spread, so it needs a few values that differ."""
    seen = logs[np.isfinite(logs)]
    if len(seen) < SHORTEST_WEEKS * signals.week:
        return "too short a history"
    return None if np.ptp(seen) > 1e-6 else "its counts have never changed"


def _inputs(logs: Array, signals: Signals, region: int | np.intp) -> dict[str, Any]:
    """One region in the library's format, from its first value on."""
    seen = slice(np.isfinite(logs).argmax(), len(logs))
    others = {f"target {name}": np.log1p(counts[region]) for name, counts in signals.others.items()}
    dated = {name: values[region] for name, values in {**signals.covariates, **signals.known_ahead}.items()}
    return {
        "target": logs[seen].astype(np.float32),
        "past_covariates": {name: values[seen].astype(np.float32) for name, values in (others | dated).items()},
        "future_covariates": {name: dated[name][len(logs) :].astype(np.float32) for name in signals.known_ahead},
    }


def _run(settings: Settings, inputs: list[dict[str, Any]], task: Task) -> tuple[Array, tuple[float, ...]]:
    """Logs, regions by steps ahead by the checkpoint's own levels; and those levels."""
    import torch

    network = _loaded(settings.chronos.checkpoint)
    levels = list(getattr(network, "quantiles", SAMPLED_LEVELS))
    # The same generations that learn across series take covariates.
    is_multivariate = "cross_learning" in inspect.signature(network.predict).parameters
    related = is_multivariate and settings.chronos.related
    series_each = 1 + related * len(inputs[0]["past_covariates"])

    def forecast(rows: Positions) -> Array:
        torch.set_num_threads(1)  # the same sums at any --jobs; cores are spent on batches instead
        batch = [inputs[row] if related else torch.from_numpy(inputs[row]["target"]) for row in rows]
        options = {"cross_learning": related, "batch_size": len(rows) * series_each} if is_multivariate else {}
        quantiles, _ = network.predict_quantiles(batch, task.horizon, levels, **options)
        return np.stack([one.reshape(task.horizon, len(levels)) for one in quantiles])

    batches = np.array_split(np.arange(len(inputs)), -(-len(inputs) // max(SERIES_AT_ONCE // series_each, 1)))
    # Samples come from PyTorch's one generator, so only a fixed order repeats them.
    threads = task.threads if hasattr(network, "quantiles") else 1
    with torch.random.fork_rng():
        torch.manual_seed(settings.seed)
        parts = joblib.Parallel(threads, prefer="threads")(map(joblib.delayed(forecast), batches))
    return np.sort(np.concatenate(parts).astype(float)), tuple(levels)


@cache
def _loaded(checkpoint: str) -> Any:
    """The checkpoint's config names its class."""
    from chronos import BaseChronosPipeline
    from transformers.utils import logging

    logging.disable_progress_bar()
    try:
        return BaseChronosPipeline.from_pretrained(checkpoint, device_map="cpu")
    except (OSError, ValueError) as error:
        raise UserError(
            f"The Chronos checkpoint '{checkpoint}' could not be loaded: {str(error).partition(chr(10))[0]} A name is "
            "downloaded from the Hugging Face Hub on first use, and a new one may need a newer chronos-forecasting. "
            "With no connection, give the folder of a copy as `checkpoint` in the [chronos] table."
        ) from None
