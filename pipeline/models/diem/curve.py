"""Smith's curve for one region: smoothed log counts on a steady slope, broken by logistic shocks."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import leastsq
from scipy.special import expit

from features.windows import Array
from pipeline.data.cadence import steps_a_week
from pipeline.models.smooth import HALF_WEEK, NoFit, week_sums

LONGEST_DAYS = 364
SMALLEST_WEEK = 20
"""Below this count a week, the logs are mostly noise."""
FEWEST_WEEKS = 3
LEAST_NOISE = 0.06
DISPERSION = 2

RATES = np.linspace(0, -0.15, 151)
"""The equilibrium rates that are tried, a day."""
BIN_WIDTH = 0.07
PAIRED_GAPS = (7, 14, 21, 28, 35)
REACH = 2.5
"""A shock lasts this many widths on either side of its centre, in which it does 85% of its work."""
USUAL_WIDTH, WIDTH_SPREAD = 7.0, 0.5
USUAL_SIZE = 1.5
TRIED_WIDTHS = np.array([3.0, 6.0, 12.0])
WORTH_A_SHOCK = 12
"""How far a further shock must lower the sum of squared errors, in units of the noise."""
MOST_SHOCKS = 8


@dataclass(frozen=True)
class Trace:
    days: Array
    """From the panel's first date."""
    counts: Array
    """In the week around each day."""
    week: int
    """How many values share each week's data: 7 if daily."""

    @cached_property
    def logs(self) -> Array:
        return np.log(self.counts + 1)

    @property
    def large(self) -> NDArray[np.bool_]:
        return self.counts >= SMALLEST_WEEK

    @cached_property
    def noise(self) -> Array:
        """The standard deviation of each log: counting noise, or how much the region zigzags if that is more."""
        logs, week = self.logs[self.large], self.week
        by_week = _spread(logs[2 * week :] - 2 * logs[week:-week] + logs[: -2 * week], 4 * week) / np.sqrt(6)
        # Each day's step in a seven-day sum holds two days' noise, and so each bend holds four days'.
        by_day = _spread(np.diff(logs, 2), 7) * np.sqrt(7 / 4) if week > 1 else 0
        return np.maximum(np.sqrt(LEAST_NOISE**2 + DISPERSION / (self.counts + 1)), max(by_week, by_day))

    @cached_property
    def weights(self) -> Array:
        return 1 / (self.noise * np.sqrt(self.week))

    def fitted_part(self) -> "Trace":
        """The last year, from the first week that is large enough."""
        usable = self.large & (self.days > self.days.max(initial=0) - LONGEST_DAYS)
        if usable.sum() <= (FEWEST_WEEKS - 1) * self.week:
            raise NoFit(f"under {FEWEST_WEEKS} weeks with {SMALLEST_WEEK} counts or more")
        first = np.argmax(usable)
        return replace(self, days=self.days[first:], counts=self.counts[first:])


def traces_of(new: Array, step: int) -> list[Trace]:
    """A trace for each row of new counts."""
    week = steps_a_week(step)
    days, weekly = np.arange(new.shape[1]) * float(step) - HALF_WEEK, week_sums(new, week)
    return [Trace(days[seen], counts[seen], week) for counts, seen in zip(weekly, np.isfinite(weekly), strict=True)]


def _spread(values: Array, fewest: int) -> float:
    """A standard deviation about zero that outliers do not move."""
    return 1.4826 * float(np.median(np.abs(values))) if len(values) > fewest else 0.0


@dataclass(frozen=True)
class Curve:
    rate: float
    constant: float
    shocks: Array
    """A row for each: size, centre, width."""

    def at(self, days: Array) -> Array:
        sizes, centres, widths = self.shocks.T
        return self.rate * days + self.constant + expit((days[:, None] - centres) / widths) @ sizes

    def push(self, day: float, span: float) -> float:
        """How far the shocks raised the log count in the `span` days up to that day."""
        return float(np.diff(self.at(np.array([day - span, day])))[0] - self.rate * span)

    def within_shocks(self, days: Array) -> NDArray[np.bool_]:
        _, centres, widths = self.shocks.T
        return (np.abs(days[:, None] - centres) <= REACH * widths).any(axis=1)


def equilibrium_rate(days: Array, logs: Array) -> float:
    """The slope whose removal leaves the log counts with the least entropy.

    The entropy is Renyi's: minus the log of the chance that two days share a bin. The bins are soft, so nothing
    hangs on their edges. Only days a few weeks apart are paired, or two waves of one height would suggest no slope.
    """
    earlier, later = np.nonzero(np.isin(days - days[:, None], PAIRED_GAPS))
    apart = logs[later] - logs[earlier] - RATES[:, None] * (days[later] - days[earlier])
    sharing = np.exp(-0.5 * np.minimum((apart / BIN_WIDTH) ** 2, 50)).sum(axis=1)
    return float(RATES[np.argmax(sharing)])


