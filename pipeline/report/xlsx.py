"""Writes tables as the sheets of an Excel file. Text stays text, whatever it starts with.

XlsxWriter lays out the workbook, but takes ten microseconds for each cell. So it writes only a blank row in each of a
table's formats, and the table's own rows, made a column at a time, take their place in the sheet's XML.
"""

import io
import re
from collections.abc import Callable, Mapping
from functools import cache
from html import escape
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
import pandas as pd
from xlsxwriter import Workbook
from xlsxwriter.worksheet import Worksheet

DECIMALS = "decimals"
"""A column that is not written, and says how many decimals its row's numbers show."""
WIDEST_COLUMN, WIDEST_AMONG_MANY, WIDEST_HEADING = 90, 48, 11
LINE_HEIGHT, LONGEST_TEXT = 15, 32_767
EXCEL_EPOCH = pd.Timestamp("1899-12-30")
TEXTS, NAMESPACE = "xl/sharedStrings.xml", "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
NOT_IN_XML = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]")


def xlsx_bytes(
    sheets: Mapping[str, pd.DataFrame],
    formats: Mapping[str, str],
    notes: Mapping[str, str],
    highlighted: Mapping[str, str],
    created: pd.Timestamp,
) -> bytes:
    """By heading: number formats, notes that show under the pointer, and a text to highlight."""
    layout, whole, tables = io.BytesIO(), io.BytesIO(), {}
    with Workbook(layout, {"in_memory": True}) as book:
        book.set_properties({"created": created})  # so that the same forecast gives the same file
        style = cache(lambda **properties: book.add_format({"valign": "top", "indent": 1} | properties))
        highlight = {"type": "cell", "criteria": "==", "format": book.add_format({"bg_color": "#FCE4D6"})}
        for number, (title, table) in enumerate(sheets.items(), 1):
            kinds, places = pd.factorize(table.get(DECIMALS, np.zeros(len(table), int)))
            sheet, table = book.add_worksheet(title), table.drop(columns=DECIMALS, errors="ignore")
            heights = _lay_out(sheet, table, places, formats, style)
            tables[f"xl/worksheets/sheet{number}.xml"] = table, kinds, heights
            for at, heading in enumerate(table):
                if heading in notes:
                    sheet.write_comment(0, at, notes[heading], {"width": 320, "height": 40 + len(notes[heading]) // 2})
                if heading in highlighted:
                    sheet.conditional_format(1, at, len(table), at, highlight | {"value": f'"{highlighted[heading]}"'})
    with ZipFile(layout) as blank, ZipFile(whole, "w") as filled:
        parts = {name: blank.read(name).decode() for name in blank.namelist()}
        texts = {entry: at for at, entry in enumerate(re.findall("<si>.*?</si>", parts[TEXTS], re.DOTALL))}
        parts |= {name: _filled(parts[name], texts, *table) for name, table in tables.items()}
        parts[TEXTS] = f'<sst xmlns="{NAMESPACE}">{"".join(texts)}</sst>'
        for part in blank.infolist():
            filled.writestr(part, parts[part.filename], ZIP_DEFLATED, compresslevel=3)
    return whole.getvalue()


def _lay_out(
    sheet: Worksheet, table: pd.DataFrame, places: pd.Index, formats: Mapping[str, str], style: Callable
) -> np.ndarray:
    """Writes the headings, and at the end a blank row for each number of decimal `places`. Returns the heights."""
    widest, lines = WIDEST_COLUMN if table.shape[1] < 6 else WIDEST_AMONG_MANY, np.ones(len(table), int)
    for at, (heading, values) in enumerate(table.items()):
        if is_text := isinstance(values.dtype, pd.StringDtype):
            lengths = values.str.len().fillna(0).to_numpy(int)
            width = min(max(lengths.max(), min(len(heading), WIDEST_HEADING)) + 4, widest)
            lines = np.maximum(lines, (lengths > width) * (lengths // (width - 4) + 1))
        else:
            width = {"O": 16, "M": 14}.get(values.dtype.kind, 12)
        align = "left" if is_text else "right"
        sheet.set_column(at, at, width)
        sheet.write_string(0, at, heading, style(bold=True, bg_color="#EAF3F9", text_wrap=True, align=align))
        for row, count in enumerate(places, len(table) + 1 - len(places)):
            pattern = "@" if is_text else formats.get(heading) or f"#,##0.{'0' * count}".rstrip(".")
            sheet.write_blank(row, at, None, style(num_format=pattern, text_wrap=bool(width == widest), align=align))
    sheet.set_row(0, LINE_HEIGHT * (3 if table.shape[1] > 2 else 1))
    sheet.autofilter(0, 0, len(table), table.shape[1] - 1)
    sheet.freeze_panes(1, 1 + ("Region id" in table) + ("Group" in table))
    sheet.repeat_rows(0)
    sheet.repeat_columns(0)
    sheet.set_landscape()
    return LINE_HEIGHT * lines


def _filled(xml: str, texts: dict[str, int], table: pd.DataFrame, kinds: np.ndarray, heights: np.ndarray) -> str:
    """Each row has the styles of the blank row of its kind. New text is added to the workbook's `texts`."""
    start, end = xml.index("</row>") + len("</row>"), xml.index("</sheetData>")
    blanks = np.reshape(re.findall(r'<c r="([A-Z]+)\d+" s="(\d+)"', xml[start:end]), (-1, table.shape[1], 2))
    rows = [str(number) for number in range(2, len(table) + 2)]
    sizes = (f' ht="{height}" customHeight="1"' * (height > LINE_HEIGHT) for height in heights.tolist())
    columns = [[f'<row r="{row}"{size}>' for row, size in zip(rows, sizes, strict=True)]]
    for (_, values), (letters, styles) in zip(table.items(), blanks.transpose(1, 2, 0), strict=True):
        codes, distinct = pd.factorize((values - EXCEL_EPOCH).dt.days if values.dtype.kind == "M" else values)
        contents = [*(_contents(value, texts) for value in distinct), ">"]  # a blank has the code -1
        letter, cells = str(letters[0]), zip(rows, styles[kinds].tolist(), codes.tolist(), strict=True)
        columns.append([f'<c r="{letter}{row}" s="{style}"{contents[code]}</c>' for row, style, code in cells])
    return xml[:start] + "".join("".join(cells) + "</row>" for cells in zip(*columns, strict=True)) + xml[end:]


def _contents(value: str | float, texts: dict[str, int]) -> str:
    if not isinstance(value, str):
        return f"><v>{value:.16G}</v>"
    entry = f'<si><t xml:space="preserve">{escape(NOT_IN_XML.sub(" ", value[:LONGEST_TEXT]))}</t></si>'
    return f' t="s"><v>{texts.setdefault(entry, len(texts))}</v>' if value else ">"
