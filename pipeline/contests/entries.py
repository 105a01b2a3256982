"""Forecasts that were made earlier, read from wherever a user keeps them, each under a name of its own."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pipeline.contests.base import Contest, entry_name, in_our_spelling, read_forecast_table, tables_under
from pipeline.contests.workbook import read_workbook, sheets_of, workbook_reading_options
from pipeline.data.dataset import Dataset
from pipeline.data.reading.table import Source, Table
from pipeline.evaluation.quantiles import CELL, LEVEL_DECIMALS
from pipeline.forecasting.tables import CONDITIONAL, entry_of
from pipeline.messages import UserError, log, some
from pipeline.storage.runs import RECORD, open_record, open_run, reading_options, run_that_wrote


@dataclass(frozen=True)
class Entry:
    """One model's forecasts from one source."""

    model: str
    label: tuple[str, ...]
    """The parts of its path."""
    rows: pd.DataFrame
    record: Mapping[str, Any] = field(default_factory=dict, repr=False)
    """Of the run that made it, if that is known."""

    @property
    def settings(self) -> dict[str, Any] | None:
        return self.record.get("model_settings", {}).get(self.model)

    @property
    def caveat(self) -> str:
        return self.record.get("caveats", {}).get(self.model, "")


def record_of(source: Source) -> Any:
    """Of a run folder, or of the run that wrote a file. Empty if there is none."""
    if isinstance(source, pd.DataFrame):
        return {}
    folder = run_that_wrote(Path(source)) if Path(source).is_file() else Path(source)
    return open_record(folder) if folder and (folder / RECORD).is_file() else {}


def expanded(sources: Iterable[Source]) -> list[Path | pd.DataFrame]:
    """A folder that is not a run stands for the runs and the files in it."""
    found = []
    for source in (one if isinstance(one, pd.DataFrame) else Path(one) for one in sources):
        if not isinstance(source, Path) or not source.is_dir() or (source / RECORD).is_file():
            found.append(source)
        elif tables := tables_under(source):
            found += expanded(sorted({source / path.relative_to(source).parts[0] for path in tables}))
        else:
            raise UserError(f"{source}: the folder holds no forecasts.")
    return found


def files_of_entries(sources: Iterable[Source]) -> list[Path]:
    paths = [Path(source) for source in sources if not isinstance(source, pd.DataFrame)]
    return [file for path in paths for file in tables_under(path) or [path]]


def read_entries(sources: Iterable[Source], contest: Contest | None = None) -> list[Entry]:
    """From run folders, workbooks, forecast tables, files in the contest's format, and folders of those."""
    entries = []
    for number, source in enumerate(expanded(sources), 1):
        label, record = [f"frame {number}"], record_of(source)
        if isinstance(source, Path):
            label = [*source.resolve().parent.parts, source.resolve().name if source.is_dir() else entry_name(source)]
        rows = _read(source, contest).round({"quantile": LEVEL_DECIMALS})
        entries += [Entry(str(model), tuple(label), own, record) for model, own in rows.groupby("model", sort=False)]
    return entries


def _read(source: Path | pd.DataFrame, contest: Contest | None) -> pd.DataFrame:
    if isinstance(source, Path) and (source.is_dir() or sheets_of(source)):
        rows = entry_of(open_run(source).tables) if source.is_dir() else read_workbook(source)
        return in_our_spelling(rows, contest.dataset) if contest else rows
    if contest:
        return contest.read_entry(source)
    if not all(map((table := Table.read(source)).find, CELL)):
        fix = "Name the data first, and then the forecasts."
        raise UserError(f"{table.name} is not a forecast: it lacks one of the columns {', '.join(CELL)}. {fix}")
    if table.find("path"):
        raise UserError(f"{table.name} holds sample paths. Name its run folder, which has the quantiles.")
    return read_forecast_table(table)


def options_read_with(sources: Sequence[Source]) -> dict[str, Any]:
    """The reading options, such as --weekly, that these forecasts were made with, as far as they say and agree."""
    options: dict[str, Any] = {}
    for source in (source for source in expanded(sources) if isinstance(source, Path)):
        record = record_of(source)
        own = workbook_reading_options(source) if sheets_of(source) else record and reading_options(record)
        for name in (name for name, value in own.items() if options.setdefault(name, value) != value):
            raise UserError(f"These forecasts were made with different --{name.replace('_', '-')}. Score them apart.")
    if options:
        log.info("The forecasts' data was read with %s.", json.dumps(options, ensure_ascii=False))
    return options


def named_apart(entries: Sequence[Entry]) -> dict[str, list[Entry]]:
    """One model's forecasts from different days go together. Rivals of one name are told apart by their paths."""
    named: dict[str, list[Entry]] = {}
    for model in dict.fromkeys(entry.model for entry in entries):
        alike = [entry for entry in entries if entry.model == model]
        if model == "baseline":  # backtests often carry the same one
            alike = [one for at, one in enumerate(alike) if not any(one.rows.equals(o.rows) for o in alike[:at])]
        if len(alike) == 1 or not _are_rivals(alike):
            named[model] = alike
            continue
        stem, suffix = model.removesuffix(CONDITIONAL), CONDITIONAL * model.endswith(CONDITIONAL)
        named |= {f"{stem} ({label}){suffix}": [entry] for label, entry in zip(_labels(alike), alike, strict=True)}
    return named


def _are_rivals(entries: Sequence[Entry]) -> bool:
    """Whether two are backtests of different settings, or forecast some of the same cells."""
    tested = [entry.settings for entry in entries if entry.record.get("command") in ("backtest", "replay")]
    cells = pd.concat(entry.rows.filter([*CELL, "group"]).drop_duplicates() for entry in entries)
    return any(settings != tested[0] for settings in tested) or cells.duplicated().any()


def _labels(entries: Sequence[Entry]) -> list[str]:
    """The shortest ends of their paths that differ, or else their numbers."""
    for length in range(1, max(len(entry.label) for entry in entries) + 1):
        if len(set(labels := ["/".join(entry.label[-length:]) for entry in entries])) == len(entries):
            return labels
    return [f"{entry.label[-1]} {number}" for number, entry in enumerate(entries, 1)]


def forecast_table(named: Mapping[str, Sequence[Entry]], dataset: Dataset) -> pd.DataFrame:
    """All their quantiles of dates ahead, under these names, and in the data's own spelling of series and targets."""
    parts = []
    for name, entries in named.items():
        if dataset.groups is None and any("group" in entry.rows for entry in entries):
            raise UserError(f"'{name}' has groups, and the data as read has none. Give --group-column.")
        rows = in_our_spelling(pd.concat((entry.rows for entry in entries), ignore_index=True), dataset)
        is_ahead = (rows["date"] >= rows["origin"]) & np.isfinite(rows["value"]) & rows["quantile"].notna()
        if (rows := rows[is_ahead & pd.isna(rows.get("output_type"))]).empty:
            raise UserError(f"'{name}' holds no forecast of a date on or after its origin.")
        parts.append(rows.assign(model=name).astype({"region": str, "target": str}))
    return pd.concat(parts, ignore_index=True).filter(["model", *CELL, "quantile", "value", "point"])


def shared_levels(forecasts: pd.DataFrame) -> tuple[float, ...]:
    levels = forecasts.groupby("model", sort=False)["quantile"].unique()
    if lacking := [model for model, own in levels.items() if 0.5 not in own]:
        raise UserError(f"{some(map(repr, lacking))}: no median (quantile 0.5) to score.")
    return tuple(sorted(set.intersection(*map(set, levels))))
