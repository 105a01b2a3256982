"""Regresses each week's log R on the week before's, and on the covariates."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from features import Columns
from features.windows import Array
from pipeline.models.rt_mixed.course import Course
from pipeline.models.rt_mixed.mixed import Codes, MixedFit, fit_mixed
from pipeline.models.smooth import NoFit

OWN_TERMS = ("log R last week", "trend in log R")
TRAINING_WEEKS = 52
FIRST_DAY = 20
"""The first day with a week's mean, and the two before it, behind it."""
FEWEST_COUNTS = 3
"""A week trains the model if the one before it had this much infectiousness in its window."""
HALF_WEIGHT_COUNTS = 50
FEWEST_ROWS = 5
OWN_RIDGE, RIDGE = 0.05, 1.0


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


def regress(course: Course, terms: Columns, groups: dict[str, Codes], by_week: bool) -> Regression:
    """A row for each region and week. Terms that never vary are left out."""
    last = np.flatnonzero(course.trainable.any(axis=0)).max(initial=0)
    ends = np.arange(last, FIRST_DAY - 1, -7)[:TRAINING_WEEKS]
    sizes = course.sums[1][:, ends - 7]
    rows, weeks = np.nonzero(course.trainable[:, ends] & (sizes >= FEWEST_COUNTS))
    if len(rows) < FEWEST_ROWS + len(terms):
        raise NoFit("too few weeks with counts to learn how R moves")
    days, weights = ends[weeks], sizes[rows, weeks] / (sizes[rows, weeks] + HALF_WEIGHT_COUNTS)
    seen = {name: values[rows, days] for name, values in terms.items() if values[rows, days].std() > 1e-9}
    centres = np.array([0, 0, *(np.average(values, weights=weights) for values in seen.values())])
    scales = np.array([1, 1, *(values.std() for values in seen.values())])
    before = course.log_r[rows, days - 7]
    design = (np.column_stack([before, before - course.log_r[rows, days - 14], *seen.values()]) - centres) / scales
    fit = fit_mixed(
        np.column_stack([np.ones(len(rows)), design]),
        course.own_log_r[rows, days],
        weights,
        {name: codes[rows] for name, codes in groups.items()} | ({"week": weeks} if by_week and weeks.any() else {}),
        ridge=np.array([0, OWN_RIDGE, OWN_RIDGE, *[RIDGE] * len(seen)]),
    )
    _, level, trend = fit.coefficients[:3]
    if np.abs(np.roots([1, -level - trend, trend])).max() >= 1:
        raise NoFit("the fitted R never settles")
    return Regression(list(seen), centres, scales, fit, fit.intercepts(groups))
