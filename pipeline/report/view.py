"""A run folder as the charts and the page read it: whose forecasts are ours, and whom they are set against."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from features.windows import Array
from pipeline.contests.leaderboard import name_in_run
from pipeline.data.cadence import CADENCE
from pipeline.data.dataset import target_named
from pipeline.data.hierarchy import TOTAL
from pipeline.data.names import SeriesNames
from pipeline.data.reading.columns import ONLY_REGION
from pipeline.data.reading.regions import by_series
from pipeline.evaluation.scores import CELL, ranked_on
from pipeline.report.wording import spaced
from pipeline.settings.outlook import SEASONAL
from pipeline.storage.runs import Run, open_run

RunOrFolder: TypeAlias = Run | str | Path
SHOWN_INTERVALS = (0.95, 0.5)
METRIC_NAMES = {
    "male": "mean absolute log error",
    "rmsle": "RMSLE",
    "mae": "mean absolute error",
    "rmse": "RMSE",
    **{name: name.upper() for name in ("smape", "wape", "mase", "rmsse")},
    "pinball": "pinball loss",
    "wis": "WIS",
    "wis_log": "WIS on the log scale",
    "rps": "ranked probability score",
}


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
    def is_on_logs(self) -> bool:
        """WIS ranks on the log scale. A hub's proportions do not, and their two relative scores are then the same."""
        if self.metric != "wis":
            return False
        others = self.standings[self.standings["relative"] != 1].dropna(subset="relative")
        return others.empty or not others["relative"].equals(others["relative_log"])

    @property
    def loss_name(self) -> str:
        """A user's function goes by its own name."""
        return METRIC_NAMES.get(self.loss if self.is_on_logs else self.metric, f"the metric “{self.metric}”")

    @property
    def baseline_name(self) -> str:
        """Where a hub has no baseline for a target, scores are relative to its ensemble."""
        return "the baseline" if "baseline" in self.baseline.lower() else self.baseline

    @property
    def metric_heading(self) -> str:
        if self.metric not in METRIC_NAMES:
            return self.metric
        return "WIS, natural scale" if self.is_on_logs else {"pinball": "Pinball"}.get(self.metric, self.metric.upper())

    @cached_property
    def by_cell(self) -> "Scoreboard":
        """For errors by horizon or region. A user's function that gives one loss a round cannot be split so."""
        if self.metric in METRIC_NAMES:
            return self
        losses_a_round = self.scores.groupby(["model", "origin"], observed=True)[self.loss].nunique()
        return self if losses_a_round.max() > 1 else replace(self, metric="mae")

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
    def rivals(self) -> pd.DataFrame:
        return self.teams[self.teams["model"] != self.baseline]

    @cached_property
    def rival(self) -> str | None:
        """The best real entry whose forecasts, and not just its score, were published."""
        scored = set(self.scores["model"].unique())
        return next((name for name in self.rivals["model"] if name in scored), None)

    @property
    def compared(self) -> list[str]:
        return list(dict.fromkeys([*self.ours, *filter(None, [self.rival]), self.baseline]))

    @cached_property
    def shared(self) -> pd.DataFrame:
        """The compared models' scores where all of them have one, so that none gains by skipping hard rounds."""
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
    def _series_names(self) -> SeriesNames:
        keys = self.run.tables["forecasts"].filter(["region", "group"]).drop_duplicates().astype(str)
        regions = self.run.tables["regions"].drop_duplicates("region").filter(["region", "name", "aliases"])
        series = keys.merge(regions, how="left").set_axis(pd.Index(by_series(keys)["region"].array))
        series.loc[series["region"] == "US", "aliases"] = "United States"  # hubs give it no other name
        return SeriesNames.from_keys(series)

    @cached_property
    def series(self) -> pd.DataFrame:
        """By id: the `region`, its `name` and its `aliases`, and the `group`, which may be blank."""
        series = self._series_names.table
        is_shared = series.groupby("name")["region"].transform("nunique") > 1
        return series.assign(name=series["name"].mask(is_shared, series["name"] + " (" + series["region"] + ")"))

    @cached_property
    def sums(self) -> pd.Index:
        """The series that are sums of others. Older runs do not say, but name those that they added."""
        regions, series = self.tables["regions"], self.series
        if "is_sum" in regions:
            return series.index.intersection(regions.loc[regions["is_sum"], "region"])
        return series.index[(series["region"] == TOTAL) | (series["group"] == TOTAL)]

    @property
    def all_groups(self) -> str | None:
        """The group that stands for all the others together, such as `Total` or `00+`, if the run shows one."""
        of_parts = {"", *self.series["group"].drop(self.sums)}
        summed = set(self.series["group"]) - of_parts
        return summed.pop() if len(summed) == 1 else TOTAL if TOTAL in summed else None

    @property
    def region_count(self) -> int:
        return self.series["region"].drop(self.sums).nunique()

    def spec(self, target: str) -> dict[str, Any]:
        """What the record keeps of the target's spec. Older runs have none."""
        return self.run.record.get("specs", {}).get(target, {})

    def quantity(self, target: str) -> str:
        """What a value of the target is, such as `cases, weekly` or `positivity, weekly percentages`."""
        spec, cadence = self.spec(target), CADENCE[self.step]
        if self.run.record["cumulative"][target]:
            return f"{spaced(target)}, running total"
        return f"{spaced(target)}, {cadence}" + ("" if spec.get("kind", "new") == "new" else f" {spec['description']}")

    def is_count(self, target: str) -> bool:
        if spec := self.spec(target):
            return spec["is_count"]
        seen = self.tables["observations"]
        positive = seen.loc[(seen["target"] == target) & (seen["value"] > 0), "value"]
        return bool(2 * (positive == positive.round()).sum() >= len(positive))

    @property
    def is_seasonal(self) -> bool:
        """Whether the threshold is what is usual for the time of year, and so differs by date."""
        return self.run.record["settings"].get("exceeds") == SEASONAL

    @property
    def limit_words(self) -> str:
        return "what is usual for the season" if self.is_seasonal else "the threshold"

    @property
    def step(self) -> int:
        return self.run.record["step"]

    @cached_property
    def last_date(self) -> pd.Timestamp:
        return self.tables["forecasts"]["date"].max()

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
        return name.where(group.isin(["", TOTAL]), (name + ", ").mask(name == ONLY_REGION, "") + group)

    def regions_of(self, target: str) -> pd.Index:
        """Those that have a forecast of the target: the scored ones first, then by their latest reported value."""
        forecasts, seen = self.tables["forecasts"], self.tables["observations"]
        seen = seen[(seen["target"] == target) & (seen["date"] < forecasts["origin"].max())]
        if (known := self.tables.get("known")) is not None:
            seen = pd.concat([seen, known[(known["target"] == target) & (known["origin"] == known["origin"].max())]])
        sizes = seen.sort_values("date", kind="stable").groupby("region")["value"].last()
        regions = forecasts.loc[forecasts["target"] == target, "region"].unique()
        by_size = sizes.reindex(regions).sort_values(ascending=False, kind="stable").index
        return by_size[(~by_size.isin(self._scored("region"))).argsort(kind="stable")]

    def series_named(self, regions: Sequence[str] = (), group: str | None = None) -> pd.Index:
        """The series of these regions, or of all, in this group, or in all."""
        found = [self._series_names.find(str(region), group or "") for region in regions or [""]]
        return found[0].append(found[1:]).unique()

    @cached_property
    def boards(self) -> list[Scoreboard]:
        """Empty for a run that was not scored."""
        if "standings" not in self.tables:
            return []
        standings, scores, record = self.tables["standings"], self.tables["scores"], self.run.record
        if "ours" not in standings:
            standings = standings.assign(ours=standings["model"].isin(record["models"]))
        if record["settings"].get("totals") and (is_part := ~scores["region"].isin(self.sums)).any():
            scores = scores[is_part]  # a backtest's standings score the sums apart
        if "target" not in standings:
            return [Scoreboard(None, standings, scores, record["metric"], self.baseline)]
        boards = []
        for target, rows in standings.groupby("target", sort=False):
            metric = "rps" if "rps" in rows and rows["rps"].notna().any() else record["metric"]
            if rows["ours"].any():
                own = scores[scores["target"] == target]
                boards.append(Scoreboard(str(target), rows, own, metric, self._baseline_of(rows)))
        # The charts of a proportion then show the loss that it was ranked on.
        return [
            one if one.is_on_logs else replace(one, scores=one.scores.assign(wis_log=one.scores["wis"]))
            for one in boards
        ]

    def _baseline_of(self, standings: pd.DataFrame) -> str:
        """The record names only the first board's. Each board's scores are relative to its own."""
        names = standings.loc[standings["relative"] == 1, "model"].to_list()
        return self.baseline if self.baseline in names or not names else names[0]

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
