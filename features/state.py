"""Where a weekly or monthly series stands on each date: the hindcast's features that are the same at every step."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from features.decomposition import Decomposition
from features.season import Season
from features.signals import Columns, Signals
from features.windows import Array, lagged, mean_over_regions, rolling_max, running_mean, shift, steps_since

PRIOR_CASES = 3


@dataclass(frozen=True)
class State:
    signals: Signals
    logs: Array
    parts: Decomposition
    season: Season

    @property
    def year(self) -> float:
        return self.season.year

    @cached_property
    def wave(self) -> Columns:
        """Where each region stands in its wave, and how noisy it is."""
        parts, year = self.parts, round(self.year)
        level, counts, change = parts.level, np.exp(parts.level), parts.logs - lagged(parts.logs, 1)
        high, low = rolling_max(level, year // 2), -rolling_max(-level, year // 2)
        return {
            "height": level - np.log(running_mean(counts, year)),
            "burden": np.log(running_mean(counts, year / 5) / running_mean(counts, 2 * year)),
            "below_peak": level - high,
            "above_trough": level - low,
            "past_record": level - shift(rolling_max(level, 3 * year), year // 3),
            "growth_2": level - lagged(level, 2),
            "growth_6": level - lagged(level, 6),
            "roughness": running_mean(np.abs(change - lagged(change, 1)), 10),
            "level": level,
        }

    @cached_property
    def shared_wave(self) -> Columns:
        return {f"shared_{name}": self.parts.shared(values) for name, values in self.wave.items()}

    @cached_property
    def coverage(self) -> Columns:
        """How much data there is, and of what kind."""
        seen = self.parts.seen
        return {
            "zeros": running_mean(np.where(seen, self.parts.logs == 0, np.nan), 10),
            "unreported": np.nan_to_num(steps_since(seen)),
            "age": np.log1p(np.minimum(seen.cumsum(axis=1), 5 * self.year)),
            "regions": np.minimum(seen.sum(axis=0, keepdims=True), 10),
            "monthly": np.full((1, seen.shape[1]), self.signals.step > 7),
        }

    @cached_property
    def marks(self) -> Columns:
        """Log counts that a series tends to come back to, or to stay within."""
        return {
            "zero": 0 * self.parts.level,
            "record": np.fmax.accumulate(self.logs, axis=1),
            "year_mean": running_mean(self.logs, self.year),
            "half_year_rate": np.log1p(running_mean(self.signals.new, self.year / 2)),
        }

    @cached_property
    def deviations(self) -> Columns:
        """How far the log counts have been from the year's mean and from earlier years', for long and lately."""
        squares = (self.logs - shift(self.marks["year_mean"], 1)) ** 2
        variances = {"from_mean": running_mean(squares, 2 * self.year), "from_mean_lately": running_mean(squares, 4)}
        return {name: np.sqrt(values) for name, values in (variances | {"from_usual": self.season.variance}).items()}

    @cached_property
    def counting(self) -> Columns:
        """Two years' count a step, drawn toward that of all regions, and its variance over Poisson's."""
        new, steps = self.signals.new, 2 * self.year
        with_sum = np.vstack([new, np.nansum(new, axis=0)])
        mean, square = running_mean(np.array([with_sum, with_sum**2]), steps) + 1e-4
        dispersion, mean = np.log(np.maximum(square - mean**2, 1e-4) / mean), mean[:-1]
        seen = np.minimum(self.parts.seen.cumsum(axis=1), steps)
        cases = np.nan_to_num(mean) * seen
        rate = (cases + PRIOR_CASES) / (seen + PRIOR_CASES * (seen.sum(axis=0) + 1) / (cases.sum(axis=0) + 1))
        return {
            "log_rate": np.log(rate),
            "log_recent_rate": np.log(running_mean(new, self.year / 3) + 1e-3),
            "since_a_case": np.log1p(steps_since(new > 0)),
            "dispersion": dispersion[:-1],
            "shared_dispersion": mean_over_regions(dispersion[:-1], mean),
            "total_dispersion": dispersion[-1:],
            "youth": (np.nan_to_num(new) + np.nan_to_num(shift(new, 1))) / (np.nancumsum(new, axis=1) + 1),
        }

    @cached_property
    def years(self) -> Columns:
        """How alike the years have been, and how this one stands against them."""
        own = {"unexplained": self.season.unexplained, "year_anomaly": self.season.slow}
        shared = {f"shared_{name}": self.parts.shared(values) for name, values in own.items()}
        return own | shared | {"years": np.minimum(self.season.years, 8)}
