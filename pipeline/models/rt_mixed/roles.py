"""Tells which covariate is which."""

import re

from pipeline.data.covariates import Covariates
from pipeline.messages import UserError, suggestion
from pipeline.settings.rt import Role, RtSettings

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
