"""Judges a template contest's entries, and gives no place to one that knew what the teams had to forecast."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from pipeline.contests.base import entry_files, find_table, in_our_spelling
from pipeline.contests.scoring import Scoring
from pipeline.data.cadence import DAY
from pipeline.data.panel import Panel
from pipeline.data.reading.observations import read_observations
from pipeline.data.reading.table import Table
from pipeline.evaluation.scores import with_horizon
from pipeline.forecasting.question import Question
from pipeline.forecasting.tables import observed
from pipeline.messages import UserError

if TYPE_CHECKING:
    from pipeline.contests.template.contest import TemplateContest  # noqa: F401  (named in a base class)

KEY = ["region", "target", "date"]
COPIED_SHARE, MORE_THAN_LUCK = 0.8, 10
"""An entry has seen a day if it is exactly right in that share of the cells that changed, and in that many in all."""


class TemplateScoring(Scoring["TemplateContest"]):
    def metric(self, target: str | None = None) -> str:
        point_metric = "mae" if self.contest.is_strict else "rmsle"
        return self.contest.settings.metric or (point_metric if self.levels == (0.5,) else "pinball")

    @property
    def levels(self) -> tuple[float, ...]:
        return tuple(sorted(self.contest.form.cells["quantile"].unique().tolist()))

    # What came true

    @cached_property
    def _downloaded(self) -> pd.DataFrame:
        return observed(Panel.as_of(self.contest.download), self.contest.form.cells["target"].unique())

    @cached_property
    def _stated_truth(self) -> pd.DataFrame | None:
        """`truth.csv`, laid out like the training file or like the template."""
        contest = self.contest
        if (path := find_table(contest.folder, "truth")) is None:
            return None
        table = Table.read(path, contest.settings)
        if self.levels == (0.5,) and all(map(table.find, contest.form.rows.columns)) and not contest.form.date_key:
            return contest.form.cells[KEY].assign(value=contest.form.values_in(table)).dropna()
        rows = read_observations([table], contest.reading, quiet=True)[0].rows
        return in_our_spelling(rows.astype({"region": str, "target": str}), contest.download)[[*KEY, "value"]]

    @cached_property
    def _outcomes(self) -> pd.DataFrame:
        """Of the template's cells. Without `truth.csv`, the training rows after the round are the truth."""
        known = self._downloaded if self._stated_truth is None else self._stated_truth
        return known.merge(self.contest.form.cells[KEY].drop_duplicates())

    @property
    def has_truth(self) -> bool:
        return self._stated_truth is not None or self.contest.dataset is not self.contest.download

    def truth(self, rounds: list[Question]) -> pd.DataFrame:
        if not self.has_truth:
            raise UserError(
                f"{self.contest.folder} has no truth.csv to score against. Use `backtest` for an estimate or, if "
                "the training file runs on into the scored days, give the contest's origin with --round."
            )
        truth = self.contest.wanted(self.contest.with_origins(self._outcomes))
        truth = truth[(truth["date"] >= truth["origin"]) & (truth["date"] >= self._first_scored_day)]
        return self.scored(with_horizon(truth.rename(columns={"value": "truth"}), self.contest.dataset.step))

    def scored(self, cells: pd.DataFrame) -> pd.DataFrame:
        truth = super().scored(cells)
        weights = self.contest.form.cells.groupby(["region", "target"], observed=True)["weight"].mean()
        return truth.assign(weight=weights.reindex(pd.MultiIndex.from_frame(truth[["region", "target"]])).to_numpy())

    # The teams

    @cached_property
    def _entries(self) -> list[pd.DataFrame]:
        return [self.contest.read_entry(path) for path in entry_files(self.contest.folder)]

    def rivals(self, rounds: list[Question]) -> list[pd.DataFrame]:
        return self._entries

    def published_scores(self) -> list[float]:
        """They are over all targets, and so are no yardstick for some."""
        path = find_table(self.contest.folder, "private_leaderboard")
        if path is None or len(self.contest.wanted(self.contest.form.cells)) < len(self.contest.form.cells):
            return []
        table = Table.read(path, self.contest.settings)
        return sorted(table.numbers(table.require("score")).tolist())

    @cached_property
    def _first_scored_day(self) -> pd.Timestamp:
        """As `contest.toml` states it, or else as the truth, the teams' entries or `--round` show it."""
        contest, first_asked = self.contest, self.contest.form.cells["date"].min()
        if self.rules.round:
            return pd.Timestamp(self.rules.round)
        first = first_asked if self._stated_truth is None else self._outcomes["date"].min()
        if self._entries:
            seen = sorted(self._first_unseen(entry, first_asked) for entry in self._entries)
            return max(first, seen[(len(seen) - 1) // 2])
        if first == first_asked and (contest.settings.round or not self.published_scores()):
            return contest.origins.min()
        return first

    def _first_unseen(self, entry: pd.DataFrame, since: pd.Timestamp, least: int = 1) -> pd.Timestamp:
        cells = entry.loc[(entry["quantile"] == 0.5) & (entry["date"] >= since), [*KEY, "value"]]
        cells = cells.astype({"region": str, "target": str}).merge(self._changes, on=KEY)
        right = pd.Series(np.isclose(cells["value_x"], cells["value_y"], rtol=1e-7)).groupby(cells["date"])
        copied = right.sum()[(right.mean() > COPIED_SHARE).cummin()]
        return copied.index[-1] + DAY if copied.sum() >= least else since

    @cached_property
    def _changes(self) -> pd.DataFrame:
        """The cells that no one could get right by repeating the one before."""
        known = pd.concat([self._downloaded, self._stated_truth]).drop_duplicates(KEY, keep="last").sort_values("date")
        return known[known["value"].groupby([known["region"], known["target"]]).diff().fillna(0).ne(0).to_numpy()]

    def why_unplaced(self, entry: pd.DataFrame) -> str:
        first, last = self._first_scored_day, self.contest.form.cells["date"].max()
        if not self._entries and not self.published_scores():
            return ""
        outcomes = self.contest.with_origins(self._outcomes[self._outcomes["date"] >= first])
        if (outcomes["date"] < outcomes["origin"]).any():
            return f"no place: the training file has scored days, from {first.date()} on. Go back with --round"
        if self._first_unseen(entry, first, MORE_THAN_LUCK) > first:
            return f"no place: it has the true values of scored days, from {first.date()} on"
        if self._stated_truth is None and self.published_scores() and outcomes["date"].max() < last:
            return f"no place: the teams were scored to {last.date()}, and the training file ends before that"
        return ""
