"""Reads a forecast workbook back as it stands, with any edits. Sheets and columns are found by their names."""

import io
import json
import re
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import pandas as pd

from pipeline.data.reading.files import numbered
from pipeline.data.reading.table import Table
from pipeline.evaluation.quantiles import LEVEL_DECIMALS
from pipeline.messages import UserError

RANGE_END = re.compile(r"(\d+\.?\d*)\W+(low|high)", re.IGNORECASE)


def sheets_of(path: Path) -> dict[str, pd.DataFrame]:
    """The cells of a workbook that `forecast` wrote, by sheet. Any other file has none, even a table saved by Excel."""
    # The reader of tables names the faults of a damaged file.
    with suppress(OSError, ValueError, KeyError, BadZipFile):
        if path.suffix.lower() == ".xlsx":
            return _sheets_in(path.read_bytes())
    return {}


@lru_cache(8)
def _sheets_in(content: bytes) -> dict[str, pd.DataFrame]:
    """Scoring asks for them several times, and openpyxl is slow."""
    with pd.ExcelFile(io.BytesIO(content), "openpyxl") as book:
        names = book.sheet_names if {"Forecast", "Notes"} <= set(book.sheet_names) else []
        sheets = pd.read_excel(book, names, header=None, dtype=object, na_filter=False) if names else {}
    return {name: numbered(cells) for name, cells in sheets.items()}


def under_headings(cells: pd.DataFrame, heading: str) -> pd.DataFrame | None:
    """The rows below the first that has this heading, whatever has been typed above or beside them."""
    for row, *values in cells.itertuples():
        texts = [_as_text(value) for value in values]
        if heading.lower() in map(str.lower, texts):
            rows = cells.loc[row + 1 :].set_axis(texts, axis=1)
            return rows.loc[:, ~rows.columns.duplicated()]
    return None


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
    if (rows := under_headings(sheets_of(path)["Forecast"], "Median")) is None:
        raise UserError(f"{path}: the sheet Forecast has no heading 'Median'. Restore it.")
    sheet = Table(f"{path}, sheet Forecast", rows.map(_as_text))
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


def _as_text(cell: object) -> str:
    """A fraction gets many decimals, so that only typed text such as 1.234 can be ambiguous."""
    return f"{cell:.15f}" if isinstance(cell, float) else str(cell).strip()


def _notes(path: Path) -> dict[str, str]:
    return {row[0]: row[1] for row in sheets_of(path)["Notes"].map(_as_text).to_numpy() if len(row) > 1}
