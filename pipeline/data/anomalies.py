"""Finds newest values that are far outside what a series' own noise allows, and weighs fault against real change.

The last value is set against what each earlier date would have led one to expect. Its departure is measured in the
series' own departures over as many steps, so a noisy, lumpy or fast-moving series is allowed more than a steady one.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, ndtri

from features.holidays import holiday_effects
from features.windows import Array, carry_forward, quantile, ratio, rolling_mean, rolling_sum, shift
from pipeline.data.cadence import steps_a_week

LONGEST_WEEKS = 4
"""A change that has lasted longer is believed."""
HISTORY = {7: 84, 1: 52}
"""The steps over which noise is measured, by the steps in a week."""
TYPICAL_CHANGE, SMALLEST_NOISE, PRIOR_STEPS = 0.15, 0.06, 2
UNSURE_WEEKDAYS = 1.2
"""Daily noise is larger than it looks, since the weekday pattern was fitted to the same days."""
EVEN_ODDS, SHARPNESS = 4.0, 0.6
"""A departure of this many standard deviations is as likely to be noise as not."""
IN_TAIL = 1.5
"""Each value of a doubtful tail departs by at least this many."""
FAULT_CHANCE = 0.85
"""The chance that a lone departure which is not noise is a fault of reporting."""
LASTING_IF_LOW, LASTING_IF_HIGH = 0.6, 0.2
"""That chance is multiplied by this for each step that the change has held, or each half week past two of zeros."""
PRIOR_JUMPS = 5
"""The data's own jumps are counted beside this many that were faults."""
SHARED_BY = 0.2
"""The chance of a fault is halved for a rise that this share of the other regions have had too."""
WILD_MULTIPLE, SMALLEST_LEVEL = 5, 10
"""Outbreaks do jump, above all from small counts. A rise is more likely a fault the further it passes both."""
SMALLEST_CHANCE, REPLACED = 0.05, (0.33, 0.67)
"""From the first of these chances of a fault to the second, a value gives way to what was expected."""
QUIET_DAY = 0.2
"""A weekday with under this share of the usual count says nothing about the level."""


@dataclass(frozen=True)
class ReportingAnomalies:
    """For each region. Counts are a step's mean, without the weekday pattern or holidays."""

    steps: NDArray[np.intp]
    """How many of the newest values are in doubt."""
    chance: Array
    """That they are a fault of reporting."""
    real: Array
    """The chance that they are a real change. What the two chances leave is that they are noise."""
    expected: Array
    """The count if they are a fault."""
    reported: Array
    """The count if they are real."""
    date: NDArray[np.intp]
    """The position of that count: the last date that is not one of the region's quiet weekdays."""

    @property
    def set_aside(self) -> NDArray[np.bool_]:
        return self.chance > 0.5


def cleaned(new: Array, step: int) -> tuple[Array, ReportingAnomalies]:
    """The one outlier pass: the counts with past and newest faults mended, and the newest anomalies."""
    return flag_recent_anomalies(bridge_isolated_outliers(new, step), step)


def flag_recent_anomalies(new: Array, step: int) -> tuple[Array, ReportingAnomalies]:
    """Counts drawn toward what was expected, as far as they are likely faults, and every anomaly. `step` is in days."""
    week = steps_a_week(step)
    counts = new[:, -HISTORY[week] - LONGEST_WEEKS * week :]
    pattern = weekday_factors(counts, week)
    # Counts that come in batches have no pattern to hold them to.
    pattern[(pattern > QUIET_DAY).mean(axis=1) < 0.5] = 1
    pattern = pattern * holiday_effects(new, step)[:, -counts.shape[1] :]
    level = carry_forward(ratio(rolling_sum(counts, week), rolling_sum(pattern * np.isfinite(counts), week)))
    # One week is a rough guide to a steady series' level, and a month a poor one to a moving series'.
    levels = [level] if week > 1 else [level, carry_forward(rolling_mean(counts / pattern, LONGEST_WEEKS))]
    steps, surprise, expected = _surprising_tails(counts, levels, pattern, week)

    tail = np.arange(counts.shape[1]) >= counts.shape[1] - steps[:, None]
    adjusted = np.where(pattern > QUIET_DAY, ratio(counts, pattern), np.nan)
    reported = np.nan_to_num(carry_forward(adjusted)[:, -1])
    not_noise = expit((surprise - EVEN_ODDS) / SHARPNESS)
    chance = not_noise * _fault_chance(adjusted, tail, expected, reported, week)
    chance *= np.where(reported > expected, _unshared(not_noise * (reported > expected), level[:, -1]), 1)
    chance, real = np.where(chance > SMALLEST_CHANCE, [chance, not_noise - chance], 0)

    date = new.shape[1] - 1 - np.isfinite(adjusted)[:, ::-1].argmax(axis=1)
    anomalies = ReportingAnomalies(steps * (chance > 0), chance, real, expected, reported, date)
    mended = _drawn_toward(counts, expected[:, None] * pattern, tail * np.interp(chance, REPLACED, [0, 1])[:, None])
    return np.hstack([new[:, : -counts.shape[1]], mended]), anomalies


