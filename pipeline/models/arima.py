"""An ARIMA for the log of each region's count in the last seven days, with its order chosen by AICc."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.optimize import leastsq
from scipy.signal import lfilter

from features import Signals
from features.windows import Array, interpolated
from pipeline.data.panel import Panel
from pipeline.models.base import Task
from pipeline.models.smooth import NoFit, SmoothModel, whole_week_means

Order = tuple[int, int, int]
ORDERS: list[Order] = [(p, d, q) for p, d, q in product(range(3), (1, 0), range(2)) if p or d]
LONGEST_SERIES = 104
SHORTEST_SERIES = 10
CONDITIONED_ON = 3
"""Every order is scored on the values after these first few, so that their AICc can be compared."""
FEWEST_COUNTS = 10
OFFSET = 20
"""Counts a week added before taking logs, so that the noise of small counts does not set the order."""
LARGEST_PARTIAL = 0.98


class Arima(SmoothModel):
    name = "arima"
    models_transmission = False

    def paths(self, signals: Signals, panel: Panel, task: Task) -> list[Array | NoFit]:
        weekly = whole_week_means(signals.new, signals.week)[:, -LONGEST_SERIES:] * signals.week
        return [_path(counts, signals.week, task.horizon) for counts in weekly]


def _path(weekly: Array, week: int, horizon: int) -> Array | NoFit:
    """`weekly` holds the count in the week that ends at each step."""
    if np.nansum(weekly) / week < FEWEST_COUNTS:
        return NoFit("too few counts to fit")
    logs = interpolated(np.log(weekly[None] + OFFSET))[0]
    seen = np.flatnonzero(weekly > 0)[0], np.flatnonzero(np.isfinite(weekly))[-1] + 1
    if seen[1] - seen[0] < SHORTEST_SERIES:
        return NoFit("too short a history to choose an order")
    # A day's count is the mean of the week around it, which ends three days later.
    ahead = best_fit(logs[slice(*seen)]).forecast(len(logs) - seen[1] + week // 2 + horizon)
    return (np.exp(ahead[-horizon:]) - OFFSET) / week


@dataclass(frozen=True)
class Fit:
    """`ar(B) (values - mean) = ma(B) errors`, where B steps back once and `ar` includes the differencing."""

    order: Order
    ar: Array
    ma: Array
    mean: float
    values: Array

    @property
    def errors(self) -> Array:
        driven = np.convolve(self.values - self.mean, self.ar)[CONDITIONED_ON : len(self.values)]
        return lfilter([1.0], self.ma, driven)

    @property
    def aicc(self) -> float:
        p, d, q = self.order
        count, parameters = len(self.values) - CONDITIONED_ON, p + q + (1 - d) + 1
        return count * np.log(np.mean(self.errors**2) + 1e-12) + 2 * parameters * count / (count - parameters - 1)

    def forecast(self, steps: int) -> Array:
        past = np.convolve(self.values - self.mean, self.ar)[: len(self.values)]
        errors = np.append(self.errors, np.zeros(steps))
        return lfilter([1.0], self.ar, np.append(past, lfilter(self.ma, [1.0], errors)[-steps:]))[-steps:] + self.mean


def best_fit(values: Array) -> Fit:
    return min((fit_order(values, order) for order in ORDERS), key=lambda fit: fit.aicc)


def fit_order(values: Array, order: Order) -> Fit:
    """By conditional least squares."""
    p, d, q = order

    def fit_of(free: Array) -> Fit:
        partial = LARGEST_PARTIAL * np.tanh(free)
        ar, ma = _stable_polynomial(partial[:p]), _stable_polynomial(partial[p:])
        return Fit(order, np.convolve(ar, [1, -1]) if d else ar, ma, 0.0 if d else mean, values)

    mean, start = float(values.mean()), np.full(p + q, 0.3)
    if not len(start):
        return fit_of(start)
    return fit_of(leastsq(lambda free: fit_of(free).errors, start, ftol=1e-4, xtol=1e-3, full_output=True)[0])


def _stable_polynomial(partials: Array) -> Array:
    """The lag polynomial with these partial autocorrelations. Its roots lie outside the unit circle.

    >>> _stable_polynomial(np.array([0.5, 0.2]))
    array([ 1. , -0.4, -0.2])
    """
    terms = [1.0]
    for partial in partials:
        terms = [a - partial * b for a, b in zip([*terms, 0], [0, *terms[::-1]], strict=True)]
    return np.array(terms)
