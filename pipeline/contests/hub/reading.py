"""Reads teams' quantile forecasts from `model-output/`."""

from collections import defaultdict
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from pipeline.contests.hub.config import HubConfig, HubRound
from pipeline.contests.table import entry_name
from pipeline.data.covariates import respelt
from pipeline.data.table import Table
from pipeline.forecasting.outlook import COLUMNS
from pipeline.forecasting.step import Round


def output_files(root: Path, rounds: list[Round]) -> list[Path]:
    """Chosen by name, so that no other season's files are opened."""
    days = {str(asked.origin.date()) for asked in rounds}
    files = sorted((root / "model-output").glob("*/*"))
    return [path for path in files if path.name[:10] in days and path.suffix in (".csv", ".parquet")]


def read_model_output(paths: list[Path], config: HubConfig) -> list[pd.DataFrame]:
    """A forecast table for each model."""
    hub_round = list(config.rounds.values())[-1]
    locations = pd.Index([location for task in hub_round.tasks for location in task.ids["location"].allowed]).unique()
    by_model = defaultdict(list)
    for path in paths:
        name = entry_name(path)
        by_model[name[11:] if name[:4].isdigit() and name[11:] else name].append(_quantiles(path, hub_round))
    tables = []
    for model, parts in by_model.items():
        rows = pa.concat_tables(parts).to_pandas(date_as_object=False, strings_to_categorical=True)
        rows = rows.astype(dict.fromkeys(("origin", "date"), "datetime64[us]")).dropna(subset="date")
        tables.append(rows.assign(model=model, region=respelt(rows["region"], locations))[COLUMNS])
    return tables


def _quantiles(path: Path, hub_round: HubRound) -> pa.Table:
    names = [hub_round.id_column, "location", "target", hub_round.date_column or "date", "output_type_id", "value"]
    kinds = [pa.date32(), pa.string(), pa.string(), pa.date32(), pa.float64(), pa.float64()]
    schema = pa.schema(zip(COLUMNS[1:], kinds, strict=True))
    try:
        # A season is thousands of files that the hub has validated, which Arrow reads far quicker than `Table`.
        if path.suffix == ".parquet":
            rows = pyarrow.parquet.ParquetFile(path).read([*names, "output_type"], use_threads=False)
        else:
            as_text = dict.fromkeys(("location", "output_type_id"), pa.string())
            rows = pyarrow.csv.read_csv(path, convert_options=pyarrow.csv.ConvertOptions(column_types=as_text))
        return (
            rows.filter(pc.field("output_type") == "quantile").select(names).rename_columns(schema.names).cast(schema)
        )
    except (pa.ArrowException, KeyError, UnicodeDecodeError):
        table = Table.read(path)
        table = table.where(table.text(table.require("output_type")) == "quantile")
        readers = [
            table.dates,
            table.text,
            table.text,
            lambda c: table.dates(c, blank_ok=True),
            table.numbers,
            table.numbers,
        ]
        columns = [read(table.require(name)) for read, name in zip(readers, names, strict=True)]
        return pa.table([pa.array(pd.Series(column)) for column in columns], schema.names).cast(schema)
