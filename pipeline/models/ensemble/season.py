"""Far ahead, a forecast settles on what is usual for the time of year."""

import numpy as np

from features import Signals
from features.season import YEAR, Season, seasonal_pattern
from features.windows import Array, ewma, mean_over_regions, ratio, shift

FAST_WEEKS, SLOW_WEEKS = 2, 52
"""The memories of the two parts of a departure from the usual: this wave's, and this year's."""
FAST_LAG_WEEKS = 13
"""The lag at which the fast part's persistence is measured: about where this forecast starts to count."""
PRIOR_YEARS, PRIOR_PERSISTENCE = 1, 0.5


def seasonal_forecast(signals: Signals, season: Season, settling_weeks: float) -> tuple[Array, Array]:
    """log(1 + count) and its weight against a short-term forecast, regions by steps.

    The weight reaches a half after `settling_weeks` times the share of a region's variance that the pattern leaves
    unexplained, so the more alike its years are, the sooner they take over.
    """
    horizon = season.centre.shape[1] - len(signals.dates)
    weeks = np.arange(1, horizon + 1) * signals.step / 7
    logs, anomaly = _anomalies(signals, season)
    fast, slow = _fast_and_slow(anomaly, signals.step)
    weekly, yearly = _persistence(signals, season)
    departure = fast[:, -1:] * weekly**weeks + slow[:, -1:] * yearly ** (weeks * 7 / YEAR)
    # A series that has just left its pattern is no longer described by it, however regular its past.
    residual = np.maximum(_variance(anomaly - slow), fast[:, -1:] ** 2)
    unexplained = np.fmin(ratio(residual, _variance(logs - slow)), 1)
    halfway = np.maximum(settling_weeks * unexplained, 1)
    return np.maximum(season.centre[:, -horizon:] + departure, 0), 1 / (1 + (halfway / weeks) ** 4)


def _anomalies(signals: Signals, season: Season) -> tuple[Array, Array]:
    """The log of each week's mean count, and how far that is above the usual."""
    logs = np.where(np.isnan(signals.new), np.nan, np.log1p(signals.level))
    return logs, logs - shift(season.centre[:, : len(signals.dates)], signals.week // 2)


def _fast_and_slow(anomaly: Array, step: int) -> tuple[Array, Array]:
    def mean(weeks: float) -> Array:
        memory = np.exp(-step / 7 / weeks)
        return ewma(np.nan_to_num(anomaly), memory) / (ewma(np.isfinite(anomaly) * 1.0, memory) + 0.01)

    slow = mean(SLOW_WEEKS)
    return mean(FAST_WEEKS) - slow, slow


def _persistence(signals: Signals, season: Season | None) -> tuple[float, float]:
    """The shares of the fast part that are left after a week, and of the slow part after a year."""
    training = signals.training
    if (season := season if training is signals else seasonal_pattern(training)) is None:
        return PRIOR_PERSISTENCE ** (1 / FAST_LAG_WEEKS), PRIOR_PERSISTENCE
    anomaly = _anomalies(training, season)[1]
    fast, slow = _fast_and_slow(anomaly, training.step)
    years = len(training.dates) * training.step / YEAR

    def left_after(weeks: float, part: Array, later: Array) -> float:
        later = shift(later, -round(weeks * 7 / training.step))
        slope = np.nansum(part * later) / (np.sum(part**2 * np.isfinite(later)) + 1e-9)
        return float((years * np.clip(slope, 0, 1) + PRIOR_YEARS * PRIOR_PERSISTENCE) / (years + PRIOR_YEARS))

    return left_after(FAST_LAG_WEEKS, fast, anomaly - slow) ** (1 / FAST_LAG_WEEKS), left_after(52, slow, anomaly)


def _variance(values: Array) -> Array:
    """For each region, over time."""
    return mean_over_regions((values.T - mean_over_regions(values.T)) ** 2).T
