"""A contest held as plain tables: `observations`, `entries` and `truth`."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from pipeline.contests.base import (
    Contest,
    entry_files,
    find_table,
    in_our_spelling,
    read_cell_values,
)
from pipeline.contests.faults import Fault, crossing_faults, fault_in, named_tasks
from pipeline.contests.scoring import Scoring
from pipeline.data.dataset import Dataset, load_dataset
from pipeline.data.panel import SATURDAY
from pipeline.data.reading.table import Table
from pipeline.evaluation.scores import CELL, QUANTILE_METRICS, with_horizon
from pipeline.forecasting.question import Question
from pipeline.messages import UserError, counted, some


class TableContest(Contest):
    kind = "table"
    takes_rounds_together = True

    @cached_property
    def scoring(self) -> "TableScoring":
        return TableScoring(self)

    def _file(self, stem: str) -> Path:
        if (path := find_table(self.folder, stem)) is None:
            raise UserError(f"{self.folder} has no {stem}.csv or {stem}.parquet.")
        return path

    @cached_property
    def dataset(self) -> Dataset:
        return load_dataset(self._file("observations"), self.settings, find_table(self.folder, "regions"), quiet=True)

    def _asked_cells(self) -> pd.DataFrame:
        """Where the truth has no origins, or has yet to come, the entries say what was asked."""
        if self.entries and not find_table(self.folder, "truth"):
            return self._entered_cells().assign(value=np.nan)
        table = Table.read(self._file("truth"), self.settings)
        if table.find("origin") or not self.entries:
            return read_cell_values(table, CELL)
        outcomes = in_our_spelling(read_cell_values(table, CELL[1:]), self.dataset).reset_index(names="row")
        return outcomes.merge(self._entered_cells()).set_index("row")

    def _entered_cells(self) -> pd.DataFrame:
        cells = pd.concat([entry[CELL].drop_duplicates() for entry in self.entries], ignore_index=True)
        return cells[cells["date"] >= cells["origin"]].drop_duplicates()

    @cached_property
    def cells(self) -> pd.DataFrame:
        """Those that are asked for, with their `truth` if it is known."""
        cells = in_our_spelling(self._asked_cells(), self.dataset)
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
    def entries(self) -> list[pd.DataFrame]:
        paths = filter(None, [find_table(self.folder, "entries"), *entry_files(self.folder)])
        return [self.read_entry(path) for path in paths]

    def rounds(self) -> list[Question]:
        levels = tuple(sorted({*self.settings.quantiles, *self.scoring.levels}))
        rounds = []
        for origin, cells in self.cells.groupby("origin"):
            horizon = self._horizon_to(cells["date"].max(), origin)
            targets, regions, dates = (tuple(sorted(cells[key].unique())) for key in ("target", "region", "date"))
            rounds.append(Question(origin, horizon, targets, levels, regions, dates).scored_by(self.scoring.metric()))
        return rounds

    def submission(self, entry: pd.DataFrame, asked: Question) -> pd.DataFrame:
        return self.dataset.split_groups(entry)

    def check(self, path: Path) -> list[Fault]:
        return list(self._faults(self.read_entry(path)))

    def _faults(self, entry: pd.DataFrame) -> Iterator[Fault]:
        key, cells = ["model", *CELL], pd.MultiIndex.from_frame(entry[CELL])
        asked = self.cells[self.cells["origin"].isin(entry["origin"])]
        if asked.empty:
            yield Fault("round", "no origin in the file is a round of this contest")
        if len(absent := asked[~pd.MultiIndex.from_frame(asked[CELL]).isin(cells)]):
            yield Fault("rows", f"{counted(len(absent), 'cell')} not forecast: {named_tasks(absent[CELL])}")
        yield from fault_in(entry[~(entry["value"] >= 0)], "value", "values must be present and not negative")
        yield from fault_in(entry[~entry["quantile"].between(0, 1, "neither")], "level", "levels lie between 0 and 1")
        yield from fault_in(entry[entry.duplicated([*key, "quantile"])], "repeat", "the same cell and level again")
        needed = entry["quantile"].round(6).isin(self.scoring.levels).groupby([entry[k] for k in key], observed=True)
        lacking = entry[needed.transform("sum") < len(self.scoring.levels)]
        yield from fault_in(lacking, "level", f"each cell needs the levels {self.scoring.levels}")
        yield from crossing_faults(entry[key], entry["quantile"], entry["value"])


class TableScoring(Scoring[TableContest]):
    @cached_property
    def _entered_levels(self) -> tuple[float, ...]:
        """The levels that most entries give."""
        if not self.contest.entries:
            return (0.5,)
        given = pd.concat([entry[["model", "quantile"]].drop_duplicates() for entry in self.contest.entries])
        counts = given["quantile"].round(6).value_counts()
        return tuple(sorted({0.5, *counts.index[counts > given["model"].nunique() / 2]}))

    def metric(self, target: str | None = None) -> str:
        return self.contest.settings.metric or ("wis" if len(self._entered_levels) > 1 else "mae")

    @property
    def levels(self) -> tuple[float, ...]:
        return self._entered_levels if self.metric() in QUANTILE_METRICS else (0.5,)

    def truth(self, rounds: list[Question]) -> pd.DataFrame:
        truth = self.contest.cells[self.contest.cells["origin"].isin([asked.origin for asked in rounds])]
        return self.scored(with_horizon(truth.dropna(subset="truth"), self.contest.dataset.step))

    def rivals(self, rounds: list[Question]) -> list[pd.DataFrame]:
        return [entry[entry["origin"].isin([asked.origin for asked in rounds])] for entry in self.contest.entries]
