"""Reads a public function's signature from its source. Importing it would keep `--help` waiting for pandas."""

import ast
import builtins
import inspect
import re
from collections import ChainMap, defaultdict
from pathlib import Path
from typing import Annotated, Any

from pipeline import settings
from pipeline.api import options
from pipeline.settings import outlook
from pipeline.settings.section import Metavar


def parameters_of(name: str) -> dict[str, inspect.Parameter]:
    """Defaults must be literals. A type that only a slow module defines, such as `Data`, is taken for a path."""
    (module,) = re.findall(rf"from \.(\S+) import {name} as", _source("__init__.pyi"))
    path = module.replace(".", "/") + ".py"
    (definition,) = (node for node in ast.parse(_source(path)).body if getattr(node, "name", None) == name)
    assert isinstance(definition, ast.FunctionDef)
    definition.returns = None
    paths: dict[str, Any] = defaultdict(lambda: Annotated[str, Metavar("PATH")])
    names = ChainMap({}, vars(options), vars(settings), vars(outlook), vars(builtins), paths)
    exec(compile(ast.Module([definition], []), path, "exec"), {}, names)
    return dict(inspect.signature(names[name]).parameters)


def _source(path: str) -> str:
    return (Path(__file__).parents[1] / path).read_text("utf-8")
