"""What is usual for the time of year, going by the same weeks of past years."""

from collections.abc import Collection
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from features.windows import Array, Positions, quantile
from pipeline.data.cadence import MONTHLY, STEPS_A_YEAR, steps_a_week
from pipeline.data.panel import Panel
from pipeline.data.spec import TargetSpec

FEWEST_YEARS, MOST_YEARS = 3, 10
FEW_CASES = 4
"""No more than this is never unusual, nor a peak. Farrington's method too raises no alarm under five cases."""
OUTLYING_FACTOR, OUTLYING_DEVIATIONS = 3, 4
"""A year is left out if it is this many times the median year, or as far below, and this many median deviations off."""


class Usual(NamedTuple):
    """Arrays are series by dates, and NaN with too few past years."""

    level: Array
    limit: Array
    """The level, but never under a few cases."""
    outlying: np.ndarray
    """Also by years back, from one: those that were far from the others, and were left out."""


def usual_levels(
    history: pd.DataFrame, steps: Positions, step: int, spec: TargetSpec, percentile: float, skip: Collection[int]
) -> Usual:
    """For `steps` past the history's end. A running total is the latest plus what past years added in that time."""
    runs_on = spec.cumulative and not spec.restart
    history = history.ffill(axis=1) if spec.cumulative else history
    values = np.where(pd.DatetimeIndex(history.columns).year.isin(skip), np.nan, history)
    past = in_past_years(values, steps, step) - (in_past_years(values, np.zeros(1, int), step) if runs_on else 0)
    median = partial(quantile, level=0.5, interpolate=True)
    years = np.log(np.maximum(spec.transform(median(past)), 0) + FEW_CASES)
    gaps = np.abs(years - median(years)[..., None])
    enough = np.isfinite(years).sum(axis=2, keepdims=True) >= FEWEST_YEARS
    far = np.maximum(np.log(OUTLYING_FACTOR), OUTLYING_DEVIATIONS * median(gaps))
    outlying = gaps > far[..., None]
    # Two years that happen to agree do not show that a third is the odd one.
    outlying &= (np.isfinite(years) & ~outlying).sum(axis=2, keepdims=True) >= FEWEST_YEARS
    kept = np.where((enough & ~outlying)[..., None], past, np.nan).reshape(*past.shape[:2], -1)
    level, latest = quantile(kept, percentile / 100, interpolate=True), history.to_numpy()[:, -1:] if runs_on else 0
    return Usual(spec.round(latest + level), spec.round(latest + np.maximum(level, few_cases(spec))), outlying)


def in_past_years(history: Array, steps: Positions, step: int, weeks_around: int = 1) -> Array:
    """Series by steps past the end by years back by the same month, or by the same weekday of the nearest weeks."""
    week, last, around = steps_a_week(step), history.shape[1] - 1, weeks_around * (step != MONTHLY)
    years = np.arange(1, min(MOST_YEARS, last // STEPS_A_YEAR[step] + 2) + 1)[:, None]
    lags = week * (np.round(years * STEPS_A_YEAR[step] / week).astype(int) + np.arange(-around, around + 1))
    padded = np.pad(history, [(0, 0), (1, 1)], constant_values=np.nan)
    return padded[:, np.clip(last + steps[:, None, None] - lags, -1, last + 1) + 1]


def few_cases(spec: TargetSpec) -> float:
    """In the data's own terms. Whole percentages or rates do not tell how much one case is."""
    return spec.offset + FEW_CASES * spec.unit * (spec.is_count or spec.unit < 1)


def without_ended(history: pd.DataFrame, panel: Panel) -> pd.DataFrame:
    """Each sum's past less the parts that its forecast lacks. One that another name took over from stays in."""
    hierarchy = panel.hierarchy
    if not hierarchy.ended.any():
        return history
    series = panel.series[hierarchy.target]
    parts, seen = pd.DataFrame(series.reported), np.isfinite(series.reported)
    is_renamed = np.isin(seen.shape[1] - seen[:, ::-1].argmax(axis=1), seen.argmax(axis=1))
    parts = parts.ffill(axis=1, limit_area="inside") if series.cumulative else parts
    lost = hierarchy.members @ (parts.fillna(0).to_numpy() * (hierarchy.ended & ~is_renamed)[:, None])
    return history - pd.DataFrame(lost, hierarchy.sums.index, history.columns).reindex(history.index, fill_value=0)
