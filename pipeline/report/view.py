"""A run as the charts, the page and the workbook read it, with its leaderboards if it was scored."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from pipeline.contests.leaderboard import name_in_run
from pipeline.data.cadence import CADENCE
from pipeline.data.dataset import target_named
from pipeline.data.hierarchy import TOTAL
from pipeline.data.names import SeriesNames
from pipeline.data.reading.columns import ONLY_REGION
from pipeline.data.reading.regions import by_series
from pipeline.data.spec import TargetSpec
from pipeline.evaluation.ranking import on_shared_cells
from pipeline.evaluation.scores import ranked_on
from pipeline.forecasting.wording import spaced
from pipeline.settings.outlook import SEASONAL
from pipeline.storage.runs import Record, Run, open_run

METRIC_NAMES = {
    "male": "mean absolute log error",
    "mae": "mean absolute error",
    "pinball": "pinball loss",
    "wis_log": "WIS on the log scale",
    "rps": "ranked probability score",
    **{name: name.upper() for name in ("rmsle", "rmse", "smape", "wape", "mase", "rmsse", "wis")},
}
LEADERS_SHOWN = 10

RunOrFolder: TypeAlias = Run | str | Path
SHOWN_INTERVALS = (0.95, 0.5)


class Scoreboard:
    """One leaderboard and its scored cells. A hub has one for each target."""

    def __init__(
        self, target: str | None, standings: pd.DataFrame, scores: pd.DataFrame, metric: str, baseline: str
    ) -> None:
        self.target, self.standings, self.scores = target, standings.reset_index(drop=True), scores
        self.metric, self.loss, self.baseline = metric, ranked_on(metric), baseline
        self.relative = "relative_log" if metric == "wis" else "relative"
        # A hub's proportions are not ranked on logs, and their two relative scores are then the same.
        others = standings[standings["relative"] != 1].dropna(subset="relative")
        self.is_on_logs = metric == "wis" and (others.empty or not others["relative"].equals(others["relative_log"]))
        if metric == "wis" and not self.is_on_logs:
            self.scores = scores.assign(wis_log=scores["wis"])
        self.loss_name = METRIC_NAMES.get(self.loss if self.is_on_logs else metric, f"the metric “{metric}”")
        # Where a hub has no baseline for a target, scores are relative to its ensemble.
        self.baseline_name = "the baseline" if "baseline" in baseline.lower() else baseline
        # Best first, but the baseline is the subject only of a run that has no other model.
        self.ours = sorted(standings["model"][standings["ours"]], key=lambda name: name in (baseline, "baseline"))
        self.rivals = standings[~standings["ours"] & standings["place"].notna() & (standings["model"] != baseline)]
        # Some contests published their entries' scores but not their forecasts.
        self.rival = next(iter(self.rivals["model"][self.rivals["model"].isin(scores["model"].unique())]), None)
        self.compared = list(dict.fromkeys(filter(None, [*self.ours, self.rival, baseline])))

    @property
    def metric_heading(self) -> str:
        if self.metric not in METRIC_NAMES:
            return self.metric
        return "WIS, natural scale" if self.is_on_logs else {"pinball": "Pinball"}.get(self.metric, self.metric.upper())

    @cached_property
    def by_cell(self) -> "Scoreboard":
        """For errors by horizon or region. A user's function that gives one loss a round cannot be split so."""
        if self.metric in METRIC_NAMES or self.scores.groupby(["model", "origin"])[self.loss].nunique().max() > 1:
            return self
        return Scoreboard(self.target, self.standings, self.scores, "mae", self.baseline)

    @cached_property
    def shared(self) -> pd.DataFrame:
        """The compared models' scores where all of them have one, so that none gains by skipping hard rounds."""
        return on_shared_cells(self.scores[self.scores["model"].isin(self.compared)], self.metric)

    def rows(self) -> pd.DataFrame:
        """The standings for the page. Rows that are `folded` lie away from the top, from ours and the baseline."""
        table, skill = self.standings, self.standings[self.relative]
        leads = (table.index < LEADERS_SHOWN) & table["place"].notna()
        beside_ours = table["ours"].rolling(3, center=True, min_periods=1).max() > 0
        folded = ~(leads | beside_ours | (table["model"] == self.baseline)) & (len(table) > LEADERS_SHOWN + 4)
        return table.assign(folded=folded, skill=skill, bar=(skill / max(1, skill[~folded].max())).clip(upper=1))


def scoreboards(record: Record, standings: pd.DataFrame, scores: pd.DataFrame) -> Iterator[Scoreboard]:
    """Those that have an entry of ours."""
    if "ours" not in standings:  # a backtest's
        standings = standings.assign(ours=standings["model"].isin(record["models"]))
    if "target" not in standings:
        yield Scoreboard(None, standings, scores, record["metric"], record["baseline"])
        return
    for target, rows in standings.groupby("target", sort=False):
        metric = "rps" if "rps" in rows and rows["rps"].notna().any() else record["metric"]
        # The record names only the first board's baseline.
        references = rows["model"][rows["relative"] == 1].to_list() or [record["baseline"]]
        baseline = record["baseline"] if record["baseline"] in references else references[0]
        if rows["ours"].any():
            yield Scoreboard(str(target), rows, scores[scores["target"] == target], metric, baseline)


