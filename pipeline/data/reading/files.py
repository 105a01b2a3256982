"""Opens CSV, Excel and Parquet files, and finds the table among titles, blank rows, totals and footnotes."""

import csv
import gzip
import io
import re
import warnings
import zipfile
import zlib
from itertools import islice
from pathlib import Path

import chardet
import pandas as pd
import pyarrow as pa
from pyarrow import feather, parquet

from pipeline.limits import MAX_FILE_BYTES, MAX_ROWS, refuse_past, refuse_past_memory
from pipeline.messages import UserError, counted, log

TABLE_ENDINGS = (".csv", ".csv.gz", ".parquet", ".xlsx", ".tsv", ".arrow")
COPIES_WHILE_READING = 3
SEPARATORS = ",;\t|"
TOO_BIG = "Split the file, or keep only the regions and dates that you need."
DAMAGE = (UnicodeError, pa.ArrowException, zipfile.BadZipFile, zlib.error, csv.Error, OSError, EOFError, KeyError)

ROWS_SEARCHED_FOR_HEADER = 60
ESCAPED_FORMULA = r"'([=+\-@\t\r])"  # the apostrophe keeps a spreadsheet from running the text
HXL_TAG = r"|#[a-z]\w*( ?\+\w+)*"  # a row of these stands under the header in humanitarian data
FIGURE = r"[\d.,/: -]*\d[\d.,/: -]*"
TOTAL = r"(?i)(grand )?totals?:?|sum|итого|всего"
FOOTNOTE = r"(?i)[#*†©]|\(\d+ rows|(data )?sources?\b|notes?\b|(last )?updated\b|exported\b|generated\b"


def tables_in(folder: Path) -> list[Path]:
    """Without hidden files, or the lock files that Excel leaves."""
    return [path for path in sorted(folder.glob("[!.~]*")) if path.name.lower().endswith(TABLE_ENDINGS)]


def read_cells(path: Path, encoding: str | None = None) -> tuple[pd.DataFrame, str, str | None]:
    """The cells, indexed by their row number in the file, its separator (or a comma), and any legacy encoding."""
    if not path.is_file():
        raise UserError(f"{path}: {'is a folder, not a file' if path.is_dir() else 'no such file'}.")
    refuse_past(MAX_FILE_BYTES, path.stat().st_size, f"{path}: bytes", TOO_BIG)
    try:
        match path.suffix.lower():
            case ".parquet":
                refuse_past(MAX_ROWS, parquet.read_metadata(path).num_rows, f"{path}: rows", TOO_BIG)
                typed = parquet.ParquetFile(path, read_dictionary=parquet.read_schema(path).names).read()
            case ".arrow":
                typed = feather.read_table(path)
            case ".xlsx" | ".xlsm":
                return _table_in(_read_sheet(path), path), ",", None
            case ".xls" | ".ods":
                raise UserError(f"{path}: save this workbook as .xlsx or CSV.")
            case _:
                return _read_text(path, encoding)
        frame = typed.to_pandas(date_as_object=False, split_blocks=True, self_destruct=True)
        return numbered(frame), ",", None
    except (*DAMAGE, SyntaxError) as error:
        raise UserError(f"{path}: cannot be read as a {path.suffix} file ({error}).") from None


def numbered(frame: pd.DataFrame) -> pd.DataFrame:
    """Rows counted from 1, with a named index kept as columns."""
    named = any(frame.index.names) and not set(frame.index.names) & set(frame.columns)
    return frame.reset_index(drop=not named).set_axis(pd.RangeIndex(1, len(frame) + 1))


def _read_sheet(path: Path) -> pd.DataFrame:
    with zipfile.ZipFile(path) as parts:
        refuse_past(MAX_FILE_BYTES, sum(part.file_size for part in parts.filelist), f"{path}: bytes unpacked", TOO_BIG)
    # openpyxl warns of styles and extensions that it drops, none of which is a cell.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        sheets = pd.read_excel(path, sheet_name=None, header=None, dtype=str, keep_default_na=False, engine="openpyxl")
    if len(tables := [name for name, sheet in sheets.items() if min(sheet.shape) > 1]) != 1:
        raise UserError(f"{path}: expected one sheet with a table, found {tables}. Save it on its own.")
    return sheets[tables[0]].fillna("").replace(r" 00:00:00$|^\s+$", "", regex=True)


