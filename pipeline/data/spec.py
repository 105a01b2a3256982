"""What a target's numbers are, and everything that follows from that. Nothing later guesses from a name or a value."""

from dataclasses import dataclass, field, replace

import numpy as np

from features.windows import Array, rolling_mean, rolling_sum
from pipeline.settings.reading import Kind

TYPICAL_COUNT = 100
DECIMALS = 3
SIGNED_HEADROOM = 2
"""A signed target may fall this many times its range below its lowest value so far."""


@dataclass(frozen=True)
class TargetSpec:
    """
    >>> beds = TargetSpec("level")
    >>> beds.adds_over_regions, beds.adds_over_time, beds.over_time(np.array([190.0, 200, 210]))
    (True, False, np.float64(200.0))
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
    evidence: str = field(default="", compare=False)
    doubt: str = field(default="", compare=False)
    """If not empty, the other thing that the numbers could be. The user is then asked."""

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
    def decimals(self) -> int:
        return DECIMALS - int(np.floor(np.log10(self.unit)))

    def scaled_to(self, values: Array) -> "TargetSpec":
        """With the `unit` and `offset` that suit these values."""
        seen = values[np.isfinite(values)]
        if self.signed and len(seen):
            offset = max(self.lower, min(seen.min(), 0) - SIGNED_HEADROOM * (np.ptp(seen) or 1.0))
            return replace(self, offset=float(offset), unit=float(np.median(seen) - offset) / TYPICAL_COUNT**2 or 1.0)
        return replace(self, unit=1.0 if self.is_count else unit_of(seen))

    def transform(self, values: Array) -> Array:
        """From the input's terms to the models'."""
        return (values - self.offset) / self.unit

    def inverse(self, values: Array) -> Array:
        """From the models' terms to the input's. A difference between two values needs only `unit`."""
        return values * self.unit + self.offset

    def clip(self, values: Array) -> Array:
        return np.clip(values, self.lower, self.upper)

    def round(self, values: Array) -> Array:
        return values.round(self.decimals)

    def restore(self, values: Array) -> Array:
        """A model's output as users get it: in the input's terms, rounded, and within the bounds."""
        return self.clip(self.round(self.inverse(values)))

    def over_time(self, values: Array, axis: int = 0) -> Array:
        """One value for consecutive steps: the sum of new counts, the last of totals, and else the mean."""
        if self.cumulative or self.is_rolling:
            return values.take(-1, axis)
        return values.sum(axis) if self.adds_over_time else values.mean(axis)

    def by_week(self, daily: Array) -> Array:
        """`over_time` of the seven days that end on each date. A sum needs all seven, and a mean any of them."""
        if self.cumulative or self.is_rolling:
            return daily
        if not self.adds_over_time:
            return rolling_mean(daily, 7)
        return np.where(rolling_sum(np.isfinite(daily).astype(float), 7) == 7, rolling_sum(daily, 7), np.nan)

    def over_regions(self, values: Array, axis: int = 0) -> Array:
        if not self.adds_over_regions:
            raise ValueError(f"{self} do not add up over regions")
        return values.sum(axis)

    def __str__(self) -> str:
        words = {
            "total": "running totals",
            "new": "new counts" if self.is_count else "new amounts",
            "level": "rolling sums" if self.is_rolling else "levels",
            "rate": "rates",
            "share": "percentages" if self.upper == 100 else "shares",
        }
        return words[self.kind] + (" that can be negative" if self.signed else "")


def unit_of(values: Array) -> float:
    """What stands for one count. Rates and proportions are rescaled, so that models see count-like sizes."""
    positive = values[values > 0]
    if np.array_equal(positive, positive.round()):
        return 1.0
    return min(1.0, float(np.median(positive)) / TYPICAL_COUNT)
