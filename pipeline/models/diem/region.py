"""Fits the curve to a region, and says when the method does not hold there."""

import numpy as np

from features import Signals
from features.windows import Array
from pipeline.models.diem.curve import Curve, Trace, equilibrium_rate, fit_shocks
from pipeline.models.smooth import NoFit, whole_week_means

LONGEST_DAYS = 364
SMALLEST_WEEK = 20
"""Below this count a week, the logs are mostly noise."""
FEWEST_DAYS = 14
QUIET_DAYS_FOR_A_RATE = 21


def traces_of(signals: Signals) -> list[Trace]:
    """Days count from the last date. A week is dated by its middle, three days before its end."""
    days = (signals.dates - signals.dates[-1]).days.to_numpy(float) - 3
    weekly = whole_week_means(signals) * signals.week
    return [Trace(days[seen], row[seen], signals.week) for row, seen in zip(weekly, np.isfinite(weekly), strict=True)]


def fitted_part(trace: Trace) -> Trace:
    """The last year, from the first week that is large enough."""
    large = trace.days[(trace.counts >= SMALLEST_WEEK) & (trace.days > trace.days.max(initial=-np.inf) - LONGEST_DAYS)]
    if len(large) <= FEWEST_DAYS * trace.week / 7:
        raise NoFit(f"too small: it needs three weeks with {SMALLEST_WEEK} or more")
    return trace.between(large[0], np.inf)


def fit_curve(trace: Trace, known: Array | None = None) -> Curve:
    trace = fitted_part(trace)
    large = trace.counts >= SMALLEST_WEEK
    return fit_shocks(trace, equilibrium_rate(trace.days[large], trace.logs[large]), known)


def is_crowded(trace: Trace, curve: Curve) -> bool:
    """Whether the shocks leave too little time between them to measure the rate."""
    trace = fitted_part(trace)
    quiet = ~curve.within_shocks(trace.days).any(axis=1) & (trace.counts >= SMALLEST_WEEK)
    return bool(quiet.sum() * 7 / trace.week < QUIET_DAYS_FOR_A_RATE)
