"""What the spread's networks see: the hindcast's features and errors, and how a median stands against the past."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from features import Columns, Signals
from features.hindcast import Hindcast, recent_part
from features.season import in_earlier_years
from features.signals import stacked
from features.windows import (
    Array,
    Positions,
    interpolation,
    mean_over_regions,
    rolling_mean,
    running_mean,
    shift,
    steps_since,
)

KNOT_WEEKS = np.array([1, 2, 3, 4, 5, 6, 8, 10, 13, *range(17, 200, 4)])
PAST_FORECASTS, PRIOR_CASES, FEW_WEEKS = 8, 3, 20


@dataclass(frozen=True)
class Predictors:
    """A median, and the data that it was made from. Arrays are regions by steps ahead."""

    signals: Signals
    median: Array
    """In the terms of `Signals.outcome`."""
    hindcast: Hindcast
    """By weeks, where the data is daily."""
    is_count: bool
    is_default: bool

    @cached_property
    def steps(self) -> Positions:
        return np.arange(1, self.median.shape[1] + 1)

    @cached_property
    def spans(self) -> Array:
        return np.array([self.signals.span(step) for step in self.steps], float)

    @cached_property
    def counts(self) -> Array:
        """The median of the sum over each span."""
        return np.maximum(self.median, 0) * self.spans

    @cached_property
    def knots(self) -> Positions:
        """The steps for which the networks are asked."""
        week = self.signals.week
        knots = np.r_[1, 3, week * KNOT_WEEKS] if self.signals.step <= 7 else self.steps
        return np.unique(np.minimum(knots, len(self.steps)))

    @cached_property
    def noise(self) -> Array:
        """The variance of a log count that comes from counting and reporting, and so does not persist."""
        logs, week = np.log1p(self.signals.new[:, -26 * self.signals.week :]), self.signals.week
        change = logs - shift(logs, week)
        # A second difference has six times the variance, and a mean size of about twice the deviation.
        recent = np.nan_to_num(running_mean(np.abs(change - shift(change, week)), 10 * week)[:, -1:] / 2) ** 2
        beyond_poisson = np.maximum(recent - self.is_count / (np.nan_to_num(self.signals.level[:, -1:]) + 1), 0)
        return beyond_poisson / self.spans + (self.counts + 1) ** (-1 if self.is_count else -2)

    @cached_property
    def scale(self) -> Array:
        """The unit in which the networks give log errors: about the least of three ways to expect their size."""
        return np.nansum(np.array(list(self._error_sizes.values())) ** -4, axis=0) ** (-1 / 4)

    @cached_property
    def rate(self) -> Array:
        """The count to expect in each span at the last two years' rate, drawn toward that of all regions."""
        new = self.signals.new[:, -2 * round(self.hindcast.year) * self.signals.week :]
        cases, steps = np.nansum(new, axis=1, keepdims=True), np.isfinite(new).sum(axis=1, keepdims=True)
        rate = (cases + PRIOR_CASES) / (steps + PRIOR_CASES * (steps.sum() + 1) / (cases.sum() + 1))
        return rate * self.spans

    @cached_property
    def mean(self) -> Array:
        """A first guess. Beside a median of zero, only the rate tells it."""
        return np.maximum(self.counts, np.minimum(self.rate, self.counts + 1))

    @cached_property
    def headroom(self) -> Array:
        """In logs, from the median up to the largest count so far, and a little at least."""
        highest = np.nanmax(self.signals.new, axis=1, keepdims=True, initial=0) * self.spans
        return np.maximum(np.log1p(highest) - np.log1p(self.counts), self.scale / 10)

    @property
    def outbreak(self) -> Array:
        """A young outbreak's further growth in logs, if all regions' last week's went on for up to a month.

        It is near zero unless the last two weeks hold most of a region's counts so far.
        """
        new, week = np.nan_to_num(self.signals.new), self.signals.week
        last, before = new[:, -week:].sum(), new[:, -2 * week : -week].sum()
        growth = np.log1p(last) - np.log1p(before) - np.sqrt(2 / (last + 1))
        youth = new[:, -2 * week :].sum(axis=1) / (np.fmax(self.signals.total[:, -1], new.sum(axis=1)) + 1)
        return np.outer(youth**4 * np.clip(growth, 0, 1), np.sqrt(np.minimum(self.weeks, 4)))

    def past_errors(self) -> Array:
        """The hindcast's, over their expected size: dates by regions by steps, for as many as follow in turn."""
        steps = [step for at, step in enumerate(self._hindcast_steps, 1) if step == at]
        return np.stack([self.hindcast.ahead(step).errors[:, -PAST_FORECASTS - 1 : -1].T for step in steps], axis=2)

    def features(self) -> Columns:
        """A value for each of the `knots` in turn, and within it for each region."""
        return stacked([self._features_at(knot - 1) for knot in self.knots])

    @cached_property
    def weeks(self) -> Array:
        """From the middle of the last week or month seen to the middle of each span."""
        week = self.signals.week
        return (self.steps - (self.spans - 1) / 2 + (week - 1) / 2) / week

    @cached_property
    def _hindcast_steps(self) -> Positions:
        knots = self.hindcast.knots
        return knots[: np.searchsorted(knots, self.weeks[-1]) + 1]

    @cached_property
    def _weekly_median(self) -> Array:
        return np.log1p(self.counts / self.spans * self.signals.week)

    @cached_property
    def _logs(self) -> Array:
        return np.log1p(self.hindcast.signals.new)

    @cached_property
    def _usual(self) -> Array:
        """The mean log count of earlier years, and its deviation: at each past date, and then as far as the horizon."""
        later = np.pad(self._logs, [(0, 0), (0, round(self.weeks[-1]) + 1)], constant_values=np.nan)
        usual, squares = in_earlier_years(np.array([later, later**2]), self.hindcast.year)
        return np.array([usual, np.sqrt(np.maximum(squares - usual**2, 0))])

    @cached_property
    def _distances(self) -> Columns:
        """From the median to other log counts a week."""
        logs, year = self._logs, self.hindcast.year
        usual, deviation = self._usual[..., logs.shape[1] - 1 + self.weeks.round().astype(int)]
        others = {
            "level": self.hindcast.parts.level[:, -1:],
            "record": np.fmax.reduce(logs, axis=1, keepdims=True),
            "mean": running_mean(logs, year)[:, -1:],
            "rate": np.log1p(running_mean(np.expm1(logs), year / 2)[:, -1:]),
            "usual": usual,
            "usual_high": usual + deviation,
        }
        return {f"to_{name}": values - self._weekly_median for name, values in others.items()}

    @cached_property
    def _error_sizes(self) -> Columns:
        """By the errors of the hindcast, of the long mean and of earlier years. The last two hold near those alone."""
        scales = np.hstack([self.hindcast.ahead(step).scale[:, -1:] for step in self._hindcast_steps])
        # A region that has stopped reporting is forecast from further back.
        weeks = self.weeks + np.nan_to_num(steps_since(self.hindcast.parts.seen)[:, -1:])
        further = weeks / self.weeks.clip(1, self._hindcast_steps[-1])
        variances = {"trend": (scales @ interpolation(self._hindcast_steps, self.weeks)) ** 2 * np.maximum(further, 1)}
        logs = self._logs
        for name, past in {"mean": shift(running_mean(logs, self.hindcast.year), 1), "usual": self._usual[0]}.items():
            squares = (logs - past[:, : logs.shape[1]]) ** 2
            size = np.fmax(running_mean(squares, 2 * self.hindcast.year), running_mean(squares, 4) / 2)[:, -1:]
            few = 1 + FEW_WEEKS / (np.isfinite(squares).sum(axis=1, keepdims=True) + 1e-9)
            variances[name] = 2 * (size * few + self._distances[f"to_{name}"] ** 2)
        return {name: np.sqrt(variance + self.noise / 2) for name, variance in variances.items()}

    @cached_property
    def _dispersions(self) -> Columns:
        """Two years' log variance over Poisson's: of each region, of all, and of their sum."""
        weeks = self.hindcast.signals.new[:, -2 * round(self.hindcast.year) :]
        weeks = np.vstack([weeks, np.nansum(weeks, axis=0)]).T
        means = mean_over_regions(weeks)
        variances, means = mean_over_regions((weeks - means) ** 2)[0] + 1e-3, means[0] + 1e-3
        return {
            "dispersion": np.log(variances / means)[:-1],
            "shared_dispersion": np.full(len(self.median), np.log(np.nansum(variances[:-1]) / means[-1] + 1e-3)),
            "total_dispersion": np.full(len(self.median), np.log(variances[-1] / means[-1])),
        }

    def _features_at(self, at: int) -> Columns:
        signals, weeks, scale = self.signals, self.weeks[at], self.scale[:, at]
        made = self.hindcast.ahead(self._hindcast_steps[np.abs(self._hindcast_steps - weeks).argmin()])
        distances = {name: values[:, at] for name, values in self._distances.items()}
        distances["to_start"] = made.start[:, -1] - self._weekly_median[:, at]
        same_weekday = signals.new[:, max(at % signals.week - signals.week, -len(signals.dates))]
        weekday = np.log1p(same_weekday) - np.log1p(signals.level[:, -1])
        asked = {"weeks": np.log(weeks), "span": np.log(self.spans[at] / signals.week)}
        asked |= {"is_count": self.is_count, "is_default": self.is_default}
        # The networks give logs of widths, so sizes are given as logs too.
        sizes = {f"errors_of_{name}": sizes[:, at] for name, sizes in self._error_sizes.items()}
        sizes |= {"noise": np.sqrt(self.noise[:, at]), "headroom": self.headroom[:, at]}
        return (made.features(np.arange(len(scale)), np.full(len(scale), -1)) | distances | self._dispersions) | {
            **{f"{name}_scaled": values / scale for name, values in distances.items()},
            **{name: np.log(values / scale) for name, values in sizes.items()},
            **{name: np.full_like(scale, value) for name, value in asked.items()},
            "weekday": weekday / scale / self.spans[at],
            "median": np.log1p(self.counts[:, at]),
            "log_mean": np.log(self.mean[:, at]),
            "unit": np.log(scale),
        }


def hindcast_of(signals: Signals) -> Hindcast:
    """Daily data goes by the weeks that end on its last date."""
    if signals.step == 1:
        weekly = signals.with_counts(7 * rolling_mean(signals.new, 7))
        weekly = replace(weekly, others={name: 7 * rolling_mean(new, 7) for name, new in signals.others.items()})
        signals = replace(weekly.subset(dates=slice((len(signals.dates) - 1) % 7, None, 7)), step=7)
    return Hindcast(recent_part(signals))
