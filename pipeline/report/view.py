"""A run folder as the charts and the page read it: whose forecasts are ours, and whom they are set against."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from features.windows import Array
from pipeline.contests.leaderboard import name_in_run
from pipeline.data.cadence import CADENCE
from pipeline.data.dataset import target_named
from pipeline.data.hierarchy import TOTAL, are_counts
from pipeline.data.reading.regions import by_series, comparable
from pipeline.evaluation.ranking import ranked_on
from pipeline.evaluation.scores import CELL
from pipeline.messages import UserError, some, suggestion
from pipeline.storage.runs import Run, open_run

RunOrFolder: TypeAlias = Run | str | Path
SHOWN_INTERVALS = (0.95, 0.5)


@dataclass(frozen=True)
class Scoreboard:
    """One leaderboard and its scored cells. A hub has one for each target."""

    target: str | None
    standings: pd.DataFrame
    scores: pd.DataFrame
    metric: str
    baseline: str

    @property
    def loss(self) -> str:
        return ranked_on(self.metric)

    @property
    def relative(self) -> str:
        """The column of the standings that gives the places."""
        return "relative_log" if self.metric == "wis" else "relative"

    @property
    def ours(self) -> list[str]:
        """Best first, but the baseline is the subject only of a run that has no other."""
        names = self.standings.loc[self.standings["ours"], "model"]
        return sorted(names, key=lambda name: name in (self.baseline, "baseline"))

    @property
    def teams(self) -> pd.DataFrame:
        """The real entries that have a place."""
        return self.standings[~self.standings["ours"] & self.standings["place"].notna()]

    @property
    def has_rivals(self) -> bool:
        return bool((self.teams["model"] != self.baseline).any())

    @cached_property
    def rival(self) -> str | None:
        """The best real entry whose forecasts, and not just its score, were published."""
        scored = set(self.scores["model"].unique()) - {self.baseline}
        return next((name for name in self.teams["model"] if name in scored), None)

    @property
    def compared(self) -> list[str]:
        return list(dict.fromkeys([*self.ours, *filter(None, [self.rival]), self.baseline]))

    @cached_property
    def shared(self) -> pd.DataFrame:
        """The compared models' scores where all of them have one, so that skipping hard rounds flatters nobody."""
        scores = self.scores[self.scores["model"].isin(self.compared)].dropna(subset=self.loss)
        forecasters = scores.groupby(CELL, observed=True)["model"].transform("size")
        return scores[forecasters == forecasters.max()]


