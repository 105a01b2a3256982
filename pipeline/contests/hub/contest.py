"""A hub clone as a contest."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path

import pandas as pd

from pipeline.contests.base import Contest, find_table
from pipeline.contests.faults import Fault
from pipeline.contests.hub import metadata
from pipeline.contests.hub.checking import hub_faults
from pipeline.contests.hub.config import NATIONAL, HubConfig
from pipeline.contests.hub.reading import output_files, read_model_output
from pipeline.contests.hub.writing import Writer
from pipeline.contests.table import is_forecast_table, read_forecast_table
from pipeline.data.archive import DAY
from pipeline.data.dataset import Dataset, load_dataset
from pipeline.data.panel import Panel
from pipeline.data.table import Table
from pipeline.evaluation.splits import truth_from_data
from pipeline.forecasting.step import Round
from pipeline.messages import UserError, log, some
from pipeline.outputs import table_bytes
from pipeline.settings import HUB_LEVELS, Kind, Metric

STALEST_DATA = 6 * 7 * DAY


class HubContest(Contest):
    kind = "hub"
    first_horizon = 0

    @cached_property
    def config(self) -> HubConfig:
        return HubConfig(self.folder)

    @cached_property
    def dataset(self) -> Dataset:
        folder = self.folder / "target-data"
        if path := find_table(folder, "time-series"):
            columns = {"region_column": ["location"]}
        elif path := find_table(folder, "target-hospital-admissions"):
            columns = {"region_column": ["location"], "value_column": ["value"]}
        else:
            raise UserError(f"{folder} has no time-series.csv or time-series.parquet.")
        dataset = load_dataset(path, self.settings.model_copy(update=columns), self.config.locations_file)
        # A round sees only the releases from before its reference date.
        archive = dataset.archive.delayed(1)
        tasks = list(self.config.rounds.values())[-1].tasks
        admissions = [name for task in tasks for name in task.targets if task.counts(name) and task.horizons]
        if len(archive.targets) == 1 and not any(archive.targets[0] in task.targets for task in tasks):
            rows = archive.rows.assign(target=archive.rows["target"].cat.rename_categories(admissions[:1]))
            archive = replace(archive, rows=rows)
        kinds: dict[str, Kind] = {name: "total" if "cum" in name.split() else "new" for name in archive.targets}
        return replace(dataset, archive=archive, kinds=kinds | dataset.kinds)

    @property
    def metric(self) -> Metric:
        return self.rules.metric or "wis"

    @property
    def scored_levels(self) -> tuple[float, ...]:
        tasks = list(self.config.rounds.values())[-1].tasks
        outputs = [task.outputs["quantile"] for task in tasks if "quantile" in task.outputs]
        return tuple(sorted(map(float, outputs[0].ids.required or outputs[0].ids.allowed))) if outputs else HUB_LEVELS

    @property
    def baseline(self) -> str | None:
        named = sorted(path.name for path in (self.folder / "model-output").glob("*-baseline"))
        # Teams have baselines too. The hub's own comes from the team that also makes its ensemble.
        named = [name for name in named if not name.startswith("weekahead-")]
        official = [
            name for name in named if (self.folder / "model-output" / name.replace("-baseline", "-ensemble")).is_dir()
        ]
        return self.rules.baseline or next(iter(official or named), None)

    def scores_region(self, region: str) -> bool:
        return super().scores_region(region) if self.rules.scored_regions else region != NATIONAL

    def _round(self, origin: pd.Timestamp) -> Round | None:
        """None if no target had recent data on that day."""
        rows = self.dataset.archive.rows
        recent = rows[rows["date"].between(origin - STALEST_DATA, origin - DAY) & (rows["as_of"] <= origin)]
        available = set(recent["target"].unique()) & set(self.dataset.targets(self.settings.target))
        tasks = [task for task in self.config.rounds[origin].tasks if task.horizons and available & set(task.targets)]
        if not tasks:
            return None
        quantiles = [task.outputs["quantile"] for task in tasks if "quantile" in task.outputs]
        levels = {float(level) for output in quantiles for level in output.ids.allowed}
        return Round(
            origin,
            max(task.horizons[-1] for task in tasks) + 1,
            tuple(sorted({target for task in tasks for target in task.targets} & available)),
            tuple(sorted({0.5, *(levels or HUB_LEVELS)})),
            tuple(sorted({location for task in tasks for location in task.ids["location"].allowed})),
        )

    def rounds(self) -> list[Round]:
        rounds = list(filter(None, map(self._round, self.config.rounds)))
        if not rounds:
            raise UserError(f"{self.name}: the target data does not reach any round in tasks.json. Pull the hub.")
        return rounds

    def contested(self, rounds: list[Round]) -> list[Round]:
        entered = {path.name[:10] for path in output_files(self.folder, rounds)}
        newest = self.dataset.archive.rows["date"].max()
        past = [asked for asked in rounds if asked.origin <= newest]
        return [asked for asked in rounds if str(asked.origin.date()) in entered] or past or rounds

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
        if (asked := self._round(origin)) is None:
            raise UserError(f"{self.name} has no data from the six weeks before {origin.date()}. Pull the hub.")
        deadline = self.config.rounds[origin].deadline(origin).date()
        if deadline < pd.Timestamp.now(self.config.admin.get("timezone")).date():
            log.warning("The deadline for round %s passed on %s.", origin.date(), deadline)
        return asked

    def truth(self, rounds: list[Round]) -> pd.DataFrame:
        return truth_from_data(self.dataset, rounds, self.first_horizon)

    def entries(self, rounds: list[Round]) -> list[pd.DataFrame]:
        return read_model_output(output_files(self.folder, rounds), self.config)

    def read_entry(self, path: Path) -> pd.DataFrame:
        if is_forecast_table(table := Table.read(path, self.settings)):
            return read_forecast_table(table)
        return pd.concat(read_model_output([path], self.config))

    def submission(self, forecasts: pd.DataFrame, asked: Round) -> pd.DataFrame:
        panel, hub_round = Panel.as_of(self.dataset, asked.origin), self.config.rounds[asked.origin]
        return Writer(forecasts, panel, hub_round, self.config.populations, self.settings).model_output()

    def files(self, submission: pd.DataFrame, model: str, asked: Round, out: Path) -> dict[Path, bytes]:
        team, schema = self.settings.team, self.config.metadata_schema
        name = metadata.model_id(team, model)
        ending = ".csv" if "csv" in self.config.file_formats else ".parquet"
        path = out / "model-output" / name / f"{asked.origin.date()}-{name}{ending}"
        described = metadata.metadata_path(out, name)
        ours = name.startswith("weekahead-") or metadata.is_ours(described)
        for existing in path.parent.glob(f"{path.stem}.*"):
            if not ours or existing != path:
                raise UserError(f"{existing} is someone's entry for this round. If it is yours, remove it first.")
        for destination in (path, described):
            if not destination.resolve().is_relative_to(out.resolve()):
                raise UserError(f"{destination} is a link that leads outside {out}. Remove the link.")
        if ending == ".csv":
            submission = submission.assign(value=[f"{value:.12g}" for value in submission["value"]])
        files = {path: table_bytes(submission, ending)}
        if described.exists() and not metadata.is_ours(described):
            log.info("Kept the existing %s.", described)
        elif missing := metadata.missing_details(team, schema):
            log.warning(
                "No model metadata was written, and the hub needs it. The config's [team] lacks %s. "
                "`weekahead init HUB` lists them.",
                some(missing, 20),
            )
        else:
            files[described] = metadata.metadata_bytes(team, schema)
        return files

    def check(self, path: Path) -> list[Fault]:
        return list(hub_faults(path, self.config))

    def own_files(self) -> list[Path]:
        folders = ("hub-config", "target-data", "auxiliary-data", "model-metadata", "model-output")
        return [path for folder in folders for path in (self.folder / folder).rglob("*.*")]
