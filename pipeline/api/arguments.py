"""Arguments that several commands take."""

from contextlib import AbstractContextManager, nullcontext
from datetime import date
from pathlib import Path
from typing import TypeAlias, get_args

import pandas as pd

from pipeline.contests import contest_files_near, open_contest
from pipeline.contests.base import Contest
from pipeline.data.dataset import Data, Dataset, load_dataset
from pipeline.data.reading.parsing import read_dates
from pipeline.limits import MAX_HORIZON_DAYS, refuse_past
from pipeline.messages import UserError
from pipeline.settings import Metric, Settings
from pipeline.storage.runs import claimed
from pipeline.storage.writes import TABLE_FORMATS, refuse_overwriting, table_format

METRICS = get_args(Metric)

Day: TypeAlias = str | date | pd.Timestamp | None
Place = str | Path


def day_of(day: Day, option: str) -> pd.Timestamp | None:
    if day is None:
        return None
    day_first, month_first = (read_dates(pd.Series([str(day)]), order)[0] for order in ("dmy", "mdy"))
    if day_first != month_first:
        raise UserError(f"{option}: '{day}' is not a date. Write it as 2025-01-11.")
    return day_first


def checked_horizon(horizon: int | None) -> int:
    if horizon is None or horizon < 1:
        raise UserError("Give --horizon: how many days, or weeks for weekly data, to forecast (1 or more).")
    refuse_past(MAX_HORIZON_DAYS, horizon, "--horizon", "Lower it.")
    return horizon


def check_metric(metric: str | None) -> None:
    if metric not in (None, *METRICS):
        raise UserError(f"--metric: choose from {', '.join(METRICS)}.")


def data_or_contest(data: Data, settings: Settings) -> tuple[Dataset, Contest | None]:
    """A folder is a contest; anything else is files of counts."""
    only = data[0] if isinstance(data, list | tuple) and len(data) == 1 else data
    if isinstance(only, str | Path) and Path(only).is_dir():
        contest = open_contest(only, settings)
        return contest.dataset, contest
    return load_dataset(data, settings), None


def inputs_of(dataset: Dataset, contest: Contest | None, settings: Settings) -> list[Path]:
    """Every file that an output must not replace."""
    return [*dataset.files, *(contest.own_files() if contest else []), *filter(None, [settings.source])]


def check_table_path(path: Path, inputs: list[Path], endings: tuple[str, ...] = TABLE_FORMATS) -> None:
    """Refuses, before any long work, a name that cannot be written or that would replace a file that matters."""
    table_format(path, endings)
    refuse_overwriting(path, [*inputs, *contest_files_near(path)] if path.exists() else [])


def run_folder(folder: Place | None, inputs: list[Path]) -> AbstractContextManager[Path | None]:
    return nullcontext() if folder is None else claimed(Path(folder), inputs)
