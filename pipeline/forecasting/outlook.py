"""What an analyst is asked, as functions of paths: is it rising, is it unusual, and when is the peak?

Paths are series by dates by draws. Trends and peaks are those of new counts, so running totals are differenced first.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from features.windows import Array, Positions, carry_forward
from pipeline.data.cadence import DAILY, PERIOD, STEPS_A_YEAR, steps_a_week
from pipeline.data.panel import Panel
from pipeline.data.spec import TargetSpec, years_begun
from pipeline.forecasting.target import TargetForecast
from pipeline.forecasting.thresholds import FEW_CASES, Usual, few_cases, quantile_of, without_ended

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

    def usual(self, history: pd.DataFrame, panel: Panel, steps: Positions, spec: TargetSpec | None = None) -> Usual:
        spec = spec or panel.series[panel.hierarchy.target].spec
        return Usual.of(history, steps, panel.step, spec, self.percentile, self.unusual_years)

    def seasonal_limits(self, history: pd.DataFrame, panel: Panel, horizon: int) -> pd.DataFrame:
        """Series by dates, but for those that have ended."""
        usual = self.usual(without_ended(history, panel), panel, panel.steps_missed + np.arange(1, horizon + 1))
        return pd.DataFrame(usual.limit, history.index).drop(panel.regions[panel.hierarchy.ended])


@dataclass(frozen=True)
class Answers:
    """For some series of a forecast, or for its sums. A "week" is 7 days' new counts, or in monthly data a month's."""

    forecast: TargetForecast
    asked: Outlook
    history: pd.DataFrame
    """Series by dates, as reported."""
    paths: Array
    """From over a week before the origin."""
    are_sums: bool

    def by_date(self) -> dict[str, Array]:
        """The run's table `trends`."""
        panel, steps = self.forecast.panel, np.arange(1, self._horizon + 1)
        usual = self.asked.usual(without_ended(self.history, panel), panel, panel.steps_missed + steps)
        return self._unless_ended(self._trends | {"usual": usual.level})

    def by_series(self) -> dict[str, Array]:
        """The run's table `outlook`. A series that has ended has only its latest value."""
        dates, history = self.forecast.dates, self.history.to_numpy()
        last = history.shape[1] - 1 - np.isfinite(history)[:, ::-1].argmax(axis=1)
        judged = min(TREND_STEPS[self._step], self._horizon) - 1
        chances = {name: self._trends[name][:, judged] for name in TRENDS}
        week, trend = self._next_week_range(), trend_words(chances)
        answers = {"latest_week": self._past_weeks[:, -1], **week, **self._against_usual(week["week"]), **chances}
        return {
            "latest_date": self.history.columns[last].to_numpy(),
            "latest": history[np.arange(len(last)), last],
            "week_date": dates[[self._next_week] * len(last)].to_numpy(),
            "trend_date": dates[[judged] * len(last)].to_numpy(),
            "trend": np.where(self._ended, ENDED, trend),
            **self._unless_ended(answers | self._peak(trend == "falling")),
        }

    @property
    def _spec(self) -> TargetSpec:
        return self.forecast.series.spec

    @property
    def _step(self) -> int:
        return self.forecast.panel.step

    @property
    def _horizon(self) -> int:
        return len(self.forecast.dates)

    @property
    def _next_week(self) -> int:
        return min(steps_a_week(self._step), self._horizon) - 1

    @cached_property
    def _ended(self) -> Array:
        panel = self.forecast.panel
        return self.history.index.isin(panel.regions[panel.hierarchy.ended]) & (not self.are_sums)

    def _unless_ended(self, columns: dict[str, Array]) -> dict[str, Array]:
        blanks: dict[str, Any] = {"f": np.nan, "M": np.datetime64("NaT"), "U": ""}
        return {name: np.where(self._ended, blanks[one.dtype.kind], one.T).T for name, one in columns.items()}

    @cached_property
    def _new(self) -> Array:
        return new_counts(self.paths, self.forecast.dates_from(self.paths.shape[1] - self._horizon), self._spec)

    @cached_property
    def _weeks(self) -> tuple[Array, Array]:
        """The paths' latest week, and those ahead."""
        weeks = weekly(self._new, self._step, self._spec)
        latest = weeks[:, -self._horizon - 1, None]
        if self._spec.cumulative and not self.forecast.panel.steps_missed:
            # Paths never fall, so before a correction they are flat, and hide what was added.
            latest = np.fmax(latest, self._past_weeks[:, -1:, None])
        return latest, weeks[:, -self._horizon :]

    @cached_property
    def _past_weeks(self) -> Array:
        return reported_weeks(self.history, self._step, self._spec).to_numpy()

    @cached_property
    def _trends(self) -> dict[str, Array]:
        return trend_chances(*self._weeks, self.asked.steady_percent, self._spec.is_count)

    def _next_week_range(self) -> dict[str, Array]:
        """Where one date of the forecast table says it, these are that date's numbers, which paths only come near."""
        forecast, spec, at = self.forecast, self._spec, self._next_week - self._horizon
        levels = (0.5, round((1 - WEEK_RANGE) / 2, 6), round((1 + WEEK_RANGE) / 2, 6))
        values = np.quantile(self._weeks[1][:, at], levels, axis=1).T
        if not (self.are_sums or spec.restart) and (self._step != DAILY or spec.cumulative or spec.is_rolling):
            wanted = tuple(sorted({*levels, *forecast.task.levels}))
            fuller = forecast if wanted == forecast.task.levels else forecast.at(wanted)
            rows = forecast.panel.regions.get_indexer(self.history.index)
            stated = fuller.values[rows, at][:, [wanted.index(level) for level in levels]]
            before = self.paths[:, at - steps_a_week(self._step)] if spec.cumulative else np.zeros((1, 1))
            values = np.where(np.ptp(before, axis=1, keepdims=True) == 0, stated - before[:, :1], values)
        return dict(zip(("week", "week_low", "week_high"), spec.round(values).T, strict=True))

    def _against_usual(self, week: Array) -> dict[str, Array]:
        """`unusual` and `times_usual` are about the latest week or the next, whichever stands out more."""
        panel, spec = self.forecast.panel, self._spec
        past = reported_weeks(without_ended(self.history, panel), self._step, spec)
        steps = np.array([0, panel.steps_missed + self._next_week + 1])
        usual = self.asked.usual(past, panel, steps, replace(spec, kind="new"))
        chance = exceedance(self._weeks[1][:, [self._next_week]], usual.limit[:, 1:])["chance"][:, 0]
        values = np.column_stack([self._past_weeks[:, -1], week])
        times = spec.transform(values) / np.maximum(spec.transform(usual.limit), 1)
        is_ahead = ~(times[:, 0] > UNUSUAL_FACTOR) & ~(times[:, 0] >= times[:, 1])
        told = np.arange(len(week)), is_ahead.astype(int)
        is_unusual = (times[:, 0] > UNUSUAL_FACTOR) | (chance > UNUSUAL_CHANCE)
        whens = np.where(is_ahead, "expected in the next ", "in the latest ")
        words = [
            _unusual_words(value, when + week_words(self._step), level, spec) if marked else ""
            for marked, when, value, level in zip(is_unusual, whens, values[told], usual.level[told], strict=True)
        ]
        year = self.forecast.dates[self._next_week].year
        years = [", ".join(map(str, year - 1 - np.flatnonzero(far)[::-1])) for far in usual.outlying[:, 1]]
        columns = {"usual": usual.level[:, 1], "above_usual": chance, "times_usual": times[told].round(2)}
        return columns | {"unusual": np.array(words), "years_left_out": np.array(years)}

    def _peak(self, is_falling: NDArray[np.bool_]) -> dict[str, Array]:
        """The words follow the medians, as the chart does. The highest of a noisy path need be no wave's peak."""
        spec, (latest, weeks) = self._spec, self._weeks
        outside = peak_outside(latest, weeks, self._step)
        now, medians = np.median(latest, axis=2)[:, 0], np.median(weeks, axis=2)
        at_end = _at_end(medians, self._step)
        above_now = now + _margin(now, self.asked.steady_percent, spec.is_count)
        climbs = (medians.max(axis=1) > np.maximum(above_now, few_cases(spec))) & ~(is_falling & at_end)
        so_far, back = peak_so_far(self._past_weeks, self._step, spec)
        so_far[(now <= spec.lower) | (climbs & ~is_falling)] = np.nan
        is_over = ((weeks.max(axis=1) <= so_far[:, None]).mean(axis=1) > PROBABLE) | (so_far > WAVE_FACTOR * now)
        cases = {
            BEYOND: climbs & at_end & (outside["peak_beyond"] > PROBABLE),
            MAYBE_BEYOND: climbs & at_end,
            WITHIN: climbs,
            PAST: is_over & (so_far > above_now),
            MAYBE_PAST: np.isfinite(so_far),
        }
        return {
            **peak(spec.round(self._new[:, -self._horizon :]), self.forecast.dates),
            **outside,
            "peak_timing": np.select(list(cases.values()), list(cases), NO_PEAK),
            "peak_so_far": so_far,
            "peak_so_far_date": self.history.columns[-1 - back].where(np.isfinite(so_far)).to_numpy(),
        }


