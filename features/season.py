"""What is usual at each time of year, going by earlier years, and how far ahead that beats the recent trend."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from features.windows import Array, mean_over_regions, ratio, running_mean, shift, steps_since

YEAR = 365.25
BANDWIDTHS = (3, 14)
"""How many days either side of a date may count as the same time of year. Their past errors weigh them."""
TIE_POWER = 20
"""Near ties are averaged: a fit with 4% more error has about half the weight."""
WAVE_WEEKS, YEAR_WEEKS = 10, 52
"""The half-lives of the two parts of a departure from the usual: this wave's, and this year's."""
SOONEST_WEEKS, YEARS_COMPARED = 2, 3
ALL = slice(None)


def in_earlier_years(values: Array, year: float, step: int, days: float, dates: slice = ALL) -> Array:
    """From each of the dates, the mean of the values so far at the time of year that is `step` ahead.

    Nearer years count for more. `year` is in steps, and `days` is the bandwidth.

    >>> in_earlier_years(np.tile([1.0, 2, 3, 4], 2), year=4, step=1, days=3)
    array([nan, nan, nan,  1.,  2.,  3.,  4.,  1.])
    """
    years = (np.arange(values.shape[-1]) + step) / year
    kernel = (np.exp(-(((years - years.round()) * YEAR / days) ** 2) / 2) * (years > 1 / 2) / (years + 3)).round(6)
    by_date = sliding_window_view(np.pad(kernel, (len(kernel) - 1, 0)), len(kernel))[::-1, dates].copy()
    sums, weights = np.array([np.nan_to_num(values), np.isfinite(values)]) @ by_date
    return sums / np.where(weights > 1 / 20, weights, np.nan)


@dataclass(frozen=True)
class Season:
    """Arrays are regions by dates, in log(1 + count), and no date's value uses a later one."""

    logs: Array
    year: float
    settling_weeks: float

    def ahead(self, step: int, dates: slice = ALL) -> tuple[Array, Array]:
        """The usual value plus what is left of today's departure from it, and that forecast's weight against a trend.

        The weight reaches a half after `settling_weeks` times the share that is `unexplained`, so the more alike a
        region's years are, the sooner they take over.
        """
        state = self.silence, self.slow, self._lasting, self._fast, self.unexplained, self.years
        silence, slow, lasting, fast, unexplained, years = (values[:, dates] for values in state)
        weeks = (step + silence) * YEAR_WEEKS / self.year
        fits = np.array([in_earlier_years(self.logs, self.year, step, days, dates) for days in BANDWIDTHS])
        logs = self._weighed(fits, dates) + slow * lasting ** (weeks / YEAR_WEEKS) + fast / 2 ** (weeks / WAVE_WEEKS)
        halfway = self.settling_weeks * unexplained + SOONEST_WEEKS
        return np.fmax(logs, 0), np.minimum(2 * years, 1) / (1 + (halfway / weeks) ** 4) * np.isfinite(logs)

    @cached_property
    def usual(self) -> Array:
        return self._weighed(self._fits)

    @cached_property
    def anomaly(self) -> Array:
        return self.logs - self.usual

    @cached_property
    def years(self) -> Array:
        """For how many the usual has been known."""
        return np.isfinite(self.anomaly).cumsum(axis=1) / self.year

    @cached_property
    def variance(self) -> Array:
        return self._long_mean(self.anomaly**2)

    @cached_property
    def unexplained(self) -> Array:
        """A share of the variance, each year's own level aside. It rises when a series has just left its pattern."""
        whole = self._long_mean((self.logs - self._long_mean(self.logs) + 0 * self.anomaly) ** 2)
        return np.fmin(ratio(np.maximum(self._long_mean((self.anomaly - self.slow) ** 2), self._fast**2), whole), 1)

    @cached_property
    def _fits(self) -> Array:
        return np.array([in_earlier_years(self.logs, self.year, 0, days) for days in BANDWIDTHS])

    @cached_property
    def _shares(self) -> Array:
        """Bandwidths by dates, up to a factor. Each is judged on how well it has given the year's shape."""
        misses = self.logs - self._fits + 0 * self._fits.sum(axis=0)
        misses = np.abs(misses - running_mean(misses, self.year, weight=1))
        errors = running_mean(np.array([mean_over_regions(one) for one in misses]), 2 * self.year, 1 / 10, 1)
        return (errors.min(axis=0) / errors) ** TIE_POWER

    def _weighed(self, fits: Array, dates: slice = ALL) -> Array:
        shares = self._shares[..., dates] * np.isfinite(fits)
        return ratio(np.nansum(shares * fits, axis=0), shares.sum(axis=0))

    @cached_property
    def _signal(self) -> Array:
        """The anomaly, unless it is noise that does not carry on from one step to the next."""
        correlation = ratio(self._long_mean(self.anomaly * shift(self.anomaly, 1)), self.variance)
        return self.anomaly * np.clip(4 * np.nan_to_num(correlation), 0, 1)

    @cached_property
    def slow(self) -> Array:
        """This year's departure from the usual."""
        return running_mean(self._signal, self.year, weight=self.year / 50)

    @cached_property
    def _fast(self) -> Array:
        return np.nan_to_num(running_mean(self._signal, 2) - self.slow)

    @cached_property
    def _lasting(self) -> Array:
        """The share of the slow part that is left after a year: a half, or all where it is a steady drift."""
        steadiness = ratio(self._long_mean(self.anomaly) ** 2, self.variance)
        return (1 + np.nan_to_num(steadiness) ** 2) / 2

    @cached_property
    def silence(self) -> Array:
        """Steps since each region's last value. One that has stopped reporting is forecast from further back."""
        return np.nan_to_num(steps_since(np.isfinite(self.logs)))

    def _long_mean(self, values: Array) -> Array:
        return running_mean(values, YEARS_COMPARED * self.year)
