"""Which covariate is which, what each does after the origin, and the regression's terms that they give."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from features import Columns
from features.weather import carried_along, celsius, relative_humidity, wet_bulb
from features.windows import Array, interpolated, mean_over_regions, ratio, rolling_mean, shift
from pipeline.data.covariates import Covariates
from pipeline.data.panel import Panel
from pipeline.messages import UserError, suggestion
from pipeline.models.rt_mixed.mixed import Codes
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
KNOTS = (10, 20)
"""The effect of temperature is a line that may bend at these degrees."""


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


@dataclass(frozen=True)
class Conditions:
    """Arrays are regions by `days`. A region that lacks a covariate gets the mean of the others."""

    panel: Panel
    settings: Settings
    days: pd.DatetimeIndex

    @cached_property
    def roles(self) -> dict[Role, str]:
        return find_roles(self.panel.known.covariates, self.settings.rt)

    @cached_property
    def others(self) -> list[str]:
        return other_covariates(self.panel.known.covariates, self.roles)

    def positive_fact(self, role: Role) -> pd.Series:
        """A static number for each region, missing unless it is above zero."""
        numbers = pd.to_numeric(self.panel.static[self.roles[role]], errors="coerce")
        return numbers.where(numbers > 0)

    def distancing(self) -> Array:
        """Wild values are pulled in to the range that holds 99% of the past."""
        daily = self._reported(self.roles["distancing"])
        past = daily[:, self.days < self.panel.origin]
        if np.isfinite(past).any():
            daily = np.clip(daily, *np.nanquantile(past, [OUTLYING_SHARE, 1 - OUTLYING_SHARE]))
        return self._continued(daily, "distancing")

    def other(self, name: str) -> Array:
        return self._continued(self._reported(name), name)

    def temperature(self) -> Array:
        return self._continued(self._temperature, "temperature", self._normals)

    def humidity(self) -> Array:
        return self._continued(self._humidity, "humidity")

    def wet_bulb(self) -> Array:
        daily = self._degrees("wet_bulb") if "wet_bulb" in self.roles else wet_bulb(self._temperature, self._humidity)
        return self._continued(daily, "temperature", self._normals)

    def positivity(self) -> Array:
        """Over the last week. It is an outcome of the epidemic, so even a conditional run does not see its future."""
        known = {
            role: self._reported(self.roles[role]) for role in self.roles.keys() & {"positivity", "positives", "tests"}
        }
        weekly = {
            role: rolling_mean(np.where(self.days < self.panel.origin, v, np.nan), 7) for role, v in known.items()
        }
        if "positivity" in weekly:
            share: Array = weekly["positivity"] / (100 if (weekly["positivity"] > 1).any() else 1)
        else:
            share = ratio(weekly["positives"], weekly["tests"])
        share[(share < 0) | (share > 1) | (self.days >= self.panel.origin)] = np.nan
        return _filled(interpolated(share, ends=True))

    def check_scenario(self) -> None:
        for name in self.settings.rt.scenario.keys() - self._changeable.keys():
            hint = suggestion(name, self._changeable) if self._changeable else "Give its file with --covariates."
            raise UserError(f"The scenario changes '{name}', which rt-mixed does not have. {hint}")

    @cached_property
    def _changeable(self) -> dict[str, str]:
        """What each name that a scenario may use stands for."""
        names = {name: name for name in self.others}
        if "distancing" in self.roles:
            names |= dict.fromkeys((self.roles["distancing"], "mobility"), "distancing")
        for role in self.roles.keys() & {"temperature", "wet_bulb"}:
            names |= dict.fromkeys((self.roles[role], "temperature"), "temperature")
        return names

    def _continued(self, daily: Array, name: str, normals: Array | None = None) -> Array:
        daily = _filled(carried_along(daily, np.zeros(daily.shape) if normals is None else normals))
        changes = {self._changeable[given]: change for given, change in self.settings.rt.scenario.items()}
        if (change := changes.get(name)) is None:
            return daily
        amount = float(change.removesuffix("%"))
        changed = daily * (1 + amount / 100) if change.endswith("%") else daily + amount
        ahead = self.days >= self.panel.origin
        low, high, usual = daily.min(), daily.max(), changed[:, ahead].mean()
        if usual < low - (high - low) or usual > high + (high - low):
            raise UserError(
                f"The scenario's {change} takes {name} to about {usual:.4g}, too far outside "
                f"the {low:.4g} to {high:.4g} that its effect is learnt from. Try a smaller change."
            )
        return np.where(ahead, changed, daily)

    def _reported(self, name: str) -> Array:
        dated = self.panel.known.covariates.dated[name]
        archive = dated.archive
        if archive.rows.empty:
            return np.full((len(self.panel.regions), len(self.days)), np.nan)
        by_key = pd.DataFrame(archive.grid(archive.targets[0], archive.regions, self.days), archive.regions)
        return by_key.reindex(dated.key_of_region.reindex(self.panel.regions)).to_numpy()

    def _degrees(self, role: Role) -> Array:
        return _in_celsius(self._reported(self.roles[role]), self.roles[role])

    @cached_property
    def _temperature(self) -> Array:
        given = sorted(self.roles.keys() & {"temperature", "low_temperature"})
        return np.mean([self._degrees(role) for role in given], axis=0)

    @cached_property
    def _humidity(self) -> Array:
        if "humidity" not in self.roles:
            return relative_humidity(self._temperature, self._degrees("dew_point"))
        humidity = self._reported(self.roles["humidity"])
        return humidity if (humidity > 1).any() else 100 * humidity

    @cached_property
    def _normals(self) -> Array | None:
        if "normals" not in self.roles or self.settings.future_covariates == "held":
            return None
        panel, name = self.panel, self.roles["normals"]
        ahead = (self.days[-1] - panel.dates[-1]).days // panel.step + 1
        on_grid = pd.DataFrame(panel.normal(name, ahead), columns=panel.dates.append(panel.dates_ahead(ahead)))
        return _in_celsius(interpolated(on_grid.reindex(columns=self.days).to_numpy(), ends=True), name)


def _in_celsius(degrees: Array, name: str) -> Array:
    in_fahrenheit = re.search(r"_f$|fahrenheit", words(name)) or np.mean(degrees > HOTTEST_CELSIUS) > 0.01
    return celsius(degrees) if in_fahrenheit else degrees


def _filled(daily: Array) -> Array:
    return interpolated(np.where(np.isnan(daily), mean_over_regions(daily), daily), ends=True)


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
            terms |= _linear_spline("wet-bulb", lagged(conditions.wet_bulb()))
        elif "temperature" in roles:
            terms |= _linear_spline("temperature", lagged(conditions.temperature()))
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


def _linear_spline(name: str, degrees: Array) -> Columns:
    """Each term's coefficient is the slope over its own stretch."""
    low, high = KNOTS
    return {
        f"{name} below {low}C": np.minimum(degrees, low),
        f"{name} {low} to {high}C": np.clip(degrees, low, high),
        f"{name} above {high}C": np.maximum(degrees, high),
    }
