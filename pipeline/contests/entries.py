"""Forecasts that were made earlier, read from wherever a user keeps them, each under a name of its own."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pipeline.contests.base import entry_name, in_our_spelling, is_forecast_table, read_forecast_table
from pipeline.contests.workbook import has_summary, is_workbook, read_workbook, workbook_reading_options
from pipeline.data.dataset import Dataset
from pipeline.data.reading.files import TABLE_ENDINGS
from pipeline.data.reading.table import Source, Table
from pipeline.evaluation.scores import CELL
from pipeline.forecasting.tables import CONDITIONAL
from pipeline.messages import UserError, log
from pipeline.storage.runs import RECORD, Record, open_record, open_run, reading_options, run_that_wrote

COLUMNS = ["model", *CELL, "quantile", "value", "point"]


@dataclass(frozen=True)
class Entry:
    """One model's forecasts from one source."""

    model: str
    label: tuple[str, ...]
    """The parts of its path."""
    rows: pd.DataFrame
    record: Record | None = field(default=None, repr=False)
    is_of_first_release: bool = False
    """That release let an origin see a week which is dated by its first day, before the week had ended."""

    @property
    def is_backtest(self) -> bool:
        return self.record is not None and self.record["command"] in ("backtest", "replay")

    @property
    def settings(self) -> dict[str, Any] | None:
        return self.record.get("model_settings", {}).get(self.model) if self.record else None

    @property
    def caveat(self) -> str:
        return self.record["caveats"].get(self.model, "") if self.record else ""


def record_of(source: Source) -> Record | None:
    """Of a run folder, or of the run that wrote a file."""
    if isinstance(source, pd.DataFrame):
        return None
    folder = run_that_wrote(Path(source)) if Path(source).is_file() else Path(source)
    return open_record(folder) if folder and (folder / RECORD).is_file() else None


def options_read_with(sources: Sequence[Source]) -> dict[str, Any]:
    """The reading options, such as --weekly, that these forecasts were made with, as far as they say and agree."""
    known = []
    for source in expanded(sources):
        if is_workbook(source):
            known.append(workbook_reading_options(Path(str(source))))
        elif record := record_of(source):
            known.append(reading_options(record))
    options = {name: value for own in known for name, value in own.items()}
    for name, value in options.items():
        if any(own.get(name, value) != value for own in known):
            raise UserError(f"These forecasts were made with different --{name.replace('_', '-')}. Score them apart.")
    if options:
        log.info("The forecasts' data was read with %s.", json.dumps(options, ensure_ascii=False))
    return options


def read_forecasts(sources: Sequence[Source], read_file: Callable[[Source], pd.DataFrame] | None = None) -> list[Entry]:
    """From run folders, workbooks, forecast tables and folders of those. A contest gives `read_file` for its format."""
    entries = []
    for number, source in enumerate(expanded(sources), 1):
        label: tuple[str, ...]
        if isinstance(source, pd.DataFrame):
            label, rows = (f"frame {number}",), (read_file or _forecast_table)(source)
        else:
            label = (*source.resolve().parent.parts, source.resolve().name if source.is_dir() else entry_name(source))
            rows = _rows_at(source, read_file or _forecast_table)
        record = record_of(source)
        is_first = "specs" not in record if record else is_workbook(source) and not has_summary(source)
        entries += [Entry(str(model), label, own, record, is_first) for model, own in rows.groupby("model", sort=False)]
    return entries


def _rows_at(path: Path, read_file: Callable[[Source], pd.DataFrame]) -> pd.DataFrame:
    if path.is_dir():
        return open_run(path).tables["forecasts"]
    return read_workbook(path) if is_workbook(path) else read_file(path)


def _forecast_table(source: Source) -> pd.DataFrame:
    if not is_forecast_table(table := Table.read(source)):
        raise UserError(
            f"{table.name} is not a forecast: it lacks one of the columns {', '.join(CELL)}. "
            "Name the data first, and then the forecasts."
        )
    if table.find("path"):
        raise UserError(f"{table.name} holds sample paths. Name its run folder, which has the quantiles.")
    return read_forecast_table(table)


