"""Writes tables as the sheets of an Excel file. Text stays text, whatever it starts with."""

import io
from collections.abc import Callable, Mapping
from functools import cache

import numpy as np
import pandas as pd
from xlsxwriter import Workbook
from xlsxwriter.worksheet import Worksheet

DECIMALS = "decimals"
"""A column that is not written, and says how many decimals its row's numbers show."""
WIDEST_COLUMN, WIDEST_AMONG_MANY, WIDEST_HEADING = 90, 48, 11
LINE_HEIGHT = 15
EXCEL_EPOCH = pd.Timestamp("1899-12-30")
CONTROL_CHARACTERS = r"[\x00-\x08\x0b-\x1f]"


def xlsx_bytes(
    sheets: Mapping[str, pd.DataFrame],
    formats: Mapping[str, str],
    notes: Mapping[str, str],
    highlighted: Mapping[str, str],
    created: pd.Timestamp,
) -> bytes:
    """By heading: number formats, notes that show under the pointer, and a text to highlight."""
    buffer = io.BytesIO()
    with Workbook(buffer, {"in_memory": True}) as book:
        book.set_properties({"created": created})  # so that the same forecast gives the same file
        style = cache(lambda **properties: book.add_format({"valign": "top", "indent": 1} | properties))
        highlight = {"type": "cell", "criteria": "==", "format": book.add_format({"bg_color": "#FCE4D6"})}
        for title, table in sheets.items():
            sheet = book.add_worksheet(title)
            for at, heading in enumerate(_write_table(sheet, table, formats, style)):
                if heading in notes:
                    sheet.write_comment(0, at, notes[heading], {"width": 320, "height": 40 + len(notes[heading]) // 2})
                if heading in highlighted:
                    sheet.conditional_format(1, at, len(table), at, highlight | {"value": f'"{highlighted[heading]}"'})
            sheet.freeze_panes(1, 1 + ("Region id" in table) + ("Group" in table))
            sheet.repeat_rows(0)
            sheet.repeat_columns(0)
            sheet.set_landscape()
    return buffer.getvalue()


def _write_table(sheet: Worksheet, table: pd.DataFrame, formats: Mapping[str, str], style: Callable) -> pd.Index:
    """Returns the headings."""
    decimals, table = list(table.get(DECIMALS, [0] * len(table))), table.drop(columns=DECIMALS, errors="ignore")
    places = sorted(set(decimals))
    widest, lines = WIDEST_COLUMN if table.shape[1] < 6 else WIDEST_AMONG_MANY, np.ones(len(table), int)
    for at, (heading, values) in enumerate(table.items()):
        if is_text := isinstance(values.dtype, pd.StringDtype):
            values, lengths = values.str.replace(CONTROL_CHARACTERS, " ", regex=True), values.str.len().fillna(0)
            width = min(max(lengths.max(), min(len(heading), WIDEST_HEADING)) + 4, widest)
            lines = np.maximum(lines, (lengths > width) * (lengths // (width - 4) + 1))
            looks = dict.fromkeys(places, style(num_format="@", text_wrap=bool(width == widest), align="left"))
        else:
            width = {"O": 16, "M": 14}.get(values.dtype.kind, 12)
            values = (values - EXCEL_EPOCH).dt.days if values.dtype.kind == "M" else values
            patterns = {count: formats.get(heading) or f"#,##0.{'0' * count}".rstrip(".") for count in places}
            looks = {count: style(num_format=pattern, align="right") for count, pattern in patterns.items()}
        align = "left" if is_text else "right"
        sheet.write_string(0, at, heading, style(bold=True, bg_color="#EAF3F9", text_wrap=True, align=align))
        # A cell is written sooner if it can take its column's format.
        sheet.set_column(at, at, width, shared := looks[places[0]])
        looks = {count: look for count, look in looks.items() if look is not shared}
        for row, (value, count) in enumerate(zip(values.astype(object).fillna("").tolist(), decimals, strict=True), 1):
            if value != "":
                (sheet.write_string if isinstance(value, str) else sheet.write_number)(row, at, value, looks.get(count))
    for row, count in enumerate([3 if table.shape[1] > 2 else 1, *lines]):
        if count > 1:
            sheet.set_row(row, LINE_HEIGHT * count)
    sheet.autofilter(0, 0, len(table), table.shape[1] - 1)
    return table.columns
