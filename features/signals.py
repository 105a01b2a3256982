"""What feature builders are given: one target's counts and the series around it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from features.windows import Array, Positions, carry_forward, rolling_mean, shift

Derived = TypeVar("Derived")


@dataclass(frozen=True, eq=False)
class Signals:
    """Arrays are regions by dates, on a regular grid of `step` days. A step of 30 is a calendar month."""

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

    @cached_property
    def labels(self) -> Array:
        """The new counts, missing wherever a validation split holds them out."""
        return self.new if self.trainable is None else np.where(self.trainable, self.new, np.nan)

    def once(self, derive: Callable[["Signals"], Derived]) -> Derived:
        """What `derive` gives for these signals, worked out on the first call only."""
        if derive not in self._derived:
            self._derived[derive] = derive(self)
        return self._derived[derive]

    @cached_property
    def _derived(self) -> dict[object, Any]:
        return {}

    @property
    def training(self) -> "Signals":
        """The data as if the held-out regions and the dates after a cut did not exist.

        Learners are fitted on this and on nothing else, so none has a mask to remember.
        """
        if self.trainable is None or self.trainable.all():
            return self
        masked = replace(self, new=self.labels, trainable=None)
        if not self.trainable.any():
            return masked.subset(slice(1), slice(1))
        last = np.flatnonzero(self.trainable.any(axis=0))[-1]
        return masked.subset(np.asarray(self.trainable.any(axis=1)), slice(last + 1))

    def subset(self, regions: slice | NDArray[np.bool_] = slice(None), dates: slice = slice(None)) -> "Signals":
        def cut(arrays: Mapping[str, Array], *where: slice) -> dict[str, Array]:
            return {name: values[regions, *where] for name, values in arrays.items()}

        return replace(
            self,
            new=self.new[regions, dates],
            total=self.total[regions, dates],
            dates=self.dates[dates],
            others=cut(self.others, dates),
            static=cut(self.static),
            covariates=cut(self.covariates, dates),
            parents=None if self.parents is None else self.parents[regions],
            known_ahead=cut(self.known_ahead, slice(dates.start, None)),
            regions=None if self.regions is None else self.regions[regions],
            trainable=None if self.trainable is None else self.trainable[regions, dates],
        )

    def last(self, steps: int) -> "Signals":
        """Counted from the start, since what is known ahead runs on past the last date."""
        return self.subset(dates=slice(max(len(self.dates) - steps, 0), None))

    def with_counts(self, new: Array) -> "Signals":
        """The same regions, dates and surroundings, with other counts."""
        return replace(self, new=new, total=np.nancumsum(new, axis=1))

    def index(self, regions: Positions, dates: Positions) -> pd.MultiIndex:
        """These cells' region ids and dates."""
        ids = pd.RangeIndex(len(self.new)) if self.regions is None else self.regions
        return pd.MultiIndex([ids, self.dates], [regions, dates], names=["region", "date"], verify_integrity=False)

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
        return replace(self.with_counts(self.others[name]), others={})

    def extended(self, new: Array) -> "Signals":
        """One step later, had `new` been observed. Other series stay at their last week's mean."""

        def held(values: Array) -> Array:
            return np.column_stack([values, rolling_mean(values[:, -self.week :], self.week)[:, -1]])

        one_step = pd.offsets.MonthEnd() if self.step > 7 else pd.Timedelta(days=self.step)
        return replace(
            self,
            new=np.column_stack([self.new, new]),
            total=np.column_stack([self.total, self.total[:, -1] + new]),
            dates=self.dates.append(self.dates[-1:] + one_step),
            others={name: held(values) for name, values in self.others.items()},
            covariates={name: held(values) for name, values in self.covariates.items()},
            trainable=None,
        )


Columns = dict[str, Array]
Builder = Callable[[Signals], Columns]
"""Names features, each broadcastable to regions by dates. A date's value may not use later dates."""


def stacked(parts: Sequence[Columns]) -> Columns:
    """The rows of each part in turn."""
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
