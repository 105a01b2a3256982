"""Reads a hub's `target-data/`."""

from dataclasses import replace

from pipeline.contests.folder import find_table
from pipeline.contests.hub.config import HubConfig
from pipeline.data.dataset import Dataset, load_dataset
from pipeline.messages import UserError
from pipeline.settings import Kind, Settings


def read_target_data(config: HubConfig, settings: Settings) -> Dataset:
    folder = config.folder / "target-data"
    if path := find_table(folder, "time-series"):
        column = "observation"
    elif path := find_table(folder, "target-hospital-admissions"):
        column = "value"
    else:
        raise UserError(f"{folder} has no time-series.csv or time-series.parquet.")
    roles = {"region_column": ["location"], "value_column": settings.value_column or [column]}
    dataset = load_dataset(path, settings.model_copy(update=roles), config.locations_file)
    # A round sees only the releases from before its reference date.
    archive = dataset.archive.delayed(1)
    if archive.targets == roles["value_column"]:
        # A file with no column of targets holds the hub's counts.
        tasks = [task for task in config.newest_round.tasks if task.horizons]
        counts = {name for task in tasks for name in task.targets if task.counts(name)}
        if len(counts) != 1:
            raise UserError(f"{path} needs a 'target' column, to say which of the hub's targets it holds.")
        archive = replace(
            archive, rows=archive.rows.assign(target=archive.rows["target"].cat.rename_categories([*counts]))
        )
    kinds: dict[str, Kind] = {name: "total" if "cum" in name.split() else "new" for name in archive.targets}
    return replace(dataset, archive=archive, kinds=kinds | dataset.kinds)
