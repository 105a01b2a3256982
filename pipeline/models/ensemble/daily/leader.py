"""Forecasts a target from another that moves first, as cases do before deaths."""

from collections.abc import Mapping

import numpy as np

from features.windows import Array
from pipeline.models.ensemble.daily.recent import Recent, weekly_sums
from pipeline.models.ensemble.daily.trend import trend

DELAY_DAYS = 12
"""The delay's weights fall by a factor of e in this time."""
LONGEST_DELAY = 28
RATIO_MEMORY_DAYS = 14


def find_leader(daily: Array, others: Mapping[str, Array]) -> str | None:
    """The target whose weekly growth foretells this one's clearly better than the reverse."""
    if daily.shape[1] < 21 or not others:
        return None

    def growth(counts: Array) -> Array:
        change = np.diff(np.log(weekly_sums(counts[:, -364:])[:, ::-1] + 5), axis=1)
        return change - change.mean()

    def foretells(first: Array, second: Array) -> float:
        first, second = first[:, :-1], second[:, 1:]
        return float((first * second).sum() / (np.sqrt((first**2).sum() * (second**2).sum()) + 1e-9))

    own = growth(daily)
    edges = {name: foretells(growth(v), own) - max(foretells(own, growth(v)), 0) for name, v in others.items()}
    best = max(edges, key=edges.__getitem__)
    return best if edges[best] > 3 / np.sqrt(own[:, 1:].size) else None


def following(recent: Recent, leader: Recent, horizon: int) -> Array:
    """Daily counts ahead, as a shrunk ratio to the leader's delayed counts, past and forecast."""
    leading = np.hstack([leader.daily, trend(leader, horizon)])
    delay = np.arange(LONGEST_DELAY, leading.shape[1]) - np.arange(leading.shape[1])[:, None]
    kernel = np.exp(-np.abs(delay) / DELAY_DAYS) * ((delay >= 1) & (delay <= LONGEST_DELAY))
    past, ahead = np.split(leading @ (kernel / kernel.sum(axis=0)), [-horizon], axis=1)

    recency = np.exp(-np.arange(past.shape[1])[::-1] / RATIO_MEMORY_DAYS)
    seen, exposed = recent.daily[:, -past.shape[1] :] @ recency, past @ recency
    evenly = 1 / (exposed + 0.03 * exposed.mean() + 1e-9)
    usual = (seen @ evenly + 1e-9) / (exposed @ evenly + 1e-3)
    due = exposed * usual
    usual = usual * np.exp(recent.pooled(np.log((seen + 1) / (due + 1)), due / (due + 5)))
    return ((seen + 0.5) / (exposed + 0.5 / usual))[:, None] * ahead
