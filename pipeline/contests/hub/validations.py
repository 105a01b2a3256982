"""The checks that a hub adds in `validations.yml`, read as hubValidations reads them. None of its R is run."""

import ast
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import yaml

from features.windows import Array
from pipeline.messages import UserError

NULLS = (None, "", "~", "null", "NULL")
BOUND_CHECKS = {
    "opt_check_tbl_counts_lt_popn": None,
    "cstm_check_tbl_value_max": "max_value",
    "cstm_check_tbl_value_max_popn_frac": "popn_frac",
}
"""By function, the argument that gives its limit."""
JUST_UNDER_ONE = 1 - 1e-15


class _Loader(yaml.BaseLoader):
    """Leaves every value as text, but for an R list or vector, which becomes a dict or a list."""


def _expression(_: _Loader, node: yaml.ScalarNode) -> Any:
    # R's literals are Python's, once an integer loses its L and 0:3 is spelt out.
    def respelt(found: re.Match[str]) -> str:
        if found[1]:
            return found[1]
        return f"c{(*range(int(found[2]), int(found[3]) + 1),)}" if found[3] else found[2]

    text = re.sub(r"""("[^"]*"|'[^']*')|(?<![\w.])(-?\d{1,3})L?(?::(-?\d{1,3})L?)?(?![\w.])""", respelt, node.value)
    try:
        return _literal(ast.parse(text.strip(), mode="eval").body)
    except (SyntaxError, ValueError):
        return node.value


def _literal(node: ast.expr) -> Any:
    match node:
        case ast.Call(ast.Name("list" | "c"), unnamed, named):
            return {key.arg: _literal(key.value) for key in named} or [_literal(one) for one in unnamed]
        case _:
            return str(ast.literal_eval(node))


_Loader.add_constructor("!expr", _expression)


def read_validations(path: Path) -> dict[str, Any]:
    try:
        stated = yaml.load(path.read_bytes(), _Loader) if path.is_file() else {}
    except yaml.YAMLError as error:
        raise UserError(f"{path}: not valid YAML: {error}") from None
    return stated if isinstance(stated, dict) else {}


def checks_for(validations: dict[str, Any], day: str) -> list[tuple[str, dict[str, Any]]]:
    """The function and arguments of each check on a round's files. Its own section is merged into the default."""
    checks = _table(_merged(validations.get("default"), _table(validations.get(day))).get("validate_model_data"))
    return [(check.get("fn", ""), _table(check.get("args"))) for check in map(_table, checks.values()) if check]


def _merged(under: Any, over: Any) -> Any:
    if not isinstance(under, dict) or not isinstance(over, dict):
        return over
    return under | {name: _merged(under.get(name), value) for name, value in over.items()}


def _table(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _as_list(argument: Any) -> list[Any]:
    return [] if argument in NULLS else argument if isinstance(argument, list) else [argument]


@dataclass(frozen=True)
class UpperBound:
    """Both writing and checking a submission go by it."""

    description: str
    limit: float
    populations: dict[str, float] | None
    """By location, if the limit is a fraction of them."""
    targets: list[dict[str, Any]]
    """It applies to a row that has, in every column of any one of these, one of the values listed."""

    @classmethod
    def of(cls, function: str, arguments: dict[str, Any], populations: Callable[..., Any]) -> "UpperBound":
        targets, place = _as_list(arguments.get("targets")) or [{}], f"hub-config/validations.yml: {function}"
        if not all(isinstance(target, dict) for target in targets):
            raise UserError(f"{place} needs task ids and their values as targets, such as list(target = 'a').")
        source = [arguments.get(name) for name in ("popn_file_path", "location_col", "popn_col")]
        if (key := BOUND_CHECKS[function]) is None:
            return cls("below the location's population", JUST_UNDER_ONE, populations(*source), targets)
        try:
            limit = float(arguments[key])
        except (KeyError, TypeError, ValueError):
            raise UserError(f"{place} needs a number as {key}.") from None
        kinds = {"output_type": _as_list(arguments.get("output_types")) or "quantile"}
        targets = [target | kinds for target in targets]
        if key == "max_value":
            return cls(f"at most {limit:g}", limit, None, targets)
        return cls(f"at most {limit:g} of the location's population", limit, populations(*source), targets)

    def of_rows(self, rows: pd.DataFrame) -> Array:
        """By a submission's task ids and output type, the highest value allowed. NaN where the bound does not apply."""
        scale = 1 if self.populations is None else rows["location"].map(self.populations).to_numpy(float)
        wanted = [{column: _as_list(values) for column, values in target.items()} for target in self.targets]
        matches = [rows.reindex(columns=list(ids)).astype(str).isin(ids).all(axis=1) for ids in wanted]
        return np.where(np.any(matches, axis=0), self.limit * scale, np.nan)
