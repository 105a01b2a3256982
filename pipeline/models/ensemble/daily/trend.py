"""A forecast that needs no training: a shrunk level, and pooled growth that fades to a mild decline."""

import numpy as np

from features.windows import Array
from pipeline.models.ensemble.daily.recent import Recent

DAMPING = 0.9
"""The share of growth that is left after each day."""
PERSISTENCE = 0.7
"""How much of a region's excess growth over the last two weeks lasts."""
DECLINE, YOUNG_DECLINE = 0.003, 0.02
"""The daily fall that growth fades to, and the extra for an outbreak that is under two weeks old."""
LONGEST_DECLINE_DAYS = 28
REVERSION = 0.05
"""Weekly growth lost for each log unit of counts per head above the other regions'."""
UNSEEN_DAILY = 0.25
"""What a new outbreak adds each day before it shows in the counts."""


def trend(recent: Recent, horizon: int, unseen: float = UNSEEN_DAILY) -> Array:
    """Daily counts ahead, without the weekday pattern."""
    weeks = recent.weeks
    growths = np.clip(np.log((weeks[:, :2] + 1) / (weeks[:, 1:3] + 1)), -1.5, 1.5).T
    pooled = np.array([recent.pooled(growth, recent.trust) for growth in growths])
    youth = np.minimum(weeks[:, :2].sum(axis=1) / (recent.total + 1), 1)

    # Growth that all regions share saturates: nothing triples every week for long.
    overall = np.array([[recent.overall(growth, recent.trust)] for growth in growths])
    shared = np.tanh(overall[0] + 0.15 * youth * (pooled[0] - pooled[1]))
    excess = pooled - overall + recent.trust * (growths - pooled)
    growth = shared + PERSISTENCE * excess.mean(axis=0) - REVERSION * _excess_per_head(recent)

    days = np.arange(1, horizon + 1)
    days_of_growth = np.cumsum(DAMPING**days)
    # The level is centred a few days back, so growth has those days to make up.
    logs = np.outer(growth / 7, 2 + days_of_growth)
    logs -= np.outer(DECLINE + YOUNG_DECLINE * youth, np.minimum(days - days_of_growth, LONGEST_DECLINE_DAYS))
    return (_level(recent, pooled[0]) + unseen * youth)[:, None] * np.exp(logs)


def _level(recent: Recent, growth: Array) -> Array:
    """Last week's mean, leaning on earlier weeks where counts are small and on the last days where they are large."""
    last, before, earlier = recent.weeks[:, :3].T
    lean = 0.5 * recent.noise / (recent.noise + 0.2 * (last + before))
    level = ((1 - lean) * last + lean * (2 * before * np.exp(growth) + earlier * np.exp(2 * growth)) / 3) / 7

    days, recency = recent.daily[:, -7:], 0.7 ** np.arange(7)[::-1]
    lately = np.log((days @ recency / (recent.weekday @ recency) + 0.3) / (last / 7 + 0.3)) - 0.2 * growth
    # Silent days mean that counts come in batches, and then the last days say little.
    sure = (days > 0).mean(axis=1) ** 2 / (1 + 100 * recent.noise / (last + 1))
    return level * np.exp(sure * lately + (1 - sure) * recent.pooled(lately, sure))


def _excess_per_head(recent: Recent) -> Array:
    known = recent.population > 0
    if not known.any():
        return np.zeros(len(known))
    rate = np.log((recent.weeks[:, :2].sum(axis=1) + 1) / np.where(known, recent.population, 1))
    rate = known * (rate - np.median(rate[known]))
    return known * np.clip(rate - recent.pooled(rate, recent.trust * known), -3, 3)
