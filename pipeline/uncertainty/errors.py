"""How large a forecast's errors are likely to be.

A prior size comes from the horizon and the count. The series' whole history then scales it, by how far simple
forecasts have missed at this time of year and at such counts. The model's own recent errors scale it again.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from features import Signals
from features.holidays import holiday_effects
from features.season import FEWEST_YEARS, YEAR, YEARLY_MEMORY
from features.windows import (
    Array,
    Positions,
    ewma,
    interpolated,
    mean_over_regions,
    ratio,
    rolling_mean,
    shift,
    steps_since,
)
from pipeline.uncertainty.counts import dispersion_of, recent_rate, stabilised, weekday_pattern

WEEK_AHEAD_ERROR, HORIZON_POWER, LARGEST_PRIOR = 0.13, 0.65, 2.0
MONTH_WEEKS = 2
"""A month counts as this many weeks, since monthly sums smooth growth over."""
TEMPERING, LEAST_DISPERSION = 0.75, 0.2
"""A measured dispersion is raised to this power, since part of it is the epidemic's own curvature."""
MEAN_ERROR = 0.8
"""The mean absolute error, in sizes, at which a factor is 1."""
LARGEST_ERROR = 8

HISTORY_WEEKS, HISTORY_MEMORY, HORIZONS_MEASURED = 520, 0.995, 12
SEASON_DAYS, OTHER_SEASONS, OTHER_COUNTS = 30, 0.05, 0.2
"""A past week counts most within about this many days of the same date, and by these shares if unlike today."""
PRIOR_WEEKS, HORIZON_PRIOR_WEEKS, REGIONAL_PRIOR_WEEKS = 1, 4, 10
DAMPING, MEMORIES, ANOMALY_MEMORY = 0.7, (0.5, 0.85), 0.93
"""In the simple rules, what is left after a week: of growth, of a week's weight, and of a lead on the season."""

RECENT_MEMORY, RECENT_PRIOR, REGIONAL_RECENT_PRIOR = 0.7, 0.3, 6


@dataclass(frozen=True)
class PastForecast:
    median: Array
    last_date: int
    """Where, on today's grid, the data that it saw ended."""


@dataclass(frozen=True)
class SimpleRules:
    """Forecasts that are cheap to make from every past week: a damped trend, two means, and the seasonal pattern.

    Arrays are regions by origins, in log(1 + a week's count).
    """

    signals: Signals
    origins: Positions
    level: Array
    pace: Array
    means: list[Array]
    season: Array | None
    """The usual count a step, at every date up to the horizon."""
    anomaly: Array

    @classmethod
    def of(cls, signals: Signals, origins: Positions, logs: Array, horizon: int) -> "SimpleRules":
        trust = np.nan_to_num(1 / (1 + 20 / np.exp(logs)))
        shared = ewma(np.nan_to_num(mean_over_regions(logs - shift(logs, 1), trust)), 0.4)
        pace = 0.6 * shared + 0.25 * trust * np.nan_to_num(logs - shift(logs, 2)) / 2
        logs = np.nan_to_num(interpolated(logs, ends=True))
        means = [ewma(logs, memory) for memory in MEMORIES]
        if (usual := _in_earlier_years(signals, horizon)) is None:
            return cls(signals, origins, logs, pace, means, None, 0 * logs)
        anomaly = ewma(np.nan_to_num(logs - np.log1p(signals.week * usual[:, origins])), 0.6)
        return cls(signals, origins, logs, pace, means, usual, anomaly)

    def forecasts(self, chosen: slice, steps: Positions) -> Array:
        """Rules by regions by origins or horizons, in counts a step: one origin is chosen, or one horizon."""
        week, start = self.signals.week, self.origins[chosen]
        # The rules move by months where the data does.
        weeks = weeks_ahead(steps, self.signals) / (MONTH_WEEKS if self.signals.step > 7 else 1)
        trend = self.level[:, chosen] + self.pace[:, chosen] * DAMPING * (1 - DAMPING**weeks) / (1 - DAMPING)
        rules = [trend, *(mean[:, chosen] for mean in self.means)]
        if self.season is not None:
            usual = self.season[:, start + steps]
            if self.signals.cumulative:
                running = np.nancumsum(self.season, axis=1) + 0 * self.season
                usual = (running[:, start + steps] - running[:, start]) / steps
            rules.append(np.log1p(week * usual) + self.anomaly[:, chosen] * ANOMALY_MEMORY**weeks)
        return np.expm1(np.maximum(np.broadcast_arrays(*rules), 0)) / week


