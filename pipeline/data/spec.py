"""What a target's numbers are, and everything that follows from that. Nothing later guesses from a name or a value."""

from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from features.windows import Array, carry_forward, rolling_mean, rolling_sum
from pipeline.settings.reading import DeclaredKind, Kind

TYPICAL_COUNT = 100
DECIMALS = 3
SHARE_HEADROOM = 1.02
"""A share's odds are taken against this multiple of its ceiling, so that the ceiling itself has some."""
SIGNED_HEADROOM = 2
"""A signed target may fall this many times its range below its lowest value so far."""


@dataclass(frozen=True)
class TargetSpec:
    """
    >>> beds = TargetSpec("level")
    >>> beds.adds_over_regions, beds.adds_over_time, beds.by_week(np.array([[190.0, 200, 210]])).tolist()
    (True, False, [[190.0, 195.0, 200.0]])
    """

    kind: Kind = "new"
    is_count: bool = True
    """Whether outcomes are whole numbers of people or events."""
    lower: float = 0.0
    upper: float = np.inf
    is_rolling: bool = False
    """Whether each value already covers the days before it, as a seven-day sum does."""
    unit: float = 1.0
    offset: float = 0.0
    """Models see `(value - offset) / unit`, which is never negative and has the size of a count."""
    restart: tuple[int, int] | None = None
    """The month and day on which a running total starts again each year."""
    evidence: str = field(default="", compare=False, repr=False)
    """Why it was taken to be of this kind. Empty if that was declared."""
    could_be: tuple[DeclaredKind, ...] = field(default=(), compare=False, repr=False)
    """If any, `kind` is only the likeliest, and a run that depends on it asks."""

    def as_record(self) -> dict[str, Any]:
        """What differs from plain new counts, as JSON can hold it. `TargetSpec(**record)` is the spec again."""
        own = {one.name: getattr(self, one.name) for one in fields(self) if one.compare}
        return {name: value for name, value in own.items() if value != getattr(TargetSpec, name)}

    @property
    def cumulative(self) -> bool:
        return self.kind == "total"

    @property
    def signed(self) -> bool:
        return self.lower < 0

    @property
    def adds_over_regions(self) -> bool:
        """A running total that is no count is a cumulative rate or share."""
        return self.upper == np.inf and (self.kind in ("new", "level") or (self.cumulative and self.is_count))

    @property
    def adds_over_time(self) -> bool:
        return self.kind == "new"

    @property
    def is_averaged(self) -> bool:
        """Whether a longer period's value is the mean of its steps'."""
        return not (self.adds_over_time or self.cumulative or self.is_rolling)

    @property
    def decimals(self) -> int:
        return DECIMALS - int(np.floor(np.log10(self.unit)))

    def scaled_to(self, values: Array) -> "TargetSpec":
        """With the `unit` and `offset` that suit these values."""
        seen = values[np.isfinite(values)]
        if self.signed and len(seen):
            offset = max(self.lower, min(seen.min(), 0) - SIGNED_HEADROOM * (np.ptp(seen) or 1.0))
            return replace(self, offset=float(offset), unit=float(np.median(seen) - offset) / TYPICAL_COUNT**2 or 1.0)
        if self.is_count or not (seen > 0).any():
            return replace(self, unit=1.0)
        return replace(self, unit=float(np.median(self._odds(seen[seen > 0]))) / TYPICAL_COUNT)

    def transform(self, values: Array) -> Array:
        """From the input's terms to the models'."""
        return (self._odds(values) - self.offset) / self.unit

    def inverse(self, values: Array) -> Array:
        """From the models' terms to the input's. A difference between two values needs only `unit`."""
        odds = values * self.unit + self.offset
        return odds / (1 + odds / self._ceiling)

    @property
    def _ceiling(self) -> float:
        return np.inf if self.cumulative or self.signed else SHARE_HEADROOM * self.upper

    def _odds(self, values: Array) -> Array:
        """A share's growth slows toward its ceiling, and that of its odds need not. Other values stay as they are."""
        return values if self._ceiling == np.inf else values / (1 - np.minimum(values, self.upper) / self._ceiling)

    def clip(self, values: Array) -> Array:
        return np.clip(values, self.lower, self.upper)

    def round(self, values: Array) -> Array:
        return values.round(self.decimals)

    def restore(self, values: Array) -> Array:
        """A model's output as users get it: in the input's terms, rounded, and within the bounds."""
        return self.clip(self.round(self.inverse(values)))

    def by_week(self, daily: Array) -> Array:
        """The seven days that end on each date, as one value: the sum of all, the mean of any, or the last."""
        if self.is_rolling:
            # Some regions publish their seven-day sums on one weekday only, so the nearest stands in.
            return pd.DataFrame(daily).ffill(axis=1, limit=3).bfill(axis=1, limit=3).to_numpy(copy=True)
        if not self.adds_over_time:
            return rolling_mean(daily, 7) if self.is_averaged else daily
        return np.where(rolling_sum(np.isfinite(daily).astype(float), 7) == 7, rolling_sum(daily, 7), np.nan)

    def carried(self, totals: Array, dates: pd.DatetimeIndex) -> Array:
        """What a total that restarts had reached by the end of the year before each date. Dates are axis 1."""
        if self.restart is None:
            return np.zeros_like(totals)
        years = years_begun(dates, self.restart)
        last_before = np.searchsorted(years, years) - 1
        before = np.nan_to_num(totals[:, last_before])
        before[:, last_before < 0] = 0
        return before

    def continued(self, totals: Array, dates: pd.DatetimeIndex) -> Array:
        """Totals that restart, as if they had run on."""
        carried = self.carried(carry_forward(totals), dates)
        is_first = np.diff(years_begun(dates, self.restart or (1, 1)), prepend=0) > 0
        return totals + np.cumsum(carried * is_first, axis=1)

    def __str__(self) -> str:
        words = {
            "total": "running totals",
            "new": "new counts" if self.is_count else "new amounts",
            "level": "rolling sums or means" if self.is_rolling else "levels",
            "rate": "rates",
            "share": "percentages" if self.upper == 100 else "shares",
        }
        restarts = " that restart each year" if self.restart else ""
        return words[self.kind] + restarts + (" that can be negative" if self.signed else "")


def years_begun(dates: pd.DatetimeIndex, start: tuple[int, int]) -> NDArray[np.intp]:
    """Each date's year, where years begin on this month and day."""
    return np.asarray(dates.year - (100 * dates.month + dates.day < 100 * start[0] + start[1]))
