"""One region's smoothed counts, and how far they can be trusted."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from features.windows import Array
from pipeline.models.smooth import HALF_WEEK, NoFit, whole_week_means

LONGEST_DAYS = 364
SMALLEST_WEEK = 20
"""Below this count a week, the logs are mostly noise."""
FEWEST_WEEKS = 3
LEAST_NOISE = 0.06
DISPERSION = 2


@dataclass(frozen=True)
class Trace:
    days: Array
    """From the panel's first date."""
    counts: Array
    """In the week around each day."""
    week: int
    """How many values share each week's data: 7 if daily."""

    @cached_property
    def logs(self) -> Array:
        return np.log(self.counts + 1)

    @property
    def large(self) -> NDArray[np.bool_]:
        return self.counts >= SMALLEST_WEEK

    @cached_property
    def noise(self) -> Array:
        """The standard deviation of each log: counting noise, or how much the region zigzags if that is more."""
        logs, week = self.logs[self.large], self.week
        by_week = _spread(logs[2 * week :] - 2 * logs[week:-week] + logs[: -2 * week], 4 * week) / np.sqrt(6)
        # Each day's step in a seven-day sum holds two days' noise, and so each bend holds four days'.
        by_day = _spread(np.diff(logs, 2), 7) * np.sqrt(7 / 4) if week > 1 else 0
        return np.maximum(np.sqrt(LEAST_NOISE**2 + DISPERSION / (self.counts + 1)), max(by_week, by_day))

    def fitted_part(self) -> "Trace":
        """The last year, from the first week that is large enough."""
        usable = self.large & (self.days > self.days.max(initial=0) - LONGEST_DAYS)
        if usable.sum() <= (FEWEST_WEEKS - 1) * self.week:
            raise NoFit(f"under {FEWEST_WEEKS} weeks with {SMALLEST_WEEK} counts or more")
        first = np.argmax(usable)
        return replace(self, days=self.days[first:], counts=self.counts[first:])


def traces_of(new: Array, step: int) -> list[Trace]:
    """A trace for each row of new counts."""
    week = 7 // step
    days, weekly = np.arange(new.shape[1]) * float(step) - HALF_WEEK, whole_week_means(new, week) * week
    return [Trace(days[seen], counts[seen], week) for counts, seen in zip(weekly, np.isfinite(weekly), strict=True)]


def _spread(values: Array, fewest: int) -> float:
    """A standard deviation about zero that outliers do not move."""
    return 1.4826 * float(np.median(np.abs(values))) if len(values) > fewest else 0.0