@dataclass(frozen=True)
class ErrorSizes:
    """Arrays are regions by horizons, and counts are sums over each horizon's span."""

    signals: Signals
    """Without the holidays' effects, which recur and so are no errors."""
    holidays: Array
    """Those effects, as far as the horizon."""
    past: list[PastForecast]
    is_count: bool

    @classmethod
    def of(cls, signals: Signals, horizon: int, past: list[PastForecast], is_count: bool) -> "ErrorSizes":
        holidays = holiday_effects(signals.new, signals.step, horizon)
        return cls(replace(signals, new=signals.new / holidays[:, :-horizon]), holidays, past, is_count)

    @property
    def horizon(self) -> int:
        return self.holidays.shape[1] - len(self.signals.dates)

    @cached_property
    def unseen(self) -> Array:
        """For each region, how many of the newest steps are missing. They lengthen its horizons."""
        return np.nan_to_num(steps_since(np.isfinite(self.signals.new))[:, -1])

    @cached_property
    def spans(self) -> Array:
        return np.array([self.signals.span(step) for step in range(1, self.horizon + 1)], dtype=float)

    @cached_property
    def weeks(self) -> Array:
        return weeks_ahead(np.arange(1, self.horizon + 1) + self.unseen[:, None], self.signals)

    @cached_property
    def pattern(self) -> Array:
        """What turns a mean count a step into each horizon's count."""
        holidays = self.signals.outcomes_of(self.holidays[:, -self.horizon :])
        return self._pattern(np.arange(1, self.horizon + 1)) * holidays

    @property
    def rate(self) -> Array:
        """The counts to expect at the recent rate."""
        week = self.signals.week
        weekly = week * rolling_mean(self.signals.new, week)[:, self._origins]
        return recent_rate(weekly, self._dispersions[:, -1:]) / week * self.pattern

    def dispersion(self, counts: Array, steadiness: Array) -> Array:
        """The recent one, or a steady series' usual one. It shrinks towards 1 for counts below the recent ones."""
        usual = self._dispersions[:, self._origins[-52:]].mean(axis=1, keepdims=True)
        latest = steadiness * usual + (1 - steadiness) * self._dispersions[:, -1:]
        low = np.quantile(np.nan_to_num(self.signals.new[:, -12:]), 0.25, axis=1, keepdims=True)
        return np.minimum(latest, 1 + latest * (counts / self.spans + 1) / (low + 1))

    @cached_property
    def past_errors(self) -> Array:
        """Forecasts by regions by horizons, each over the size that the history alone would give it."""
        errors = np.full((len(self.past), len(self.unseen), self.horizon), np.nan)
        observed = self.signals.new * self.holidays[:, : -self.horizon]
        for number, forecast in enumerate(self.past):
            came = observed[:, forecast.last_date + 1 :][:, : min(forecast.median.shape[1], self.horizon)]
            came, known = np.cumsum(came, axis=1) if self.signals.cumulative else came, came.shape[1]
            counts = np.maximum(forecast.median[:, :known], 0) * self.spans[:known]
            errors[number, :, :known] = self._error(came, counts, np.arange(1, known + 1), [forecast.last_date])
        return errors / self.history[0]

    @property
    def recent(self) -> tuple[Array, Array, Array]:
        """From the model's own errors: their size in all regions, each region's multiple of that, and their bias."""
        steps_ago = len(self.signals.dates) - 1 - np.array([forecast.last_date for forecast in self.past], int)
        errors, recency = self.past_errors, RECENT_MEMORY ** (steps_ago / self.signals.week - 1)
        # A forecast counts in full once its first month has come true.
        weights = recency[:, None, None] * np.isfinite(errors) / min(self.horizon, 4 * self.signals.week)
        weights *= self._informative[:, -4:].max(axis=1, keepdims=True)
        errors = np.nan_to_num(errors).clip(-LARGEST_ERROR, LARGEST_ERROR) / MEAN_ERROR
        total, signed, weight = ((weights * part).sum(axis=(0, 2))[:, None] for part in (np.abs(errors), errors, 1))
        prior = RECENT_PRIOR * (1 + 3 / len(total))
        overall = (total.mean() + prior) / (weight.mean() + prior)
        regional = (total / overall + REGIONAL_RECENT_PRIOR) / (weight + REGIONAL_RECENT_PRIOR)
        return overall, regional, signed.mean() / (total.mean() + prior)

    @cached_property
    def history(self) -> tuple[Array, Array]:
        """The best simple rule's errors as a multiple of their prior size, and the counts that it forecasts now."""
        ahead = np.arange(1, self.horizon + 1)
        wanted = ahead + self.unseen[:, None]
        steps = np.unique(np.geomspace(1, wanted.max(), HORIZONS_MEASURED).round().astype(int))
        rules = SimpleRules.of(self.signals, self._origins, self._weekly_logs, steps[-1])
        totals, weights = [], []
        for step in steps[:, None]:
            counts = rules.forecasts(slice(None), step) * self._pattern(step)
            span = self.signals.span(step[0])
            came = span * shift(rolling_mean(self.signals.new, span), -step[0])[:, self._origins]
            errors = np.abs(self._error(came, counts, step, self._origins))
            weight = self._similarity_weights * np.isfinite(errors)
            totals.append((np.fmin(errors, LARGEST_ERROR) * weight).sum(axis=2) / MEAN_ERROR)
            weights.append(weight.sum(axis=2))
        measured = _shrunk_factors(np.stack(totals, axis=2), np.stack(weights, axis=2))
        factors = np.array([_between(factor, steps, wanted) for factor in measured])
        now = rules.forecasts(slice(-1, None), ahead) * self.pattern
        return factors.min(axis=0), np.take_along_axis(
            np.where(np.isnan(now), now[0], now), factors.argmin(axis=0)[None], axis=0
        )[0]

    def _error(self, observed: Array, expected: Array, steps: Positions, origins: Positions | list[int]) -> Array:
        """In prior standard deviations, as they were at those origins."""
        scale = self._dispersions[:, origins] ** TEMPERING, np.sqrt(growth_variance(weeks_ahead(steps, self.signals)))
        return stabilised(np.maximum(observed, 0), *scale) - stabilised(expected, *scale)

    @cached_property
    def _similarity_weights(self) -> Array:
        """Regions by origins: how much each past week says about today."""
        logs, age = self._weekly_logs, np.arange(len(self._origins))[::-1]
        days = np.asarray((self.signals.dates[-1] - self.signals.dates[self._origins]).days)
        season = np.exp(-((((days + YEAR / 2) % YEAR - YEAR / 2) / SEASON_DAYS) ** 2) / 2) + OTHER_SEASONS
        size = np.exp(-(np.nan_to_num(logs - logs[:, -1:]) ** 2) / 2) + OTHER_COUNTS
        return HISTORY_MEMORY**age * season * size * self._informative

    @cached_property
    def _informative(self) -> Array:
        """Weeks with next to no counts say little about how a rate moves."""
        return np.nan_to_num(np.minimum((np.expm1(self._weekly_logs) + 0.05) / 3, 1))

    @cached_property
    def _origins(self) -> Positions:
        dates, week = len(self.signals.dates), self.signals.week
        return np.arange(dates - 1, min(week, dates) - 2, -week)[:HISTORY_WEEKS][::-1]

    @cached_property
    def _weekly_logs(self) -> Array:
        return np.log1p(self.signals.week * np.maximum(self.signals.level[:, self._origins], 0))

    @cached_property
    def _dispersions(self) -> Array:
        measured = dispersion_of(self.signals.new, self.signals.week)
        # Poisson counts often show a dispersion of up to 2 by chance.
        return (
            np.maximum(measured - 1 + 1 / np.maximum(measured, 1), 1) if self.is_count else measured + LEAST_DISPERSION
        )

    @cached_property
    def _weekdays(self) -> Array:
        return weekday_pattern(self.signals.new, self.signals.week)[:, -self.signals.week :]

    def _pattern(self, steps: Positions) -> Array:
        if self.signals.cumulative:
            return steps * np.ones((len(self.unseen), 1))
        return self._weekdays[:, (steps - 1) % self._weekdays.shape[1]]


