"""Regresses each week's log R on the week before's and on the covariates, and runs that forward."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from features import Columns, Signals
from features.windows import Array, mean_over_regions, shift
from pipeline.data.panel import Panel
from pipeline.data.spec import TargetSpec
from pipeline.models.base import Task
from pipeline.models.rt_mixed.covariates import covariate_terms, find_roles, positive_fact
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
OWN_RIDGE = 0.05
INCIDENCE = "log incidence"


@dataclass(frozen=True)
class Regression:
    estimates: pd.Series
    centres: pd.Series
    """Of the covariates' terms, which are fitted as departures from these."""
    fit: MixedFit
    intercepts: Array | float
    """Each region's random intercepts, summed."""

    def next_log_r(self, last: Array, before: Array, terms: Columns) -> Array:
        departures = (terms[name] - self.centres[name] for name in self.centres.index)
        return (
            np.column_stack([last**0, last, last - before, *departures]) @ self.estimates.to_numpy() + self.intercepts
        )

    def table(self) -> pd.DataFrame:
        """`lasting` is the effect on log R once last week's R has passed it on in full."""
        lasting = self.estimates.drop(list(OWN_TERMS)) / (1 - self.estimates[OWN_TERMS[0]])
        fixed = pd.DataFrame({"estimate": self.estimates, "error": self.fit.errors}).assign(lasting=lasting)
        spreads = {f"spread by {name}": sd for name, sd in self.fit.spreads.items()} | {"spread left": self.fit.noise}
        return pd.concat([fixed, pd.DataFrame({"estimate": spreads})]).reset_index(names="term")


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
    centres = pd.Series({name: np.average(values, weights=weights) for name, values in seen.items()}, dtype=float)
    last_week, before = (transmission.log_r[rows, days - back] for back in (7, 14))
    fit = fit_mixed(
        np.column_stack([last_week**0, last_week, last_week - before, *(seen[name] - centres[name] for name in seen)]),
        transmission.own_log_r[rows, days],
        weights,
        {name: codes[rows] for name, codes in groups.items()} | ({"week": weeks} if by_week and weeks.any() else {}),
        ridge=np.array([0, OWN_RIDGE, OWN_RIDGE, *(values.var() for values in seen.values())]),
    )
    _, level, trend = fit.coefficients[:3]
    if np.abs(np.roots([1, -level - trend, trend])).max() >= 1:
        raise NoFit("the fitted R never settles")
    return Regression(
        pd.Series(fit.coefficients, ["intercept", *OWN_TERMS, *seen]), centres, fit, fit.intercepts(groups)
    )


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
    days = pd.date_range(transmission.days[0], periods=seen + 7 * weeks_ahead)
    terms = covariate_terms(panel, settings, days, transmission.delay)
    roles, by_week = find_roles(panel.known.covariates, settings.rt), "week" in settings.rt.random_effects
    known = "population" in roles and spec.adds_over_regions  # a rate is a head already
    people = positive_fact(panel, roles["population"]).to_numpy() if known else np.full(len(panel.regions), np.nan)
    usual = _usual_level(transmission, people[:, None])
    labels = panel.static.reindex(columns=[roles.get("climate"), roles.get("metro")]).set_axis(
        ["climate", "metro"], axis=1
    )
    labels = labels.assign(region=panel.regions).replace("", np.nan).filter(settings.rt.random_effects)
    groups = {name: pd.factorize(labels[name])[0] for name in labels if labels[name].nunique() > 1}
    feedback = {INCIDENCE: shift(np.log1p(transmission.level / usual), 7)} if "incidence" in settings.rt.terms else {}
    regression = regress(transmission, feedback | terms, groups, by_week)
    # The term stands for immunity and caution. With the other sign it would feed a surge on itself.
    if regression.estimates.get(INCIDENCE, 0) > 0:
        regression = regress(transmission, terms, groups, by_week)

    log_r, level = transmission.log_r, transmission.level
    for day in seen - 1 + 7 * np.arange(1, weeks_ahead + 1):
        then = {name: values[:, day] for name, values in terms.items()} | {
            INCIDENCE: np.log1p(level[:, -1] / usual[:, 0])
        }
        week = np.linspace(log_r[:, -1], regression.next_log_r(log_r[:, -1], log_r[:, -8], then), 8, axis=1)[:, 1:]
        log_r, level = np.hstack([log_r, week]), np.hstack([level, renewed(level, transmission.interval, np.exp(week))])
    days = days[: seen + days_ahead]
    r, counts = np.exp(log_r[:, transmission.delay :]), level[:, HALF_WEEK:]
    return Projection(days, r[:, : len(days)], counts[:, : len(days)], regression)


def _usual_level(transmission: Transmission, people: Array) -> Array:
    """Each region's level at the mean rate a head of all regions, or else at its own mean."""
    days = transmission.trainable.any(axis=0)
    own = transmission.level[:, days].sum(axis=1, keepdims=True) / max(days.sum(), 1) + 1 / 7
    usual = people * mean_over_regions(own / people, people * transmission.trainable.any(axis=1, keepdims=True))
    return np.where(np.isnan(usual), own, usual)


class RtMixed(SmoothModel):
    name = "rt-mixed"
    uses = ("rt", "covariates")

    def path_maker(self, signals: Signals, panel: Panel, task: Task) -> Callable[[int], Array]:
        days = task.horizon * signals.step
        daily = project(signals, panel.series[task.target].spec, panel, self.settings, days).counts[:, -days:]
        return lambda row: daily[row].reshape(task.horizon, -1).sum(axis=1)
