"""A contest held as plain tables: `observations`, `entries` and `truth`."""

from dataclasses import replace
from difflib import get_close_matches
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from pipeline.contests.base import Contest, find_table, in_our_spelling, read_forecast_table
from pipeline.contests.faults import Fault, crossing_faults, fault_in, named_tasks
from pipeline.data.dataset import Dataset, load_dataset
from pipeline.data.panel import SATURDAY
from pipeline.data.reading.table import Source, Table
from pipeline.evaluation.quantiles import CELL, LEVEL_DECIMALS, positions
from pipeline.evaluation.scores import QUANTILE_METRICS
from pipeline.forecasting.question import Question
from pipeline.messages import UserError, counted, suggestion

MISSPELT = 0.8
"""The likeness that one wrong letter leaves in a name of five."""


class TableContest(Contest):
    takes_rounds_together = True

    @cached_property
    def dataset(self) -> Dataset:
        observations, regions = (find_table(self.folder, stem) for stem in ("observations", "regions"))
        return load_dataset(observations, self.settings, regions, quiet=True)

    @cached_property
    def cells(self) -> pd.DataFrame:
        """Those that are asked for, with their `value` if it is known."""
        path = find_table(self.folder, "truth")
        if (cells := self._asked_cells(path)).empty:
            raise UserError(f"{self.name}: no entry forecasts a cell that the truth holds.")
        cells = self._of_named_targets(cells[[*CELL, "value"]].astype({"region": str, "target": str}).drop_duplicates())
        if len(early := cells[cells["date"] < cells["origin"]]):
            raise UserError(f"{path}, row {early.index[0]}: the date is before the origin.")
        if self.settings.weekly and (cells["date"].dt.day_of_week != SATURDAY).any():
            raise UserError(f"{self.name} asks for days other than Saturdays. Drop --weekly.")
        if len(twice := cells[cells.duplicated(CELL)]):
            raise UserError(f"{path}, row {twice.index[0]}: a second value for the same cell.")
        return cells

    def _asked_cells(self, path: Path | None) -> pd.DataFrame:
        """Where the truth has no origins, or has yet to come, the entries say what was asked."""
        if path:
            truth = read_forecast_table(Table.read(path, self.settings), CELL[1:] if self.entries else CELL)
            if "origin" in (truth := in_our_spelling(truth, self.dataset)):
                return truth
        elif not self.entries:
            raise UserError(f"{self.folder} has no truth.csv or truth.parquet.")
        entered = pd.concat(entry[CELL] for entry in self.entries).drop_duplicates().query("date >= origin")
        return truth.reset_index(names="row").merge(entered).set_index("row") if path else entered.assign(value=np.nan)

    def rounds(self) -> list[Question]:
        levels, rounds = {*self.settings.quantiles, *self.levels}, []
        for origin, cells in self.cells.groupby("origin"):
            asked = self._question(origin, cells, levels).scored_by(self.metric())
            rounds.append(replace(asked, dates=tuple(sorted(cells["date"].unique()))))
        return rounds

    def submission(self, entry: pd.DataFrame, asked: Question) -> pd.DataFrame:
        return self.dataset.split_groups(entry)

    def read_entry(self, source: Source) -> pd.DataFrame:
        """Teams may forecast more than the data holds, but a name that is nearly one of its targets' is a slip."""
        entry, known = super().read_entry(source).round({"quantile": LEVEL_DECIMALS}), self.dataset.targets()
        for row, target in entry["target"].dropna().drop_duplicates().items():
            if target not in known and get_close_matches(target.lower(), map(str.lower, known), cutoff=MISSPELT):
                place = f"{'the data frame' if isinstance(source, pd.DataFrame) else source}, row {row}"
                raise UserError(f"{place}: the data has no target '{target}'. {suggestion(target, known)}")
        return entry

    def check(self, path: Path) -> list[Fault]:
        entry, key = self.read_entry(path), ["model", *CELL]
        asked = self.cells[self.cells["origin"].isin(entry["origin"])]
        faults = [] if len(asked) else [Fault("round", "no origin in the file is a round of this contest")]
        if len(absent := asked[positions(asked, entry[CELL].drop_duplicates()) < 0]):
            faults.append(Fault("rows", f"{counted(len(absent), 'cell')} not forecast: {named_tasks(absent[CELL])}"))
        given = entry["quantile"].isin(self.levels).groupby([entry[k] for k in key]).transform("sum")
        return [
            *faults,
            *fault_in(entry[~(entry["value"] >= 0)], "value", "values must be present and not negative"),
            *fault_in(entry[~entry["quantile"].between(0, 1, "neither")], "level", "levels lie between 0 and 1"),
            *fault_in(entry[entry.duplicated([*key, "quantile"])], "repeat", "the same cell and level again"),
            *fault_in(entry[given < len(self.levels)], "level", f"each cell needs the levels {self.levels}"),
            *crossing_faults(entry[key], entry["quantile"], entry["value"]),
        ]

    def metric(self, target: str | None = None) -> str:
        return self.settings.metric or ("wis" if len(self.levels) > 1 else "mae")

    @cached_property
    def levels(self) -> tuple[float, ...]:
        """Those that most entries give."""
        if not self.entries or self.settings.metric not in (None, *QUANTILE_METRICS):
            return (0.5,)
        given = pd.concat([entry[["model", "quantile"]].drop_duplicates() for entry in self.entries])
        counts = given["quantile"].value_counts()
        return tuple(sorted({0.5, *counts.index[counts > given["model"].nunique() / 2]}))

    def outcomes(self, rounds: list[Question]) -> pd.DataFrame:
        return self.cells[self.cells["origin"].isin([asked.origin for asked in rounds])]

    def rivals(self, rounds: list[Question]) -> list[pd.DataFrame]:
        return [entry[entry["origin"].isin([asked.origin for asked in rounds])] for entry in self.entries]
