"""The upper bounds that a hub states in `validations.yml`, which both writing and checking use."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from features.windows import Array
from pipeline.data.reading.regions import comparable
from pipeline.data.reading.table import Table
from pipeline.messages import UserError

BOUND_CHECKS = {
    "opt_check_tbl_counts_lt_popn": None,
    "cstm_check_tbl_value_max": "max_value",
    "cstm_check_tbl_value_max_popn_frac": "popn_frac",
}
"""By function, the argument that gives its limit."""


@dataclass(frozen=True)
class UpperBound:
    description: str
    highest: float | dict[str, float]
    """The highest value allowed, everywhere or by location."""
    targets: list[str] | None
    output_types: list[str] | None

    @classmethod
    def of(cls, function: str, arguments: dict[str, Any], hub: Path) -> "UpperBound":
        targets = _names(arguments.get("targets"))
        if (key := BOUND_CHECKS[function]) is None:
            below = np.nextafter(_populations(arguments, hub), 0)
            return cls("below the location's population", dict(below), targets, None)
        try:
            limit = float(arguments[key])
        except (KeyError, TypeError, ValueError):
            raise UserError(f"{hub / 'hub-config' / 'validations.yml'}: {function} needs a number as {key}.") from None
        output_types = _names(arguments.get("output_types")) or ["quantile"]
        if key == "max_value":
            return cls(f"at most {limit:g}", limit, targets, output_types)
        highest = dict(limit * _populations(arguments, hub))
        return cls(f"at most {limit:g} of the location's population", highest, targets, output_types)

    def of_rows(self, rows: pd.DataFrame) -> Array:
        """By `target, output_type, location`, the highest value allowed, which is infinite where no bound applies."""
        applies = np.full(len(rows), True)
        for column, names in (("target", self.targets), ("output_type", self.output_types)):
            applies &= names is None or rows[column].isin(names).to_numpy()
        by_place = isinstance(self.highest, dict)
        highest = comparable(rows["location"]).map(self.highest).to_numpy(float) if by_place else self.highest
        return np.fmin(np.where(applies, highest, np.inf), np.inf)


def _names(argument: object) -> list[str] | None:
    """Whether they are written as YAML or as an R expression, such as `list(target = c('a', 'b'))`."""
    return None if argument in (None, "", "~", "null", "NULL") else re.split(r"""['"]""", str(argument))


def _populations(arguments: dict[str, Any], hub: Path) -> pd.Series:
    if not (path := hub / arguments.get("popn_file_path", "auxiliary-data/locations.csv")).is_file():
        return pd.Series(dtype=float)
    table = Table.read(path)
    locations = table.text(table.require(arguments.get("location_col", "location")))
    return pd.Series(table.numbers(table.require(arguments.get("popn_col", "population"))), comparable(locations))