def bridge_isolated_outliers(new: Array, step: int) -> Array:
    """Recent dips and spikes that the series has come straight back from, bridged. They would read as growth."""
    week = steps_a_week(step)
    counts = new[:, -HISTORY[week] :]
    pattern = weekday_factors(counts, week) * holiday_effects(new, step)[:, -counts.shape[1] :]
    logs = np.log1p(np.where(pattern > QUIET_DAY, ratio(counts, pattern), np.nan))
    positive = np.where(counts > 0, logs, np.nan)
    before, after = shift(carry_forward(positive), 1), shift(carry_forward(positive[:, ::-1]), 1)[:, ::-1]
    between = (before + after) / 2
    size = _size(np.expm1(between) * pattern, 1)
    noise = size * _spread((logs - shift(logs, 1)) / size)[:, None]
    beyond_both = np.maximum(logs - np.maximum(before, after), np.minimum(before, after) - logs)
    beyond_both /= np.maximum(np.log(WILD_MULTIPLE) if week > 1 else 0, EVEN_ODDS * noise)
    lone = np.nan_to_num(np.interp(beyond_both, [1, 3 / 2], [0, 1]) * _sizable(np.expm1(np.minimum(before, after))))
    if week > 1:  # where the next day makes up for a quiet one, or both are batches, the week has lost nothing
        is_batch = np.expm1(between) > 3 * rolling_mean(counts, 2 * week)
        lone *= (np.abs(after - before) < np.log(1.5)) & ~is_batch
    lone[:, : -2 * LONGEST_WEEKS * week] = 0
    return np.hstack([new[:, : -counts.shape[1]], _drawn_toward(counts, np.expm1(between) * pattern, lone)])


def _drawn_toward(counts: Array, expected: Array, weight: Array) -> Array:
    moved = np.expm1(weight * np.log1p(expected) + (1 - weight) * np.log1p(np.nan_to_num(counts)))
    return np.where((weight == 1) | ((weight > 0) & np.isfinite(counts)), moved, counts)


def _sizable(counts: Array) -> Array:
    return np.interp(counts, [SMALLEST_LEVEL / 2, SMALLEST_LEVEL], [0, 1])


