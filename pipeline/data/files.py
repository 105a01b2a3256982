"""Opens CSV, Excel and Parquet files as grids of cells, with their rows numbered."""

import csv
import gzip
import io
import warnings
import zipfile
import zlib
from collections import Counter
from itertools import islice
from pathlib import Path

import chardet
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from pipeline.data.layout import ROWS_SEARCHED_FOR_HEADER, table_in
from pipeline.limits import MAX_FILE_BYTES, MAX_ROWS, refuse_past
from pipeline.messages import UserError, log

ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "cp1252", "cp1251"]
SEPARATORS = ",;\t|"
TOO_BIG = "Split the file, or keep only the regions and dates that you need."
DAMAGE = (
    UnicodeError,
    pa.ArrowException,
    zipfile.BadZipFile,
    zlib.error,
    csv.Error,
    OSError,
    EOFError,
    KeyError,
    SyntaxError,
)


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
    except DAMAGE as error:
        raise UserError(f"{path}: cannot be read as a {path.suffix} file ({error}).") from None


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
    with zipfile.ZipFile(path) as parts:
        refuse_past(MAX_FILE_BYTES, sum(part.file_size for part in parts.filelist), f"{path}: bytes unpacked", TOO_BIG)
    # openpyxl warns of styles and extensions that it drops, none of which is a cell.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        sheets = pd.read_excel(path, sheet_name=None, header=None, dtype=str, keep_default_na=False, engine="openpyxl")
    tables = {name: sheet for name, sheet in sheets.items() if sheet.shape[1] > 1 and len(sheet) > 1}
    if len(tables) != 1:
        raise UserError(f"{path}: expected one sheet with a table, found {list(tables)}. Save it on its own.")
    (sheet,) = tables.values()
    return table_in(numbered(sheet.replace(" 00:00:00$", "", regex=True)), path)


def _read_text(path: Path) -> tuple[pd.DataFrame, str]:
    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
        content = file.read(MAX_FILE_BYTES + 1)
    refuse_past(MAX_FILE_BYTES, len(content), f"{path}: bytes unpacked", TOO_BIG)
    refuse_past(MAX_ROWS, content.count(b"\n"), f"{path}: rows", TOO_BIG)
    encoding = chardet.detect(content, max_bytes=MAX_FILE_BYTES, include_encodings=ENCODINGS)["encoding"]
    if encoding is None:
        raise UserError(f"{path}: not a text file. Save it as UTF-8 CSV.")
    if encoding.startswith("Windows"):
        log.warning("%s: read as %s. If names look wrong, save it as UTF-8.", path, encoding)
    text = io.TextIOWrapper(io.BytesIO(content), encoding=encoding)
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
    return table_in(numbered(cells), path), separator


def _widths(lines: list[str], separator: str) -> list[int]:
    return [len(row) for row in csv.reader(lines, delimiter=separator, skipinitialspace=True) if row]


def _regularity(lines: list[str], separator: str) -> tuple[int, int]:
    """How many lines the separator cuts into the same number of cells, and that number."""
    widths = Counter(width for width in _widths(lines, separator) if width > 1)
    return max(((count, width) for width, count in widths.items()), default=(0, 0))
