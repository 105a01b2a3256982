"""A forecast as an Excel workbook for people to read: the median and its ranges, thresholds, and the review."""

import io
from typing import Any

import numpy as np
import pandas as pd
from openpyxl import Workbook
from openpyxl.cell import Cell, WriteOnlyCell
from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE
from openpyxl.styles import Alignment, Font, PatternFill
from openpyxl.utils import get_column_letter

from pipeline.limits import refuse_past
from pipeline.report.view import RunView, shown_widths
from pipeline.storage.runs import Run

MOST_ROWS = 1_048_575
"""Excel's limit, less the heading."""
WIDEST_COLUMN = 90
CELL = ["model", "region", "target", "date"]
ON_DATE, BY_DATE = "Chance above it on this date", "Chance above it by this date"
FORMATS = {"Date": "d mmm yyyy", ON_DATE: "0%", BY_DATE: "0%", "Threshold": "General", "Mean": "#,##0.0"}


def workbook_bytes(run: Run) -> bytes:
    """The .xlsx file of a run with one origin. Its sheets are Forecast, Review, Nowcast if there is one, and Notes."""
    view, book = RunView(run), Workbook(write_only=True)
    decimals = {target: _decimals(view, target) for target in view.targets}
    _add_sheet(book, "Forecast", _ranges(view, "forecasts", decimals))
    _add_sheet(book, "Review", _review(view))
    if len(view.tables.get("nowcast", ())):
        _add_sheet(book, "Nowcast", _ranges(view, "nowcast", decimals))
    _add_sheet(book, "Notes", _notes(view))
    buffer = io.BytesIO()
    book.save(buffer)
    return buffer.getvalue()


def _decimals(view: RunView, target: str) -> int:
    """None for counts. A rate gets enough for three digits of a typical value."""
    if view.is_count(target):
        return 0
    seen = view.tables["observations"]
    typical = seen.loc[(seen["target"] == target) & (seen["value"] > 0), "value"].median()
    return max(1, 2 - int(np.floor(np.log10(typical))))


def _named(view: RunView, rows: pd.DataFrame) -> pd.DataFrame:
    """The columns that say what each row is about. An id or a group that would add nothing is left out."""
    series = view.series.reindex(rows["region"]).set_axis(rows.index)
    named = pd.DataFrame({"Region": series["name"].fillna(rows["region"])})
    if view.series["name"].ne(view.series["region"]).any():
        named["Region id"] = series["region"]
    if view.series["group"].ne("").any():
        named["Group"] = series["group"]
    return named.assign(Target=rows["target"])


def _ranges(view: RunView, table: str, decimals: dict[str, int]) -> pd.DataFrame:
    """A row for each series and date, and in `decimals`, how many its values show."""
    rows = view.tables[table]
    levels = {"Median": 0.5}
    for width in reversed(shown_widths(rows["quantile"].unique())):
        levels |= {f"{width:.0%} low": (1 - width) / 2, f"{width:.0%} high": (1 + width) / 2}
    values = {name: rows[np.isclose(rows["quantile"], at)].set_index(CELL)["value"] for name, at in levels.items()}
    cells = pd.DataFrame(values).reset_index()
    refuse_past(MOST_ROWS, len(cells), "Rows of the workbook", "End --out with .csv or .parquet, or choose a --target.")
    cells = cells.assign(place=view.series.index.get_indexer(cells["region"]))
    cells = cells.sort_values(["model", "target", "place", "date"], ignore_index=True)
    shown, places = _named(view, cells), cells["target"].astype(str).map(decimals)
    if cells["model"].nunique() > 1:
        shown["Model"] = cells["model"]
    shown["Date"] = cells["date"].dt.date
    for name in levels:
        shown[name] = cells[name].mask(places == 0, cells[name].round())
    if table == "forecasts" and len(means := view.tables.get("means", pd.DataFrame())):
        shown["Mean"] = cells[CELL].merge(means, how="left")["mean"]  # not rounded, so that they add up
    if table == "forecasts" and len(exceedance := view.tables.get("exceedance", pd.DataFrame())):
        chances = cells[CELL].merge(exceedance, how="left")
        shown[["Threshold", ON_DATE, BY_DATE]] = chances[["limit", "chance", "chance_by"]].to_numpy()
    return shown.assign(decimals=places)


