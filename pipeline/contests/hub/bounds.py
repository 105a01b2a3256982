"""The upper bounds that a hub states in `validations.yml`, which both writing and checking use."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from features.windows import Array
from pipeline.contests.hub.validations import as_list
from pipeline.data.reading.regions import comparable
from pipeline.data.reading.table import Table
from pipeline.messages import UserError

BOUND_CHECKS = {
    "opt_check_tbl_counts_lt_popn": None,
    "cstm_check_tbl_value_max": "max_value",
    "cstm_check_tbl_value_max_popn_frac": "popn_frac",
}
"""By function, the argument that gives its limit."""
JUST_UNDER_ONE = 1 - 1e-15


@dataclass(frozen=True)
class UpperBound:
    description: str
    limit: float
    populations: dict[str, float] | None
    """By location, if the limit is a fraction of them."""
    targets: list[dict[str, Any]]
    """It applies to a row that has, for every task id of any one of these, one of the values listed."""
    output_types: list[str]

    @classmethod
    def of(cls, function: str, arguments: dict[str, Any], hub: Path) -> "UpperBound":
        targets, place = as_list(arguments.get("targets")) or [{}], f"{hub / 'hub-config/validations.yml'}: {function}"
        if not all(isinstance(target, dict) for target in targets):
            raise UserError(f"{place} needs task ids and their values as targets, such as list(target = 'a').")
        if (key := BOUND_CHECKS[function]) is None:
            return cls("below the location's population", JUST_UNDER_ONE, _populations(arguments, hub), targets, [])
        try:
            limit = float(arguments[key])
        except (KeyError, TypeError, ValueError):
            raise UserError(f"{place} needs a number as {key}.") from None
        types = as_list(arguments.get("output_types")) or ["quantile"]
        if key == "max_value":
            return cls(f"at most {limit:g}", limit, None, targets, types)
        populations = _populations(arguments, hub)
        return cls(f"at most {limit:g} of the location's population", limit, populations, targets, types)

    def of_rows(self, rows: pd.DataFrame) -> Array:
        """By a submission's task ids and output type, the highest value allowed. NaN where the bound does not apply."""
        highest = np.full(len(rows), self.limit)
        if self.populations is not None:
            highest *= comparable(rows["location"]).map(self.populations).to_numpy(float)

        def matches(target: dict[str, Any]) -> pd.Series:
            wanted = {column: as_list(values) for column, values in target.items()}
            wanted |= {"output_type": self.output_types} if self.output_types else {}
            return rows.reindex(columns=list(wanted)).astype(str).isin(wanted).all(axis=1)

        return np.where(np.any([matches(target) for target in self.targets], axis=0), highest, np.nan)


def _populations(arguments: dict[str, Any], hub: Path) -> dict[str, float]:
    if not (path := hub / arguments.get("popn_file_path", "auxiliary-data/locations.csv")).is_file():
        return {}
    columns = arguments.get("location_col", "location"), arguments.get("popn_col", "population")
    return _read_populations(path.resolve(), path.stat().st_mtime_ns, *columns)


@lru_cache(maxsize=4)
def _read_populations(path: Path, changed_at: int, location: str, population: str) -> dict[str, float]:
    """Every round of a replay asks for them."""
    table = Table.read(path)
    locations = comparable(table.text(table.require(location)))
    return dict(zip(locations, table.numbers(table.require(population)), strict=True))
