"""A hub clone as a contest."""

from collections import defaultdict
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

import pandas as pd

from pipeline.contests.base import Contest
from pipeline.contests.faults import Fault
from pipeline.contests.hub.check import hub_faults
from pipeline.contests.hub.config import NATIONAL, HubConfig
from pipeline.contests.hub.metadata import submission_files, team_table
from pipeline.contests.hub.model_output import entry_in, output_files, read_model_output
from pipeline.contests.hub.target_data import read_target_data
from pipeline.contests.hub.writer import Writer, bounded_forecasts
from pipeline.data.archive import DAY
from pipeline.data.dataset import Dataset
from pipeline.data.panel import SATURDAY, Panel
from pipeline.data.reading.table import Table
from pipeline.evaluation.backtest import rolling_origins, truth_from_data
from pipeline.evaluation.scores import score_cells
from pipeline.forecasting.driver import Round
from pipeline.messages import UserError, counted, log
from pipeline.settings import HUB_LEVELS, Metric
from pipeline.storage.writes import TABLE_FORMATS

STALEST_DATA = 6 * 7 * DAY


class HubContest(Contest):
    kind = "hub"
    ranks_each_target = True
    unused_settings = ("quantiles",)
    first_horizon = 0

    @cached_property
    def config(self) -> HubConfig:
        return HubConfig(self.folder)

    @cached_property
    def dataset(self) -> Dataset:
        return read_target_data(self.config, self.settings)

    @property
    def metric(self) -> Metric:
        return self.rules.metric or "wis"

    @property
    def scored_levels(self) -> tuple[float, ...]:
        return next((task.levels for task in self.config.newest_round.tasks if task.levels), HUB_LEVELS)

    def score(self, entry: pd.DataFrame, truth: pd.DataFrame) -> pd.DataFrame:
        """Each target is scored on the levels that its round asked for."""
        by_levels = defaultdict(list)
        for (origin, target), rows in truth.groupby(["origin", "target"]).indices.items():
            task = self.config.rounds[origin].quantile_task(target)
            by_levels[task.levels if task else self.scored_levels].extend(rows)
        return pd.concat([score_cells(entry, truth.iloc[rows], levels) for levels, rows in by_levels.items()])

    @property
    def baseline(self) -> str | None:
        models = {path.name for path in (self.folder / "model-output").glob("*")}
        named = sorted(name for name in models if name.endswith("-baseline") and not name.startswith("weekahead-"))
        # Teams have baselines too. The hub's own comes from the team that also makes its ensemble.
        official = [name for name in named if name.replace("-baseline", "-ensemble") in models]
        return self.rules.baseline or next(iter(official or named), None)

    def scores_region(self, region: str) -> bool:
        if self.rules.scored_regions:
            return super().scores_region(region)
        return region != NATIONAL or len(self.config.newest_round.locations) == 1

    def _round(self, origin: pd.Timestamp) -> Round | None:
        """None if no target had recent data on that day."""
        rows = self.dataset.archive.rows
        recent = rows[rows["date"].between(origin - STALEST_DATA, origin - DAY) & (rows["as_of"] <= origin)]
        available = set(recent["target"].unique()) & set(self.dataset.targets(self.settings.target))
        hub_round = self.config.rounds[origin]
        tasks = [task for task in hub_round.tasks if task.horizons and task.locations and available & set(task.targets)]
        if not tasks:
            return None
        summed = self.dataset.step != self.dataset.archive.step
        on_grid = (
            origin.day_of_week == SATURDAY if summed else (origin - recent["date"].max()).days % hub_round.step == 0
        )
        if hub_round.step != self.dataset.step or not on_grid:
            fix = "Add --weekly." if self.dataset.step == 1 else "The two must fall on the same weekday."
            raise UserError(
                f"{self.name}: round {origin.date()} asks for dates every {counted(hub_round.step, 'day')} from that "
                f"day, but the target data has other dates. {fix}"
            )
        quantiles = [task.outputs["quantile"] for task in tasks if "quantile" in task.outputs]
        levels = {float(level) for output in quantiles for level in output.ids.allowed}
        # Rate changes are read off the counts' forecast, which must reach as far as they do.
        served = [task for task in hub_round.tasks if task in tasks or "pmf" in task.outputs]
        return Round(
            origin,
            max(0, *(horizon for task in served for horizon in task.horizons)) + 1,
            tuple(sorted({target for task in tasks for target in task.targets} & available)),
            tuple(sorted({0.5, *(levels or HUB_LEVELS)})),
            tuple(sorted({location for task in tasks for location in task.locations})),
        )

    def rounds(self) -> list[Round]:
        rounds = list(filter(None, map(self._round, self.config.rounds)))
        if not rounds:
            raise UserError(
                f"{self.name}: no round in tasks.json has a target with horizons, locations and recent data."
            )
        return rounds

    def contested(self, rounds: list[Round]) -> list[Round]:
        entered = {path.name[:10] for path in output_files(self.folder, rounds)}
        newest = self.dataset.archive.rows["date"].max()
        past = [asked for asked in rounds if asked.origin <= newest]
        return [asked for asked in past if str(asked.origin.date()) in entered] or past or rounds

    def round_on(self, origin: pd.Timestamp | None) -> Round:
        """That day's round, or else the one that follows the newest data."""
        newest, days = self.dataset.archive.rows["date"].max(), list(self.config.rounds)
        if origin is None:
            following = [day for day in days if newest < day <= newest + 7 * DAY]
            origin = following[0] if following else newest + 7 * DAY
        if origin not in days:
            nearest = [*[day for day in days if day < origin][-1:], *[day for day in days if day > origin][:1]]
            raise UserError(
                f"{self.name} has no round on {origin.date()} (its data ends on {newest.date()}). "
                f"Nearest rounds: {' and '.join(str(day.date()) for day in nearest)}. Choose one with --round."
            )
        if not any(task.horizons and task.locations for task in self.config.rounds[origin].tasks):
            raise UserError(f"{self.name}: weekahead needs 'horizon' and 'location' among the round's task ids.")
        if (asked := self._round(origin)) is None:
            raise UserError(f"{self.name} has no data from the six weeks before {origin.date()}. Pull the hub.")
        if self.has_closed(asked):
            deadline = self.config.rounds[origin].deadline(origin)
            log.warning("The deadline for round %s passed on %s.", origin.date(), deadline.date())
        return asked

    def has_closed(self, asked: Round) -> bool:
        today = pd.Timestamp.now(self.config.admin.get("timezone")).date()
        return self.config.rounds[asked.origin].deadline(asked.origin).date() < today

    def past_origins(
        self, latest: Round, start: pd.Timestamp | None, end: pd.Timestamp | None, count: int | None
    ) -> list[pd.Timestamp]:
        """A hub's data runs on between its seasons, when there is nothing to win, so its own rounds come first."""
        real = self.rounds() if start or end else self.contested(self.rounds())
        origins = [asked.origin for asked in real]
        return rolling_origins(self.dataset, latest.horizon, start, end, count, latest.origin, origins)

    def truth(self, rounds: list[Round]) -> pd.DataFrame:
        return truth_from_data(self.dataset, rounds, self.first_horizon)

    def entries(self, rounds: list[Round]) -> list[pd.DataFrame]:
        entries = read_model_output(output_files(self.folder, rounds), self.config.rounds[rounds[-1].origin])
        return [self.in_our_spelling(entry) for entry in entries]

    def entry_in(self, table: Table) -> pd.DataFrame:
        return entry_in(table, self.config.newest_round)

    def as_handed_in(self, forecasts: pd.DataFrame) -> pd.DataFrame:
        return bounded_forecasts(forecasts, self.config)

    def submission(self, forecasts: pd.DataFrame, asked: Round) -> pd.DataFrame:
        panel, hub_round = Panel.as_of(self.dataset, asked.origin), self.config.rounds[asked.origin]
        return Writer(forecasts, panel, hub_round, self.config.populations, self.settings).model_output()

    def files(self, submission: pd.DataFrame, model: str, asked: Round, out: Path) -> dict[Path, bytes]:
        return submission_files(submission, model, asked.origin, out, self.config, self.settings.team)

    def check_destination(self, out: Path, check_table_path: Callable[[Path], None]) -> None:
        if out.is_file() or out.name.endswith(TABLE_FORMATS):
            raise UserError(f"{out}: for a hub, --out is the folder that is to hold model-output/, such as the clone.")

    def starter_config(self) -> str:
        return team_table(self.config.metadata_schema)

    def check(self, path: Path) -> list[Fault]:
        return list(hub_faults(path, self.config))

    def own_files(self) -> list[Path]:
        folders = ("hub-config", "target-data", "auxiliary-data", "model-metadata", "model-output")
        return [path for folder in folders for path in (self.folder / folder).rglob("*.*")]
