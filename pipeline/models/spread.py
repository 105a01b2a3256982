"""Quantiles around a median, as wide as the model's recent out-of-sample errors call for."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from features import Signals
from features.windows import Array
from pipeline.data.panel import Panel
from pipeline.models.base import Task

TAIL_DEGREES = 6
WEEKLY_MEMORY = 0.6


@dataclass(frozen=True)
class PastForecast:
    median: Array
    last_date: int
    """Where, on today's grid, the data that it saw ended."""


def quantiles_around(median: Array, past: list[PastForecast], panel: Panel, task: Task) -> Array:
    signals = panel.signals(task.target)
    total = weight = 1.0
    for forecast in past:
        came = signals.new[:, forecast.last_date + 1 :][:, : forecast.median.shape[1]]
        came = np.cumsum(came, axis=1) if signals.cumulative else came
        centre, scale = _expected(forecast.median[:, : came.shape[1]], signals)
        errors = np.abs(np.log1p(came) - centre) / scale
        age = (len(signals.dates) - 1 - forecast.last_date) / signals.week
        share = WEEKLY_MEMORY ** (age - 1) / median.size
        total += share * np.nansum(np.minimum(errors, 4)) / 0.8
        weight += share * np.isfinite(errors).sum()
    centre, scale = _expected(median, signals)
    logs = centre[..., None] + (scale * total / weight)[..., None] * stdtrit(TAIL_DEGREES, task.levels)
    return np.expm1(logs) / _spans(median, signals)[:, None]


def _spans(median: Array, signals: Signals) -> Array:
    return np.array([signals.span(step + 1) for step in range(median.shape[1])], dtype=float)


def _expected(median: Array, signals: Signals) -> tuple[Array, Array]:
    centre = np.log1p(np.maximum(median, 0) * _spans(median, signals))
    weeks = np.arange(1, median.shape[1] + 1) / signals.week
    return centre, np.sqrt((0.15 * weeks**0.7) ** 2 + np.exp(-centre))