class RunView:
    """Where the data has groups, each group of a region is a series of its own, with its id in `region`."""

    def __init__(self, source: RunOrFolder) -> None:
        run = source if isinstance(source, Run) else open_run(source)
        self.record, self.settings, self.step = run.record, run.record["settings"], run.record["step"]
        self.specs = {target: TargetSpec(**spec) for target, spec in run.record["targets"].items()}
        self.tables = {name: by_series(table) for name, table in run.tables.items() if len(table)}
        self.last_origin, self.last_date = (self.tables["forecasts"][key].max() for key in ("origin", "date"))
        self.is_seasonal = self.settings.get("exceeds") == SEASONAL
        self.limit_words = "what is usual for the season" if self.is_seasonal else "the threshold"

        regions = run.tables["regions"].set_axis(self.tables["regions"]["region"].array)
        self.series = SeriesNames.from_keys(regions).table
        self.series.loc[self.series["region"] == "US", "aliases"] = "United States"  # hubs give it no other name
        self.names, self.sums = _distinct_names(self.series), regions.index[regions["is_sum"]]

        scores = self.rows("scores")
        if self.settings.get("totals") and (is_part := ~scores["region"].isin(self.sums)).any():
            scores = scores[is_part]  # a backtest's standings score the sums apart
        self.boards = list(scoreboards(run.record, self.tables["standings"], scores)) if len(scores) else []
        self.targets = _scored_first(pd.Index(self.specs), scores["target"]).to_list()

    def rows(self, table: str, model: str | None = None) -> pd.DataFrame:
        """A table, or one model's part of it. One that the run lacks has no rows."""
        rows = self.tables.get(table, self.tables["forecasts"][:0])
        return rows if model is None else rows[rows["model"] == (model if table == "rivals" else name_in_run(model))]

    def quantity(self, target: str) -> str:
        """What a value of the target is, such as `cases, weekly` or `positivity, weekly percentages`."""
        spec = self.specs[target]
        kind = "running total" if spec.cumulative else CADENCE[self.step] + f" {spec}" * (spec.kind != "new")
        return f"{spaced(target)}, {kind}"

    def target_named(self, name: str | None) -> str:
        return self.targets[0] if name is None else target_named(name, self.targets)

    def regions_of(self, target: str) -> pd.Index:
        """Those that have a forecast of the target: the scored ones first, then by their latest reported value."""
        forecasts, seen, known = (self.rows(name) for name in ("forecasts", "observations", "known"))
        seen = pd.concat([seen[seen["date"] < self.last_origin], known[known["origin"] == self.last_origin]])
        sizes = seen[seen["target"] == target].sort_values("date", kind="stable").groupby("region")["value"].last()
        sizes = sizes.reindex(forecasts["region"][forecasts["target"] == target].unique())
        return _scored_first(sizes.sort_values(ascending=False, kind="stable").index, self.rows("scores")["region"])

    def board(self, target: str | None) -> Scoreboard | None:
        return next((board for board in self.boards if board.target in (None, self.target_named(target))), None)

    def models(self, target: str | None = None) -> list[str]:
        """Ours, by their names in the standings, with the page's subject first."""
        board = self.board(target)
        return board.ours if board else sorted(self.record["models"], key=lambda name: name == self.record["baseline"])


def _distinct_names(series: pd.DataFrame) -> pd.Series:
    """With any group. Regions that share a name are told apart by their ids."""
    name, group = series["name"], series["group"]
    name = name.mask(series.groupby("name")["region"].transform("nunique") > 1, name + " (" + series["region"] + ")")
    return name.where(group.isin(["", TOTAL]), (name + ", ").mask(name == ONLY_REGION, "") + group)


def _scored_first(items: pd.Index, scored: pd.Series) -> pd.Index:
    return items[(~items.isin(scored.unique())).argsort(kind="stable")]


def central_widths(levels: np.ndarray) -> list[float]:
    """The central intervals whose two ends are both among the levels.

    >>> central_widths(np.array([0.05, 0.25, 0.5, 0.95]))
    [0.9]
    """
    return sorted(round(1 - 2 * float(low), 6) for low in levels if low < 0.5 and np.isclose(levels, 1 - low).any())


def shown_intervals(rows: pd.DataFrame) -> dict[str, tuple[float, float]]:
    """The levels of the 95% and 50% intervals, or of the nearest that these rows have. The wider comes first."""
    widths = central_widths(rows["quantile"].unique())
    nearest = {min(widths, key=lambda width: abs(width - wanted)) for wanted in SHOWN_INTERVALS if widths}
    return {f"{width:.0%}": ((1 - width) / 2, (1 + width) / 2) for width in sorted(nearest, reverse=True)}


def at_level(rows: pd.DataFrame, level: float = 0.5) -> pd.DataFrame:
    return rows[np.isclose(rows["quantile"], level)]