def _read_text(path: Path, encoding: str | None) -> tuple[pd.DataFrame, str, str | None]:
    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
        # Seeking unpacks without keeping anything.
        size = file.seek(MAX_FILE_BYTES + 1) if path.suffix.lower() == ".gz" else path.stat().st_size
        refuse_past(MAX_FILE_BYTES, size, f"{path}: bytes unpacked", TOO_BIG)
        refuse_past_memory(COPIES_WHILE_READING * size, str(path), TOO_BIG)
        file.seek(0)
        content = file.read()
    refuse_past(MAX_ROWS, content.count(b"\n"), f"{path}: rows", TOO_BIG)
    used = encoding or chardet.detect(content, max_bytes=MAX_FILE_BYTES)["encoding"]
    if used is None or "\0" in (text := io.TextIOWrapper(io.BytesIO(content), encoding=used).read()):
        raise UserError(f"{path}: cannot be read, as it is not a text file. Save it as UTF-8 CSV.")
    if (legacy := None if used.lower().startswith(("ascii", "utf")) else used) and not encoding:
        log.warning("%s: read as %s. If names look wrong, set --encoding.", path, legacy)
    lines = io.BytesIO(_without_comments(text.removeprefix("\ufeff"), path).encode())
    top, separator = [line.decode() for line in islice(lines, ROWS_SEARCHED_FOR_HEADER)], ","
    if set("".join(top)) & set(SEPARATORS[1:]):
        import clevercsv  # slow to load

        separator = getattr(clevercsv.Sniffer().sniff("".join(top), SEPARATORS), "delimiter", "") or ","
    width = max([1, *map(len, csv.reader(top, delimiter=separator, skipinitialspace=True))])
    lines.seek(0)
    try:
        as_written = {"dtype": object, "na_filter": False, "skip_blank_lines": False, "skipinitialspace": True}
        cells = pd.read_csv(lines, sep=separator, names=range(width), **as_written)
    except pd.errors.ParserError as error:
        cause = str(error).split("C error: ")[-1].strip()
        raise UserError(f"{path}: {cause}. Put quotes round cells that hold a '{separator}'.") from None
    if re.search(ESCAPED_FORMULA, text):
        cells = cells.replace(f"^{ESCAPED_FORMULA}", r"\1", regex=True)
    return _table_in(cells, path), separator, legacy


def _without_comments(text: str, path: Path) -> str:
    """Comments become blank lines, so that rows keep their numbers. Among the data, `#1 Clinic` is no comment."""
    if "#" not in text:
        return text
    top, rest = text[: (end := len(re.findall(r"\A(?:#.*\n|\n)*", text)[0]))].splitlines(), text[end:]
    below = rest[: rest.find("\n")]
    # A header such as `# date,cases` stands directly above figures, and has as many cells.
    fits = top and any(0 < top[-1].count(mark) == below.count(mark) for mark in SEPARATORS)
    header = [top.pop()] if fits and re.search(rf'(^|[{SEPARATORS}])[ "]?\d', below) else []
    rest, later = re.subn(r"(?m)^#+(?: \D.*)?$", "", rest)
    if comments := sum(map(bool, top)) + later:
        log.info("%s: skipped %s.", path, counted(comments, "comment line"))
    return "\n".join([*[""] * len(top), *header, rest])


def _table_in(sheet: pd.DataFrame, path: Path) -> pd.DataFrame:
    """The rows of data under the header's names. They keep their row numbers."""
    cells = numbered(pd.DataFrame(sheet.to_numpy(object), dtype=object))
    filled = cells.ne("")
    cells = cells.loc[filled.any(axis=1), filled.any(axis=0)]
    if len(cells) < 2:
        raise UserError(f"{path}: no table found. It needs a header and a row.")
    header = cells.loc[_header_row(cells[:ROWS_SEARCHED_FOR_HEADER]) if cells.shape[1] > 1 else cells.index[0]]
    body = _without_footer(cells.loc[header.name + 1 :], path)
    if len(body) > 1 and body.iloc[0].str.fullmatch(HXL_TAG).all():
        body = body[1:]
    # Only an index column, which comes first, may lack a name.
    if (unnamed := filled.loc[body.index, header.index[1:][header.iloc[1:] == ""]].any(axis=1)).any():
        raise UserError(
            f"{path}, row {unnamed.idxmax()}: more cells than the header in row {header.name} names. "
            "Name every column, and quote cells that hold a comma."
        )
    return body[(body.to_numpy() != header.to_numpy()).any(axis=1)].set_axis(header.tolist(), axis=1)


def _header_row(top: pd.DataFrame) -> int:
    """The first row to fill the usual columns, unless it is a title with commas in it."""
    filled = top.iloc[:, 1:].ne("")
    filled = filled[filled.any(axis=1)]
    full = filled.index[filled.loc[:, filled.mean() >= 0.5].all(axis=1)]
    # A title is set apart by a blank row, from names that stand directly above figures.
    for row in (row for row in full[1:4] if row - 1 not in top.index and row + 1 in top.index):
        names_the_rest = filled.loc[row].equals(filled.loc[row:].any()) and not filled.loc[row].equals(filled.iloc[0])
        if names_the_rest and [top.loc[at].str.fullmatch(FIGURE).any() for at in (row, row + 1)] == [False, True]:
            return int(row)
    return int(full[0] if len(full) else filled.index[0])


def _without_footer(body: pd.DataFrame, path: Path) -> pd.DataFrame:
    """Footnotes go, and so does a last row of totals. A `Total` on every date is a region like any other."""
    while len(body) > 1:
        last = body.iloc[-1]
        label = last[column := last.ne("").idxmax()]
        is_note = re.match(FOOTNOTE, label) and (last.eq("").any() or body.index[-1] - 1 not in body.index)
        if not (is_note or re.fullmatch(TOTAL, label.strip())) or body[column].eq(label).sum() > 1:
            break
        log.info("%s: left out row %d, '%s', which is not data.", path, last.name, label[:40])
        body = body[:-1]
    return body
