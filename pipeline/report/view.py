"""A run as the charts, the page and the workbook read it."""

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
from pipeline.forecasting.wording import spaced
from pipeline.report.scoreboard import Scoreboard, scoreboards
from pipeline.settings.outlook import SEASONAL
from pipeline.storage.runs import Run, open_run

RunOrFolder: TypeAlias = Run | str | Path
SHOWN_INTERVALS = (0.95, 0.5)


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
