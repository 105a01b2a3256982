"""A contest that hands out `train.csv` and a file to fill in, as Kaggle and Sberbank do."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from pipeline.contests.base import Contest
from pipeline.contests.faults import (
    Fault,
    column_faults,
    crossing_faults,
    fault_in,
    named_tasks,
    read_as_judged,
    strict_numbers,
)
from pipeline.contests.folder import TEMPLATE_NAMES, entry_files, entry_name, find_table
from pipeline.contests.form import Form, read_form
from pipeline.data.dataset import Dataset, load_dataset
from pipeline.data.observations import read_observations
from pipeline.data.panel import Panel
from pipeline.data.table import Table
from pipeline.evaluation.scores import with_horizon
from pipeline.forecasting.outlook import COLUMNS
from pipeline.forecasting.step import Round
from pipeline.messages import UserError, counted, some
from pipeline.settings import Metric


class TemplateContest(Contest):
    kind = "template"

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
