"""Which covariate is which, what each does after the origin, and the regression's terms that they give."""

import re
from typing import Any

import numpy as np
import pandas as pd

from features import Columns
from features.weather import carried_along, celsius, relative_humidity, wet_bulb
from features.windows import Array, interpolated, lagged, mean_over_regions, ratio, rolling_mean
from pipeline.data.covariates import Covariates
from pipeline.data.panel import Panel
from pipeline.messages import UserError, suggestion
from pipeline.settings import Settings
from pipeline.settings.models import Role, RtSettings

DATED: dict[Role, str] = {
    "distancing": r"mobility|distanc|m50|isolation",
    "wet_bulb": r"wet_?bulb",
    "dew_point": r"dew",
    "low_temperature": r"^tmin|min_temp|temp\w*_min",
    "temperature": r"^t(max|avg|mean)|(^|_)temp(erature)?(_|$)",
    "humidity": r"^rh(_|$)|humidity",
    "positivity": r"positivity|(percent|pct)_positive",
    "positives": r"^positives?_increase|^(new|daily)_positive|^positives$|^positive_tests$",
    "tests": r"test\w*_increase|^(new|daily)_tests|^tests$",
}
MONTHLY: dict[Role, str] = {"normals": r"^t(avg|mean)|temp|normal"}
STATIC: dict[Role, str] = {
    "density": r"density",
    "population": r"^pop(ulation)?(_\d+)?$",
    "climate": r"climate|iecc_zone",
    "metro": r"metro|^cbsa$|^msa$",
}
TESTING: tuple[Role, ...] = ("positivity", "positives", "tests")

OUTLYING_SHARE = 0.005
HOTTEST_CELSIUS = 55

FIRST_LAG, LAST_LAG = 4, 14
TEMPERATURES = ("wet-bulb", "temperature")
STRETCHES: dict[str, tuple[Any, Any]] = {" below 10C": (None, 10), " 10 to 20C": (10, 20), " above 20C": (20, None)}
"""The effect of temperature is a line that may bend. Each term's coefficient is the slope over its own stretch."""


def words(name: str) -> str:
    """
    >>> words("positiveIncrease"), words("Temp (F)")
    ('positive_increase', 'temp_f')
    """
    return "_".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))


def find_roles(covariates: Covariates, settings: RtSettings) -> dict[Role, str]:
    """The settings' choice for each role, or else a covariate whose name fits."""
    roles = dict(settings.columns)
    for patterns, names in ((DATED, covariates.dated), (MONTHLY, covariates.monthly), (STATIC, covariates.static)):
        for role, pattern in patterns.items():
            if role in roles and roles[role] not in names:
                hint = suggestion(roles[role], names) if len(list(names)) else "Give its file with --covariates."
                raise UserError(f"rt.columns.{role}: no covariate '{roles[role]}' of that kind. {hint}")
            fitting = [name for name in names if name not in roles.values() and re.search(pattern, words(name))]
            if fitting:
                roles.setdefault(role, min(fitting, key=lambda name: role not in words(name)))
    return roles


def other_covariates(covariates: Covariates, roles: dict[Role, str]) -> list[str]:
    """The dated ones with no role. The rest of a file of test counts is left out: it holds outcomes, not causes."""
    # The columns of one file share one match of its keys to the regions.
    testing = [covariates.dated[roles[role]].key_of_region for role in ("positives", "tests") if role in roles]
    causes = [covariates.dated[name].key_of_region for role, name in roles.items() if role in DATED.keys() - TESTING]
    outcomes = [keys for keys in testing if not any(keys is other for other in causes)]
    return [
        name
        for name, dated in covariates.dated.items()
        if name not in roles.values() and not any(dated.key_of_region is keys for keys in outcomes)
    ]


def positive_fact(panel: Panel, name: str) -> pd.Series:
    """A static number for each region, missing unless it is above zero."""
    numbers = pd.to_numeric(panel.static[name], errors="coerce")
    return numbers.where(numbers > 0)


def causes(panel: Panel, settings: Settings, days: pd.DatetimeIndex) -> Columns:
    """The dated conditions that bear on R, regions by `days`, carried on past their last observation."""
    roles, chosen = find_roles(panel.known.covariates, settings.rt), settings.rt
    found: Columns = {}
    if "distancing" in chosen.terms and "distancing" in roles:
        daily = _reported(panel, roles["distancing"], days)
        if np.isfinite(past := daily[:, days < panel.origin]).any():
            daily = np.clip(daily, *np.nanquantile(past, [OUTLYING_SHARE, 1 - OUTLYING_SHARE]))
        found[roles["distancing"]] = daily
    if "weather" in chosen.terms:
        found |= _weather(panel, roles, days, separate=chosen.weather == "separate")
    if "other" in chosen.terms:
        found |= {name: _reported(panel, name, days) for name in other_covariates(panel.known.covariates, roles)}
    normals: Array = np.zeros((len(panel.regions), len(days)))
    if "normals" in roles and settings.future_covariates != "held":
        ahead = (days[-1] - panel.dates[-1]).days // panel.step + 1
        dates = panel.dates.append(panel.dates_ahead(ahead))
        on_days = pd.DataFrame(panel.normal(roles["normals"], ahead), columns=dates).reindex(columns=days)
        normals = _in_celsius(interpolated(on_days.to_numpy(), ends=True), roles["normals"])
    found = {name: _filled(carried_along(daily, normals * (name in TEMPERATURES))) for name, daily in found.items()}
    return found | _scenario(found, roles, chosen, days >= panel.origin)


