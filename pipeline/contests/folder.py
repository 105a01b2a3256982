"""Finds a contest's tables by name, and reads those in the forecast table's columns."""

from pathlib import Path

import numpy as np
import pandas as pd

from pipeline.data.table import Table
from pipeline.evaluation.scores import CELL
from pipeline.forecasting.outlook import COLUMNS

TABLE_ENDINGS = (".csv", ".csv.gz", ".parquet", ".xlsx", ".tsv")
TEMPLATE_NAMES = ("sample_submission", "submission")


def find_table(folder: Path, *stems: str) -> Path | None:
    files = {path.name.lower(): path for path in sorted(folder.glob("*")) if path.is_file()}
    return next((files[stem + end] for stem in stems for end in TABLE_ENDINGS if stem + end in files), None)


def read_cell_values(table: Table, keys: list[str]) -> pd.DataFrame:
    texts = {name: table.text(table.require(name)) for name in ("region", "target")}
    dates = {name: table.dates(table.require(name)) for name in ("origin", "date") if name in keys}
    return pd.DataFrame(texts | dates | {"value": table.numbers(table.require("value"))}, table.cells.index)


def is_forecast_table(table: Table) -> bool:
    return all(table.find(name) for name in CELL)


def read_forecast_table(table: Table) -> pd.DataFrame:
    """Without a `model` column the file's name is the model's, and without `quantile` all are medians."""
    model, level = table.find("model"), table.find("quantile")
    return read_cell_values(table, CELL).assign(
        model=table.text(model) if model else entry_name(Path(table.name)),
        quantile=np.nan_to_num(table.numbers(level), nan=0.5) if level else 0.5,
    )[COLUMNS]


def entry_name(path: Path) -> str:
    return Path(path.name.removesuffix(".gz")).stem


def entry_files(folder: Path) -> list[Path]:
    files = sorted((folder / "entries").glob("[!.~]*"))
    return [path for path in files if path.name.lower().endswith(TABLE_ENDINGS)]
