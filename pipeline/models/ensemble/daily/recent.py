"""One target's last eight weeks of daily counts, and how far each region's can be trusted."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.ndimage import uniform_filter1d

from features.matrix import Positions
from features.windows import Array

WEEKS = 8
WEEKDAY_SPREAD = 0.15
"""How much regions' weekday factors truly differ."""
GROWTH_SPREAD = 0.15
"""How much regions' weekly log growth truly differs, before noise."""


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
        seen, due = (values[:, -45:-3].reshape(-1, 6, 7) for values in (self.daily, self._smooth))
        size = due.mean(axis=2, keepdims=True) + 5
        # A large region that keeps the same pattern week after week is believed.
        doubt = np.minimum((((seen - due) / size).var(axis=1) + 2 / size.mean(axis=1)) / WEEKDAY_SPREAD**2, 3)
        seen, due = (seen / size).sum(axis=1), (due / size).sum(axis=1)
        factors = (seen + doubt * (seen.sum(axis=0) + 5) / (due.sum(axis=0) + 5)) / (due + doubt)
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
