"""Finds a hub's observations, wherever it keeps them, and puts them in the hub's own terms."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property, partial
from itertools import chain, islice
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pandas as pd

from pipeline.contests.base import entry_name, find_table, tables_under
from pipeline.contests.hub import releases
from pipeline.contests.hub.config import ISO_DATE, HubConfig, column_of_locations, group_ids
from pipeline.contests.hub.releases import CELL, SERIES
from pipeline.data.archive import ALWAYS
from pipeline.data.dataset import Dataset, load_dataset
from pipeline.data.headers import words_of
from pipeline.data.kinds import kind_named
from pipeline.data.reading.regions import respelt, series_ids
from pipeline.data.reading.table import Table
from pipeline.messages import UserError, some
from pipeline.settings import Settings

NO_ROWS = pd.DataFrame(columns=["as_of", *CELL, "value"]).astype(
    {"as_of": "datetime64[us]", "date": "datetime64[us]", "value": float} | dict.fromkeys(SERIES, str)
)


class TargetData:
    """Releases come from a time series or from dated snapshots. Other files, and their history, add what those lack."""

    def __init__(self, config: HubConfig, settings: Settings) -> None:
        config.refuse_unsupported_tasks()
        self.config, self.settings, self.folder = config, settings, config.folder / "target-data"
        self._round, self._target_column = config.newest_round, config.newest_round.target_column or "target"
        weekly = (task for task in config.tasks if task.horizons and set(task.outputs) != {"pmf"})
        self._is_count = {name: task.counts(name) for task in weekly for name in task.targets}
        self._labels = {name: name for name in self._is_count} | settings.target_columns
        self._paths = [list(filter(_has_rows, found)) for found in _files_in(config.folder)]
        main, others, oracle = (_read(found, settings) for found in self._paths)
        tables = [*main, *others, *oracle]
        self.group_columns = [column for column in self._round.other_columns if self._is_group(column, tables)]

        stated = self._joined(table for table in main if table.find("as_of"))
        unversioned = [table for table in main if not table.find("as_of")]
        if main and others:
            known = self._joined(unversioned) if stated.empty else stated
            others = [named for table in others if (named := self._with_target(table, known))]
        current = self._joined([*others, *unversioned])
        if unversioned and others:
            current = current.drop_duplicates(CELL, keep="last")
        committed = self._committed([*others, *unversioned], stated)
        rows = releases.on_usual_weekday(releases.continued(stated, committed, current, self.folder), self.folder)
        self.rows = rows.astype(dict.fromkeys(SERIES, "category"))
        self._refuse_unmatched(tables)
        self.dated_by_commits = stated.empty and not committed.empty
        self.lags = {name: lag for name, lag in releases.usual_lags(self.rows).items() if name in self._is_count}
        self._answers = [table for table in others if Path(table.name).name.startswith("latest")] or oracle

    @cached_property
    def dataset(self) -> Dataset:
        config, groups = self.config, ["group"] if self.group_columns else []
        cells = self.rows[["as_of", "target", "location", *groups, "date", "value"]]
        roles = {"date_column": "date", "region_column": ["location"], "value_column": ["value"]}
        settings = self.settings.model_copy(update=roles | {"group_column": groups, "absent": "missing"})
        known = config.location_facts().reindex(cells["location"].unique().tolist()).rename_axis("location")
        facts = known.reset_index() if known.notna().any(axis=None) else None
        dataset = load_dataset(Table(str(self.folder), cells), settings, facts, quiet=True)
        for name in config.targets.keys() & set(dataset.archive.targets):
            # Units are free text, so they give no bounds: one hub's "proportion" is a percentage.
            units = config.targets[name].targets[name].get("target_units", "")
            dataset = dataset.declaring(name, kind_named(f"{name} in {units}"))
        files = [*chain.from_iterable(map(_parts, chain(*self._paths))), *filter(None, [config.locations_file])]
        return replace(dataset, files=(*files, *dataset.files))

    def answers(self) -> pd.DataFrame:
        """The values that the hub scores against, where it names any apart from its newest release."""
        rows = self._joined(self._answers).sort_values("as_of", kind="stable").drop_duplicates(CELL, keep="last")
        return rows.assign(region=np.asarray(series_ids(rows["location"], rows["group"])) if len(rows) else "")

    def _is_group(self, column: str, tables: list[Table]) -> bool:
        """Whether a further task id, such as an age group, tells the data's series apart."""
        is_key = column in self.config.data_layout.get("observable_unit", [column])
        return is_key and len(self._round.listed(column)) > 1 and any(table.find(column) for table in tables)

    def _joined(self, tables: Iterable[Table]) -> pd.DataFrame:
        parts = [rows[NO_ROWS.columns] for rows in map(self._observations, tables) if len(rows)]
        return pd.concat(parts or [NO_ROWS], ignore_index=True)

    def _with_target(self, table: Table, known: pd.DataFrame) -> Table | None:
        """Beside the releases, a file counts only if it names its targets, or has the values of one."""
        if table.find(self._target_column, "target", *self._labels.values()):
            return table
        target = releases.matching_target(self._observations(table.with_column(self._target_column, "unnamed")), known)
        return table.with_column(self._target_column, target) if target else None

    def _committed(self, tables: list[Table], stated: pd.DataFrame) -> pd.DataFrame:
        """The releases in the git history of these files, and of their namesakes in earlier seasons' folders."""
        paths = {Path(table.name): table for table in tables if Path(table.name).is_relative_to(self.folder)}
        patterns = {p.name if p.parent == self.folder else f"**/{p.name}": table for p, table in paths.items()}
        parts = [NO_ROWS]
        for pattern, table in patterns.items():
            targets = self._observations(table)["target"].unique()
            read = partial(self._version, table, targets[0] if len(targets) == 1 else None)
            parts += releases.committed_releases(self.config, pattern, read, stated[stated["target"].isin(targets)])
        return pd.concat(parts, ignore_index=True)

    def _version(self, newest: Table, target: str | None, cells: pd.DataFrame) -> pd.DataFrame:
        table = replace(newest, cells=cells)
        is_unnamed = newest.find(self._target_column) and not table.find(self._target_column)
        return self._observations(table.with_column(self._target_column, target) if target and is_unnamed else table)

    def _location_column(self, table: Table) -> str | None:
        return table.find(*self.settings.region_column, "location") or column_of_locations(table, self._round.locations)

    def _observations(self, table: Table) -> pd.DataFrame:
        """One file's values, or none if it is not a table of places and dates."""
        hub_round, groups = self._round, self.group_columns
        release, place, locations = table.find("as_of"), self._location_column(table), hub_round.locations
        stated = [self.settings.date_column, hub_round.data_date_column, hub_round.date_column]
        date = table.find(*filter(None, stated), "target_end_date", "date")
        date = date or next((name for name in table.columns if name != release and table.holds_dates(name)), None)
        if date is None or (place is None and len(locations) != 1):
            return NO_ROWS
        wanted = {column: [value] for column, value in hub_round.fixed_ids.items()}
        wanted |= {column: hub_round.listed(column) for column in groups}
        for name, values in (wanted | {"output_type": ["quantile", "median", "mean", "sample"]}).items():
            if column := table.find(name):
                table = table.where(np.asarray(table.text(column).isin(values)))
        if table.cells.empty or not all(map(table.find, groups)) or not (columns := self._values(table)):
            return NO_ROWS
        labels = pd.DataFrame({name: table.text(table.require(name)) for name in groups})
        keys = {
            "date": table.dates(date),
            "as_of": table.dates(release) if release else ALWAYS.as_unit("us"),
            "location": respelt(pd.Series(table.text(place)), locations) if place else locations[0],
            "group": group_ids(labels) if groups else "",
        }
        rows = pd.concat(pd.DataFrame(keys | {"target": name, "value": table.numbers(at)}) for name, at in columns)
        has_ended = (rows["date"] <= rows["as_of"]) | (rows["as_of"] == ALWAYS)
        return rows[has_ended & rows["value"].notna() & rows["location"].ne("")]

    def _values(self, table: Table) -> list[tuple[object, str]]:
        """Each column of values, after its target or each row's."""
        value = table.find(*self.settings.value_column, "observation", "value", "oracle_value")
        if value and (named := table.find(self._target_column, "target")):
            names = {label: name for name, label in self._labels.items()}
            return [(pd.Series(table.text(named)).map(lambda label: names.get(label, label)), value)]
        if not value or table.find(*self._labels.values()):
            return [(name, column) for name, label in self._labels.items() if (column := table.find(label))]
        # One unnamed series: the target that the file is named after, or else the hub's only count.
        file = entry_name(table.name)
        similarity = {name: (shared_words(name, file), is_count) for name, is_count in self._is_count.items()}
        closest = [name for name in similarity if similarity[name] == max(similarity.values())]
        return [(closest[0], value)] if len(closest) == 1 else []

    def _refuse_unmatched(self, tables: list[Table]) -> None:
        targets, held = list(self._is_count), set(self.rows["target"].unique())
        if (matched := held.intersection(targets)) and matched.issuperset(self.settings.target_columns):
            return
        if len(asked := self._round.locations) > 1 and not any(map(self._location_column, tables)):
            raise UserError(f"{self.folder} has no data for the locations that tasks.json asks for ({some(asked)}).")
        numeric = (column for table in tables for column in table.columns if table.holds_numbers(column))
        offered = sorted(held - matched) or list(dict.fromkeys(numeric))
        # A line is filled in only where one column's whole name is part of that target's, and of no other's.
        fits = [(name, label) for name in targets for label in offered if set(words_of(label)) <= set(words_of(name))]
        sure = dict(fit for fit in fits if sum(fit[0] == name or fit[1] == label for name, label in fits) == 1)
        lines = (f"{json.dumps(name)} = {json.dumps(sure.get(name, 'COLUMN'))}" for name in targets)
        raise UserError(
            f"{self.folder}: cannot tell which values belong to which target. The data has "
            f"{some(offered, 40) or 'no dated values'}. Complete and check these lines, save them in a file, "
            "and give it as --config:\n\n[target_columns]\n" + "\n".join(lines)
        )


