"""A set of weekly series as the members see it: at every week, its state, the trend's forecast and its miss."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from features import Columns, Signals
from features.windows import Array, interpolated, mean_over_regions, shift
from pipeline.models.ensemble.weekly.smoothing import OWN_DAMPING, departures, fading_mean, lagged, shared_growth

SHARED_DAMPING = 0.8
REVERSION = 0.03
"""Each week, the trend closes this share of the distance to the recent mean."""
YEAR = 365.25
LONGEST_WEEKS = 800


@dataclass(frozen=True)
class Course:
    level: Array
    """log(1 + count), without its noise."""
    seen: NDArray[np.bool_]
    shared: Array
    local: Columns
    """Features, regions by weeks."""
    common: Columns
    """Features that all regions share, by week."""
    trend: Array
    """The change in `level` that the trend forecasts: regions by weeks by steps."""
    outcome: Array
    """The change that followed, where it may be learnt from."""

    @property
    def weight(self) -> Array:
        """Changes in small counts are mostly noise."""
        return 1 / (1 + 10 * np.exp(-self.level))

    @property
    def step_scale(self) -> Array:
        """How errors grow with the step."""
        return np.arange(1, self.trend.shape[2] + 1) ** 0.7


def course_of(
    counts: Array, dates: pd.DatetimeIndex, horizon: int, trainable: NDArray[np.bool_], without: frozenset[str]
) -> Course:
    counts, dates, trainable = counts[:, -LONGEST_WEEKS:], dates[-LONGEST_WEEKS:], trainable[:, -LONGEST_WEEKS:]
    seen = np.isfinite(counts)
    logs = np.nan_to_num(interpolated(np.log1p(counts), ends=True))
    size = (np.expm1(logs) + np.expm1(lagged(logs, 1))) / 2 + 0.01
    weights = size / (size + 200) * seen * lagged(seen.astype(float), 1) + 1e-9
    growth = shared_growth(logs, weights, size)
    shared = growth.cumsum()
    own, slope = departures(logs, seen, shared)
    own = logs - shared if "smoothing" in without else own
    level = own + shared

    height = level - np.log(fading_mean(np.exp(level), 0.98))
    burden = np.log(fading_mean(np.exp(level), 0.9) / fading_mean(np.exp(level), 0.99))
    local = {
        "noise": logs - level,
        "slope": slope,
        "change_2w": level - lagged(level, 2),
        "change_4w": level - lagged(level, 4),
        "below_recent": fading_mean(logs, 0.7) - level,
        "size": level,
        "lead": own - fading_mean(own, 0.97),
        "recent_lead": own - fading_mean(own, 0.8),
        "height": height,
        "burden": burden,
    }
    from_new_year = (dates.day_of_year.to_numpy() + YEAR / 2) % YEAR - YEAR / 2
    from_new_year = from_new_year * ("calendar" not in without)
    common = {
        "from_new_year": from_new_year,
        "near_new_year": np.clip(from_new_year, -35, 35),
        "growth": growth,
        "growth_before": lagged(growth, 1),
        "growth_4w": (shared - lagged(shared, 4)) / 4,
        "all_height": mean_over_regions(height, weights)[0],
        "all_burden": mean_over_regions(burden, weights)[0],
    }
    steps = np.arange(1, horizon + 1)
    pace = fading_mean(growth, 0.4)[:, None]
    # The faster a rise, the sooner it burns out.
    damping = SHARED_DAMPING / (1 + np.maximum(pace, 0))
    trend = (
        pace * np.cumsum(damping**steps, axis=1)
        + slope[..., None] * np.cumsum(OWN_DAMPING**steps)
        - np.minimum(REVERSION * steps, 1) * (level - fading_mean(level, 0.9))[..., None]
    )
    labels = np.where(seen & trainable, logs, np.nan)
    start = np.where(seen & (seen.cumsum(axis=1) > 1), level, np.nan)
    outcome = np.stack([shift(labels, -step) - start for step in range(1, horizon + 1)], axis=2)
    return Course(level, seen, shared, local, common, trend, outcome)


def borrowed_course(other: Signals, own: Course, without: frozenset[str]) -> Course | None:
    """Another signal as counts of about 100, its waves stretched (at most squared) to the size of the target's."""
    values = np.where(other.new > 0, other.new, np.nan)
    values = values[np.isfinite(values).mean(axis=1) > 0.5]
    if not len(values):
        return None
    relative = values / np.nanmean(values, axis=1, keepdims=True) + 0.05
    stretch = np.clip(own.shared.std() / (np.nanstd(mean_over_regions(np.log(relative))) + 1e-9), 1, 2)
    return course_of(100 * relative**stretch, other.dates, own.trend.shape[2], np.isfinite(values), without)
