"""The regression's terms, from whichever covariates there are."""

import numpy as np
import pandas as pd

from features import Columns
from features.windows import Array, interpolated, rolling_mean, shift
from pipeline.models.rt_mixed.conditions import Conditions
from pipeline.models.rt_mixed.mixed import Codes

FIRST_LAG, LAST_LAG = 4, 14
KNOTS = (10, 20)
"""The effect of temperature is a line that may bend at these degrees."""


def covariate_terms(conditions: Conditions, delay: int) -> Columns:
    """Regions by days: what bears on the R that is measured on each day, which is the R of `delay` days before."""
    roles, settings = conditions.roles, conditions.settings.rt

    def lagged(daily: Array) -> Array:
        return _earlier(rolling_mean(daily, LAST_LAG - FIRST_LAG + 1), FIRST_LAG + delay)

    conditions.check_scenario()
    terms: Columns = {}
    if "distancing" in settings.terms and "distancing" in roles:
        terms[roles["distancing"]] = lagged(conditions.distancing())
    if "weather" in settings.terms:
        humid = "temperature" in roles and bool(roles.keys() & {"humidity", "dew_point"})
        if "wet_bulb" in roles or (humid and settings.weather == "wet_bulb"):
            terms |= _bent("wet-bulb", lagged(conditions.wet_bulb()))
        elif "temperature" in roles:
            terms |= _bent("temperature", lagged(conditions.temperature()))
        if (humid or "humidity" in roles) and not any(name.startswith("wet-bulb") for name in terms):
            terms["humidity"] = lagged(conditions.humidity())
    if "density" in settings.terms and "density" in roles:
        logs = np.log(conditions.positive_fact("density"))
        terms["log density"] = np.tile(logs.fillna(logs.mean()).to_numpy()[:, None], len(conditions.days))
    if "positivity" in settings.terms and ("positivity" in roles or {"positives", "tests"} <= roles.keys()):
        share = conditions.positivity()
        terms |= {"positivity": _earlier(share, 7), "positivity change": _earlier(share, 7) - _earlier(share, 14)}
    if "other" in settings.terms:
        terms |= {name: lagged(conditions.other(name)) for name in conditions.others}
    return {name: values for name, values in terms.items() if np.isfinite(values).all()}


def groupings(conditions: Conditions) -> dict[str, Codes]:
    """For each random effect that the covariates allow, each region's group."""
    static = conditions.panel.static
    groups: dict[str, Codes] = {}
    for name in conditions.settings.rt.random_effects:
        if name == "region":
            groups[name] = np.arange(len(static))
        elif name != "week" and name in conditions.roles:
            groups[name] = pd.factorize(static[conditions.roles[name]].replace("", np.nan))[0]
    return {name: codes for name, codes in groups.items() if codes.max() > 0}


def _earlier(daily: Array, days: int) -> Array:
    return interpolated(shift(daily, days), ends=True)


def _bent(name: str, degrees: Array) -> Columns:
    """Each term's coefficient is the slope over its own stretch."""
    low, high = KNOTS
    return {
        f"{name} below {low}C": np.minimum(degrees, low),
        f"{name} {low} to {high}C": np.clip(degrees, low, high),
        f"{name} above {high}C": np.maximum(degrees, high),
    }
