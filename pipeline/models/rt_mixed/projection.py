"""Runs the regression forward a week at a time, and the renewal equation after it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from features import Signals
from features.windows import Array, mean_over_regions, shift
from pipeline.data.panel import Panel
from pipeline.models.rt_mixed.conditions import Conditions
from pipeline.models.rt_mixed.course import Course
from pipeline.models.rt_mixed.regression import Regression, regress
from pipeline.models.rt_mixed.renewal import renewed
from pipeline.models.rt_mixed.terms import covariate_terms, groupings
from pipeline.models.smooth import HALF_WEEK
from pipeline.settings import Settings

INCIDENCE = "log incidence"


@dataclass(frozen=True)
class Projection:
    """Arrays are regions by days: the panel's, and then those ahead."""

    days: pd.DatetimeIndex
    r: Array
    counts: Array
    regression: Regression


def project(signals: Signals, panel: Panel, settings: Settings, days_ahead: int) -> Projection:
    course = Course.of(signals, panel, settings.rt)
    seen, weeks_ahead = len(course.days), -(-(days_ahead + course.delay) // 7)
    conditions = Conditions(panel, settings, pd.date_range(course.days[0], periods=seen + 7 * weeks_ahead))
    terms, usual = covariate_terms(conditions, course.delay), _usual_level(course, conditions)

    def incidence(level: Array) -> Array:
        return np.log1p(level / usual)

    groups, by_week = groupings(conditions), "week" in settings.rt.random_effects
    feedback = {INCIDENCE: shift(incidence(course.level), 7)} if "incidence" in settings.rt.terms else {}
    regression = regress(course, feedback | terms, groups, by_week)
    # The term stands for immunity and caution. With the other sign it would feed a surge on itself.
    if regression.estimates.get(INCIDENCE, 0) > 0:
        regression = regress(course, terms, groups, by_week)

    log_r, level = course.log_r, course.level
    for day in seen - 1 + 7 * np.arange(1, weeks_ahead + 1):
        then = {name: values[:, day] for name, values in terms.items()} | {INCIDENCE: incidence(level[:, -1:])[:, 0]}
        week = np.linspace(log_r[:, -1], regression.next_log_r(log_r[:, -1], log_r[:, -8], then), 8, axis=1)[:, 1:]
        log_r, level = np.hstack([log_r, week]), np.hstack([level, renewed(level, course.interval, np.exp(week))])
    days = conditions.days[: seen + days_ahead]
    r, counts = np.exp(log_r[:, course.delay :]), level[:, HALF_WEEK:]
    return Projection(days, r[:, : len(days)], counts[:, : len(days)], regression)


def _usual_level(course: Course, conditions: Conditions) -> Array:
    """Each region's level at the mean rate a head of all regions, or without a population at its own mean."""
    own = course.level[:, course.trainable.any(axis=0)].sum(axis=1, keepdims=True)
    own = own / max(course.trainable.any(axis=0).sum(), 1) + 1 / 7
    if "population" not in conditions.roles:
        return own
    people = conditions.positive_fact("population").to_numpy()[:, None]
    usual = people * mean_over_regions(own / people, people * course.trainable.any(axis=1, keepdims=True))
    return np.where(np.isnan(usual), own, usual)
