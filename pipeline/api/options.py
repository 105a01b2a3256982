"""The keywords that the public functions share, and the checks on their arguments."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from datetime import date
from pathlib import Path
from typing import Any, TypeAlias, TypedDict, TypeVar, get_args

import pandas as pd

from pipeline.data.dataset import Data
from pipeline.data.reading.parsing import read_dates
from pipeline.data.reading.table import Source
from pipeline.limits import MAX_HORIZON_DAYS, refuse_past
from pipeline.messages import UserError
from pipeline.settings import Config, Metric

METRICS = get_args(Metric)

Day: TypeAlias = str | date | pd.Timestamp | None
FilePath: TypeAlias = str | Path
Names: TypeAlias = str | Sequence[str]
Function = TypeVar("Function", bound=Callable[..., Any])


class ReadingOptions(TypedDict, total=False):
    """Each is the setting of the same name, and wins over the config's. None leaves it as it is."""

    config: Config
    target: Names | None
    weekly: bool | None
    date_column: str | None
    region_column: Names | None
    group_column: Names | None
    report_column: str | None
    target_column: str | None
    value_column: Names | None
    columns: str | None
    count_rows: bool | None
    absent: str | None
    kind: str | Mapping[str, str] | None
    date_order: str | None
    decimal: str | None
    incomplete: int | None
    target_columns: Mapping[str, str] | None
    cutoff: Day | Mapping[Any, Any]
    jobs: int | None


class CovariateOptions(ReadingOptions, total=False):
    covariates: Data | None
    known_ahead: Names | None
    future_covariates: str | None


class ModelOptions(CovariateOptions, total=False):
    model: Any
    history: Data | None
    history_column: Names | None
    quantiles: Sequence[float] | None
    seed: int | None
    ensemble: Mapping[str, Any] | None
    booster: Mapping[str, Any] | None
    blend: Mapping[str, Any] | None
    rt: Mapping[str, Any] | None


class ForecastOptions(ModelOptions, total=False):
    overrides: Source | None


def with_keywords(function: Function) -> Function:
    """Spells out `**options: Unpack[...]` in the signature, so that `help` and a notebook's completion show them."""
    signature = inspect.signature(function)
    *named, options = signature.parameters.values()
    (keywords,) = get_args(options.annotation)
    named += [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
        for name, annotation in keywords.__annotations__.items()
    ]
    function.__signature__ = signature.replace(parameters=named)  # type: ignore[attr-defined]
    return function


def parse_day(day: Day, option: str) -> pd.Timestamp | None:
    if day is None:
        return None
    day_first, month_first = (read_dates(pd.Series([str(day)]), order)[0] for order in ("dmy", "mdy"))
    if day_first != month_first:
        raise UserError(f"{option}: '{day}' is not a date. Write it as 2025-01-11.")
    return day_first


def parse_span(start: Day, end: Day) -> tuple[pd.Timestamp | None, pd.Timestamp | None]:
    return parse_day(start, "--from"), parse_day(end, "--to")


def check_horizon(horizon: int | None) -> int:
    if horizon is None or horizon < 1:
        raise UserError("Give --horizon: how many days, weeks or months to forecast, as the data has them (1 or more).")
    refuse_past(MAX_HORIZON_DAYS, horizon, "--horizon", "Lower it.")
    return horizon
