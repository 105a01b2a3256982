"""An SEIR model for each region, with a contact rate that drifts and an unknown reported share."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import leastsq
from scipy.special import expit

from features import Signals
from features.windows import Array
from pipeline.data.panel import Panel
from pipeline.models.base import Task
from pipeline.models.smooth import NoFit, SmoothModel, week_sums

LATENT_DAYS = 3
INFECTIOUS_DAYS = 4
FITTED_WEEKS = 12
FEWEST_WEEKS = 3
FEWEST_COUNTS = 20
IMMUNE_WEEKS = 39
"""Those infected longer ago than this, when the fitted weeks begin, are susceptible again."""
CONTACT_DRIFT = 0.25
"""The usual change in the log contact rate from one week to the next."""
REPORTING_NOISE = 0.07
SETTLING_DAYS = 14
"""Ahead, the contact rate moves to the one that holds today's outbreak level, by a factor of e in this time."""
PEOPLE_A_COUNT = 1000
"""Stands in for a population that is not given."""


class Seir(SmoothModel):
    name = "seir"
    uses = ("covariates",)

    def path_maker(self, signals: Signals, panel: Panel, task: Task) -> Callable[[int], Array]:
        weekly = week_sums(signals.new, signals.week)[:, :: -signals.week][:, ::-1]
        spec, populations = panel.series[task.target].spec, np.full(len(weekly), np.nan)
        # Rates and occupied beds are not people who have left the susceptible population.
        if spec.is_count and (spec.adds_over_time or spec.cumulative):
            populations = signals.static.get("population", populations)
        return lambda row: fit_epidemic(weekly[row], populations[row]).ahead(task.horizon, signals.step)


@dataclass(frozen=True)
class Epidemic:
    """People are counted as reports: a compartment holds its true size times the reported share."""

    population: float
    reported_share: float
    immune: float
    first_count: float
    contact: Array
    """For each day, R if everyone were susceptible."""

    def run(self, contact: Array) -> tuple[Array, float]:
        """Reports on each day, which are of those who turn infectious, and the share left susceptible."""
        everyone = self.population * self.reported_share
        susceptible = 1 - self.immune / everyone
        exposed = self.first_count * LATENT_DAYS
        infectious = self.first_count * INFECTIOUS_DAYS / (float(contact[0]) * susceptible) ** 0.5
        reports = []
        for rate in (contact / INFECTIOUS_DAYS).tolist():
            pressure = rate * infectious / everyone
            infected, onsets = susceptible * pressure / (1 + pressure), exposed / LATENT_DAYS
            susceptible -= infected
            exposed += infected * everyone - onsets
            infectious += onsets - infectious / INFECTIOUS_DAYS
            reports.append(onsets)
        return np.array(reports), susceptible

    def ahead(self, steps: int, step: int) -> Array:
        steady = 1 / max(self.run(self.contact)[1], 1 / self.contact.max(initial=1))
        future = steady * (self.contact[-1] / steady) ** np.exp(-np.arange(1, steps * step + 1) / SETTLING_DAYS)
        return self.run(np.append(self.contact, future))[0][-len(future) :].reshape(steps, step).sum(axis=1)


def fit_epidemic(weekly: Array, population: float) -> Epidemic:
    """The most probable epidemic behind these weekly counts."""
    immune, counts = float(np.nansum(weekly[-FITTED_WEEKS - IMMUNE_WEEKS : -FITTED_WEEKS])), weekly[-FITTED_WEEKS:]
    if np.nansum(counts) < FEWEST_COUNTS:
        raise NoFit("too few counts to fit")
    counts = counts[np.argmax(counts > 0) :]
    if (seen := np.isfinite(counts)).sum() < FEWEST_WEEKS:
        raise NoFit(f"under {FEWEST_WEEKS} weeks of counts")
    so_far = immune + float(np.nansum(counts))
    population = float(population if population > so_far else PEOPLE_A_COUNT * so_far)
    days_ago = np.arange(7 * len(counts))[::-1]
    # The last week's contacts have hardly shown in its reports, so the newest knot is a week old.
    knots = np.arange(7, len(days_ago) + 1, 7)
    noise = np.sqrt(REPORTING_NOISE**2 + 2 / (counts + 1))

    def epidemic_of(free: Array) -> Epidemic:
        free = np.clip(free, -8, 8)
        # The share is at least what has been reported of the population, and at most 1.
        share = float((so_far / population) ** expit(free[0]))
        first = float(counts[0] / 7 * np.exp(free[1]))
        return Epidemic(population, share, immune, first, np.exp(np.interp(days_ago, knots, free[2:])))

    def misfit(free: Array) -> Array:
        epidemic = epidemic_of(free)
        fitted = epidemic.run(epidemic.contact)[0].reshape(-1, 7).sum(axis=1)
        errors = np.log((fitted + 1) / (counts + 1)) / noise
        return np.concatenate([errors[seen], np.diff(free[2:]) / CONTACT_DRIFT, free[:3] / [1.5, 2, 1]])

    free, *_, status = leastsq(misfit, np.zeros(2 + len(knots)), ftol=1e-4, xtol=1e-4, full_output=True)
    if status > 4:
        raise NoFit("the fit did not converge")
    return epidemic_of(free)
