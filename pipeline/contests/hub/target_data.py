"""Finds a hub's observations, wherever it keeps them, and puts them in the hub's own terms."""

import json
import re
from collections import defaultdict
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pandas as pd

from pipeline.contests.base import entry_name, find_table
from pipeline.contests.hub.config import ISO_DATE, HubConfig, group_ids
from pipeline.data.archive import ALWAYS
from pipeline.data.dataset import Dataset, load_dataset
from pipeline.data.reading.files import TABLE_ENDINGS
from pipeline.data.reading.regions import comparable, respelt, series_ids
from pipeline.data.reading.table import Table, words_of
from pipeline.messages import UserError, counted, log, some
from pipeline.settings import Settings
from pipeline.settings.reading import Kind

SERIES = ["target", "location", "group"]
CELL = [*SERIES, "date"]
NO_ROWS = pd.DataFrame(columns=["as_of", *CELL, "value"])
MOST_CLASHES = 0.1
"""More of the newest release's rows than this mean a key that we have not understood, and not a slip."""


@dataclass(frozen=True)
class TargetData:
    rows: pd.DataFrame
    """`as_of, target, location, group, date, value`."""
    final: pd.DataFrame
    """The values that the hub scores against, where it names any apart from its newest release."""
    group_columns: list[str]
    """The task ids, such as an age group, that `group` joins."""
    files: list[Path]

    @property
    def lag(self) -> int | None:
        """The usual days from a date to its first release, if the releases show it."""
        first = self.rows[self.rows["as_of"] > ALWAYS].groupby("date")["as_of"].min()
        lags = (first - first.index)[first > first.min()]
        return int(lags.dt.days.median()) if len(lags) else None

    def dataset(self, config: HubConfig, settings: Settings) -> Dataset:
        groups = ["group"] if self.group_columns else []
        cells = self.rows[["as_of", "target", "location", *groups, "date", "value"]]
        roles = {"date_column": "date", "region_column": ["location"], "value_column": ["value"]}
        settings = settings.model_copy(update=roles | {"group_column": groups, "absent": "missing"})
        known = config.location_facts.reindex(cells["location"].unique().tolist()).rename_axis("location")
        facts = known.reset_index() if known.notna().any(axis=None) else None
        dataset = load_dataset(Table(str(config.folder / "target-data"), cells), settings, facts, quiet=True)
        kinds: dict[str, Kind] = {
            name: "total" if {"cum", "cumulative"} & set(words_of(name)) else "new" for name in dataset.archive.targets
        }
        files = (*self.files, *filter(None, [config.locations_file]), *dataset.files)
        return replace(dataset, kinds=kinds | dataset.kinds, files=files)


def read_target_data(config: HubConfig, settings: Settings) -> TargetData:
    """Releases come from a time series or from dated snapshots. Files without releases add what those lack."""
    folder = config.folder / "target-data"
    paths = [list(filter(_has_rows, found)) for found in _files_in(config.folder)]
    main, others, oracle = (_read(found, settings) for found in paths)
    tables = [*main, *others, *oracle]
    hub_round = config.newest_round
    group_columns = [
        column
        for column in hub_round.other_columns
        if len(hub_round.listed(column)) > 1 and any(table.find(column) for table in tables)
    ]
    if main:
        # Beside the releases, only a file that says which targets it holds can be trusted to continue them.
        others = [table for table in others if table.find(hub_round.target_column or "target", "target")]

    def joined(tables: list[Table]) -> pd.DataFrame:
        parts = (_observations(table, config, settings, group_columns) for table in tables)
        return pd.concat([part for part in parts if len(part)] or [NO_ROWS], ignore_index=True)

    rows = _continued(joined(main), joined(others))
    _refuse_unmatched(rows, tables, config, settings)
    final = joined([table for table in others if Path(table.name).name.startswith("latest")] or oracle)
    final = final.sort_values("as_of", kind="stable").drop_duplicates(CELL, keep="last")
    final = final.assign(region=np.asarray(series_ids(final["location"], final["group"])) if len(final) else "")
    files = [file for path in chain(*paths) for file in ([path] if path.is_file() else path.rglob("*.parquet"))]
    return TargetData(_without_clashes(rows, folder), final, group_columns, files)


