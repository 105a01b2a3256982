"""A contest held as plain tables: `observations`, `entries` and `truth`."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from pipeline.contests.base import Contest, entry_files, find_table, read_cell_values, read_forecast_table
from pipeline.contests.faults import Fault, crossing_faults, fault_in, named_tasks
from pipeline.data.dataset import Dataset, load_dataset
from pipeline.data.panel import SATURDAY
from pipeline.data.reading.table import Table
from pipeline.evaluation.scores import CELL, QUANTILE_METRICS, with_horizon
from pipeline.forecasting.driver import Round
from pipeline.messages import UserError, counted, some
from pipeline.settings import Metric


class TableContest(Contest):
    kind = "table"
    takes_rounds_together = True

    def _file(self, stem: str) -> Path:
        if (path := find_table(self.folder, stem)) is None:
            raise UserError(f"{self.folder} has no {stem}.csv or {stem}.parquet.")
        return path

    @cached_property
    def dataset(self) -> Dataset:
        return load_dataset(self._file("observations"), self.settings, find_table(self.folder, "regions"), quiet=True)

    def _asked_cells(self) -> pd.DataFrame:
        """Where the truth has no origins, or has yet to come, the entries say what was asked."""
        if self._entries and not find_table(self.folder, "truth"):
            return self._entered_cells().assign(value=np.nan)
        table = Table.read(self._file("truth"), self.settings)
        if table.find("origin") or not self._entries:
            return read_cell_values(table, CELL)
        outcomes = self.in_our_spelling(read_cell_values(table, CELL[1:])).reset_index(names="row")
        return outcomes.merge(self._entered_cells()).set_index("row")

    def _entered_cells(self) -> pd.DataFrame:
        cells = pd.concat([entry[CELL].drop_duplicates() for entry in self._entries], ignore_index=True)
        return cells[cells["date"] >= cells["origin"]].drop_duplicates()

    @cached_property
    def _truth(self) -> pd.DataFrame:
        cells = self.in_our_spelling(self._asked_cells())
        truth = cells.rename(columns={"value": "truth"}).astype({"region": str, "target": str}).drop_duplicates()
        if self.settings.target:
            truth = truth[truth["target"].isin(self.dataset.targets(self.settings.target))]
        if cells.empty:
            raise UserError(f"{self.name}: no entry forecasts a cell that the truth holds.")
        if truth.empty:
            raise UserError(f"{self.name} does not ask for {some(self.settings.target)}. Drop --target.")
        if len(early := truth[truth["date"] < truth["origin"]]):
            raise UserError(f"{self._file('truth')}, row {early.index[0]}: the date is before the origin.")
        if self.settings.weekly and (truth["date"].dt.day_of_week != SATURDAY).any():
            raise UserError(f"{self.name} asks for days other than Saturdays. Drop --weekly.")
        if len(twice := truth[truth.duplicated(CELL)]):
            raise UserError(f"{self._file('truth')}, row {twice.index[0]}: a second value for the same cell.")
        return truth

    @cached_property
    def _entries(self) -> list[pd.DataFrame]:
        paths = filter(None, [find_table(self.folder, "entries"), *entry_files(self.folder)])
        return [self.read_entry(path) for path in paths]

    @cached_property
    def _entered_levels(self) -> tuple[float, ...]:
        """The levels that most entries give."""
        if not self._entries:
            return (0.5,)
        given = pd.concat([entry[["model", "quantile"]].drop_duplicates() for entry in self._entries])
        counts = given["quantile"].round(6).value_counts()
        return tuple(sorted({0.5, *counts.index[counts > given["model"].nunique() / 2]}))

    @property
    def metric(self) -> Metric:
        return self.rules.metric or ("wis" if len(self._entered_levels) > 1 else "mae")

    @property
    def scored_levels(self) -> tuple[float, ...]:
        return self._entered_levels if self.metric in QUANTILE_METRICS else (0.5,)

    def rounds(self) -> list[Round]:
        levels = tuple(sorted({*self.settings.quantiles, *self.scored_levels}))
        rounds = []
        for origin, cells in self._truth.groupby("origin"):
            horizon = self.horizon_to(cells["date"].max(), origin)
            targets, regions, dates = (tuple(sorted(cells[key].unique())) for key in ("target", "region", "date"))
            rounds.append(Round(origin, horizon, targets, levels, regions, dates))
        return rounds

    def truth(self, rounds: list[Round]) -> pd.DataFrame:
        truth = self._truth[self._truth["origin"].isin([asked.origin for asked in rounds])]
        return with_horizon(truth.dropna(subset="truth"), self.dataset.step)

    def entries(self, rounds: list[Round]) -> list[pd.DataFrame]:
        return [entry[entry["origin"].isin([asked.origin for asked in rounds])] for entry in self._entries]

    def entry_in(self, table: Table) -> pd.DataFrame:
        return read_forecast_table(table)

    def submission(self, forecasts: pd.DataFrame, asked: Round) -> pd.DataFrame:
        return self.dataset.split_groups(forecasts)

    def check(self, path: Path) -> list[Fault]:
        return list(self._faults(self.read_entry(path)))

    def _faults(self, entry: pd.DataFrame) -> Iterator[Fault]:
        key, cells = ["model", *CELL], pd.MultiIndex.from_frame(entry[CELL])
        asked = self._truth[self._truth["origin"].isin(entry["origin"])]
        if asked.empty:
            yield Fault("round", "no origin in the file is a round of this contest")
        if len(absent := asked[~pd.MultiIndex.from_frame(asked[CELL]).isin(cells)]):
            yield Fault("rows", f"{counted(len(absent), 'cell')} not forecast: {named_tasks(absent[CELL])}")
        yield from fault_in(entry[~(entry["value"] >= 0)], "value", "values must be present and not negative")
        yield from fault_in(entry[~entry["quantile"].between(0, 1, "neither")], "level", "levels lie between 0 and 1")
        yield from fault_in(entry[entry.duplicated([*key, "quantile"])], "repeat", "the same cell and level again")
        needed = entry["quantile"].round(6).isin(self.scored_levels).groupby([entry[k] for k in key], observed=True)
        lacking = entry[needed.transform("sum") < len(self.scored_levels)]
        yield from fault_in(lacking, "level", f"each cell needs the levels {self.scored_levels}")
        yield from crossing_faults(entry[key], entry["quantile"], entry["value"])
