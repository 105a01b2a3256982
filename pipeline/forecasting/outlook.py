"""What an analyst is asked, as functions of paths: is it rising, is it unusual, and when is the peak?

Paths are series by dates by draws. Trends and peaks are those of new counts, so running totals are differenced first.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

from features.windows import Array, Positions
from pipeline.data.cadence import DAILY, MONTHLY, PERIOD, STEPS_A_YEAR, steps_a_week
from pipeline.data.spec import TargetSpec, years_begun

TRENDS = ("rising", "steady", "falling")
TREND_STEPS = {1: 14, 7: 2, 30: 1}
"""By step, how far ahead a series' one trend is judged. The change to the very next week is mostly noise."""
WEEK_RANGE, PEAK_RANGE = 0.95, 0.8
POSSIBLE, PROBABLE = 0.2, 2 / 3
"""The chances from which it is said that the peak may, or probably does, lie outside the horizon."""
PEOPLE = 100_000
"""Rates are per this many, unless asked otherwise."""
FEWEST_YEARS, MOST_YEARS = 3, 10


@dataclass(frozen=True)
class Outlook:
    """What to read off the paths."""

    totals: bool = False
    summary: bool = False
    """Whether to give the tables `trends` and `outlook`."""
    limits: tuple[tuple[str, str, float], ...] = ()
    """Targets, series and their limits."""
    seasonal: bool = False
    """Whether the limit is what is usual for the time of year."""
    percentile: float = 75
    steady_percent: float = 10
    per: int = PEOPLE
    paths: int = 0
    """How many sample paths to keep, as the table `paths`."""


def new_counts(values: Array, dates: pd.DatetimeIndex, spec: TargetSpec) -> Array:
    """What running totals add on each date but the first. Other values are left as they are."""
    if not spec.cumulative:
        return values
    new = np.diff(values, axis=1)
    if spec.restart:
        is_first = np.diff(years_begun(dates, spec.restart)) > 0
        new[:, is_first] = values[:, 1:][:, is_first]
    return new


def over_weeks(values: Array, step: int, summed: bool) -> Array:
    """For each date, the sum or mean of the week that ends on it, gaps aside. The first six days have none."""
    if (week := steps_a_week(step)) == 1:
        return values
    if values.shape[1] < week:
        return values[:, :0]
    seen = np.isfinite(values)
    sums, days = (sliding_window_view(part, week, axis=1) for part in (np.where(seen, values, 0), seen.view(np.uint8)))
    sums, days = (np.einsum("...i->...", windows) for windows in (sums, days))
    return sums * (week if summed else 1) / np.where(days, days, np.nan)


def trend_chances(latest: Array, ahead: Array, steady_percent: float, is_count: bool) -> dict[str, Array]:
    """Series by dates. A count is also steady within twice its square root, which chance alone would give.

    >>> trend_chances(np.array([[[1000.0]]]), np.array([[[800.0, 950, 1090, 1200]]]), 10, is_count=True)
    {'rising': array([[0.25]]), 'steady': array([[0.5]]), 'falling': array([[0.25]])}
    """
    margin = np.maximum(np.abs(latest) * steady_percent / 100, 2 * np.sqrt(np.abs(latest) + 1) * is_count)
    rising, falling = (ahead > latest + margin).mean(axis=2), (ahead < latest - margin).mean(axis=2)
    chances = zip(TRENDS, (rising, (1 - rising - falling).round(6), falling), strict=True)
    return {name: np.where(np.isnan(latest[..., 0]), np.nan, chance) for name, chance in chances}


def trend_words(chances: dict[str, Array]) -> Array:
    """The trend that is more likely than not, if any is."""
    return np.select([chances[name] > 0.5 for name in TRENDS], TRENDS, "unclear")