def _files_in(hub: Path) -> tuple[list[Path], list[Path], list[Path]]:
    """Those with the releases, those without, and the hub's own answers."""
    folder = hub / "target-data"

    def tables_in(*folders: Path) -> list[Path]:
        paths = (path for inside in folders for path in inside.rglob("[!.~]*"))
        return sorted(path for path in paths if path.name.lower().endswith(TABLE_ENDINGS))

    oracle = list(filter(None, [find_table(folder, "oracle-output")]))
    own = [path for path in tables_in(folder) if not path.relative_to(folder).parts[0].startswith("oracle")]
    undated = [path for path in own if not re.search(ISO_DATE, path.name)]
    at_top = [path for path in undated if path.parent == folder]
    series = folder / "time-series" if tables_in(folder / "time-series") else find_table(folder, "time-series")
    if series:
        return [series], [path for path in at_top if path != series], oracle
    archived = tables_in(*(hub / "auxiliary-data").glob("*target*data*"))
    # Of two copies of a snapshot, the one with the plainer name comes last, and wins.
    dated = sorted((p for p in (*archived, *own) if re.search(ISO_DATE, p.name)), key=lambda p: -len(p.name))
    others = at_top or [*(path for path in archived if path not in dated), *undated]
    if not dated and not others:
        raise UserError(
            f"{folder} holds no data. Save it there as time-series.csv, with the columns target_end_date, "
            "observation, the hub's other task ids (such as target and location) and, if it has releases, as_of."
        )
    return dated, others, oracle


def _has_rows(path: Path) -> bool:
    if path.suffix != ".csv":
        return True
    with path.open("rb") as file:
        start = b"".join(islice(file, 2))
    return len(start.strip().splitlines()) > 1


def _read(paths: list[Path], settings: Settings) -> list[Table]:
    """A run of snapshots becomes one table with `as_of`, and so does a folder of Parquet partitions."""
    runs = defaultdict(list)
    for path in paths:
        for part in [path] if path.is_file() else sorted(path.rglob("*.parquet")):
            table = Table.read(part, settings)
            # A folder such as `target=wk%20inc/` stands for a column.
            implied = dict(unquote(key).split("=", 1) for key in part.relative_to(path).parent.parts if "=" in key)
            if (day := re.search(ISO_DATE, path.name)) and not table.find("as_of"):
                implied["as_of"] = day[0]
            name = str(path.with_name(re.sub(ISO_DATE, "*", path.name)))
            runs[name, *table.columns].append(replace(table, name=name, cells=table.cells.assign(**implied)))
    return [replace(run[0], cells=pd.concat(table.cells for table in run)) for run in runs.values()]


def _observations(table: Table, config: HubConfig, settings: Settings, group_columns: list[str]) -> pd.DataFrame:
    """One file's values, or none if it is not a table of places and dates."""
    hub_round = config.newest_round
    release = table.find("as_of")
    date = table.find(*filter(None, [settings.date_column, hub_round.date_column]), "target_end_date", "date")
    date = date or next((name for name in table.columns if name != release and table.holds_dates(name)), None)
    place = table.find(*settings.region_column, "location") or _column_of_locations(table, hub_round.locations)
    if date is None or (place is None and len(hub_round.locations) != 1):
        return pd.DataFrame()
    wanted = {column: [value] for column, value in hub_round.fixed_ids.items()}
    wanted |= {column: hub_round.listed(column) for column in group_columns}
    for name, values in (wanted | {"output_type": ["quantile", "median", "mean", "sample"]}).items():
        if column := table.find(name):
            table = table.where(np.asarray(table.text(column).isin(values)))
    if table.cells.empty or not all(map(table.find, group_columns)):
        return pd.DataFrame()
    keys = pd.DataFrame({"date": table.dates(date)})
    keys["as_of"] = table.dates(release) if release else ALWAYS.as_unit("us")
    keys["location"] = respelt(pd.Series(table.text(place)), hub_round.locations) if place else hub_round.locations[0]
    keys["group"] = group_ids(
        pd.DataFrame({name: table.text(table.require(name)) for name in group_columns}, keys.index)
    )
    parts = [keys.assign(target=name, value=table.numbers(column)) for name, column in _values(table, config, settings)]
    if not parts:
        return pd.DataFrame()
    rows = pd.concat(parts).astype(dict.fromkeys(SERIES, str))
    has_ended = (rows["date"] <= rows["as_of"]) | (rows["as_of"] == ALWAYS)
    return rows[has_ended & rows["value"].notna() & rows["location"].ne("")]