@dataclass(frozen=True)
class RunView:
    """Where the data has groups, each group of a region is a series of its own, with its id in `region`."""

    run: Run

    @classmethod
    def of(cls, source: "RunOrFolder | RunView") -> "RunView":
        if isinstance(source, RunView):
            return source
        return cls(source if isinstance(source, Run) else open_run(source))

    @cached_property
    def tables(self) -> dict[str, pd.DataFrame]:
        return {name: by_series(table) for name, table in self.run.tables.items()}

    @cached_property
    def series(self) -> pd.DataFrame:
        """By id: the `region`, its `name` and its `aliases`, and the `group`, which may be blank."""
        keys = self.run.tables["forecasts"].filter(["region", "group"]).drop_duplicates().astype(str)
        regions = self.run.tables["regions"].drop_duplicates("region").filter(["region", "name", "aliases"])
        names = regions["name"].astype(str)
        regions["name"] = names.mask(names.duplicated(keep=False), names + " (" + regions["region"] + ")")
        series = keys.merge(regions, how="left").set_axis(pd.Index(by_series(keys)["region"].array))
        series = series.reindex(columns=["region", "name", "aliases", "group"]).astype(str)
        series = series.fillna({"name": series["region"], "aliases": "", "group": ""})
        series.loc[series["region"] == "US", "aliases"] = "United States"  # hubs give it no other name
        return series

    @property
    def region_count(self) -> int:
        return len(set(self.series["region"]) - {TOTAL}) or 1

    def quantity(self, target: str) -> str:
        """What a value of the target is, such as `cases, weekly`."""
        record = self.run.record
        return f"{target}, {'running total' if record['cumulative'][target] else CADENCE[record['step']]}"

    def is_count(self, target: str) -> bool:
        seen = self.tables["observations"]
        return are_counts(seen.loc[seen["target"] == target, "value"].to_numpy())

    @property
    def baseline(self) -> str:
        return self.run.record["baseline"]

    @cached_property
    def targets(self) -> list[str]:
        """Those that were scored come first."""
        scored = self._scored("target")
        return sorted(self.run.record["cumulative"], key=lambda target: target not in scored)

    def _scored(self, column: str) -> set[str]:
        return set(self.tables["scores"][column].unique()) if self.boards else set()

    def target_named(self, name: str | None) -> str:
        return self.targets[0] if name is None else target_named(name, self.targets)

    @cached_property
    def names(self) -> pd.Series:
        """By series id. Regions that share a name are told apart by their ids."""
        name, group = self.series["name"], self.series["group"]
        return name.where(group.isin(["", TOTAL]), name + ", " + group)

    def regions_of(self, target: str) -> pd.Index:
        """Those that have a forecast of the target, the scored ones first, and then by size."""
        forecasts, seen = self.tables["forecasts"], self.tables["observations"]
        sizes = seen[seen["target"] == target].groupby("region")["value"].max()
        regions = forecasts.loc[forecasts["target"] == target, "region"].unique()
        by_size = sizes.reindex(regions).sort_values(ascending=False, kind="stable").index
        return by_size[(~by_size.isin(self._scored("region"))).argsort(kind="stable")]

    def series_named(self, regions: Sequence[str] = (), group: str | None = None) -> pd.Index:
        """The series of these regions, or of all, in this group, or in all."""
        series = pd.concat([self._region_named(str(name)) for name in regions]) if regions else self.series
        if group is not None:
            if not (groups := [name for name in series["group"].unique() if name]):
                raise UserError("The run has no groups. Leave out --group.")
            series = series[comparable(series["group"]) == comparable([group])[0]]
            if series.empty:
                raise UserError(f"The run has no group '{group}'. {suggestion(group, groups)}")
        return series.index.unique()

    def _region_named(self, name: str) -> pd.DataFrame:
        """By its id, its name, the last part of its id, or another name for it, whichever first matches."""
        series, plain = self.series, comparable([name])[0]
        keys = (series["region"], series["name"], self.names, series["region"].str.replace(".*/", "", regex=True))
        in_aliases = (" " + comparable(series["aliases"]) + " ").str.contains(f" {plain} ", regex=False)
        exact = (series.index == name, series["region"] == name)
        for matches in (*exact, *(comparable(key) == plain for key in keys), in_aliases):
            found = series[matches]
            if found["region"].nunique() > 1:
                raise UserError(f"'{name}' could be {some(found['region'].unique())}. Give one of these ids.")
            if len(found):
                return found
        raise UserError(f"The run has no region '{name}'. {suggestion(name, [*series['region'], *series['name']])}")

    @cached_property
    def boards(self) -> list[Scoreboard]:
        """Empty for a run that was not scored. A hub's derived targets, such as the peak, have no charts to show."""
        if "standings" not in self.tables:
            return []
        standings, scores, record = self.tables["standings"], self.tables["scores"], self.run.record
        if "ours" not in standings:
            standings = standings.assign(ours=standings["model"].isin(record["models"]))
        if "target" not in standings:
            return [Scoreboard(None, standings, scores, record["metric"], self.baseline)]
        return [
            Scoreboard(str(target), rows, scores[scores["target"] == target], record["metric"], self.baseline)
            for target, rows in standings.groupby("target")
            if rows["ours"].any() and target in record["cumulative"]
        ]

    def board(self, target: str | None) -> Scoreboard | None:
        target = self.target_named(target)
        return next((board for board in self.boards if board.target in (None, target)), None)

    def models(self, target: str) -> list[str]:
        """Ours, by their names in the standings, with the page's subject first."""
        board = self.board(target)
        return board.ours if board else sorted(self.run.record["models"], key=lambda name: name == self.baseline)

    def forecasts(self, model: str, table: str = "forecasts") -> pd.DataFrame:
        """One of our models' rows in a table, which the run may lack."""
        rows = self.tables.get(table, self.tables["forecasts"][:0])
        return rows[rows["model"] == name_in_run(model)]

    def rivals(self, model: str) -> pd.DataFrame:
        rows = self.tables.get("rivals", self.tables["forecasts"][:0])
        return rows[rows["model"] == model]


def central_widths(levels: Array) -> list[float]:
    """The central intervals whose two ends are both among the levels.

    >>> central_widths(np.array([0.05, 0.25, 0.5, 0.95]))
    [0.9]
    """
    return sorted(round(1 - 2 * float(low), 6) for low in levels if low < 0.5 and np.isclose(levels, 1 - low).any())


def shown_widths(levels: Array) -> list[float]:
    """The 95% and 50% intervals, or the nearest that were forecast. The wider comes first."""
    widths = central_widths(levels)
    nearest = {min(widths, key=lambda width: abs(width - wanted)) for wanted in SHOWN_INTERVALS if widths}
    return sorted(nearest, reverse=True)
