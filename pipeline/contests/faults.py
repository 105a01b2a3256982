"""What `check` finds, and the parts of checking that contests share."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.feather
import pyarrow.parquet

from pipeline.limits import MAX_FILE_BYTES, refuse_past
from pipeline.messages import UserError, some

TYPED_FORMATS = (".parquet", ".arrow")


@dataclass(frozen=True)
class Fault:
    rule: str
    message: str
    rows: tuple[int, ...] = ()
    """Line numbers in a CSV, where the header is line 1; row numbers from 1 in Parquet or Arrow."""


def fault_in(rows: pd.DataFrame | pd.Series, rule: str, message: str) -> Iterator[Fault]:
    """A fault, if there are any rows."""
    if len(rows):
        yield Fault(rule, message, tuple(rows.index))


def read_as_judged(path: Path) -> pd.DataFrame:
    """Every cell as text, with none of the forgiveness that our own readers have: a contest shows none."""
    if not path.is_file():
        raise UserError(f"{path}: no such file.")
    refuse_past(MAX_FILE_BYTES, path.stat().st_size, f"{path}: bytes", "No contest takes a file so large.")
    is_typed = path.suffix in TYPED_FORMATS
    try:
        as_text = [] if is_typed else [field.with_type(pa.string()) for field in pyarrow.csv.open_csv(path).schema]
        table = read_arrow(path, as_text)
        columns = [column.cast(pa.string()).to_pandas() for column in table.columns]
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        wanted = path.suffix[1:].title() if is_typed else "plain UTF-8 CSV with commas"
        raise UserError(f"{path}: would be rejected, as it is not {wanted} ({error}).") from None
    frame = pd.concat(columns, axis=1, keys=table.column_names).fillna("")
    return frame.set_axis(frame.index + (1 if is_typed else 2))


def read_arrow(path: Path, types: Iterable[pa.Field] = ()) -> pa.Table:
    """A CSV file's columns get these `types`. The other formats have their own."""
    if path.suffix == ".parquet":
        coded = [field.name for field in types if pa.types.is_dictionary(field.type)]
        return pyarrow.parquet.ParquetFile(path, read_dictionary=coded, pre_buffer=False).read(use_threads=False)
    if path.suffix == ".arrow":
        return pyarrow.feather.read_table(path)
    return pyarrow.csv.read_csv(path, convert_options=pyarrow.csv.ConvertOptions(column_types=pa.schema(types)))


def column_faults(found: Iterable[str], wanted: list[str], ordered: bool) -> Iterator[Fault]:
    found = list(found)
    if found != wanted and (ordered or sorted(found) != sorted(wanted)):
        yield Fault("columns", f"the columns must be {', '.join(wanted)}; found {some(found, 12)}")


def strict_numbers(text: pd.Series) -> pd.Series:
    return pd.to_numeric(text, errors="coerce").astype(float).replace([np.inf, -np.inf], np.nan)


def crossing_faults(tasks: pd.DataFrame, levels: pd.Series, values: pd.Series) -> Iterator[Fault]:
    """Quantiles may tie but never fall."""
    order = levels.sort_values(kind="stable").index
    falls = values[order].groupby([tasks[column][order] for column in tasks], observed=True).diff() < 0
    crossed = tasks[falls.reindex(tasks.index)]
    yield from fault_in(crossed, "quantile order", f"quantiles fall as the level rises, for {named_tasks(crossed)}")


def named_tasks(tasks: pd.DataFrame) -> str:
    distinct = tasks.drop_duplicates().astype(str).itertuples(index=False)
    return some((f"({', '.join(task)})" for task in distinct), 3)
