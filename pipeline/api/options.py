"""The keywords that the public functions share, and the checks on their arguments."""

import inspect
from collections.abc import Callable, Sequence
from datetime import date
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import pandas as pd

from pipeline.data.reading.parsing import read_dates
from pipeline.limits import MAX_HORIZON_DAYS, refuse_past
from pipeline.messages import UserError
from pipeline.settings import Config, Settings

Day: TypeAlias = str | date | pd.Timestamp | None
FilePath: TypeAlias = str | Path
Metric: TypeAlias = str | Callable[..., Any] | None
Names: TypeAlias = str | Sequence[str]
Function = TypeVar("Function", bound=Callable[..., Any])

STEPS = "of the data's days, weeks or months"


def takes(*groups: str | Sequence[str]) -> Callable[[Function], Function]:
    """Names the settings that a function's `**options` are for, so that `help` and a notebook's completion show them.

    Each wins over the `config`'s setting of the same name. None leaves that as it is.
    """
    fields = Settings.model_fields
    names = (name for group in groups for name in ([group] if isinstance(group, str) else group))
    keywords = {"config": Config} | {name: fields[name].rebuild_annotation() for name in names}

    def spell_out(function: Function) -> Function:
        signature = inspect.signature(function)
        *named, _ = signature.parameters.values()
        named += [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
            for name, annotation in keywords.items()
            if name not in signature.parameters
        ]
        function.__signature__ = signature.replace(parameters=named)  # type: ignore[attr-defined]
        return function

    return spell_out


def parse_day(day: Day, option: str) -> pd.Timestamp | None:
    if day is None:
        return None
    day_first, month_first = (read_dates(pd.Series([str(day)]), order)[0] for order in ("dmy", "mdy"))
    if day_first != month_first:
        raise UserError(f"{option}: '{day}' is not a date. Write it as 2025-01-11.")
    return day_first


def parse_span(start: Day, end: Day) -> tuple[pd.Timestamp | None, pd.Timestamp | None]:
    return parse_day(start, "--from"), parse_day(end, "--to")


def check_horizon(horizon: int | None, option: str = "--horizon", unit: str = STEPS) -> int:
    if horizon is None or horizon < 1:
        raise UserError(f"Give {option}: how many {unit} to forecast (1 or more).")
    refuse_past(MAX_HORIZON_DAYS, horizon, option, "Lower it.")
    return horizon