def _column_of_locations(table: Table, locations: pd.Index) -> str | None:
    found = {name: comparable(locations).isin(comparable(table.text(name).categories)).sum() for name in table.columns}
    return max(found, key=found.__getitem__) if any(found.values()) else None


def _forecast_targets(config: HubConfig) -> dict[str, bool]:
    """The targets that are forecast week by week, and whether each is a count."""
    tasks = [task for task in config.tasks if task.horizons and set(task.outputs) != {"pmf"}]
    return {name: task.counts(name) for task in tasks for name in task.targets}


def _values(table: Table, config: HubConfig, settings: Settings) -> list[tuple[object, str]]:
    """Each column of values, after its target or each row's."""
    targets = _forecast_targets(config)
    mapped = {name: name for name in targets} | settings.target_columns
    value = table.find(*settings.value_column, "observation", "value", "oracle_value")
    if value and (named := table.find(config.newest_round.target_column or "target", "target")):
        labels = pd.Series(table.text(named), dtype=str).replace({label: name for name, label in mapped.items()})
        return [(labels.to_numpy(), value)]
    by_column: list[tuple[object, str]] = [(name, found) for name in mapped if (found := table.find(mapped[name]))]
    if by_column or not value:
        return by_column
    # One unnamed series: the target that the file is named after, or else the hub's only count.
    likeness = {name: (shared_words(name, entry_name(Path(table.name))), count) for name, count in targets.items()}
    likeliest = [name for name in likeness if likeness[name] == max(likeness.values())]
    return [(likeliest[0], value)] if len(likeliest) == 1 else []


def shared_words(one: str, other: str) -> int:
    return len(set(words_of(one)) & set(words_of(other)))


def _refuse_unmatched(rows: pd.DataFrame, tables: list[Table], config: HubConfig, settings: Settings) -> None:
    targets, held = _forecast_targets(config), set(rows["target"].unique())
    if held & targets.keys() and not settings.target_columns.keys() - held.intersection(targets):
        return
    numeric = (column for table in tables for column in table.columns if table.holds_numbers(column))
    offered = sorted(held - targets.keys()) or list(dict.fromkeys(numeric))
    lines = []
    for name in targets:
        likeliest = max(offered, key=lambda column: shared_words(name, column), default="")
        lines.append(f"{json.dumps(name)} = {json.dumps(likeliest if shared_words(name, likeliest) else 'COLUMN')}")
    raise UserError(
        f"{config.folder / 'target-data'}: cannot tell which values belong to which target. The data has "
        f"{some(offered, 12) or 'no dated values for its locations'}. Check these lines, save them in a file, "
        "and give it as --config:\n\n[target_columns]\n" + "\n".join(lines)
    )


def _continued(releases: pd.DataFrame, others: pd.DataFrame) -> pd.DataFrame:
    """The releases, and what the other files hold from before and after them.

    A series' earlier years count as part of its first release.
    """
    if releases.empty or others.empty:
        return others if releases.empty else releases
    spans = releases.groupby(SERIES).agg(first=("date", "min"), released=("as_of", "min"))
    others = others.join(spans, on=SERIES).drop_duplicates(CELL, keep="last")
    earlier = others.assign(as_of=others["released"])[others["date"] < others["first"]]
    newest = others["target"].map(releases.groupby("target")["date"].max())
    unreleased = others[others["first"].isna() | (others["date"] > newest)]
    return pd.concat([earlier, unreleased, releases], ignore_index=True)[releases.columns]


def _without_clashes(rows: pd.DataFrame, folder: Path) -> pd.DataFrame:
    """Where a release gives a cell twice, the later row stands, as a team cannot mend the hub's file."""
    rows = rows.astype(dict.fromkeys(SERIES, "category")).drop_duplicates(keep="last")
    replaced, newest = rows.duplicated(["as_of", *CELL], keep="last"), rows["as_of"] == rows["as_of"].max()
    if len(clashes := rows[replaced & newest]):
        first = clashes.iloc[0]
        found = (
            f"{folder}: the newest data has two values for {counted(len(clashes), 'cell')}, such as "
            f"'{first['target']}' in {first['location']} on {first['date'].date()}."
        )
        if len(clashes) > MOST_CLASHES * newest.sum():
            raise UserError(f"{found} A column that is not among the hub's task ids may tell them apart.")
        log.warning("%s The later rows were used.", found)
    return rows[~replaced]