def expanded(sources: Sequence[Source]) -> list[Path | pd.DataFrame]:
    """A folder that is not a run stands for the runs and the files in it."""
    found: list[Path | pd.DataFrame] = []
    for source in sources:
        if isinstance(source, pd.DataFrame):
            found.append(source)
        elif not (path := Path(source)).is_dir() or (path / RECORD).is_file():
            found.append(path)
        elif inside := [one for one in sorted(path.glob("[!.~]*")) if _may_hold_forecasts(one)]:
            found += expanded(inside)
        else:
            raise UserError(f"{path}: the folder holds no forecasts.")
    return found


def _may_hold_forecasts(path: Path) -> bool:
    return path.is_dir() or path.name.lower().endswith(TABLE_ENDINGS)


def named_apart(entries: Sequence[Entry]) -> dict[str, list[Entry]]:
    """One model's forecasts from different days go together. Rivals of one name are told apart by their paths."""
    named: dict[str, list[Entry]] = {}
    for model in dict.fromkeys(entry.model for entry in entries):
        alike = [entry for entry in entries if entry.model == model]
        if model == "baseline":  # backtests often carry the same one
            alike = [one for at, one in enumerate(alike) if not any(one.rows.equals(o.rows) for o in alike[:at])]
        if not any(_are_rivals(*pair) for pair in combinations(alike, 2)):
            named[model] = alike
            continue
        stem, suffix = model.removesuffix(CONDITIONAL), CONDITIONAL * model.endswith(CONDITIONAL)
        named |= {f"{stem} ({label}){suffix}": [entry] for label, entry in zip(_labels(alike), alike, strict=True)}
    return named


def _are_rivals(one: Entry, other: Entry) -> bool:
    """Whether they are backtests of different settings, or forecast some of the same cells."""
    if one.is_backtest and other.is_backtest and one.settings != other.settings:
        return True
    if not set(one.rows["origin"].unique()) & set(other.rows["origin"].unique()):
        return False
    keys = [key for key in (*CELL, "group") if key in one.rows and key in other.rows]
    return len(one.rows[keys].drop_duplicates().merge(other.rows[keys].drop_duplicates())) > 0


def _labels(entries: Sequence[Entry]) -> list[str]:
    """The shortest ends of their paths that differ, or else their numbers."""
    for length in range(1, max(len(entry.label) for entry in entries) + 1):
        if len(set(labels := ["/".join(entry.label[-length:]) for entry in entries])) == len(entries):
            return labels
    return [f"{entry.label[-1]} {number}" for number, entry in enumerate(entries, 1)]


def forecast_table(named: Mapping[str, Sequence[Entry]], dataset: Dataset) -> pd.DataFrame:
    """All their quantiles of dates ahead, under these names, and in the data's own spelling of series and targets."""
    parts = []
    for name, entry in ((name, entry) for name, entries in named.items() for entry in entries):
        if dataset.groups is None and "group" in entry.rows:
            raise UserError(f"'{name}' has groups, and the data as read has none. Give --group-column.")
        rows = in_our_spelling(entry.rows, dataset).astype({"region": str, "target": str})
        rows = rows[(rows["date"] >= rows["origin"]) & np.isfinite(rows["value"]) & rows["quantile"].notna()]
        if rows.empty:
            raise UserError(f"'{name}' holds no forecast of a date on or after its origin.")
        if entry.is_of_first_release and dataset.archive.days_to_end:
            rows = rows.assign(origin=rows.groupby("origin")["date"].transform("min"))  # so the baseline sees it too
        parts.append(rows.assign(model=name, quantile=rows["quantile"].round(6)).filter(COLUMNS))
    return pd.concat(parts, ignore_index=True)
