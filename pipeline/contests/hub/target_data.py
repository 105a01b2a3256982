"""Reads a hub's `target-data/`."""

from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

import pandas as pd

from pipeline.contests.base import find_table
from pipeline.contests.hub.config import HubConfig, HubRound
from pipeline.data.dataset import Dataset, load_dataset
from pipeline.data.reading.regions import respelt
from pipeline.data.reading.table import Table, words_of
from pipeline.messages import UserError
from pipeline.settings import Settings
from pipeline.settings.reading import Kind


def read_target_data(config: HubConfig, settings: Settings) -> Dataset:
    table, files = _series_table(config.folder / "target-data", settings)
    table = _in_the_hubs_terms(table, config.newest_round)
    roles = {"region_column": ["location"]}
    roles["value_column"] = settings.value_column or [table.require("observation", "value")]
    dataset = load_dataset(table, settings.model_copy(update=roles), config.locations_file)
    kinds: dict[str, Kind] = {
        name: "total" if {"cum", "cumulative"} & set(words_of(name)) else "new" for name in dataset.archive.targets
    }
    # A round sees only the releases from before its reference date.
    archive = dataset.archive.delayed(1)
    return replace(dataset, archive=archive, kinds=kinds | dataset.kinds, files=(*files, *dataset.files))


def _series_table(folder: Path, settings: Settings) -> tuple[Table, list[Path]]:
    """The table, and the files that it came from."""
    if parts := sorted((folder / "time-series").rglob("*.parquet")):
        frames = [Table.read(part).cells.assign(**_partition_of(part.relative_to(folder))) for part in parts]
        return replace(Table.read(pd.concat(frames), settings), name=str(folder / "time-series")), parts
    if path := find_table(folder, "time-series", "target-hospital-admissions"):
        return Table.read(path, settings), [path]
    raise UserError(f"{folder} has no time-series.csv or time-series.parquet.")


def _partition_of(part: Path) -> dict[str, str]:
    """The columns that a path such as `target=wk%20inc/part-0.parquet` stands for."""
    return dict(unquote(folder).split("=", 1) for folder in part.parent.parts if "=" in folder)


def _in_the_hubs_terms(table: Table, hub_round: HubRound) -> Table:
    """Only the rows that are forecast, with a `target` column, and locations spelt as the config has them."""
    table = hub_round.fixed_rows(table)
    column = table.require("location")
    table = table.with_column(column, respelt(pd.Series(table.text(column)), hub_round.locations).array)
    if named := table.find(hub_round.target_column or "target"):
        return table.with_column("target", table.cells[named], instead_of=[named])
    stepped = {name: task for task in hub_round.tasks if task.horizons for name in task.targets}
    held = [name for name, task in stepped.items() if task.counts(name) or len(stepped) == 1]
    if len(held) != 1:
        raise UserError(f"{table.name} needs a 'target' column, to say which of the hub's targets it holds.")
    return table.with_column("target", held[0])
