"""Regresses each week's log R on the week before's and on the covariates, then runs that forward."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from features import Signals
from features.windows import Array, interpolated
from pipeline.data.archive import DAY
from pipeline.data.panel import Panel
from pipeline.models.rt_mixed.conditions import Conditions
from pipeline.models.rt_mixed.mixed import MixedFit, fit_mixed
from pipeline.models.rt_mixed.renewal import cori_sums, generation_interval, posterior_r, renewed
from pipeline.models.rt_mixed.terms import covariate_terms, groupings
from pipeline.models.smooth import NoFit, whole_week_means
from pipeline.settings import Settings

OWN_TERMS = ("log R last week", "trend in log R")
TRAINING_WEEKS = 52
WEEKLY_MEMORY = 0.9
PRIOR_COUNTS = 30
"""What the wider area's R is worth, in a region's own counts, when that region's R is a predictor."""
HALF_WEIGHT_COUNTS = 50
FEWEST_COUNTS = 3
"""A week trains the model if the window before it held this much infectiousness."""
FEWEST_ROWS = 5
RIDGE = 1.0


@dataclass(frozen=True)
class Projection:
    r: Array
    """Regions by the days ahead, as is `counts`."""
    counts: Array
    coefficients: pd.DataFrame


def project(signals: Signals, panel: Panel, settings: Settings, days_ahead: int) -> Projection:
    """R is measured on the mean of the week that ends on each day, which removes the weekday pattern."""
    rt, weeks_ahead = settings.rt, (days_ahead + 3) // 7 + 1
    past = pd.date_range(signals.dates[0], signals.dates[-1])
    conditions = Conditions(panel, settings, pd.date_range(past[0], past[-1] + 7 * weeks_ahead * DAY))
    terms = covariate_terms(conditions, delay=3 + rt.window_days // 2)
    groups = groupings(conditions)

    weekly = pd.DataFrame(whole_week_means(signals) / signals.step, columns=signals.dates).reindex(columns=past)
    level = np.nan_to_num(np.expm1(interpolated(np.log1p(weekly.to_numpy()), ends=True)))
    interval = generation_interval(rt.generation_mean_days, rt.generation_sd_days)
    counts, infectiousness = cori_sums(level, interval, rt.window_days)
    log_r = np.log(_steadied_r(counts, infectiousness, panel))

    trainable = pd.DataFrame(panel.trainable, columns=signals.dates).reindex(columns=past, fill_value=False).to_numpy()
    last = np.flatnonzero(trainable.any(axis=0)).max(initial=0)
    ends = np.arange(last, 20, -7)[:TRAINING_WEEKS]
    usable = (trainable & weekly.notna().to_numpy())[:, ends] & (infectiousness[:, ends - 7] >= FEWEST_COUNTS)
    rows, ages = np.nonzero(usable)
    days = ends[ages]
    if len(rows) < FEWEST_ROWS + len(terms):
        raise NoFit("too few weeks with counts to learn how R moves")

    seen = np.column_stack([np.empty((len(rows), 0)), *(values[rows, days] for values in terms.values())])
    before = log_r[rows, days - 7]
    design = np.column_stack([before, before - log_r[rows, days - 14], seen])
    size = infectiousness[rows, days - 7]
    weights = size / (size + HALF_WEIGHT_COUNTS) * WEEKLY_MEMORY**ages
    centres = np.append([0, 0], np.average(seen, axis=0, weights=weights))
    scales = np.append([1, 1], np.where(seen.std(axis=0) > 1e-9, seen.std(axis=0), np.inf))
    response = np.log(posterior_r(counts[rows, days], infectiousness[rows, days], 1.0, 1))
    ridge = np.array([1e-6, 0.05, 0.05, *[RIDGE] * len(terms)])
    fit = fit_mixed(
        np.column_stack([np.ones(len(rows)), (design - centres) / scales]),
        response,
        weights,
        {name: codes[rows] for name, codes in groups.items()},
        ridge,
    )
    if np.abs(np.roots([1, -fit.coefficients[1] - fit.coefficients[2], fit.coefficients[2]])).max() >= 1:
        raise NoFit("the fitted R never settles")

    path = [log_r[:, -8], log_r[:, -1]]
    for day in len(past) - 1 + 7 * np.arange(1, weeks_ahead + 1):
        ahead = np.column_stack([path[-1], path[-1] - path[-2], *(values[:, day] for values in terms.values())])
        path.append(fit.coefficients[0] + (ahead - centres) / scales @ fit.coefficients[1:] + fit.intercepts(groups))
    daily = np.full((len(level), 7 * weeks_ahead + 1), np.nan)
    daily[:, ::7] = np.column_stack(path[1:])
    r = np.exp(interpolated(daily))[:, 1:]
    around = slice(3, 3 + days_ahead)
    return Projection(r[:, around], renewed(level, interval, r)[:, around], _table(fit, list(terms), scales))


def _steadied_r(counts: Array, infectiousness: Array, panel: Panel) -> Array:
    """Each region's R, under a prior from its parent's, which has its prior from all regions'."""
    everywhere = posterior_r(counts.sum(axis=0), infectiousness.sum(axis=0), 1.0, PRIOR_COUNTS)
    of_parent = (pd.DataFrame(v).groupby(panel.parents).transform("sum").to_numpy() for v in (counts, infectiousness))
    return posterior_r(counts, infectiousness, posterior_r(*of_parent, everywhere, PRIOR_COUNTS), PRIOR_COUNTS)


def _table(fit: MixedFit, terms: list[str], scales: Array) -> pd.DataFrame:
    estimates = fit.coefficients / np.append(1, scales)
    fixed = pd.DataFrame({"term": ["intercept", *OWN_TERMS, *terms], "estimate": estimates})
    fixed["error"] = fit.errors / np.append(1, scales)
    fixed["lasting"] = (fixed["estimate"] / (1 - estimates[1])).where(~fixed["term"].isin(OWN_TERMS))
    spreads = {f"spread by {name}": spread for name, spread in fit.spreads.items()} | {"spread left": fit.noise}
    return pd.concat([fixed, pd.DataFrame({"term": spreads.keys(), "estimate": spreads.values()})], ignore_index=True)
