"""A contest that hands out training data and a file to fill in, as Kaggle and Sberbank do."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from features.windows import Array
from pipeline.contests.base import TEMPLATE_NAMES, Contest, entry_files, entry_name, find_table
from pipeline.contests.faults import (
    Fault,
    column_faults,
    crossing_faults,
    fault_in,
    named_tasks,
    read_as_judged,
    strict_numbers,
)
from pipeline.data.archive import Archive
from pipeline.data.dataset import Dataset, load_dataset
from pipeline.data.panel import Panel
from pipeline.data.reading.columns import TARGET_NAMES, VALUE_NAMES, date_column, region_columns, region_ids
from pipeline.data.reading.observations import read_observations
from pipeline.data.reading.regions import comparable, respelt
from pipeline.data.reading.table import Table, simplified
from pipeline.evaluation.scores import with_horizon
from pipeline.forecasting.driver import Round
from pipeline.forecasting.target import COLUMNS
from pipeline.messages import UserError, counted, some
from pipeline.settings import Metric, Settings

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


class TemplateContest(Contest):
    kind = "template"
    has_one_round = True

    @cached_property
    def dataset(self) -> Dataset:
        if self.settings.weekly or self.settings.target:
            raise UserError(f"{self.name}'s template fixes its dates and targets. Drop --weekly and --target.")
        train = find_table(self.folder, "train") or self.folder / "train.csv"
        return load_dataset(train, self.settings, find_table(self.folder, "regions"))

    @cached_property
    def form(self) -> Form:
        template = find_table(self.folder, *TEMPLATE_NAMES)
        if template is None:
            raise UserError(f"{self.folder} has no submission.csv or sample_submission.csv to fill in.")
        return read_form(template, find_table(self.folder, "test"), self.dataset.archive, self.settings)

    @property
    def metric(self) -> Metric:
        return self.rules.metric or ("rmsle" if self.scored_levels == (0.5,) else "pinball")

    @property
    def scored_levels(self) -> tuple[float, ...]:
        return tuple(sorted(self.form.cells["quantile"].unique().tolist()))

    @property
    def _origin(self) -> pd.Timestamp:
        return self.dataset.archive.next_origin

    def rounds(self) -> list[Round]:
        cells = self.form.cells
        horizon = self.horizon_to(cells["date"].max(), self._origin)
        if horizon < 1:
            raise UserError(f"{self.name}: the training file already covers every date that the template asks for.")
        levels = self.settings.quantiles if self.scored_levels == (0.5,) else sorted({*self.scored_levels, 0.5})
        targets, regions = (tuple(sorted(cells[key].unique())) for key in ("target", "region"))
        return [Round(self._origin, horizon, targets, tuple(levels), regions)]

    def truth(self, rounds: list[Round]) -> pd.DataFrame:
        if (path := find_table(self.folder, "truth")) is None:
            raise UserError(f"{self.folder} has no truth.csv to score against. Use `backtest` for an estimate.")
        rows = read_observations([Table.read(path, self.settings)], self.settings)[0].rows
        rows = rows[rows["date"] >= self._origin].astype({"region": str, "target": str})
        truth = self.in_our_spelling(rows.assign(origin=self._origin))
        return with_horizon(truth.drop(columns="as_of").rename(columns={"value": "truth"}), self.dataset.step)

    def with_weights(self, truth: pd.DataFrame) -> pd.DataFrame:
        weights = self.form.cells.groupby(["region", "target"], observed=True)["weight"].mean()
        return truth.assign(weight=weights.reindex(pd.MultiIndex.from_frame(truth[["region", "target"]])).to_numpy())

    def entries(self, rounds: list[Round]) -> list[pd.DataFrame]:
        return [self.read_entry(path) for path in entry_files(self.folder)]

    def published_scores(self) -> list[float]:
        if (path := find_table(self.folder, "private_leaderboard")) is None:
            return []
        table = Table.read(path, self.settings)
        return sorted(table.numbers(table.require("score")).tolist())

    def entry_in(self, table: Table) -> pd.DataFrame:
        values, model = self.form.values_in(table), entry_name(Path(table.name))
        return self.form.cells.assign(model=model, origin=self._origin, value=values)[COLUMNS].dropna()

    def submission(self, forecasts: pd.DataFrame, asked: Round) -> pd.DataFrame:
        key, cells = ["region", "target", "date", "quantile"], self.form.cells
        values = forecasts.set_index(key)["value"].reindex(pd.MultiIndex.from_frame(cells[key])).to_numpy(copy=True)
        # Days that the training file covers are known, and are handed in as they were reported.
        panel = Panel.as_of(self.dataset)
        for target, past in cells[cells["date"] < self._origin].groupby("target", observed=True):
            columns, dates = pd.factorize(past["date"])
            known = panel.reported_by(str(target), dates)
            values[past.index] = np.maximum(known[panel.regions.get_indexer(past["region"]), columns], 0)
        if len(blank := cells.loc[np.isnan(values), key[:3]]):
            raise UserError(
                f"{self.name}: the training file gives no way to forecast {named_tasks(blank)}. "
                "Each region needs a value of each target, and weekly dates must keep their weekday."
            )
        return self.form.filled(values)

    def check(self, path: Path) -> list[Fault]:
        rows = read_as_judged(path)
        layout = list(column_faults(rows.columns, list(self.form.rows.columns), ordered=True))
        layout = layout or list(self._row_faults(rows))
        return layout or list(self._value_faults(rows))

    def _row_faults(self, rows: pd.DataFrame) -> Iterator[Fault]:
        wanted, found = (
            pd.MultiIndex.from_frame(frame[self.form.keys].astype(str)) for frame in (self.form.rows, rows)
        )
        if len(absent := wanted.difference(found)):
            yield Fault("rows", f"{counted(len(absent), 'row')} missing: {some(' '.join(key) for key in absent)}")
        yield from fault_in(rows[~found.isin(wanted)], "rows", "rows that the template does not have")
        yield from fault_in(rows[found.duplicated()], "repeat", "the same row again")
        if len(found) == len(wanted) and absent.empty:
            yield from fault_in(rows[found != wanted], "order", "rows are not in the template's order")

    def _value_faults(self, rows: pd.DataFrame) -> Iterator[Fault]:
        for column, cells in self.form.cells.groupby("column", sort=False):
            values, cells = strict_numbers(rows[column]), cells.set_axis(rows.index)
            yield from fault_in(rows[values.isna()], "value", f"{column} must be a number")
            if self.metric in ("rmsle", "male"):
                yield from fault_in(rows[values < 0], "value", f"{column} cannot be negative")
            yield from crossing_faults(cells[["region", "target", "date"]], cells["quantile"], values)
