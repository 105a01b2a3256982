"""What an analyst is asked, as functions of paths: is it rising, is it unusual, and when is the peak?

Paths are series by dates by draws. Trends and peaks are those of new counts, so running totals are differenced first.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

from features.windows import Array, Positions, carry_forward, quantile
from pipeline.data.cadence import DAILY, STEPS_A_YEAR, steps_a_week
from pipeline.data.panel import Panel
from pipeline.data.spec import TargetSpec, years_begun
from pipeline.forecasting.forecast import Forecast
from pipeline.forecasting.usual import FEW_CASES, Usual, few_cases, usual_levels, without_ended
from pipeline.forecasting.wording import amount, week_words

TRENDS = ("rising", "steady", "falling")
TREND_STEPS = {1: 14, 7: 2, 30: 1}
"""By step, how far ahead a series' one trend is judged. The change to the very next week is mostly noise."""
WEEK_RANGE, PEAK_RANGE = 0.95, 0.8
ENDED = "ended"
"""In place of a trend."""
PROBABLE = 2 / 3
UNUSUAL_CHANCE, UNUSUAL_FACTOR = 0.9, 2
"""A series is unusual if its next week is this likely to be above the usual, or its latest is this many times that."""
WAVE_FACTOR = 2
"""A peak is at least this many times the troughs around it."""
PAST, MAYBE_PAST, WITHIN, NO_PEAK = "probably past", "may be past", "within the horizon", "no clear peak"
BEYOND, MAYBE_BEYOND = "probably beyond the horizon", "may lie beyond the horizon"
PEOPLE = 100_000
"""Rates are per this many, unless asked otherwise."""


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
    unusual_years: tuple[int, ...] = ()
    steady_percent: float = 10
    per: int = PEOPLE
    paths: int = 0
    """How many sample paths to keep, as the table `paths`."""
    nowcast: bool = False
    """Whether those start with the nowcast's dates."""

    def usual(self, history: pd.DataFrame, steps: Positions, step: int, spec: TargetSpec) -> Usual:
        return usual_levels(history, steps, step, spec, self.percentile, self.unusual_years)

    def seasonal_limits(self, history: pd.DataFrame, panel: Panel, horizon: int) -> pd.DataFrame:
        """Series by dates, but for those that have ended."""
        steps, spec = panel.steps_missed + np.arange(1, horizon + 1), panel.series[panel.hierarchy.target].spec
        limits = self.usual(without_ended(history, panel), steps, panel.step, spec).limit
        return pd.DataFrame(limits, history.index).drop(panel.regions[panel.hierarchy.ended])


