"""Opens CSV, Excel and Parquet files as grids of cells, with the header found and rows numbered."""

import csv
import gzip
import io
import zipfile
import zlib
from collections import Counter
from itertools import islice
from pathlib import Path

import charset_normalizer
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from pipeline.limits import MAX_FILE_BYTES, MAX_ROWS, refuse_past
from pipeline.messages import UserError

ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_32", "cp1252", "cp1251"]
SEPARATORS = ",;\t|"
ROWS_SEARCHED_FOR_HEADER = 60
TOO_BIG = "Split the file, or keep only the regions and dates that you need."


def read_cells(path: Path) -> tuple[pd.DataFrame, str]:
    """The file's cells, indexed by their row number in it, and its separator (a comma if it has none)."""
    if not path.is_file():
        raise UserError(f"{path}: {'is a folder, not a file' if path.is_dir() else 'no such file'}.")
    refuse_past(MAX_FILE_BYTES, path.stat().st_size, f"{path}: bytes", TOO_BIG)
    try:
        match path.suffix.lower():
            case ".parquet":
                return _read_parquet(path), ","
            case ".xlsx" | ".xlsm":
                return _read_workbook(path), ","
            case ".xls" | ".ods":
                raise UserError(f"{path}: save this workbook as .xlsx or CSV.")
            case _:
                return _read_text(path)
    except (pa.ArrowException, zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError, csv.Error) as error:
        raise UserError(f"{path}: damaged, or not a {path.suffix} file ({error}).") from None


def _read_parquet(path: Path) -> pd.DataFrame:
    with pq.ParquetFile(path) as file:
        refuse_past(MAX_ROWS, file.metadata.num_rows, f"{path}: rows", TOO_BIG)
        frame = file.read().to_pandas(date_as_object=False, strings_to_categorical=True)
    return numbered(frame)


def numbered(frame: pd.DataFrame) -> pd.DataFrame:
    """Rows counted from 1, with a named index kept as columns."""
    named = any(frame.index.names) and not set(frame.index.names) & set(frame.columns)
    return frame.reset_index(drop=not named).set_axis(pd.RangeIndex(1, len(frame) + 1))


def _read_workbook(path: Path) -> pd.DataFrame:
    sheets = pd.read_excel(path, sheet_name=None, header=None, dtype=str, keep_default_na=False, engine="openpyxl")
    tables = {name: sheet for name, sheet in sheets.items() if sheet.shape[1] > 1 and len(sheet) > 1}
    if len(tables) != 1:
        raise UserError(f"{path}: expected one sheet with a table, found {list(tables)}. Save it on its own.")
    return _below_header(path, *tables.values())


def _read_text(path: Path) -> tuple[pd.DataFrame, str]:
    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
        content = file.read(MAX_FILE_BYTES + 1)
    refuse_past(MAX_FILE_BYTES, len(content), f"{path}: bytes unpacked", TOO_BIG)
    refuse_past(MAX_ROWS, content.count(b"\n"), f"{path}: rows", TOO_BIG)
    decoded = charset_normalizer.from_bytes(content, cp_isolation=ENCODINGS, threshold=1.0).best()
    if decoded is None:
        raise UserError(f"{path}: not a text file. Save it as UTF-8 CSV.")
    text = io.StringIO(str(decoded), newline=None)
    top = list(islice(text, ROWS_SEARCHED_FOR_HEADER))
    separator = max(SEPARATORS, key=lambda candidate: _regularity(top, candidate))
    width = max(_widths(top, separator), default=1)
    text.seek(0)
    try:
        cells = pd.read_csv(
            text,
            sep=separator,
            names=range(width),
            dtype=str,
            keep_default_na=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        )
    except pd.errors.ParserError as error:
        cause = str(error).split("C error: ")[-1].strip()
        raise UserError(f"{path}: {cause}. Put quotes round cells that hold a '{separator}'.") from None
    return _below_header(path, cells), separator


def _widths(lines: list[str], separator: str) -> list[int]:
    return [len(row) for row in csv.reader(lines, delimiter=separator, skipinitialspace=True) if row]


def _regularity(lines: list[str], separator: str) -> tuple[int, int]:
    """How many lines the separator cuts into the same number of cells, and that number."""
    widths = Counter(width for width in _widths(lines, separator) if width > 1)
    return max(((count, width) for width, count in widths.items()), default=(0, 0))


def _below_header(path: Path, cells: pd.DataFrame) -> pd.DataFrame:
    cells = numbered(cells.fillna("").apply(lambda column: column.astype(str).str.strip()))
    filled = cells.ne("")
    filled = filled.loc[filled.any(axis=1), filled.any(axis=0)]
    cells = cells.loc[filled.index, filled.columns]
    if len(cells) < 2 or cells.shape[1] < 2:
        raise UserError(f"{path}: no table found. It needs a header and a row, with two or more columns.")
    # A title leaves the usual columns empty. Only an index column, which comes first, may lack a name.
    top = filled.iloc[:ROWS_SEARCHED_FOR_HEADER, 1:]
    top = top[top.any(axis=1)]
    header_row = top.loc[:, top.mean() >= 0.5].all(axis=1).idxmax()
    header, body = cells.loc[header_row], cells.loc[header_row + 1 :]
    unnamed = filled.loc[header_row + 1 :, header.eq("")].drop(columns=cells.columns[0], errors="ignore")
    if unnamed.any(axis=None):
        row = unnamed.any(axis=1).idxmax()
        raise UserError(f"{path}, row {row}: more cells than the header names. Quote cells that hold a comma.")
    return body[body.ne(header).any(axis=1)].set_axis(header.to_list(), axis=1)