def week_words(step: int) -> str:
    return "7 days" if step == DAILY else PERIOD[step]


def _unusual_words(value: float, when: str, usual: float, spec: TargetSpec) -> str:
    """
    >>> _unusual_words(903, "now", 206.25, TargetSpec()), _unusual_words(12, "now", 0, TargetSpec())
    ('903 now, 4.4 times the usual 206', '12 now, where 0 is usual')
    """
    amount, level = (f"{one:,.0f}" if spec.is_count or abs(one) >= 100 else f"{one:.3g}" for one in (value, usual))
    if spec.signed or usual <= few_cases(spec):
        return f"{amount} {when}, where {level} is usual"
    times = value / usual
    return f"{amount} {when}, {f'{times:.1f} times' if times >= 1.5 else f'{times - 1:.0%} above'} the usual {level}"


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


def weekly(new: Array, step: int, spec: TargetSpec) -> Array:
    return new if spec.is_rolling else over_weeks(new, step, spec.adds_over_time or spec.cumulative)


def reported_weeks(history: pd.DataFrame, step: int, spec: TargetSpec) -> pd.DataFrame:
    """Series by dates: the new counts of the week that ends on each."""
    weeks = spec.round(weekly(new_counts(history.to_numpy(), pd.DatetimeIndex(history.columns), spec), step, spec))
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


