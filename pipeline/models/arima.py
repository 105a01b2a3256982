"""An ARIMA for the log of each region's count in the last seven days, with its order chosen by AICc."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.optimize import leastsq
from scipy.signal import lfilter

from features import Signals
from features.windows import Array, interpolated
from pipeline.data.panel import Panel
from pipeline.models.base import Task
from pipeline.models.smooth import NoFit, SmoothModel, week_sums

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

    def path_maker(self, signals: Signals, panel: Panel, task: Task) -> Callable[[int], Array]:
        weekly = week_sums(signals.new, signals.week)[:, -LONGEST_SERIES:]
        return lambda row: _path(weekly[row], signals.week, task.horizon)


def _path(weekly: Array, week: int, horizon: int) -> Array:
    if np.nansum(weekly) / week < FEWEST_COUNTS:
        raise NoFit("too few counts to fit")
    first, end = np.flatnonzero(weekly > 0)[0], np.flatnonzero(np.isfinite(weekly))[-1] + 1
    if end - first < SHORTEST_SERIES:
        raise NoFit("too short a history to choose an order")
    # A day's count is the mean of the week around it, which ends three days later.
    ahead = best_fit(interpolated(np.log(weekly[first:end] + OFFSET))).forecast(len(weekly) - end + week // 2 + horizon)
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
        # Partial autocorrelations inside (-1, 1) keep the roots outside the unit circle.
        partials: list[float] = (LARGEST_PARTIAL * np.tanh(free)).tolist()
        first, second = [*partials[:p], 0, 0][:2]
        ar: Array = np.convolve([1, first * (second - 1), -second][: p + 1], [1.0, -1][: d + 1])
        return Fit(order, ar, np.array([1, *(-one for one in partials[p:])]), 0 if d else mean, values)

    mean, free = float(values.mean()), np.full(p + q, 0.3)
    if len(free):
        free = leastsq(lambda free: fit_of(free).errors, free, ftol=1e-4, xtol=1e-3, full_output=True)[0]
    return fit_of(free)