class Answers:
    """For some series of a forecast, or for its sums. A "week" is 7 days' new counts, or in monthly data a month's.

    `history` is series by dates, as reported, and the `paths` begin over a week before the origin.
    """

    def __init__(self, forecast: Forecast, asked: Outlook, history: pd.DataFrame, paths: Array, are_sums: bool) -> None:
        self.forecast, self.asked, self.history, self.paths, self.are_sums = forecast, asked, history, paths, are_sums
        panel, spec, horizon = forecast.panel, forecast.series.spec, len(dates := forecast.dates)
        self.spec, self.step, self.dates, self.missed = spec, panel.step, dates, panel.steps_missed
        self.next_week = min(steps_a_week(panel.step), horizon) - 1
        self.ended = history.index.isin(panel.regions[panel.hierarchy.ended]) & (not are_sums)
        self.live_history = without_ended(history, panel)
        self.past_weeks = reported_weeks(history, panel.step, spec).to_numpy()

        new = new_counts(paths, forecast.dates_from(paths.shape[1] - horizon), spec)
        weeks = over_weeks(new, panel.step, spec)
        self.new, self.latest, self.weeks = new[:, -horizon:], weeks[:, -horizon - 1, None], weeks[:, -horizon:]
        if spec.cumulative and not self.missed:
            # Paths never fall, so before a correction they are flat, and hide what was added.
            self.latest = np.fmax(self.latest, self.past_weeks[:, -1:, None])
        self.trends = trend_chances(self.latest, self.weeks, asked.steady_percent, spec.is_count)

    def by_date(self) -> dict[str, Array]:
        """The run's table `trends`."""
        steps = self.missed + 1 + np.arange(len(self.dates))
        usual = self.asked.usual(self.live_history, steps, self.step, self.spec)
        return self._unless_ended(self.trends | {"usual": usual.level})

    def by_series(self) -> dict[str, Array]:
        """The run's table `outlook`. A series that has ended has only its latest value."""
        history, judged = self.history.to_numpy(), min(TREND_STEPS[self.step], len(self.dates)) - 1
        last = history.shape[1] - 1 - np.isfinite(history)[:, ::-1].argmax(axis=1)
        chances, week = {name: self.trends[name][:, judged] for name in TRENDS}, self._next_week_range()
        trend = np.select([chance > 0.5 for chance in chances.values()], TRENDS, "unclear")
        answers = {"latest_week": self.past_weeks[:, -1], **week, **self._against_usual(week["week"]), **chances}
        return {
            "latest_date": self.history.columns[last].to_numpy(),
            "latest": history[np.arange(len(last)), last],
            "week_date": self.dates[[self.next_week] * len(last)].to_numpy(),
            "trend_date": self.dates[[judged] * len(last)].to_numpy(),
            "trend": np.where(self.ended, ENDED, trend),
            **self._unless_ended(answers | self._peak(trend == "falling")),
        }

    def _unless_ended(self, columns: dict[str, Array]) -> dict[str, Array]:
        blanks: dict[str, Any] = {"f": np.nan, "M": np.datetime64("NaT"), "U": ""}
        return {name: np.where(self.ended, blanks[one.dtype.kind], one.T).T for name, one in columns.items()}

    def _next_week_range(self) -> dict[str, Array]:
        """Where one date of the forecast table says it, these are that date's numbers, which paths only come near."""
        forecast, spec, at = self.forecast, self.spec, self.next_week - len(self.dates)
        levels = (0.5, round((1 - WEEK_RANGE) / 2, 6), round((1 + WEEK_RANGE) / 2, 6))
        values = np.quantile(self.weeks[:, at], levels, axis=1).T
        if not (self.are_sums or spec.restart) and (self.step != DAILY or spec.cumulative or spec.is_rolling):
            wanted = tuple(sorted({*levels, *forecast.task.levels}))
            fuller = forecast if wanted == forecast.task.levels else forecast.at(wanted)
            rows = forecast.panel.regions.get_indexer(self.history.index)
            stated = fuller.values[rows, at][:, [wanted.index(level) for level in levels]]
            before = self.paths[:, at - steps_a_week(self.step)] if spec.cumulative else np.zeros((1, 1))
            values = np.where(np.ptp(before, axis=1, keepdims=True) == 0, stated - before[:, :1], values)
        return dict(zip(("week", "week_low", "week_high"), spec.round(values).T, strict=True))

    def _against_usual(self, week: Array) -> dict[str, Array]:
        """`unusual` and `times_usual` are about the latest week or the next, whichever stands out more."""
        spec, past = self.spec, reported_weeks(self.live_history, self.step, self.spec)
        latest_and_next = np.array([0, self.missed + self.next_week + 1])
        usual = self.asked.usual(past, latest_and_next, self.step, replace(spec, kind="new"))
        chance = exceedance(self.weeks[:, [self.next_week]], usual.limit[:, 1:])["chance"][:, 0]
        values = np.column_stack([self.past_weeks[:, -1], week])
        times = spec.transform(values) / np.maximum(spec.transform(usual.limit), 1)
        is_high = times[:, 0] > UNUSUAL_FACTOR
        chosen = np.arange(len(week)), np.where(is_high | (times[:, 0] >= times[:, 1]), 0, 1)
        whens = np.array([f"{when} {week_words(self.step)}" for when in ("in the latest", "expected in the next")])
        are_unusual = is_high | (chance > UNUSUAL_CHANCE)
        cases = zip(are_unusual, values[chosen], whens[chosen[1]], usual.level[chosen], strict=True)
        years = self.dates[self.next_week].year - 1 - np.arange(usual.outlying.shape[2])
        return {
            "usual": usual.level[:, 1],
            "above_usual": chance,
            "times_usual": times[chosen].round(2),
            "unusual": np.array([_unusual_words(spec, *case) if is_unusual else "" for is_unusual, *case in cases]),
            "years_left_out": np.array([", ".join(map(str, years[far][::-1])) for far in usual.outlying[:, 1]]),
        }

    def _peak(self, is_falling: np.ndarray) -> dict[str, Array]:
        """The words follow the medians, as the chart does. The highest of a noisy path need be no wave's peak."""
        spec, outside = self.spec, peak_outside(self.latest, self.weeks, self.step)
        now, medians = np.median(self.latest, axis=2)[:, 0], np.median(self.weeks, axis=2)
        at_end = _highest_at_end(medians, self.step)
        above_now = now + _margin(now, self.asked.steady_percent, spec.is_count)
        climbs = (medians.max(axis=1) > np.maximum(above_now, few_cases(spec))) & ~(is_falling & at_end)
        so_far, back = peak_so_far(self.past_weeks, self.step, spec)
        so_far[(now <= spec.lower) | (climbs & ~is_falling)] = np.nan
        is_over = ((self.weeks.max(axis=1) <= so_far[:, None]).mean(axis=1) > PROBABLE) | (so_far > WAVE_FACTOR * now)
        cases = {
            BEYOND: climbs & at_end & (outside["peak_beyond"] > PROBABLE),
            MAYBE_BEYOND: climbs & at_end,
            WITHIN: climbs,
            PAST: is_over & (so_far > above_now),
            MAYBE_PAST: np.isfinite(so_far),
        }
        return {
            **peak(spec.round(self.new), self.dates),
            **outside,
            "peak_timing": np.select(list(cases.values()), list(cases), NO_PEAK),
            "peak_so_far": so_far,
            "peak_so_far_date": self.history.columns[-1 - back].where(np.isfinite(so_far)).to_numpy(),
        }


