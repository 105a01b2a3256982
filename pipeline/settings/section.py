"""A table of settings. A field is the one declaration of a config key, a Python keyword and an option.

Its docstring's first line is the option's help.
"""

from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict


@dataclass(frozen=True)
class Metavar:
    """What stands for an option's value in the help. A table of settings has an option only if it has one of these."""

    text: str


AsList = BeforeValidator(lambda value: list(value) if isinstance(value, list | tuple) else [value])
Names = Annotated[list[str], AsList]
Files = Annotated[list[Any], AsList, Metavar("FILE")]
"""Paths or frames."""


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)
