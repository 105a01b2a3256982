"""Far ahead, a forecast settles on what is usual for the time of year."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from features import Signals
from features.season import YEAR, Season, seasonal_pattern
from features.windows import Array, Positions, ewma, mean_over_regions, ratio, shift, steps_since

FAST_WEEKS, SLOW_WEEKS = 2, 52
"""The memories of the two parts of a departure from the usual: this wave's, and this year's."""
FAST_LAG_WEEKS = 13
"""The lag at which the fast part's persistence is measured: about where this forecast starts to count."""
PRIOR_YEARS, PRIOR_PERSISTENCE = 1, 0.5


def with_season(counts: Array, signals: Signals, weekday: Array, settling_weeks: float) -> tuple[Array, Array | None]:
    """A forecast of new counts blended with the season's, and the season's alone. A short history has none."""
    if (season := seasonal_pattern(signals, counts.shape[1])) is None:
        return counts, None
    seasonal, steps = SeasonalForecast(signals, season), np.arange(1, counts.shape[1] + 1)
    usual = np.expm1(seasonal(np.array([len(signals.dates) - 1]), steps)[:, 0]) * weekday
    weight = seasonal.weight(steps, settling_weeks)
    return np.expm1(weight * np.log1p(usual) + (1 - weight) * np.log1p(counts)), usual


@dataclass(frozen=True)
class SeasonalForecast:
    """The seasonal pattern, plus a departure from it that fades as past departures have."""

    signals: Signals
    season: Season

    def __call__(self, dates: Positions, steps: Positions) -> Array:
        """From these dates and this many steps on, log(1 + count): regions by dates by steps."""
        weekly, yearly = self._persistence
        weeks, usual = self._weeks(dates, steps), self.season.centre
        departure = self._fast[:, dates, None] * weekly**weeks + self._slow[:, dates, None] * yearly ** (
            weeks * 7 / YEAR
        )
        return np.maximum(usual[:, np.minimum(dates[:, None] + steps, usual.shape[1] - 1)] + departure, 0)

    def weight(self, steps: Positions, settling_weeks: float) -> Array:
        """Against a short-term forecast from the last date, regions by steps.

        It reaches a half after `settling_weeks` times the share of a region's variance that the pattern leaves
        unexplained, so the more alike its years are, the sooner they take over.
        """
        # A series that has just left its pattern is no longer described by it, however regular its past.
        residual = np.maximum(_variance(self._anomaly - self._slow), self._fast[:, -1:] ** 2)
        unexplained = np.fmin(ratio(residual, _variance(self._logs - self._slow)), 1)
        halfway = settling_weeks * unexplained + FAST_WEEKS
        return 1 / (1 + (halfway / self._weeks(np.array([-1]), steps)[:, 0]) ** 4)

    def _weeks(self, dates: Positions, steps: Positions) -> Array:
        """A region that has stopped reporting is forecast from further back."""
        silent = np.nan_to_num(steps_since(np.isfinite(self.signals.new))[:, dates, None])
        return (steps + silent) * self.signals.step / 7

    @cached_property
    def _logs(self) -> Array:
        """Of each week's mean count."""
        return np.where(np.isnan(self.signals.new), np.nan, np.log1p(self.signals.level))

    @cached_property
    def _anomaly(self) -> Array:
        return self._logs - shift(self.season.centre[:, : len(self.signals.dates)], self.signals.week // 2)

    @cached_property
    def _slow(self) -> Array:
        return self._mean_anomaly(SLOW_WEEKS)

    @cached_property
    def _fast(self) -> Array:
        return self._mean_anomaly(FAST_WEEKS) - self._slow

    def _mean_anomaly(self, weeks: float) -> Array:
        memory = np.exp(-self.signals.step / 7 / weeks)
        return ewma(np.nan_to_num(self._anomaly), memory) / (ewma(np.isfinite(self._anomaly) * 1.0, memory) + 0.01)

    @cached_property
    def _persistence(self) -> tuple[float, float]:
        """The shares of the fast part that are left after a week, and of the slow part after a year."""
        if (training := self.signals.training) is not self.signals:
            season = seasonal_pattern(training)
            prior = PRIOR_PERSISTENCE ** (1 / FAST_LAG_WEEKS), PRIOR_PERSISTENCE
            return SeasonalForecast(training, season)._persistence if season else prior
        step = self.signals.step
        years = len(self.signals.dates) * step / YEAR

        def left_after(weeks: float, part: Array, later: Array) -> float:
            later = shift(later, -round(weeks * 7 / step))
            slope = np.nansum(part * later) / (np.sum(part**2 * np.isfinite(later)) + 1e-9)
            return float((years * np.clip(slope, 0, 1) + PRIOR_YEARS * PRIOR_PERSISTENCE) / (years + PRIOR_YEARS))

        fast = left_after(FAST_LAG_WEEKS, self._fast, self._anomaly - self._slow)
        return fast ** (1 / FAST_LAG_WEEKS), left_after(52, self._slow, self._anomaly)


def _variance(values: Array) -> Array:
    """For each region, over time."""
    return mean_over_regions((values.T - mean_over_regions(values.T)) ** 2).T