def _unusual_words(spec: TargetSpec, value: float, when: str, usual: float) -> str:
    """
    >>> _unusual_words(TargetSpec(), 903, "now", 206.25), _unusual_words(TargetSpec(), 12, "now", 0)
    ('903 now, 4.4 times the usual 206', '12 now, where 0 is usual')
    """
    words, level = f"{amount(value, spec.is_count)} {when}", amount(usual, spec.is_count)
    if spec.signed or usual <= few_cases(spec):
        return f"{words}, where {level} is usual"
    times = value / usual
    return f"{words}, {f'{times:.1f} times' if times >= 1.5 else f'{times - 1:.0%} above'} the usual {level}"


def new_counts(values: Array, dates: pd.DatetimeIndex, spec: TargetSpec) -> Array:
    """What running totals add on each date but the first. Other values are left as they are."""
    if not spec.cumulative:
        return values
    new = np.diff(values, axis=1)
    if spec.restart:
        is_first = np.diff(years_begun(dates, spec.restart)) > 0
        new[:, is_first] = values[:, 1:][:, is_first]
    if spec.is_count:
        # A fall corrects or redefines the total, and so hides what that date added.
        new = np.where(new < 0, carry_forward(np.where(new < 0, np.nan, new).swapaxes(1, -1)).swapaxes(1, -1), new)
    return new


def over_weeks(values: Array, step: int, spec: TargetSpec) -> Array:
    """For each date, the sum or mean of the week that ends on it, gaps aside. The first six days have none."""
    if (week := steps_a_week(step)) == 1 or spec.is_rolling:
        return values
    if values.shape[1] < week:
        return values[:, :0]
    seen = np.isfinite(values)
    sums, days = (sliding_window_view(part, week, axis=1) for part in (np.where(seen, values, 0), seen.view(np.uint8)))
    sums, days = (np.einsum("...i->...", windows) for windows in (sums, days))
    return sums * (1 if spec.is_averaged else week) / np.where(days, days, np.nan)


