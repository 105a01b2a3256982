"""Operations along the time axis of regions-by-dates arrays. NaN means missing throughout."""

import numpy as np
from numpy.typing import NDArray
from scipy.linalg.lapack import dtbtrs

Array = NDArray[np.floating]
Positions = NDArray[np.intp]


def shift(values: Array, steps: int) -> Array:
    """Each date's value `steps` earlier, or later if negative.

    >>> shift(np.array([[1.0, 2.0, 3.0]]), 1)
    array([[nan,  1.,  2.]])
    """
    if steps == 0:
        return values
    shifted = np.full(values.shape, np.nan)
    if steps > 0:
        shifted[..., steps:] = values[..., :-steps]
    else:
        shifted[..., :steps] = values[..., -steps:]
    return shifted


def lagged(values: Array, steps: int) -> Array:
    """Like `shift`, with the first date standing in for those before it."""
    return values[..., np.maximum(np.arange(values.shape[-1]) - steps, 0)]


def ewma(values: Array, memory: float) -> Array:
    """The mean up to each date, in which each step back weighs `memory` times the one after it. No gaps allowed.

    >>> ewma(np.array([3.0, 6.0]), 0.5)
    array([3., 5.])
    """
    return fading_sum(values, memory) / np.cumsum(memory ** np.arange(values.shape[-1]))


def fading_sum(values: Array, memory: float) -> Array:
    """The sum up to each date, with the weights of `ewma`.

    The recursion is a banded triangular system. `scipy.signal.lfilter` would do too, but takes a second to import.
    """
    dates = values.shape[-1]
    sums, _ = dtbtrs(np.full((2, dates), -memory), values.reshape(-1, dates).T, "L", diag="U")
    return sums.T.reshape(values.shape)


def running_mean(values: Array, steps: float, prior: Array | float = 0, weight: float = 0) -> Array:
    """Like `ewma`, over about the last `steps` and of what is present. A `prior` counts as `weight` more values.

    >>> running_mean(np.array([3.0, np.nan, 8.0]), 2), running_mean(np.array([3.0]), 2, prior=1, weight=1)
    (array([3., 3., 7.]), array([2.]))
    """
    present = np.isfinite(values)
    total, count = fading_sum(np.array([np.where(present, values, 0), present]), 1 - 1 / steps)
    return ratio(total + weight * prior, count + weight)


def ratio(top: Array, bottom: Array) -> Array:
    """Division that is missing, without a warning, where `bottom` is not positive."""
    return top / np.where(bottom > 0, bottom, np.nan)


def rolling_sum(values: Array, window: int) -> Array:
    """The sum of what is present in the `window` steps ending at each date."""
    return _window_sums(np.nancumsum(values, axis=-1, dtype=float), window)


def _window_sums(running: Array, window: int) -> Array:
    return np.concatenate([running[..., :window], running[..., window:] - running[..., :-window]], axis=-1)


def rolling_mean(values: Array, window: int) -> Array:
    """The mean of what is present in the `window` steps ending at each date.

    >>> rolling_mean(np.array([[2.0, np.nan, 4.0, 8.0]]), 2)
    array([[2., 2., 4., 6.]])
    """
    if window == 1:
        return values
    return ratio(
        rolling_sum(values, window), _window_sums(np.isfinite(values).cumsum(axis=-1, dtype=np.float32), window)
    )


def rolling_max(values: Array, window: int) -> Array:
    """The largest value in the `window` steps ending at each date."""
    covered = 1
    while covered < window:
        reach = min(covered, window - covered)
        values = np.fmax(values, shift(values, reach))
        covered += reach
    return values


def steps_since(happened: NDArray[np.bool_]) -> Array:
    """Steps since `happened` was last true; missing until it first is."""
    positions = np.arange(happened.shape[-1])
    latest = np.maximum.accumulate(np.where(happened, positions, -1), axis=-1)
    return np.where(latest >= 0, positions - latest, np.nan)


def carry_forward(values: Array) -> Array:
    """Gaps filled with the latest earlier value."""
    filled = np.array(values, order="C")
    cells = filled.reshape(-1)
    gaps = np.flatnonzero(np.isnan(cells))
    cells[gaps] = cells[_before_gaps(gaps, values.shape[-1])]
    return filled


def interpolated(values: Array, ends: bool = False) -> Array:
    """Gaps bridged by straight lines. With `ends`, the first and last values also extend outward.

    >>> interpolated(np.array([[np.nan, 1, np.nan, np.nan, 4], [2, np.nan, 6, 7, np.nan]]))
    array([[nan,  1.,  2.,  3.,  4.],
           [ 2.,  4.,  6.,  7., nan]])
    """
    filled = np.array(values, order="C")
    cells, dates = filled.reshape(-1), values.shape[-1]
    gaps, last = np.flatnonzero(np.isnan(cells)), len(cells) - 1
    left, right = _before_gaps(gaps, dates), last - _before_gaps(last - gaps[::-1], dates)[::-1]
    before, after = cells[left], cells[right]
    bridged = before + (after - before) * (gaps - left) / np.maximum(right - left, 1)
    cells[gaps] = np.where(np.isnan(bridged), np.fmax(before, after), bridged) if ends else bridged
    return filled


def _before_gaps(gaps: Positions, dates: int) -> Positions:
    """For each missing cell of the flattened rows, the last present one in its row, or else the row's first cell.

    Gaps are few, so this is much quicker than a pass over every cell.
    """
    starts_row = gaps % max(dates, 1) == 0
    starts_gap = starts_row | (np.diff(gaps, prepend=-2) > 1)
    return np.maximum.accumulate(np.where(starts_gap, gaps - ~starts_row, 0))


def mean_over_regions(values: Array, weights: Array | float = 1.0) -> Array:
    """One row: each date's weighted mean over the regions that have a value."""
    weights = np.where(np.isnan(values), 0.0, np.nan_to_num(weights))
    return ratio(np.nansum(values * weights, axis=0, keepdims=True), weights.sum(axis=0, keepdims=True))


def quantile(values: Array, level: float | Array, interpolate: bool = False) -> Array:
    """Along the last axis, of what is present. Far quicker than `nanquantile`, and silent if nothing is.

    >>> quantile(np.array([[1, np.nan, 3], [np.nan] * 3]), 0.75, interpolate=True).tolist()
    [2.5, nan]
    """
    ordered, at = np.sort(values), level * np.maximum(np.isfinite(values).sum(axis=-1, keepdims=True) - 1, 0)
    if not interpolate:
        return np.take_along_axis(ordered, at.round().astype(int), -1)[..., 0]
    low, high = (np.take_along_axis(ordered, rounded(at).astype(int), -1) for rounded in (np.floor, np.ceil))
    return (low + (high - low) * (at % 1))[..., 0]


def interpolation(knots: Positions, steps: Positions | Array) -> Array:
    """Knots by steps: the weights that carry values at the knots to those steps, held flat past the ends.

    >>> np.array([10.0, 30.0]) @ interpolation(np.array([1, 3]), np.arange(1, 5))
    array([10., 20., 30., 30.])
    """
    return np.array([np.interp(steps, knots, knot) for knot in np.eye(len(knots))])