def _in_earlier_years(signals: Signals, horizon: int) -> Array | None:
    """The usual count at each date, as far as the horizon. Later years would flatter the rule that uses it."""
    year, dates = 12 if signals.step > 7 else YEAR / signals.step, len(signals.dates)
    if dates < FEWEST_YEARS * year:
        return None
    window = {1: 21, 7: 3}.get(signals.step, 1)
    logs = interpolated(np.log1p(shift(rolling_mean(np.maximum(signals.new, 0), window), -(window // 2))))
    logs = np.pad(logs, [(0, 0), (0, horizon)], constant_values=np.nan)
    total, weight = np.zeros((2, *logs.shape))
    for back in range(1, int(logs.shape[1] / year) + 1):
        earlier = shift(logs, round(back * year))
        total += YEARLY_MEMORY**back * np.nan_to_num(earlier)
        weight += YEARLY_MEMORY**back * np.isfinite(earlier)
    return np.expm1(ratio(total, weight))


def weeks_ahead(steps: Positions | Array, signals: Signals) -> Array:
    """From the middle of the last week seen to the middle of the span forecast."""
    weeks = (((steps + 1) / 2 if signals.cumulative else steps) + (signals.week - 1) / 2) / signals.week
    return weeks * MONTH_WEEKS if signals.step > 7 else weeks


def growth_variance(weeks: Array) -> Array:
    """The prior variance of a log count that comes from not knowing its growth."""
    return 1 / ((WEEK_AHEAD_ERROR * weeks**HORIZON_POWER) ** -2 + LARGEST_PRIOR**-2)


def correlation_of_changes(signals: Signals) -> float:
    """Between two regions' changes over a fortnight, in the last two years. A short history adds a margin."""
    logs = np.log1p(signals.week * np.maximum(signals.level[:, :: -2 * signals.week][:, :52], 0))
    changes = np.nan_to_num(np.diff(logs))
    sizes = np.linalg.norm(changes, axis=1)
    scores, regions = changes[sizes > 0] / sizes[sizes > 0, None], np.count_nonzero(sizes)
    found = ((scores.sum(axis=0) ** 2).sum() - regions) / (regions * (regions - 1)) if regions > 1 else 1
    return min(max(found, 0) + 1 / logs.shape[1] ** 2, 1)


def _shrunk_factors(totals: Array, weights: Array) -> Array:
    """Rules by regions by horizons. All regions' factor leans on the horizon before, and each region's on that."""
    # Regions' errors go together, so many regions are worth far fewer independent ones.
    total, weight = (values.sum(axis=1) / np.sqrt(totals.shape[1]) for values in (totals, weights))
    overall = np.empty(total.shape)
    before = (total[:, 0] + PRIOR_WEEKS) / (weight[:, 0] + PRIOR_WEEKS)
    for at in range(total.shape[1]):
        before = overall[:, at] = (total[:, at] + HORIZON_PRIOR_WEEKS * before) / (weight[:, at] + HORIZON_PRIOR_WEEKS)
    overall = np.maximum(overall[:, None], 0.02)
    regional = ((totals / overall).mean(axis=2) + REGIONAL_PRIOR_WEEKS) / (weights.mean(axis=2) + REGIONAL_PRIOR_WEEKS)
    return overall * regional[..., None]


def _between(values: Array, steps: Positions, wanted: Array) -> Array:
    """Each region's values at `steps`, interpolated to its own `wanted` steps."""
    place = np.interp(wanted, steps, np.arange(len(steps)))
    below, above = (np.take_along_axis(values, end(place).astype(int), axis=1) for end in (np.floor, np.ceil))
    return below + (above - below) * (place % 1)
