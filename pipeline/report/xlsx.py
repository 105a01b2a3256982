"""Writes tables as the sheets of an Excel file. Text stays text, whatever it starts with."""

import io
import re
from collections.abc import Callable, Mapping
from functools import cache

import pandas as pd
from xlsxwriter import Workbook
from xlsxwriter.format import Format
from xlsxwriter.utility import xl_col_to_name
from xlsxwriter.worksheet import Worksheet

DECIMALS = "decimals"
"""A column that is not written, and says how many decimals its row's numbers show."""
WIDEST_COLUMN, WIDEST_AMONG_MANY, WIDEST_HEADING = 90, 48, 11
LINE_HEIGHT = 15
EXCEL_EPOCH = pd.Timestamp("1899-12-30")
CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f]")
LONGEST_TEXT = 32_767
HEADING = {"bold": True, "bg_color": "#EAF3F9", "text_wrap": True, "valign": "top", "indent": 1}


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
            sheet = book.add_worksheet(title, TableSheet)
            decimals = table.get(DECIMALS, pd.Series(0, table.index))
            columns = table.drop(columns=DECIMALS, errors="ignore")
            sheet.widest = WIDEST_COLUMN if columns.shape[1] < 6 else WIDEST_AMONG_MANY
            for at, (heading, values) in enumerate(columns.items()):
                sheet.add_column(values, decimals, formats.get(heading), style)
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


class TableSheet(Worksheet):
    """Makes the XML of its cells a column at a time, since XlsxWriter's calls for each cell take most of its time."""

    def __init__(self) -> None:
        super().__init__()
        self.cells: list[list[str]] = []
        self.heights: dict[int, int] = {}
        self.widest = WIDEST_COLUMN

    def add_column(
        self, values: pd.Series, decimals: pd.Series, pattern: str | None, style: Callable[..., Format]
    ) -> None:
        at, is_text = len(self.cells), isinstance(values.dtype, pd.StringDtype)
        self.write_string(0, at, values.name, style(**HEADING, align="left" if is_text else "right"))
        if is_text:
            lengths = values.str.len().fillna(0).to_numpy(int)
            width = min(max(lengths.max(), min(len(values.name), WIDEST_HEADING)) + 4, self.widest)
            for row in (lengths > width).nonzero()[0]:
                self.heights[row + 2] = max(self.heights.get(row + 2, 1), lengths[row] // (width - 4) + 1)
            text = style(num_format="@", text_wrap=bool(width == self.widest), valign="top", align="left", indent=1)
            styles = dict.fromkeys(decimals.unique(), text)
        else:
            width = 16 if values.dtype == object else 12
            if values.dtype.kind == "M":
                values, width = (values - EXCEL_EPOCH).dt.days, 14
            patterns = {places: pattern or f"#,##0.{'0' * places}".rstrip(".") for places in decimals.unique()}
            styles = {
                places: style(num_format=one, align="right", valign="top", indent=1) for places, one in patterns.items()
            }
        self.set_column(at, at, width)
        indices = decimals.map({places: one._get_xf_index() for places, one in styles.items()}).tolist()
        codes, distinct = pd.factorize(values)
        contents, letter = [*map(self._contents, distinct), ">"], xl_col_to_name(at)  # a blank has the code -1
        rows = zip(range(2, len(values) + 2), indices, codes.tolist(), strict=True)
        self.cells.append([f'<c r="{letter}{row}" s="{index}"{contents[code]}</c>' for row, index, code in rows])
        self.dim_rowmax = len(values)

    def _contents(self, value: str | float) -> str:
        if not isinstance(value, str):
            return f"><v>{value:.16G}</v>"
        shared = self.str_table._get_shared_string_index(CONTROL_CHARACTERS.sub(" ", value[:LONGEST_TEXT]))
        return f' t="s"><v>{shared}</v>'

    def _write_rows(self) -> None:
        super()._write_rows()  # the heading
        for row, cells in enumerate(zip(*self.cells, strict=True), start=2):
            height = f' ht="{LINE_HEIGHT * self.heights[row]}" customHeight="1"' if row in self.heights else ""
            self.fh.write(f'<row r="{row}"{height}>{"".join(cells)}</row>')