def _weather(panel: Panel, roles: dict[Role, str], days: pd.DatetimeIndex, separate: bool) -> Columns:
    def degrees(role: Role) -> Array:
        return _in_celsius(_reported(panel, roles[role], days), roles[role])

    if "wet_bulb" in roles:
        return {"wet-bulb": degrees("wet_bulb")}
    found: Columns = {}
    if "temperature" in roles:
        found["temperature"] = np.mean([degrees(role) for role in roles if role.endswith("temperature")], axis=0)
    if "humidity" in roles:
        humidity = _reported(panel, roles["humidity"], days)
        found["humidity"] = humidity if (humidity > 1).any() else 100 * humidity
    elif found and "dew_point" in roles:
        found["humidity"] = relative_humidity(found["temperature"], degrees("dew_point"))
    return found if separate or len(found) < 2 else {"wet-bulb": wet_bulb(*found.values())}


def _scenario(found: Columns, roles: dict[Role, str], chosen: RtSettings, ahead: np.ndarray) -> Columns:
    """Those of the causes that it changes. Each goes by its own name, its covariate's, or the usual word for it."""
    warmth = next((name for name in TEMPERATURES if name in found), None)
    aliases = {"mobility": roles.get("distancing"), "temperature": warmth}
    aliases |= {name: warmth for role, name in roles.items() if role in ("temperature", "wet_bulb")}
    names = {alias: name for alias, name in aliases.items() if name in found} | {name: name for name in found}
    changed: Columns = {}
    for given, change in chosen.scenario.items():
        if given not in names:
            hint = suggestion(given, names) if names else "Give its file with --covariates."
            raise UserError(f"The scenario changes '{given}', which rt-mixed does not have. {hint}")
        daily, amount = found[names[given]], float(change.removesuffix("%"))
        changed[names[given]] = np.where(ahead, daily + amount * (daily / 100 if change.endswith("%") else 1), daily)
        low, high, usual = daily.min(), daily.max(), changed[names[given]][:, ahead].mean()
        if usual < low - (high - low) or usual > high + (high - low):
            raise UserError(
                f"The scenario's {change} takes {given} to about {usual:.4g}, too far outside "
                f"the {low:.4g} to {high:.4g} that its effect is learnt from. Try a smaller change."
            )
    return changed


def positivity(panel: Panel, roles: dict[Role, str], days: pd.DatetimeIndex) -> Array:
    """Over the last week. It is an outcome of the epidemic, so even a conditional run does not see its future."""
    past = np.where(days < panel.origin, 1, np.nan)
    weekly = {role: past * rolling_mean(_reported(panel, roles[role], days), 7) for role in TESTING if role in roles}
    if "positivity" in weekly:
        share: Array = weekly["positivity"] / (100 if (weekly["positivity"] > 1).any() else 1)
    else:
        share = ratio(weekly["positives"], weekly["tests"])
    return _filled(interpolated(np.where((share >= 0) & (share <= 1), share, np.nan), ends=True))


def _reported(panel: Panel, name: str, days: pd.DatetimeIndex) -> Array:
    dated = panel.known.covariates.dated[name]
    if (archive := dated.archive).rows.empty:
        return np.full((len(panel.regions), len(days)), np.nan)
    by_key = pd.DataFrame(archive.grid(archive.targets[0], archive.regions, days), archive.regions)
    return by_key.reindex(dated.key_of_region.reindex(panel.regions)).to_numpy()


def _in_celsius(degrees: Array, name: str) -> Array:
    in_fahrenheit = re.search(r"_f$|fahrenheit", words(name)) or np.mean(degrees > HOTTEST_CELSIUS) > 0.01
    return celsius(degrees) if in_fahrenheit else degrees


def _filled(daily: Array) -> Array:
    """A region that lacks a covariate gets the mean of the others."""
    return interpolated(np.where(np.isnan(daily), mean_over_regions(daily), daily), ends=True)


def covariate_terms(panel: Panel, settings: Settings, days: pd.DatetimeIndex, delay: int) -> Columns:
    """Regions by days: what bears on the R that is measured on each day, which is the R of `delay` days before."""
    roles, wanted = find_roles(panel.known.covariates, settings.rt), settings.rt.terms
    terms: Columns = {}
    for name, daily in causes(panel, settings, days).items():
        felt = lagged(rolling_mean(daily, LAST_LAG - FIRST_LAG + 1), FIRST_LAG + delay)
        stretches = STRETCHES if name in TEMPERATURES else {"": (None, None)}
        terms |= {name + label: felt.clip(*ends) for label, ends in stretches.items()}
    if "density" in wanted and "density" in roles:
        logs = np.log(positive_fact(panel, roles["density"]))
        terms["log density"] = np.tile(logs.fillna(logs.mean()).to_numpy()[:, None], len(days))
    if "positivity" in wanted and ("positivity" in roles or {"positives", "tests"} <= roles.keys()):
        share = positivity(panel, roles, days)
        terms |= {"positivity": lagged(share, 7), "positivity change": lagged(share, 7) - lagged(share, 14)}
    return {name: values for name, values in terms.items() if np.isfinite(values).all()}
