"""A template's rows, and which region, target, date and level each of its blanks stands for."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from features.windows import Array
from pipeline.data.archive import Archive
from pipeline.data.headers import TARGET_NAMES, VALUE_NAMES, date_column
from pipeline.data.ids import comparable, respelt
from pipeline.data.places import region_columns, region_ids
from pipeline.data.table import Table, simplified
from pipeline.messages import UserError, some
from pipeline.settings import Settings

LEVEL_SUFFIX = r"_0?\.\d+$"


@dataclass(frozen=True)
class Form:
    rows: pd.DataFrame
    """The template as text."""
    keys: list[str]
    """The columns that are not to be filled in."""
    date_key: str | None
    identities: pd.MultiIndex
    cells: pd.DataFrame
    """`column, region, target, date, quantile, weight`: every row of the first blank column, then of the next."""

    @property
    def blanks(self) -> list[str]:
        return [column for column in self.rows.columns if column not in self.keys]

    def filled(self, values: Array) -> pd.DataFrame:
        return self.rows.assign(**dict(zip(self.blanks, values.reshape(len(self.blanks), -1), strict=True)))

    def values_in(self, entry: Table) -> Array:
        """An entry's value for each cell, whatever the order of its rows. Missing where it has none."""
        identities = _identities(entry, self.keys, self.date_key)
        if identities.has_duplicates:
            entry.fail(identities.duplicated(), entry.require(self.keys[0]), "repeats an earlier row. Keep one.")
        rows = identities.get_indexer(self.identities)
        if (rows < 0).all():
            raise UserError(f"{entry.name}: none of its rows is in this contest's template.")
        columns = [np.append(entry.numbers(entry.require(column)), np.nan)[rows] for column in self.blanks]
        return np.concatenate(columns)


def _identities(table: Table, keys: list[str], date_key: str | None) -> pd.MultiIndex:
    def identity(key: str) -> pd.Index:
        column = table.require(key)
        return table.dates(column) if key == date_key else comparable(table.text(column))

    return pd.MultiIndex.from_arrays([identity(key) for key in keys])


def read_form(template_path: Path, test_path: Path | None, archive: Archive, settings: Settings) -> Form:
    template = Table.read(template_path, settings)
    date_key = template.find(settings.date_column) if settings.date_column else date_column(template)
    if date_key is not None:
        blanks = [
            c for c in template.columns if _target_for(c, archive) or simplified(c) in map(simplified, VALUE_NAMES)
        ]
        keys = [column for column in template.columns if column not in blanks]
        cells = _described(template, keys, archive, settings)
    elif test_path is not None:
        keys, blanks = template.columns[:1], template.columns[1:]
        cells = _looked_up(template, Table.read(test_path, settings), archive, settings)
    else:
        raise UserError(f"{template.name} has no dates, and there is no test.csv to say what its rows mean.")
    parts = []
    for column in blanks:
        target = cells.get("target", archive.targets[0] if len(archive.targets) == 1 else _target_for(column, archive))
        if target is None:
            raise UserError(f"{template.name}: column '{column}' names none of the targets {some(archive.targets)}.")
        parts.append(cells.assign(column=column, target=target))
    if not parts:
        raise UserError(f"{template.name}: no column is named after a target ({some(archive.targets)}).")
    rows = pd.DataFrame({column: np.asarray(template.text(column)) for column in template.columns})
    identities = _identities(template, keys, date_key)
    if identities.has_duplicates:
        template.fail(identities.duplicated(), keys[0], "repeats an earlier row of the template. Keep one.")
    return Form(rows, keys, date_key, identities, pd.concat(parts, ignore_index=True))


def _target_for(column: str, archive: Archive) -> str | None:
    """`prediction_confirmed` stands for `confirmed`."""
    return max((name for name in archive.targets if simplified(name) in simplified(column)), key=len, default=None)


def _described(table: Table, among: list[str], archive: Archive, settings: Settings) -> pd.DataFrame:
    date = table.require(settings.date_column or date_column(table) or "date")
    target, weight, level = table.find(*TARGET_NAMES), table.find("weight"), table.find("quantile")
    columns = [table.require(name) for name in settings.region_column]
    keys = [column for column in (date, target, level) if column is not None]
    columns = columns or region_columns(table, [column for column in among if column not in keys], keys)
    if not columns and len(archive.regions) > 1:
        raise UserError(f"{table.name}: no column names the region. Add one, or choose it with --region-column.")
    ids = region_ids(table, columns) if columns else archive.regions.repeat(len(table.cells))
    regions = respelt(pd.Series(ids), archive.regions).astype(str)
    if (blank := regions.eq("").to_numpy()).any():
        table.fail(blank, columns[0], "is blank. Give every row its region.")
    if len(unknown := pd.Index(regions.unique()).difference(archive.regions)):
        raise UserError(f"{table.name}: the training file has no values for {some(unknown)}. Add them, even as zeros.")
    cells = pd.DataFrame({"region": regions, "date": table.dates(date)})
    cells["quantile"] = table.numbers(level) if level else 0.5
    cells["weight"] = table.numbers(weight) if weight else 1.0
    if target:
        cells["target"] = respelt(pd.Series(table.text(target)), pd.Index(archive.targets)).astype(str)
    return cells


def _looked_up(template: Table, test: Table, archive: Archive, settings: Settings) -> pd.DataFrame:
    """Template rows are ids from `test.csv`, each with a level after an underscore if quantiles are asked for."""
    key = template.columns[0]
    ids = pd.Series(template.text(key)).astype(str)
    levels = ids.where(ids.str.contains(LEVEL_SUFFIX), "0.5").str.replace("^.*_", "", regex=True).astype(float)
    test_key = test.find(key, key.rsplit("_", 1)[0]) or test.columns[0]
    test_ids = comparable(test.text(test_key))
    if test_ids.has_duplicates:
        test.fail(test_ids.duplicated(), test_key, "repeats an earlier id. Keep one.")
    rows = test_ids.get_indexer(comparable(ids.str.replace(LEVEL_SUFFIX, "", regex=True)))
    if (rows < 0).any():
        template.fail(rows < 0, key, f"is not an id in {test.name}.")
    cells = _described(test, [column for column in test.columns if column != test_key], archive, settings).iloc[rows]
    return cells.reset_index(drop=True).assign(quantile=levels)
