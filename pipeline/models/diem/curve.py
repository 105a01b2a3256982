"""Smith's curve for one region: log counts on a steady slope, broken by logistic shocks."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.optimize import leastsq
from scipy.special import entr, expit

from features.windows import Array

RATES = np.linspace(0, -0.12, 121)
"""The equilibrium rates that are tried, a day."""
BIN_WIDTH = 0.025
BLUR_BINS = 2
REPORTING_NOISE = 0.06
DISPERSION = 2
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
    """A region's count in the week around each day that has one."""

    days: Array
    counts: Array
    week: int
    """How many of these share each week's data: 7 if daily."""

    @property
    def logs(self) -> Array:
        return np.log(self.counts + 1)

    @property
    def noise(self) -> Array:
        return np.sqrt(REPORTING_NOISE**2 + DISPERSION / (self.counts + 1))

    def between(self, first: float, last: float) -> "Trace":
        inside = (first <= self.days) & (self.days <= last)
        return replace(self, days=self.days[inside], counts=self.counts[inside])


@dataclass(frozen=True)
class Curve:
    rate: float
    constant: float
    shocks: Array
    """A row for each: size, centre, width."""

    def at(self, days: Array) -> Array:
        sizes, centres, widths = self.shocks.T
        return self.rate * days + self.constant + expit((days[:, None] - centres) / widths) @ sizes

    def within_shocks(self, days: Array) -> Array:
        """Days by shocks: whether the day is in the shock."""
        _, centres, widths = self.shocks.T
        return np.abs(days[:, None] - centres) <= REACH * widths


def equilibrium_rate(days: Array, logs: Array) -> float:
    """The slope whose removal leaves the histogram of least entropy.

    The bins have a fixed width and are blurred, so that the answer does not hang on where their edges fall.
    """
    level = logs - RATES[:, None] * days
    place = (level - level.min(axis=1, keepdims=True)) / BIN_WIDTH + 4 * BLUR_BINS
    bins = int(place.max()) + 4 * BLUR_BINS + 2
    upper, lower = np.modf(place + bins * np.arange(len(RATES))[:, None])
    cells, size = lower.astype(int).ravel(), bins * len(RATES)
    histograms = np.bincount(cells, 1 - upper.ravel(), size) + np.bincount(cells + 1, upper.ravel(), size)
    shares = gaussian_filter1d(histograms.reshape(-1, bins) / len(days), BLUR_BINS)
    return float(RATES[np.argmin(entr(shares).sum(axis=1))])


def fit_shocks(trace: Trace, rate: float, known: Array | None = None) -> Curve:
    """With the rate held, adds shocks to those `known` one after another, while each explains enough."""
    curve, misfit = _refined(trace, rate, np.empty((0, 3)) if known is None else known)
    while len(curve.shocks) < MOST_SHOCKS:
        richer, less = _refined(trace, rate, np.vstack([curve.shocks, _likeliest_shock(trace, curve)]))
        if not misfit - less > WORTH_A_SHOCK:
            break
        curve, misfit = richer, less
    return replace(curve, shocks=curve.shocks[np.argsort(curve.shocks[:, 1])])


def _weights(trace: Trace) -> Array:
    return 1 / (trace.noise * np.sqrt(trace.week))


def _likeliest_shock(trace: Trace, curve: Curve) -> Array:
    """Of a grid of centres and widths, the one that explains most of what the curve's own terms cannot."""
    centres, widths = (grid.ravel() for grid in np.meshgrid(np.arange(trace.days[-1], trace.days[0], -5), TRIED_WIDTHS))
    days, weights = trace.days[:, None], _weights(trace)[:, None]
    held = np.linalg.qr(weights * np.hstack([days**0, expit((days - curve.shocks[:, 1]) / curve.shocks[:, 2])]))[0]
    shapes = weights * expit((days - centres) / widths)
    shapes -= held @ (held.T @ shapes)
    overlap = (weights[:, 0] * (trace.logs - curve.at(trace.days))) @ shapes
    sizes = overlap / ((shapes**2).sum(axis=0) + USUAL_SIZE**-2)
    best = np.argmax(sizes * overlap)
    return np.array([sizes[best], centres[best], widths[best]])


def _refined(trace: Trace, rate: float, shocks: Array) -> tuple[Curve, float]:
    """Least squares from these shocks. Priors on size and width settle a shock that is only part seen."""
    days, weights, wanted = trace.days, _weights(trace), trace.logs - rate * trace.days
    count = len(shocks)
    spreads = np.repeat([USUAL_SIZE, np.inf, WIDTH_SPREAD], count)
    priors = np.column_stack([np.zeros(3 * count), np.diag(1 / spreads)])

    def parts(free: Array) -> tuple[Array, Array, Array]:
        sizes, centres, log_widths = free[1:].reshape(3, count)
        widths = USUAL_WIDTH * np.exp(np.clip(log_widths, -4, 4))
        return sizes, widths, (days[:, None] - centres) / widths

    def errors(free: Array) -> Array:
        sizes, _, along = parts(free)
        return np.concatenate([weights * (free[0] + expit(along) @ sizes - wanted), priors @ free])

    def slopes(free: Array) -> Array:
        sizes, widths, along = parts(free)
        done = expit(along)
        pace = sizes * done * (done - 1)
        return np.vstack([weights[:, None] * np.column_stack([days**0, done, pace / widths, pace * along]), priors])

    start = np.concatenate([[0], shocks[:, 0], shocks[:, 1], np.log(shocks[:, 2] / USUAL_WIDTH)])
    start[0] = np.mean(trace.logs - Curve(rate, 0, shocks).at(days))
    free = leastsq(errors, start, Dfun=slopes, ftol=1e-3, full_output=True)[0]
    sizes, widths, _ = parts(free)
    fitted = np.column_stack([sizes, free[1:].reshape(3, count)[1], widths])
    return Curve(rate, free[0], fitted), float(np.sum(errors(free) ** 2))
