"""Reads a forecast workbook back as it stands, with any edits. Sheets and columns are found by their names."""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import pandas as pd

from pipeline.data.reading.files import numbered
from pipeline.data.reading.table import Table
from pipeline.evaluation.quantiles import LEVEL_DECIMALS
from pipeline.messages import UserError

RANGE_END = re.compile(r"(\d+\.?\d*)\W+(low|high)", re.IGNORECASE)


def sheet_names(path: Path) -> set[str]:
    # The reader of tables names the faults of a damaged file.
    with suppress(OSError, ValueError, KeyError, BadZipFile):
        if path.suffix.lower() == ".xlsx":
            with pd.ExcelFile(path) as book:
                return set(book.sheet_names)
    return set()


def is_workbook(path: Path) -> bool:
    """Whether it is a workbook that `forecast` wrote, and not just a table saved by Excel."""
    return sheet_names(path) >= {"Forecast", "Notes"}


def workbook_reading_options(path: Path) -> dict[str, Any]:
    """The options with which the workbook's data was read."""
    try:
        return dict(json.loads(_notes(path).get("Data read with", "{}")))
    except (ValueError, TypeError):
        raise UserError(f"{path}: the row 'Data read with' of Notes was changed. Restore it, or delete it.") from None


def read_workbook(path: Path) -> pd.DataFrame:
    """The forecast table of the sheet Forecast: its medians, and the ends of its ranges as quantiles."""
    notes = _notes(path)
    if not (made := re.match(r"\d{4}-\d\d-\d\d", notes.get("Made on", ""))):
        raise UserError(f"{path}: the sheet Notes no longer says when it was 'Made on'. Restore that row.")
    sheet = _forecast_sheet(path)
    target, date = sheet.require("Target"), sheet.require("Date")
    sheet = sheet.where((sheet.text(target) != "") | (sheet.text(date) != ""))  # the others are a reader's remarks
    texts = {"model": sheet.find("Model"), "region": sheet.find("Region id") or sheet.require("Region")}
    texts |= {"group": sheet.find("Group"), "target": target}
    cells = {"model": notes.get("Model", path.stem), "origin": pd.Timestamp(made[0]), "date": sheet.dates(date)}
    cells |= {name: sheet.text(column) for name, column in texts.items() if column}
    levels = {sheet.require("Median"): 0.5}
    for end in filter(None, map(RANGE_END.fullmatch, sheet.columns)):
        levels[end[0]] = round(0.5 + float(end[1]) / (200 if end[2].lower() == "high" else -200), LEVEL_DECIMALS)
    parts = (pd.DataFrame(cells).assign(quantile=level, value=sheet.numbers(name)) for name, level in levels.items())
    return pd.concat(parts, ignore_index=True).dropna(subset="value")


def _forecast_sheet(path: Path) -> Table:
    """Under its headings, whatever has been typed above or beside them."""
    cells = numbered(_cells(path, "Forecast"))
    header = next((row for row, *texts in cells.itertuples() if "median" in map(str.lower, texts)), None)
    if header is None:
        raise UserError(f"{path}: the sheet Forecast has no heading 'Median'. Restore it.")
    rows = cells.loc[header + 1 :].set_axis(cells.loc[header].tolist(), axis=1)
    return Table(f"{path}, sheet Forecast", rows.loc[:, ~rows.columns.duplicated()])


def _cells(path: Path, sheet: str) -> pd.DataFrame:
    """As text. A fraction gets many decimals, so that only typed text such as 1.234 can be ambiguous."""
    cells = pd.read_excel(path, sheet, header=None, dtype=object, na_filter=False)
    return cells.map(lambda cell: f"{cell:.15f}" if isinstance(cell, float) else str(cell).strip())


def _notes(path: Path) -> dict[str, str]:
    return {row[0]: row[1] for row in _cells(path, "Notes").to_numpy() if len(row) > 1}
