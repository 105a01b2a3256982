"""A scored run's leaderboards: whose entries are ours, and whom they are set against."""

from collections.abc import Iterator
from functools import cached_property

import pandas as pd

from pipeline.evaluation.ranking import on_shared_cells
from pipeline.evaluation.scores import ranked_on
from pipeline.storage.runs import Record

METRIC_NAMES = {
    "male": "mean absolute log error",
    "mae": "mean absolute error",
    "pinball": "pinball loss",
    "wis_log": "WIS on the log scale",
    "rps": "ranked probability score",
    **{name: name.upper() for name in ("rmsle", "rmse", "smape", "wape", "mase", "rmsse", "wis")},
}
LEADERS_SHOWN = 10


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
