"""Reads teams' quantile forecasts from `model-output/`."""

import re
from collections import defaultdict
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from pipeline.contests.base import entry_name
from pipeline.contests.hub.config import HubRound
from pipeline.data.reading.regions import comparable
from pipeline.data.reading.table import Table
from pipeline.forecasting.driver import Round
from pipeline.forecasting.target import COLUMNS

OUTPUT_TYPES = ("quantile", "sample", "pmf", "cdf", "mean", "median")
SCHEMA = pa.schema(
    {
        "origin": pa.date32(),
        "region": pa.string(),
        "target": pa.string(),
        "date": pa.date32(),
        "quantile": pa.float64(),
        "value": pa.float64(),
    }
)


def output_files(root: Path, rounds: list[Round]) -> list[Path]:
    """Chosen by name, so that no other season's files are opened."""
    days = {str(asked.origin.date()) for asked in rounds}
    files = sorted((root / "model-output").glob("*/*"))
    return [path for path in files if path.name[:10] in days and path.suffix in (".csv", ".parquet")]


def read_model_output(paths: list[Path], hub_round: HubRound) -> list[pd.DataFrame]:
    """A forecast table for each model."""
    by_model = defaultdict(list)
    for path in paths:
        by_model[_model_of(path)].append(_quantiles_in_file(path, hub_round))
    return [_forecast_table(parts, model) for model, parts in by_model.items()]


def entry_in(table: Table, hub_round: HubRound) -> pd.DataFrame:
    return _forecast_table([_quantiles_in_table(table, hub_round)], _model_of(Path(table.name)))


def _model_of(path: Path) -> str:
    return re.sub(r"^\d{4}-\d\d-\d\d-", "", entry_name(path))


def _forecast_table(parts: list[pa.Table], model: str) -> pd.DataFrame:
    rows = pa.concat_tables(parts).to_pandas(date_as_object=False, strings_to_categorical=True)
    rows = rows.astype(dict.fromkeys(("origin", "date"), "datetime64[us]")).dropna(subset="date")
    return rows.assign(model=model)[COLUMNS]


def _columns(hub_round: HubRound) -> list[str]:
    """The hub's names for the columns of `SCHEMA`."""
    target, date = hub_round.target_column or "target", hub_round.date_column or "date"
    return [hub_round.id_column, "location", target, date, "output_type_id", "value"]


def _quantiles_in_file(path: Path, hub_round: HubRound) -> pa.Table:
    """A season is thousands of files that the hub has validated, which Arrow reads far quicker than `Table`."""
    names, wanted = _columns(hub_round), {"output_type": "quantile"} | hub_round.fixed_ids
    try:
        if path.suffix == ".parquet":
            with pyarrow.parquet.ParquetFile(path) as file:
                rows = file.read([*names, *wanted], use_threads=False)
        else:
            as_text = dict.fromkeys(("location", "output_type_id"), pa.string())
            rows = pyarrow.csv.read_csv(path, convert_options=pyarrow.csv.ConvertOptions(column_types=as_text))
        for column, value in wanted.items():
            rows = rows.filter(pc.field(column) == value)
        return rows.select(names).rename_columns(SCHEMA.names).cast(SCHEMA)
    except (pa.ArrowException, KeyError, UnicodeDecodeError, OSError):
        return _quantiles_in_table(Table.read(path), hub_round)


def _quantiles_in_table(table: Table, hub_round: HubRound) -> pa.Table:
    kinds = comparable(table.text(column := table.require("output_type")))
    if not (known := kinds.isin(OUTPUT_TYPES)).all():
        table.fail(~known, column, f"is not one of {', '.join(OUTPUT_TYPES)}.")
    table = _with_implied_columns(hub_round.fixed_rows(table.where(kinds == "quantile")), hub_round)
    origin, region, target, date, level, value = map(table.require, _columns(hub_round))
    keys = [table.dates(origin), table.text(region), table.text(target), table.dates(date, blank_ok=True)]
    columns = [pa.array(pd.Series(column)) for column in (*keys, table.numbers(level), table.numbers(value))]
    return pa.table(columns, SCHEMA.names).cast(SCHEMA)


def _with_implied_columns(table: Table, hub_round: HubRound) -> Table:
    """A hub may leave out its only target, and the date that follows from the horizon."""
    if hub_round.target_column is None:
        table = table.with_column("target", next(iter(hub_round.tasks[0].targets)))
    if hub_round.date_column is None:
        ahead = pd.to_timedelta(table.numbers(table.require("horizon")) * hub_round.step, unit="D")
        table = table.with_column("date", table.dates(table.require(hub_round.id_column)) + ahead)
    return table
