"""Writes tables as the sheets of an Excel file. Text stays text, whatever it starts with."""

import io
import re
from collections.abc import Callable, Mapping
from functools import cache

import pandas as pd
from xlsxwriter import Workbook
from xlsxwriter.format import Format
from xlsxwriter.worksheet import Worksheet

DECIMALS = "decimals"
"""A column that is not written, and says how many decimals its row's numbers show."""
WIDEST_COLUMN, WIDEST_HEADING = 90, 11
LINE_HEIGHT = 15
EXCEL_EPOCH = pd.Timestamp("1899-12-30")
CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f]")
HEADING = {"bold": True, "bg_color": "#EAF3F9", "text_wrap": True, "valign": "top"}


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
        style = cache(lambda **properties: book.add_format(properties))
        for title, table in sheets.items():
            sheet = book.add_worksheet(title)
            decimals = table.get(DECIMALS, pd.Series(0, table.index))
            columns = table.drop(columns=DECIMALS, errors="ignore")
            for at, (heading, values) in enumerate(columns.items()):
                _write_column(sheet, at, values, decimals, formats.get(heading), style)
                if heading in notes:
                    sheet.write_comment(0, at, notes[heading], {"width": 320, "height": 40 + len(notes[heading]) // 2})
                if heading in highlighted:
                    rule = {"type": "cell", "criteria": "==", "value": f'"{highlighted[heading]}"'}
                    sheet.conditional_format(1, at, len(values), at, rule | {"format": style(bg_color="#FCE4D6")})
            sheet.set_row(0, LINE_HEIGHT * (3 if columns.shape[1] > 2 else 1))
            sheet.freeze_panes(1, 1 + ("Region id" in columns) + ("Group" in columns))
            sheet.autofilter(0, 0, len(columns), columns.shape[1] - 1)
            sheet.repeat_rows(0)
            sheet.repeat_columns(0)
            sheet.set_landscape()
    return buffer.getvalue()


def _write_column(
    sheet: Worksheet,
    at: int,
    values: pd.Series,
    decimals: pd.Series,
    shown_as: str | None,
    style: Callable[..., Format],
) -> None:
    is_text, width = isinstance(values.dtype, pd.StringDtype), 12
    sheet.write_string(0, at, values.name, style(**HEADING, align="left" if is_text else "right", indent=1))
    if is_text:
        longest = max(values.str.len().max(), min(len(values.name), WIDEST_HEADING))
        width = min(longest + 4, WIDEST_COLUMN)
        cell = style(num_format="@", text_wrap=bool(width == WIDEST_COLUMN), valign="top", align="left", indent=1)
        texts = {text: CONTROL_CHARACTERS.sub(" ", text) for text in values.unique()}
        for row, text in enumerate(values.tolist(), start=1):
            sheet.write_string(row, at, texts[text], cell)
            if len(text) > WIDEST_COLUMN:
                sheet.set_row(row, LINE_HEIGHT * (len(text) // WIDEST_COLUMN + 1))
    else:
        if values.dtype.kind == "M":
            values, shown_as, width = (values - EXCEL_EPOCH).dt.days, "d mmm yyyy", 14
        patterns = {places: shown_as or f"#,##0.{'0' * places}".rstrip(".") for places in decimals.unique()}
        cells = {places: style(num_format=one, align="right", indent=1) for places, one in patterns.items()}
        write = sheet.write if values.dtype == object else sheet.write_number  # our own words, among numbers
        width = max(width, 16 * (values.dtype == object))
        for row, (value, places) in enumerate(zip(values.tolist(), decimals.tolist(), strict=True), start=1):
            if value == value:
                write(row, at, value, cells[places])
    sheet.set_column(at, at, width)
