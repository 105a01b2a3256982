"""The default's features of daily data.

They describe one day, from the eight weeks before it, and so give one value for each region. Sizes are logs,
relative to the trend's forecast of the coming week.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.ndimage import uniform_filter1d

from features.signals import Columns
from features.windows import Array, Positions, carry_forward, rolling_mean

WEEKS = 8
WEEKDAY_SPREAD = 0.15
"""How much regions' weekday factors truly differ."""
GROWTH_SPREAD = 0.15
"""How much regions' weekly log growth truly differs, before noise."""


def filled(daily: Array) -> Array:
    """A missing day takes the mean of the week before it, or else of the week after."""
    daily, rows = daily.copy(), np.isnan(daily).any(axis=1)
    # The first date of a running total has no new count, and so the first week is nearly always all there is to fill.
    reach = np.flatnonzero(np.isnan(daily).any(axis=0)).max(initial=0) + 8
    gappy = daily[rows, :reach]
    for _ in range(2):
        gappy = np.where(np.isnan(gappy), carry_forward(rolling_mean(gappy, 7)), gappy)[:, ::-1]
    daily[rows, :reach] = np.nan_to_num(gappy)
    return daily


def weekly_sums(daily: Array) -> Array:
    """Whole weeks, newest first."""
    return daily[:, daily.shape[1] % 7 :].reshape(len(daily), -1, 7).sum(axis=2)[:, ::-1]


def last_weeks(daily: Array) -> Array:
    """A short history is made up by repeating its first week."""
    daily = daily[:, -7 * WEEKS :]
    days = daily.shape[1]
    return np.hstack([daily[:, np.arange(days - 7 * WEEKS, 0) % min(days, 7)], daily])


@dataclass(frozen=True)
class Recent:
    """One target's last eight weeks, and how far each region's counts can be trusted."""

    daily: Array
    total: Array
    population: Array
    parents: Positions

    @cached_property
    def weeks(self) -> Array:
        return weekly_sums(self.daily)

    @cached_property
    def _smooth(self) -> Array:
        return np.maximum(uniform_filter1d(self.daily, 7, axis=1, mode="nearest"), 0)

    @cached_property
    def weekday(self) -> Array:
        """Reporting factors for the next seven days, each region's shrunk to those of all regions."""
        seen, expected = (values[:, -45:-3].reshape(-1, 6, 7) for values in (self.daily, self._smooth))
        size = expected.mean(axis=2, keepdims=True) + 5
        # A large region that keeps the same pattern week after week is believed.
        prior = np.minimum((((seen - expected) / size).var(axis=1) + 2 / size.mean(axis=1)) / WEEKDAY_SPREAD**2, 3)
        seen, expected = (seen / size).sum(axis=1), (expected / size).sum(axis=1)
        factors = (seen + prior * (seen.sum(axis=0) + 5) / (expected.sum(axis=0) + 5)) / (expected + prior)
        return np.roll(factors / factors.mean(axis=1, keepdims=True), -3, axis=1)

    @cached_property
    def noise(self) -> Array:
        """Variance as a multiple of Poisson's, tempered because much of it cancels within a week."""
        expected = (self._smooth * np.tile(self.weekday, WEEKS))[:, -24:-3]
        squares = ((self.daily[:, -24:-3] - expected) ** 2).sum(axis=1)
        return np.maximum((squares + 3) / (expected.sum(axis=1) + 3), 1) ** 0.75

    @cached_property
    def trust(self) -> Array:
        """The share of a region's apparent weekly growth that is real."""
        return 1 / (1 + self.noise * (1 / (self.weeks[:, :2] + 1)).sum(axis=1) / GROWTH_SPREAD**2)

    def overall(self, values: Array, weights: Array) -> float:
        """The weighted mean, shrunk to zero by one imagined region."""
        return float(values @ weights / (weights.sum() + 1))

    def pooled(self, values: Array, weights: Array) -> Array:
        """The mean over all regions, moved toward that of the regions with the same parent."""
        mean = self.overall(values, weights)
        siblings = np.bincount(self.parents, weights * (values - mean)) / (np.bincount(self.parents, weights) + 1)
        return mean + np.where(self.parents > 0, siblings[self.parents], 0)


def level(recent: Recent, week_ahead: Array) -> Columns:
    """The size of the coming week, and of the outbreak so far."""
    weeks = np.log1p(recent.weeks)
    return {
        "week_ahead": week_ahead,
        **{f"week_{back + 1}_back": weeks[:, back] - week_ahead for back in range(4)},
        "peak_week": weeks.max(axis=1) - week_ahead,
        "total": np.log1p(recent.total) - week_ahead,
    }


def movement(recent: Recent, week_ahead: Array) -> Columns:
    """How the counts have moved lately, and how evenly they have come in."""
    daily, growth = recent.daily, np.log1p(recent.weeks[:, 0]) - np.log1p(recent.weeks[:, 1])
    pooled = recent.pooled(growth, recent.trust)
    return {
        "noise": np.log(recent.noise),
        "growth": growth,
        "sibling_growth": pooled - np.median(pooled),
        "last_days_growth": np.log1p(daily[:, -3:].sum(axis=1)) - np.log1p(daily[:, -10:-7].sum(axis=1)),
        "lumpiness": (daily[:, -7:].max(axis=1) + 1) / (recent.weeks[:, 0] + 7),
    }


def per_head(recent: Recent, week_ahead: Array) -> Columns:
    return {"per_head": week_ahead - np.log(np.where(recent.population > 0, recent.population, np.nan))}


def of_leader(leader: Recent | None, week_ahead: Array, pull: Array) -> Columns:
    """The leading target's growth and size, and the log ratio of its forecast to the target's own trend."""
    weeks = np.full((len(week_ahead), 4), np.nan) if leader is None else np.log1p(leader.weeks[:, :4])
    return {
        **{f"leader_growth_{back}w_ago": weeks[:, back] - weeks[:, back + 1] for back in range(3)},
        "leader_size": weeks[:, :3].mean(axis=1) - week_ahead,
        "leader_pull": pull,
    }


BUILDERS: dict[str, Callable[[Recent, Array], Columns]] = {"level": level, "recent": movement, "per_head": per_head}
