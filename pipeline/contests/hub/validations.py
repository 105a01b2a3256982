"""The checks that a hub adds in `validations.yml`, read as hubValidations reads them. None of its R is run."""

import ast
import re
from pathlib import Path
from typing import Any

import yaml

from pipeline.messages import UserError

NULLS = (None, "", "~", "null", "NULL")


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


def as_list(argument: Any) -> list[Any]:
    return [] if argument in NULLS else argument if isinstance(argument, list) else [argument]