def fit_curve(trace: Trace) -> Curve:
    """Finds the rate and holds it. Then adds shocks one after another, while each explains enough."""
    trace = trace.fitted_part()
    rate = equilibrium_rate(trace.days[trace.large], trace.logs[trace.large])
    curve, misfit = _refined(trace, rate, np.empty((0, 3)))
    while len(curve.shocks) < MOST_SHOCKS:
        starts = [np.vstack([curve.shocks, _likeliest_shock(trace, curve)]), *_splits(curve.shocks)]
        richer, less = min((_refined(trace, rate, shocks) for shocks in starts), key=lambda fit: fit[1])
        if not misfit - less > WORTH_A_SHOCK:
            break
        curve, misfit = richer, less
    return replace(curve, shocks=curve.shocks[np.argsort(curve.shocks[:, 1])])


def _likeliest_shock(trace: Trace, curve: Curve) -> Array:
    """Of a grid of centres and widths, the one that explains most of what the curve's own terms cannot."""
    centres, widths = (grid.ravel() for grid in np.meshgrid(np.arange(trace.days[-1], trace.days[0], -5), TRIED_WIDTHS))
    days, weights = trace.days[:, None], trace.weights[:, None]
    held = np.linalg.qr(weights * np.hstack([days**0, expit((days - curve.shocks[:, 1]) / curve.shocks[:, 2])]))[0]
    shapes = weights * expit((days - centres) / widths)
    shapes -= held @ (held.T @ shapes)
    overlap = (weights[:, 0] * (trace.logs - curve.at(trace.days))) @ shapes
    sizes = overlap / ((shapes**2).sum(axis=0) + USUAL_SIZE**-2)
    best = np.argmax(sizes * overlap)
    return np.array([sizes[best], centres[best], widths[best]])


def _splits(shocks: Array) -> Iterator[Array]:
    """Each very wide shock as two usual ones. Adding alone would fit two waves as one rise with a dip cut from it."""
    for row, (size, centre, width) in enumerate(shocks):
        if width > TRIED_WIDTHS[-1]:
            halves = [[size / 2, centre + side * width, USUAL_WIDTH] for side in (-1.5, 1.5)]
            yield np.vstack([np.delete(shocks, row, axis=0), halves])


def _refined(trace: Trace, rate: float, shocks: Array) -> tuple[Curve, float]:
    """Least squares from these shocks. Priors on size and width settle a shock that is only part seen."""
    days, weights, wanted = trace.days, trace.weights, trace.logs - rate * trace.days
    count, ones = len(shocks), np.ones((len(days), 1))
    spreads = np.repeat([USUAL_SIZE, np.inf, WIDTH_SPREAD], count)
    priors = np.column_stack([np.zeros(3 * count), np.diag(1 / spreads)])

    @lru_cache(1)  # the slopes are asked for where the errors just were
    def parts(free: bytes) -> tuple[Array, Array, Array, Array]:
        sizes, centres, log_widths = np.frombuffer(free)[1:].reshape(3, count)
        widths = USUAL_WIDTH * np.exp(log_widths.clip(-4, 4))
        along = (days[:, None] - centres) / widths
        return sizes, widths, along, expit(along)

    def errors(free: Array) -> Array:
        sizes, _, _, done = parts(free.tobytes())
        return np.concatenate([weights * (free[0] + done @ sizes - wanted), priors @ free])

    def slopes(free: Array) -> Array:
        sizes, widths, along, done = parts(free.tobytes())
        pace = sizes * done * (done - 1)
        by_day = np.concatenate([ones, done, pace / widths, pace * along], axis=1)
        return np.concatenate([weights[:, None] * by_day, priors])

    start = np.concatenate([[0], shocks[:, 0], shocks[:, 1], np.log(shocks[:, 2] / USUAL_WIDTH)])
    start[0] = np.mean(trace.logs - Curve(rate, 0, shocks).at(days))
    # SciPy also works out a covariance, which we do not use, and which overflows if a shock leaves the data.
    with np.errstate(over="ignore", invalid="ignore"):
        free = leastsq(errors, start, Dfun=slopes, ftol=1e-3, full_output=True)[0]
    sizes, widths, *_ = parts(free.tobytes())
    fitted = np.column_stack([sizes, free[1:].reshape(3, count)[1], widths])
    return Curve(rate, free[0], fitted), float(np.sum(errors(free) ** 2))