def reported_weeks(history: pd.DataFrame, step: int, spec: TargetSpec) -> pd.DataFrame:
    """Series by dates: the new counts of the week that ends on each."""
    weeks = spec.round(over_weeks(new_counts(history.to_numpy(), pd.DatetimeIndex(history.columns), spec), step, spec))
    dates = history.columns[history.shape[1] - weeks.shape[1] :]
    return pd.DataFrame(weeks, history.index, dates).reindex(columns=history.columns)


def _margin(latest: Array, steady_percent: float, is_count: bool) -> Array:
    """A count is also steady within twice its square root, which chance alone would give."""
    return np.maximum(np.abs(latest) * steady_percent / 100, 2 * np.sqrt(np.abs(latest) + 1) * is_count)


def trend_chances(latest: Array, ahead: Array, steady_percent: float, is_count: bool) -> dict[str, Array]:
    """Series by dates.

    >>> trend_chances(np.array([[[1000.0]]]), np.array([[[800.0, 950, 1090, 1200]]]), 10, is_count=True)
    {'rising': array([[0.25]]), 'steady': array([[0.5]]), 'falling': array([[0.25]])}
    """
    margin = _margin(latest, steady_percent, is_count)
    rising, falling = (ahead > latest + margin).mean(axis=2), (ahead < latest - margin).mean(axis=2)
    chances = zip(TRENDS, (rising, (1 - rising - falling).round(6), falling), strict=True)
    return {name: np.where(np.isnan(latest[..., 0]), np.nan, chance) for name, chance in chances}


def peak(ahead: Array, dates: pd.DatetimeIndex) -> dict[str, Array]:
    """The size and the date of each series' highest value: the paths' median, and the ends of their range."""
    levels = {"": 0.5, "_low": (1 - PEAK_RANGE) / 2, "_high": (1 + PEAK_RANGE) / 2}
    draws = {"peak": np.sort(ahead.max(axis=1)), "peak_date": dates.to_numpy()[np.sort(ahead.argmax(axis=1))]}
    return {name + end: draws[name][:, int(level * ahead.shape[2])] for name in draws for end, level in levels.items()}


def peak_outside(latest: Array, weeks: Array, step: int) -> dict[str, Array]:
    """The chances that no week ahead is above the latest, and that the highest is at the horizon's end."""
    passed = weeks.max(axis=1) <= latest[:, 0]
    return {"peak_passed": passed.mean(axis=1), "peak_beyond": (_highest_at_end(weeks, step) & ~passed).mean(axis=1)}


def _highest_at_end(weeks: Array, step: int) -> np.ndarray:
    return weeks[:, -1 - steps_a_week(step) // 2 :].max(axis=1) == weeks.max(axis=1)


def peak_so_far(weeks: Array, step: int, spec: TargetSpec) -> tuple[Array, Positions]:
    """The highest week of the latest wave, and how many steps back it is. NaN if nothing in a year stands out.

    Looking back, a wave begins where two weeks running are far below a later one. One alone may be a holiday.

    >>> peak_so_far(np.array([[900.0, 20, 20, 30, 400, 90, 300, 200]]), 7, TargetSpec())
    (array([400.]), array([3]))
    """
    back, week = weeks[:, ::-1][:, : round(STEPS_A_YEAR[step])], steps_a_week(step)
    counts = spec.transform(back) + FEW_CASES
    is_low = WAVE_FACTOR * counts < np.fmax.accumulate(counts, axis=1)
    is_earlier = np.logical_or.accumulate(is_low & np.pad(is_low, [(0, 0), (0, week)])[:, week:], axis=1)
    top = np.arange(len(back)), np.where(is_earlier | np.isnan(back), -np.inf, back).argmax(axis=1)
    stands_out = counts[top] > WAVE_FACTOR * quantile(counts, 0.25, interpolate=True)
    return np.where(stands_out, back[top], np.nan), top[1]


def exceedance(ahead: Array, limits: Array) -> dict[str, Array]:
    """Series by dates: the chance of being above the limit on each date, and on it or an earlier one."""
    above = ahead > limits[..., None]
    chances = {"chance": above.mean(axis=2), "chance_by": np.logical_or.accumulate(above, axis=1).mean(axis=2)}
    return {"limit": limits} | {name: np.where(np.isnan(limits), np.nan, chance) for name, chance in chances.items()}