def trend_rule(step: int, steady_percent: float) -> str:
    period = "7 days" if step == DAILY else PERIOD[step]
    return (
        f"Rising or falling means more than {steady_percent:g}% above or below the latest {period}, and steady is "
        "within that. A count must also move by more than twice its square root, as chance alone seldom does. "
        "Running totals are judged by what they add."
    )


def peak(ahead: Array, dates: pd.DatetimeIndex) -> dict[str, Array]:
    """The size and the date of each series' highest value, with their ranges."""
    steps = ranged("peak_date", ahead.argmax(axis=1), PEAK_RANGE)
    return ranged("peak", ahead.max(axis=1), PEAK_RANGE) | {name: dates.to_numpy()[at] for name, at in steps.items()}


def peak_outside(latest: Array, weeks: Array, step: int) -> dict[str, Array]:
    """The chances that no week ahead is above the latest, and that the highest is at the horizon's end."""
    passed = weeks.max(axis=1) <= latest[:, 0]
    at_end = weeks[:, -1 - steps_a_week(step) // 2 :].max(axis=1) == weeks.max(axis=1)
    return {"peak_passed": passed.mean(axis=1), "peak_beyond": (at_end & ~passed).mean(axis=1)}


def peak_words(peak_passed: Array, peak_beyond: Array) -> Array:
    """
    >>> peak_words(np.array([0.7, 0.3, 0.1]), np.array([0.2, 0.3, 0.1])).tolist()
    ['probably past', 'may lie beyond the horizon', 'within the horizon']
    """
    cases = {
        "probably past": peak_passed > PROBABLE,
        "probably beyond the horizon": peak_beyond > PROBABLE,
        "may lie beyond the horizon": peak_beyond >= POSSIBLE,
        "may be past": peak_passed >= POSSIBLE,
    }
    return np.select(list(cases.values()), list(cases), "within the horizon")


def ranged(name: str, draws: Array, width: float) -> dict[str, Array]:
    """The median of each series' draws, and the ends of their central range."""
    ordered, levels = np.sort(draws, axis=1), {"": 0.5, "_low": (1 - width) / 2, "_high": (1 + width) / 2}
    return {name + ending: ordered[:, int(level * draws.shape[1])] for ending, level in levels.items()}


def exceedance(ahead: Array, limits: Array) -> dict[str, Array]:
    """Series by dates: the chance of being above the limit on each date, and on it or an earlier one."""
    above = ahead > limits[..., None]
    chances = {"chance": above.mean(axis=2), "chance_by": np.logical_or.accumulate(above, axis=1).mean(axis=2)}
    return {"limit": limits} | {name: np.where(np.isnan(limits), np.nan, chance) for name, chance in chances.items()}


def usual(history: Array, steps: Positions, step: int, percentile: float, cumulative: bool = False) -> Array:
    """Series by `steps` past the history's end: the percentile of the same time of year. NaN with too few years.

    Daily and weekly data takes the same weekday of the nearest week and of the two beside it. A running total is the
    latest one plus what past years added over the same span.
    """
    week, last = steps_a_week(step), history.shape[1] - 1
    years = np.arange(1, MOST_YEARS + 1)[:, None]
    lags = week * (np.round(years * STEPS_A_YEAR[step] / week).astype(int) + ([0] if step == MONTHLY else [-1, 0, 1]))
    padded = np.pad(history, [(0, 0), (1, 1)], constant_values=np.nan)

    def in_past_years(ahead: Positions) -> Array:
        return padded[:, np.clip(last + ahead[:, None, None] - lags, -1, last + 1) + 1]

    past = in_past_years(steps)
    if cumulative:
        past = past - in_past_years(np.zeros(1, int)) + history[:, -1, None, None, None]
    enough = np.isfinite(past).any(axis=3).sum(axis=2) >= FEWEST_YEARS
    found = np.full(enough.shape, np.nan)
    found[enough] = pd.DataFrame(past[enough].reshape(-1, lags.size)).quantile(percentile / 100, axis=1)
    return found