def weekday_factors(counts: Array, week: int) -> Array:
    """Each date's usual multiple of the mean of the week around it: a median, so that faults don't move it."""
    if week == 1 or counts.shape[1] < 3 * week:
        return np.ones(counts.shape)
    weeks = min(counts.shape[1] // week, 8)
    recent = counts[:, -(weeks + 1) * week :]
    multiples = ratio(recent, shift(rolling_mean(recent, week), -(week // 2)))[:, -weeks * week :]
    factors = np.nan_to_num(quantile(multiples.reshape(-1, weeks, week).swapaxes(1, 2), 0.5), nan=1)
    factors = np.nan_to_num(ratio(factors, factors.mean(axis=1, keepdims=True)), nan=1)
    return factors[:, np.arange(-counts.shape[1], 0) % week]


def _surprising_tails(
    counts: Array, levels: list[Array], pattern: Array, week: int
) -> tuple[NDArray[np.intp], Array, Array]:
    """For each region: how many last values all depart one way, the last one's departure, and the level before."""
    steps, (surprise, expected) = np.zeros(len(counts), np.intp), np.zeros((2, len(counts)))
    for back, level in product(range(1, min(LONGEST_WEEKS * week, counts.shape[1] - 2 * week) + 1), levels):
        before, change = level[:, -back - 1], _unexpected_change(counts[:, -back:], level, pattern[:, -back:], week)
        informative = (pattern[:, -back:] > QUIET_DAY) | (counts[:, -back:] > before[:, None] / 2)
        counting_noise = np.hypot(SMALLEST_NOISE, (before[:, None] * pattern[:, -back:] + 1) ** -0.5)
        # Measuring a region's noise is the slow part, and few regions depart by even the least that it can be.
        rows = np.flatnonzero(_common_departure(change / counting_noise, informative))
        if not len(rows):
            continue
        noise = np.maximum(_noise(counts[rows], level[rows], pattern[rows], back, week), counting_noise[rows])
        size = _common_departure(change[rows] / noise / (UNSURE_WEEKDAYS if week > 1 else 1), informative[rows])
        # Of tails that are all far beyond the noise, the longest is taken.
        better = size > np.where(back > steps, np.fmin(surprise, 2 * EVEN_ODDS), surprise)[rows]
        found = rows[better]
        steps[found], surprise[found], expected[found] = back, size[better], before[found]
    return steps, surprise, expected


def _common_departure(departures: Array, informative: NDArray[np.bool_]) -> Array:
    """The size of each row's last informative departure, if the first and all informative ones go its way. Else 0."""
    departures = np.nan_to_num(departures)
    last = departures[np.arange(len(departures)), -1 - informative[:, ::-1].argmax(axis=1)]
    along = departures * np.sign(last)[:, None] > IN_TAIL
    return np.abs(last) * (along[:, 0] & (along | ~informative).all(axis=1))


def _unexpected_change(tail: Array, level: Array, pattern: Array, week: int) -> Array:
    """From the level before the tail. It is no surprise for the last two weeks' growth to go on, or to be undone."""
    back = tail.shape[1]
    before, earlier = level[:, -back - 1, None], level[:, max(level.shape[1] - back - 1 - 2 * week, 0), None]
    pace = np.nan_to_num(np.log1p(before) - np.log1p(earlier)) / (2 * week)
    trending = before * np.exp(pace * (np.arange(1, back + 1) + week // 2))
    undone = np.sqrt(before * earlier)
    low, high = (extreme(extreme(before, undone), trending) * pattern for extreme in (np.fmin, np.fmax))
    return _change(tail, tail.clip(low, high))


def _noise(counts: Array, level: Array, pattern: Array, back: int, week: int) -> Array:
    """The standard deviation of a change over `back` steps, for the last `back` values. Missing if too few show it."""
    before, usual = level[:, -back - 1, None], shift(level, back)[:, :-back] * pattern[:, :-back]
    # Times when next to nothing was expected say nothing about the noise now.
    usual = np.where(usual > np.minimum(before / 10, SMALLEST_LEVEL), usual, np.nan)
    past = _change(counts[:, :-back], usual) / _size(usual, back / week)
    spread = np.where(np.isfinite(past).sum(axis=1) < 2 * week, np.nan, _spread(past))
    return _size(before * pattern[:, -back:], back / week) * spread[:, None]


def _change(count: Array, usual: Array) -> Array:
    """A log ratio, but for falls one of cube roots, since logs make too much of small counts."""
    times = (count + 0.5) / (usual + 0.5)
    return np.where(times > 1, np.log(times), 3 * (np.cbrt(times) - 1))


def _fault_chance(adjusted: Array, tail: NDArray[np.bool_], expected: Array, reported: Array, week: int) -> Array:
    """Given that the tail is not noise. Late reports fall away towards the end, while a real change holds."""
    change = np.log1p(reported) - np.log1p(expected)
    reached = ratio((np.log1p(adjusted) - np.log1p(expected)[:, None]) * change[:, None], change[:, None] ** 2)
    held = (tail & (reached > 0.5)).sum(axis=1)
    held = np.maximum(np.where(reported == 0, 2 * (held / week - 2), held - 1), 0)
    lasting = np.where(change > 0, LASTING_IF_HIGH, LASTING_IF_LOW) ** held
    wild = np.interp(change, np.log(WILD_MULTIPLE * np.array([1 / 2, 3 / 2])), [0, 1]) * _sizable(expected)
    # A rise that follows a missing report may hold that report too.
    wild = np.maximum(wild, (tail & np.isnan(shift(adjusted, 1))).any(axis=1) * (week == 1))
    chance = lasting * FAULT_CHANCE * np.where(change < 0, 1, (1 + 2 * wild) / 3)
    # Daily data has too many lone quiet days for its past to say much.
    usual = _transient_share(adjusted) if week == 1 else 1
    return np.where(reported == 0, chance, np.minimum(chance, usual))


def _transient_share(counts: Array) -> float:
    """Of all regions' past lone jumps, the share that was undone at once. The others were shifts in the level."""
    change = np.diff(np.log1p(counts), axis=1, prepend=np.nan)
    noise = np.hypot(np.fmax(quantile(np.abs(change), 0.68), SMALLEST_NOISE)[:, None], (shift(counts, 1) + 1) ** -0.5)
    jumps = (np.abs(change) > EVEN_ODDS * noise) & (np.abs(shift(change, 1)) < noise)
    undone = (jumps & (-shift(change, -1) * change > change**2 / 2)).sum()
    lasted = (jumps & (np.abs(shift(change, -1)) < noise)).sum()
    return float((undone + PRIOR_JUMPS) / (undone + lasted + PRIOR_JUMPS))


def _unshared(rose: Array, level: Array) -> Array:
    """Near 0 where many other regions rose too. Falls get no such credit, since reports run late everywhere at once."""
    sizable = np.maximum(np.nan_to_num(level / (level + SMALLEST_LEVEL)), rose)
    share = (rose.sum() - rose) / (sizable.sum() - sizable + 1)
    return 1 / (1 + (share / SHARED_BY) ** 4)


def _size(count: Array, weeks: float) -> Array:
    """How a log change over this time typically varies with the count."""
    return np.sqrt(TYPICAL_CHANGE**2 * max(weeks, 1) + 2 / (count + 1))


def _spread(departures: Array) -> Array:
    """Each row's standard deviation, from a high percentile, and drawn towards 1 where it has few values."""
    seen = np.isfinite(departures).sum(axis=1)
    # A short row's percentile stays below its two largest departures, which one spike would give.
    level = np.clip(1 - 2 / np.maximum(seen - 1, 1), 0.75, 0.9)
    found = np.nan_to_num(quantile(np.abs(departures), level[:, None])) / ndtri((1 + level) / 2)
    return np.sqrt((seen * found**2 + PRIOR_STEPS) / (seen + PRIOR_STEPS))
