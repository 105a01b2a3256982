"""Regresses each week's log R on the week before's and on the covariates, and runs that forward."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from features import Columns, Signals
from features.windows import Array, mean_over_regions, shift
from pipeline.data.panel import Panel
from pipeline.data.spec import TargetSpec
from pipeline.models.base import Task
from pipeline.models.rt_mixed.covariates import Conditions, covariate_terms, groupings
from pipeline.models.rt_mixed.mixed import Codes, MixedFit, fit_mixed
from pipeline.models.rt_mixed.renewal import Transmission, renewed
from pipeline.models.smooth import HALF_WEEK, NoFit, SmoothModel
from pipeline.settings import Settings

OWN_TERMS = ("log R last week", "trend in log R")
TRAINING_WEEKS = 52
FIRST_DAY = 20
"""The first day with a week's mean, and the two before it, behind it."""
FEWEST_COUNTS = 3
"""A week trains the model if the one before it had this much infectiousness in its window."""
HALF_WEIGHT_COUNTS = 50
FEWEST_ROWS = 5
OWN_RIDGE, RIDGE = 0.05, 1.0

INCIDENCE = "log incidence"


@dataclass(frozen=True)
class Regression:
    terms: list[str]
    centres: Array
    scales: Array
    """The fit is to the own terms as they are, and to the others standardised."""
    fit: MixedFit
    intercepts: Array | float
    """Each region's random intercepts, summed."""

    @property
    def estimates(self) -> pd.Series:
        return pd.Series(self.fit.coefficients / np.append(1, self.scales), ["intercept", *OWN_TERMS, *self.terms])

    def next_log_r(self, last: Array, before: Array, terms: Columns) -> Array:
        design = np.column_stack([last, last - before, *(terms[name] for name in self.terms)])
        return (
            self.fit.coefficients[0]
            + (design - self.centres) / self.scales @ self.fit.coefficients[1:]
            + self.intercepts
        )

    def table(self) -> pd.DataFrame:
        """`lasting` is the effect on log R once last week's R has passed it on in full."""
        estimates = self.estimates
        lasting = estimates.drop(list(OWN_TERMS)) / (1 - estimates[OWN_TERMS[0]])
        fixed = pd.DataFrame({"estimate": estimates, "error": self.fit.errors / np.append(1, self.scales)})
        spreads = {f"spread by {name}": sd for name, sd in self.fit.spreads.items()} | {"spread left": self.fit.noise}
        rows = pd.concat([fixed.assign(lasting=lasting), pd.DataFrame({"estimate": spreads})])
        return rows.rename_axis("term").reset_index()


def regress(transmission: Transmission, terms: Columns, groups: dict[str, Codes], by_week: bool) -> Regression:
    """A row for each region and week. Terms that never vary are left out."""
    last = np.flatnonzero(transmission.trainable.any(axis=0)).max(initial=0)
    ends = np.arange(last, FIRST_DAY - 1, -7)[:TRAINING_WEEKS]
    sizes = transmission.sums[1][:, ends - 7]
    rows, weeks = np.nonzero(transmission.trainable[:, ends] & (sizes >= FEWEST_COUNTS))
    if len(rows) < FEWEST_ROWS + len(terms):
        raise NoFit("too few weeks with counts to learn how R moves")
    days, weights = ends[weeks], sizes[rows, weeks] / (sizes[rows, weeks] + HALF_WEIGHT_COUNTS)
    seen = {name: values[rows, days] for name, values in terms.items() if values[rows, days].std() > 1e-9}
    centres = np.array([0, 0, *(np.average(values, weights=weights) for values in seen.values())])
    scales = np.array([1, 1, *(values.std() for values in seen.values())])
    before = transmission.log_r[rows, days - 7]
    design = (
        np.column_stack([before, before - transmission.log_r[rows, days - 14], *seen.values()]) - centres
    ) / scales
    fit = fit_mixed(
        np.column_stack([np.ones(len(rows)), design]),
        transmission.own_log_r[rows, days],
        weights,
        {name: codes[rows] for name, codes in groups.items()} | ({"week": weeks} if by_week and weeks.any() else {}),
        ridge=np.array([0, OWN_RIDGE, OWN_RIDGE, *[RIDGE] * len(seen)]),
    )
    _, level, trend = fit.coefficients[:3]
    if np.abs(np.roots([1, -level - trend, trend])).max() >= 1:
        raise NoFit("the fitted R never settles")
    return Regression(list(seen), centres, scales, fit, fit.intercepts(groups))