def _review(view: RunView) -> pd.DataFrame:
    if not len(review := view.tables.get("review", pd.DataFrame())):
        return pd.DataFrame({"Why it needs a look": ["Nothing stands out."]})
    reasons = review["reason"].str[0].str.upper() + review["reason"].str[1:] + "."
    return _named(view, review).assign(**{"Why it needs a look": reasons})


def _notes(view: RunView) -> pd.DataFrame:
    record, tables = view.run.record, view.tables
    edited = view.names.reindex(tables["overrides"]["region"]).dropna() if len(tables.get("overrides", ())) else []
    notes = {
        "Made on": f"{tables['forecasts']['origin'].max().date()}, from the data before that day.",
        "Model": ", ".join(record["models"]),
        "Targets": "; ".join(map(view.quantity, view.targets)),
        "Median": "The outcome is as likely to be above it as below. Medians need not add up to their total's median.",
        "Low and high": "The ends of a range. A 95% range is meant to hold the outcome 95 times in 100.",
        "Review": "The forecasts that most need a look. One that is not listed can still be wrong.",
    }
    if len(tables.get("means", ())):
        notes["Mean"] = "The average over all simulated outcomes. Means add up exactly to their total's mean."
    if len(tables.get("exceedance", ())):
        notes[ON_DATE] = "The chance that the value on that date is above the threshold."
        notes[BY_DATE] = "The chance that it is above the threshold on that date or on an earlier one of the forecast."
    if len(tables.get("nowcast", ())):
        notes["Nowcast"] = "What the latest values are expected to be once late reports have come in."
    if len(edited):
        notes["Edited by hand"] = "; ".join(dict.fromkeys(edited))
    return pd.DataFrame(notes.items(), columns=["Item", "Note"])


def _add_sheet(book: Workbook, title: str, table: pd.DataFrame) -> None:
    sheet = book.create_sheet(title)
    decimals = table.pop("decimals") if "decimals" in table else pd.Series(0, table.index)
    is_text = {name: name != "Date" and not pd.api.types.is_numeric_dtype(table[name]) for name in table}
    for at, name in enumerate(table, start=1):
        longest = table[name].astype(str).str.len().max() if is_text[name] else 12
        width = min(max(longest, min(len(name), 14)) + 4, WIDEST_COLUMN)
        sheet.column_dimensions[get_column_letter(at)].width = width
    sheet.row_dimensions[1].height = 32
    sheet.freeze_panes, sheet.print_title_rows = "B2", "1:1"
    sheet.auto_filter.ref = f"A1:{get_column_letter(table.shape[1])}{len(table) + 1}"

    def styled(name: str, places: int = 0, heading: bool = False) -> Cell:
        cell = WriteOnlyCell(sheet)
        figures = "#,##0" + ("." + "0" * places if places else "")
        cell.number_format = "@" if is_text[name] or heading else FORMATS.get(name, figures)
        cell.alignment = Alignment("left" if is_text[name] else "right", "top", wrap_text=is_text[name] or heading)
        if heading:
            cell.font, cell.fill = Font("Calibri", 11, bold=True), PatternFill("solid", fgColor="EAF3F9")
        return cell

    sheet.append([_filled(styled(name, heading=True), name) for name in table])
    # A row is written as it is appended, so one styled row serves for all: styling takes longer than writing.
    blanks = {places: [styled(name, places) for name in table] for places in decimals.unique()}
    for places, row in zip(decimals, table.itertuples(index=False), strict=True):
        sheet.append([_filled(cell, value) for cell, value in zip(blanks[places], row, strict=True)])


def _filled(cell: Cell, value: Any) -> Cell:
    if isinstance(value, str):
        cell.value = ILLEGAL_CHARACTERS_RE.sub(" ", value)
        cell.data_type = "s"  # not a formula or an error code, whatever it starts with
    else:
        cell.value = None if pd.isna(value) else value
    return cell
