"""Reads a forecast workbook back as it stands, with any edits. Sheets and columns are found by their names."""

import json
import re
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import pandas as pd

from pipeline.messages import UserError

RANGE_END = re.compile(r"(\d+)% (low|high)")
SHEETS = {"Forecast", "Notes"}


def is_workbook(source: object) -> bool:
    """Whether it is a workbook that `forecast` wrote, and not just a table saved by Excel."""
    return _sheet_names(source) >= SHEETS


def has_summary(source: object) -> bool:
    return "Summary" in _sheet_names(source)


def _sheet_names(source: object) -> set[str]:
    if not isinstance(source, str | Path) or Path(source).suffix.lower() != ".xlsx":
        return set()
    try:
        with pd.ExcelFile(source) as book:
            return set(book.sheet_names)
    except (OSError, ValueError, KeyError, BadZipFile):  # the reader of tables names these faults
        return set()


def workbook_reading_options(path: Path) -> dict[str, Any]:
    """The options with which the workbook's data was read."""
    try:
        return dict(json.loads(_notes(path).get("Data read with", "{}")))
    except (ValueError, TypeError):
        raise UserError(f"{path}: the row 'Data read with' of Notes was changed. Restore it, or delete it.") from None


def read_workbook(path: Path) -> pd.DataFrame:
    """The forecast table of the sheet Forecast: its medians, and the ends of its ranges as quantiles."""
    sheet, notes = _sheet(path, "Forecast"), _notes(path)
    for name in ("Region", "Target", "Date", "Median"):
        if name not in sheet:
            raise UserError(f"{path}: the first row of the sheet Forecast has no heading '{name}'. Restore it.")
    if not (made := re.match(r"\d{4}-\d\d-\d\d", notes.get("Made on", ""))):
        raise UserError(f"{path}: the sheet Notes no longer says when it was 'Made on'. Restore that row.")
    sheet = sheet[sheet["Target"].ne("") & sheet["Date"].ne("")]  # the others are a reader's remarks
    cells = pd.DataFrame(
        {
            "model": sheet.get("Model", notes.get("Model", path.stem)),
            "origin": pd.Timestamp(made[0]),
            "region": sheet.get("Region id", sheet["Region"]).astype(str),
            **({"group": sheet["Group"].astype(str)} if "Group" in sheet else {}),
            "target": sheet["Target"].astype(str),
            "date": _converted(path, sheet["Date"], pd.to_datetime(sheet["Date"], format="ISO8601", errors="coerce")),
        }
    )
    levels = {"Median": 0.5}
    for end in filter(None, (RANGE_END.fullmatch(str(name)) for name in sheet)):
        levels[end[0]] = round(0.5 + int(end[1]) / (200 if end[2] == "high" else -200), 6)
    parts = (
        cells.assign(quantile=level, value=_converted(path, sheet[name], pd.to_numeric(sheet[name], errors="coerce")))
        for name, level in levels.items()
    )
    return pd.concat(parts, ignore_index=True).dropna(subset="value").astype({"value": float})


def _sheet(path: Path, name: str) -> pd.DataFrame:
    return pd.read_excel(path, name, dtype=object, na_filter=False)


def _notes(path: Path) -> dict[str, str]:
    return {str(row[0]): str(row[1]) for row in _sheet(path, "Notes").to_numpy() if len(row) > 1}


def _converted(path: Path, cells: pd.Series, values: pd.Series) -> pd.Series:
    if len(unread := cells[values.isna() & cells.ne("")]):
        place = f"{path}, sheet Forecast, row {unread.index[0] + 2}"
        raise UserError(f"{place}: '{unread.iloc[0]}' cannot be read as its {cells.name}. Correct it, or clear it.")
    return values