def trend_words(chances: dict[str, Array]) -> Array:
    """The trend that is more likely than not, if any is."""
    return np.select([chances[name] > 0.5 for name in TRENDS], TRENDS, "unclear")


def peak(ahead: Array, dates: pd.DatetimeIndex) -> dict[str, Array]:
    """The size and the date of each series' highest value, with their ranges."""
    steps = ranged("peak_date", ahead.argmax(axis=1), PEAK_RANGE)
    return ranged("peak", ahead.max(axis=1), PEAK_RANGE) | {name: dates.to_numpy()[at] for name, at in steps.items()}


def peak_outside(latest: Array, weeks: Array, step: int) -> dict[str, Array]:
    """The chances that no week ahead is above the latest, and that the highest is at the horizon's end."""
    passed = weeks.max(axis=1) <= latest[:, 0]
    return {"peak_passed": passed.mean(axis=1), "peak_beyond": (_at_end(weeks, step) & ~passed).mean(axis=1)}


def _at_end(weeks: Array, step: int) -> NDArray[np.bool_]:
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
    return np.where(counts[top] > WAVE_FACTOR * quantile_of(counts, 0.25), back[top], np.nan), top[1]


def ranged(name: str, draws: Array, width: float) -> dict[str, Array]:
    """The median of each series' draws, and the ends of their central range."""
    ordered, levels = np.sort(draws, axis=1), {"": 0.5, "_low": (1 - width) / 2, "_high": (1 + width) / 2}
    return {name + ending: ordered[:, int(level * draws.shape[1])] for ending, level in levels.items()}


def exceedance(ahead: Array, limits: Array) -> dict[str, Array]:
    """Series by dates: the chance of being above the limit on each date, and on it or an earlier one."""
    above = ahead > limits[..., None]
    chances = {"chance": above.mean(axis=2), "chance_by": np.logical_or.accumulate(above, axis=1).mean(axis=2)}
    return {"limit": limits} | {name: np.where(np.isnan(limits), np.nan, chance) for name, chance in chances.items()}