@dataclass(frozen=True)
class Projection:
    """Arrays are regions by days: the panel's, and then those ahead."""

    days: pd.DatetimeIndex
    r: Array
    counts: Array
    regression: Regression


def project(signals: Signals, spec: TargetSpec, panel: Panel, settings: Settings, days_ahead: int) -> Projection:
    transmission = Transmission.of(signals, panel, settings.rt)
    seen, weeks_ahead = len(transmission.days), -(-(days_ahead + transmission.delay) // 7)
    conditions = Conditions(panel, settings, pd.date_range(transmission.days[0], periods=seen + 7 * weeks_ahead))
    terms, usual = covariate_terms(conditions, transmission.delay), _usual_level(transmission, conditions, spec)

    def incidence(level: Array) -> Array:
        return np.log1p(level / usual)

    groups, by_week = groupings(conditions), "week" in settings.rt.random_effects
    feedback = {INCIDENCE: shift(incidence(transmission.level), 7)} if "incidence" in settings.rt.terms else {}
    regression = regress(transmission, feedback | terms, groups, by_week)
    # The term stands for immunity and caution. With the other sign it would feed a surge on itself.
    if regression.estimates.get(INCIDENCE, 0) > 0:
        regression = regress(transmission, terms, groups, by_week)

    log_r, level = transmission.log_r, transmission.level
    for day in seen - 1 + 7 * np.arange(1, weeks_ahead + 1):
        then = {name: values[:, day] for name, values in terms.items()} | {INCIDENCE: incidence(level[:, -1:])[:, 0]}
        week = np.linspace(log_r[:, -1], regression.next_log_r(log_r[:, -1], log_r[:, -8], then), 8, axis=1)[:, 1:]
        log_r, level = np.hstack([log_r, week]), np.hstack([level, renewed(level, transmission.interval, np.exp(week))])
    days = conditions.days[: seen + days_ahead]
    r, counts = np.exp(log_r[:, transmission.delay :]), level[:, HALF_WEEK:]
    return Projection(days, r[:, : len(days)], counts[:, : len(days)], regression)


def _usual_level(transmission: Transmission, conditions: Conditions, spec: TargetSpec) -> Array:
    """Each region's level at the mean rate a head of all regions, or else at its own mean. A rate is a head already."""
    own = transmission.level[:, transmission.trainable.any(axis=0)].sum(axis=1, keepdims=True)
    own = own / max(transmission.trainable.any(axis=0).sum(), 1) + 1 / 7
    if "population" not in conditions.roles or not spec.adds_over_regions:
        return own
    people = conditions.positive_fact("population").to_numpy()[:, None]
    usual = people * mean_over_regions(own / people, people * transmission.trainable.any(axis=1, keepdims=True))
    return np.where(np.isnan(usual), own, usual)


class RtMixed(SmoothModel):
    name = "rt-mixed"
    uses = ("rt", "covariates")

    def paths(self, signals: Signals, panel: Panel, task: Task) -> list[Array | NoFit]:
        days = task.horizon * signals.step
        try:
            daily = project(signals, panel.series[task.target].spec, panel, self.settings, days).counts[:, -days:]
        except NoFit as reason:
            return [reason] * len(panel.regions)
        return list(daily.reshape(len(daily), task.horizon, -1).sum(axis=2))