def _files_in(hub: Path) -> tuple[list[Path], list[Path], list[Path]]:
    """Those with the releases, those without, and the hub's own answers."""
    folder = hub / "target-data"
    oracle = list(filter(None, [find_table(folder, "oracle-output")]))
    own = [path for path in tables_under(folder) if not path.relative_to(folder).parts[0].startswith("oracle")]
    undated = [path for path in own if not re.search(ISO_DATE, path.name)]
    at_top = [path for path in undated if path.parent == folder]
    series = folder / "time-series" if tables_under(folder / "time-series") else find_table(folder, "time-series")
    if series:
        return [series], [path for path in at_top if path != series], oracle
    archived = tables_under(hub, "auxiliary-data/*target*data*/**/[!.~]*")
    # Of two copies of a snapshot, the one with the plainer name comes last, and wins.
    dated = sorted((p for p in (*archived, *own) if re.search(ISO_DATE, p.name)), key=lambda p: -len(p.name))
    # Earlier seasons' files are named as this season's are. Any others in the archive are their raw material.
    earlier = [path for path in archived if path not in dated]
    others = at_top or [*([path for path in earlier if path.name in {p.name for p in undated}] or earlier), *undated]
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
        for part in _parts(path):
            table = Table.read(part, settings)
            # A folder such as `target=wk%20inc/` stands for a column.
            implied = dict(unquote(key).split("=", 1) for key in part.relative_to(path).parent.parts if "=" in key)
            if (day := re.search(ISO_DATE, path.name)) and not table.find("as_of"):
                implied["as_of"] = day[0]
            name = str(path.with_name(re.sub(ISO_DATE, "*", path.name)))
            runs[name, *table.columns].append(replace(table, name=name, cells=table.cells.assign(**implied)))
    return [replace(run[0], cells=pd.concat(table.cells for table in run)) for run in runs.values()]


def _parts(path: Path) -> list[Path]:
    return [path] if path.is_file() else sorted(path.rglob("*.parquet"))


def shared_words(one: str, other: str) -> int:
    return len(set(words_of(one)) & set(words_of(other)))
