"""What feature builders are given: one target's counts and the series around it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from features.windows import Array, carry_forward, rolling_mean, shift


@dataclass(frozen=True)
class Signals:
    """Arrays are regions by dates, on a regular grid of `step` days."""

    new: Array
    """New counts in each step. Missing stays missing."""
    total: Array
    """Running totals."""
    dates: pd.DatetimeIndex
    step: int
    cumulative: bool = False
    """Whether the forecast is wanted as running totals."""
    others: Mapping[str, Array] = field(default_factory=dict)
    """The other targets' new counts."""
    static: Mapping[str, Array] = field(default_factory=dict)
    """One number for each region."""
    covariates: Mapping[str, Array] = field(default_factory=dict)
    parents: NDArray[np.intp] | None = None
    """A code for the larger place that each region belongs to; 0 for none."""
    known_ahead: Mapping[str, Array] = field(default_factory=dict)
    """Covariates that run on past the last date, as far as the horizon."""
    regions: pd.Index | None = None
    """Each row's region id."""
    trainable: NDArray[np.bool_] | None = None
    """The cells that may serve as training labels. None allows all."""
    given_static: tuple[str, ...] = ()
    """The static columns that came from the user's covariate files."""

    @property
    def week(self) -> int:
        """Steps in a week, and one where a step is longer than that."""
        return max(7 // self.step, 1)

    @property
    def offset(self) -> float:
        """One count a week, added before taking logs."""
        return 1 / self.week

    @cached_property
    def level(self) -> Array:
        """The mean count a step over the last week, or over the last week that had data."""
        return carry_forward(rolling_mean(self.new, self.week))

    @cached_property
    def log_level(self) -> Array:
        return np.log(self.level + self.offset)

    def growth(self, weeks: int = 1) -> Array:
        """Mean weekly change of the log level over the last `weeks`."""
        return (self.log_level - shift(self.log_level, weeks * self.week)) / weeks

    def outcome(self, horizon: int) -> Array:
        """What a model forecasts from each date, in counts a step.

        For running totals it is the mean over the next `horizon` steps, so that its quantiles are the
        total's. For new counts it is the count `horizon` steps on.
        """
        return shift(rolling_mean(self.new, self.span(horizon)), -horizon)

    def outcomes_of(self, path: Array) -> Array:
        """The outcome at each horizon, given the new counts at each step ahead."""
        return path.cumsum(axis=1) / np.arange(1, path.shape[1] + 1) if self.cumulative else path

    def span(self, horizon: int) -> int:
        """How many steps the outcome averages."""
        return horizon if self.cumulative else 1

    def of_other(self, name: str) -> "Signals":
        """Another target, as signals of its own."""
        counts = self.others[name]
        return Signals(counts, np.nancumsum(counts, axis=1), self.dates, self.step, self.cumulative)

    def extended(self, new: Array) -> "Signals":
        """One step later, had `new` been observed. Other series stay at their last week's mean."""

        def held(values: Array) -> Array:
            return np.column_stack([values, rolling_mean(values[:, -self.week :], self.week)[:, -1]])

        return replace(
            self,
            new=np.column_stack([self.new, new]),
            total=np.column_stack([self.total, self.total[:, -1] + new]),
            dates=self.dates.append(self.dates[-1:] + pd.Timedelta(days=self.step)),
            others={name: held(values) for name, values in self.others.items()},
            covariates={name: held(values) for name, values in self.covariates.items()},
        )


Columns = dict[str, Array]
Builder = Callable[[Signals], Columns]
"""Names features, each broadcastable to regions by dates. A date's value may not use later dates."""
