"""What the spread's network sees: the hindcast's features, the data's noise, and how a median stands against them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from features import Columns, Signals
from features.hindcast import KNOTS, Hindcast
from features.windows import Array, Positions, running_mean, shift

PAST_FORECASTS = 8
SPREADS_OWN = ("log_span", "is_count", "weekday", "reporting_noise", "highest")
"""The columns of `Predictors.at` that the median does without."""


@dataclass(frozen=True)
class Predictors:
    """For forecasts from any of the hindcast's dates. A forecast is of the sum over a step's span."""

    signals: Signals
    hindcast: Hindcast
    """By weeks, where the data is daily."""
    is_count: bool

    @property
    def knots(self) -> Positions:
        """The steps for which the network is asked."""
        return np.r_[1, 3, 7 * KNOTS] if self.signals.step == 1 else self.hindcast.knots

    def spans(self, horizon: int) -> Array:
        return np.array([self.signals.span(step + 1) for step in range(horizon)], float)

    def hindcast_step(self, step: int) -> int:
        """The nearest to the middle of the step's span."""
        return int(self.hindcast.knots[np.abs(self.hindcast.knots - self._weeks(step)).argmin()])

    def own_dates(self, dates: Positions) -> Positions:
        """The signals' positions for the hindcast's. Both end on the same day."""
        return len(self.signals.dates) - 1 - self.signals.week * (len(self.hindcast.signals.dates) - 1 - dates)

    def at(self, step: int, regions: Positions, dates: Positions) -> Columns:
        """All that does not depend on the median."""
        signals, days, span = self.signals, self.own_dates(dates), self.signals.span(step)
        same_weekday = signals.new[regions, np.maximum(days - -step % signals.week, 0)]
        asked = {"log_step": np.log(self._weeks(step)), "log_span": np.log(span / signals.week)}
        return self.hindcast.ahead(self.hindcast_step(step)).features(regions, dates) | {
            **{name: np.full(len(regions), value) for name, value in (asked | {"is_count": self.is_count}).items()},
            "weekday": (np.log1p(same_weekday) - np.log1p(signals.level[regions, days])) / span,
            "reporting_noise": self._reporting_noise[regions, days] / span,
            "highest": np.log1p(self._highest[regions, days] * span),
        }

    def past_errors(self, horizon: int) -> Array:
        """The hindcast's, over their expected size: dates by regions by steps."""
        steps = range(1, min(self.hindcast.past_steps, self.hindcast_step(horizon)) + 1)
        return np.stack([self.hindcast.ahead(step).errors[:, -PAST_FORECASTS - 1 : -1].T for step in steps], axis=2)

    def _weeks(self, step: int) -> float:
        """From the middle of the last week or month seen to the middle of the step's span."""
        return (step - (self.signals.span(step) - self.signals.week) / 2) / self.signals.week

    @cached_property
    def _reporting_noise(self) -> Array:
        """The variance of one step's log count that does not persist, beyond Poisson's."""
        logs, week = np.log1p(self.signals.new), self.signals.week
        change = logs - shift(logs, week)
        # A second difference has six times the variance, and a mean size of about twice the deviation.
        variance = np.nan_to_num(running_mean(np.abs(change - shift(change, week)), 10 * week) / 2) ** 2
        return np.maximum(variance - self.is_count / (np.nan_to_num(self.signals.level) + 1), 0)

    @cached_property
    def _highest(self) -> Array:
        return np.fmax.accumulate(np.nan_to_num(self.signals.new), axis=1)


def first_guesses(columns: Columns, median: Array) -> tuple[Array, Array]:
    """The mean, which beside a median of zero only the rate tells, and the variance of the log that is noise."""
    mean = np.clip(np.exp(columns["log_rate"] + columns["log_span"]), median, median + 1)
    return mean, columns["reporting_noise"] + (median + 1) ** (columns["is_count"] - 2)


def against_median(columns: Columns, median: Array, is_default: np.ndarray | bool) -> Columns:
    """What is added to the columns of `Predictors.at` once the median is known."""
    (mean, noise), logs = first_guesses(columns, median), np.log1p(median)
    unit = np.sqrt(np.exp(2 * columns["log_scale"]) + noise)
    return {
        "median": logs,
        "from_start": (np.log1p(median / np.exp(columns["log_span"])) - columns["start"]) / unit,
        "headroom": (columns["highest"] - logs) / unit,
        "log_noise": np.log(noise / unit**2),
        "log_unit": np.log(unit),
        "log_mean": np.log(mean),
        "is_default": np.broadcast_to(is_default, logs.shape),
    }
