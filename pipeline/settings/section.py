"""A table of settings. A field is the one declaration of a config key, a Python keyword and an option.

Its docstring's first line is the option's help.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel, BeforeValidator, ConfigDict
from pydantic.fields import FieldInfo

PLACEHOLDERS = {Path: "PATH", date: "DATE", int: "N", float: "N"}


@dataclass(frozen=True)
class Metavar:
    """What stands in the help for an option's value, which is passed on as typed. A table with none has no option."""

    text: str


AsList = BeforeValidator(lambda value: list(value) if isinstance(value, list | tuple) else [value])
Names = Annotated[list[str], AsList]
Files = Annotated[list[Any], AsList, Metavar("FILE")]
"""Paths or frames."""


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True, defer_build=True
    )


def summary(field: FieldInfo) -> str:
    return " ".join((field.description or "").partition("\n\n")[0].split())


@dataclass(frozen=True)
class Form:
    """How a value of some annotation is written on the command line."""

    type: Any
    placeholder: str
    repeats: bool
    is_table: bool
    """If so, only a config can hold it."""

    @classmethod
    def of(cls, annotation: Any) -> "Form":
        """
        >>> Form.of(int | None).placeholder, Form.of(Literal["sum", "mean"]).placeholder, Form.of(Files).repeats
        ('N', 'sum|mean', True)
        """
        first, *_ = members = list(_members(annotation))
        kinds = [get_origin(member) or member for member in members]
        kind = next((kind for kind in (Path, date, bool, int, float) if kind in kinds), str)
        usual = "NAME=VALUE" if kinds[0] is dict else PLACEHOLDERS.get(kind, "NAME")
        named = next((member.text for member in members if isinstance(member, Metavar)), None)
        placeholder = named or ("|".join(get_args(first)) if kinds[0] is Literal else usual)
        is_table = not named and (kinds[0] in (dict, tuple) or hasattr(first, "model_fields"))
        repeats = kinds[0] in (list, dict) or Sequence in kinds
        return cls(str if kind is date or named else kind, placeholder, repeats, is_table)


def _members(annotation: Any) -> Iterator[Any]:
    """The types in a union, and any notes on them."""
    if get_origin(annotation) in (Union, UnionType, Annotated):
        for member in get_args(annotation):
            yield from _members(member)
    else:
        yield annotation
