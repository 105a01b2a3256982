"""Epidemic forecasts for contests and forecast hubs.

Each command is a function here. `__init__.pyi` lists them, and they load on first use, which keeps `--help` quick.
"""

from importlib.util import find_spec
from pathlib import Path
from typing import Any

import lazy_loader

from pipeline.messages import UserError

_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def refuse_shadowed_features() -> None:
    """`features` is a common name for a user's own module, and Python looks in their folder first."""
    found = find_spec("features")
    if found and found.origin and not (Path(found.origin).parent / "signals.py").is_file():
        raise UserError(f"{found.origin} hides weekahead's own `features` package. Rename it.")


def __getattr__(name: str) -> Any:
    if name in __all__:
        refuse_shadowed_features()
    return _load(name)
