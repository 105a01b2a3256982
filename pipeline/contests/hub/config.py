"""A hub's rules, read from its own `hub-config/`."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from pipeline.data.reading.regions import respelt
from pipeline.data.reading.table import Table
from pipeline.messages import UserError

OUTPUT_COLUMNS = ["output_type", "output_type_id", "value"]
NATIONAL = "US"


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise UserError(f"{path}: not valid JSON: {error}.") from None


def _as_text(values: list[Any] | None) -> list[str]:
    return [f"{value:.15g}" if isinstance(value, float) else str(value) for value in values or []]


@dataclass(frozen=True)
class Choices:
    """The values that a column may take, as text. A column that does not apply is blank."""

    required: list[str]
    optional: list[str]

    @classmethod
    def of(cls, spec: dict[str, Any]) -> "Choices":
        return cls(_as_text(spec.get("required")), _as_text(spec.get("optional")))

    @property
    def allowed(self) -> list[str]:
        return ["" if value == "NA" else value for value in self.required + self.optional] or [""]


@dataclass(frozen=True)
class Output:
    ids: Choices
    is_required: bool
    value: dict[str, Any]
    sampling: dict[str, Any]

    @classmethod
    def of(cls, spec: dict[str, Any]) -> "Output":
        ids, sampling = Choices.of(spec.get("output_type_id", {})), spec.get("output_type_id_params", {})
        # Before schema 4, an output type was required if any of its ids was.
        is_required = spec.get("is_required", sampling.get("is_required", bool(ids.required)))
        return cls(ids, is_required, spec["value"], sampling)


@dataclass(frozen=True)
class ModelTask:
    """One block of `model_tasks`: combinations that share their output types."""

    ids: dict[str, Choices]
    outputs: dict[str, Output]
    targets: dict[str, dict[str, Any]]
    """Each target's metadata."""
    target_column: str | None
    """None where the hub has one target, and leaves it unsaid."""

    @classmethod
    def of(cls, spec: dict[str, Any]) -> "ModelTask":
        ids = {name: Choices.of(choices) for name, choices in spec["task_ids"].items()}
        metadata = {next(iter((t["target_keys"] or {"": t["target_id"]}).values())): t for t in spec["target_metadata"]}
        outputs = {name: Output.of(output) for name, output in spec["output_type"].items()}
        return cls(ids, outputs, metadata, next(iter(spec["target_metadata"][0]["target_keys"] or {}), None))

    @property
    def horizons(self) -> list[int]:
        return sorted(int(value) for value in self.ids.get("horizon", Choices([], [])).allowed if value)

    @property
    def locations(self) -> list[str]:
        """Here `NA` is Namibia, and not a blank."""
        ids = self.ids.get("location", Choices([], []))
        return ids.required + ids.optional

    @property
    def levels(self) -> tuple[float, ...]:
        """The quantile levels that are scored: the required ones, or else all."""
        if (output := self.outputs.get("quantile")) is None:
            return ()
        return tuple(sorted(map(float, output.ids.required or output.ids.allowed)))

    def counts(self, target: str) -> bool:
        return self.targets[target].get("target_units") == "count"


@dataclass(frozen=True)
class HubRound:
    id_column: str
    tasks: list[ModelTask]
    due: dict[str, Any]

    @property
    def task_columns(self) -> list[str]:
        return list(dict.fromkeys(name for task in self.tasks for name in task.ids))

    @property
    def locations(self) -> pd.Index:
        return pd.Index(sorted({location for task in self.tasks for location in task.locations}), dtype=str)

    @property
    def date_column(self) -> str | None:
        return next((name for name in ("target_end_date", "target_date") if name in self.task_columns), None)

    @property
    def target_column(self) -> str | None:
        return self.tasks[0].target_column

    @property
    def other_columns(self) -> list[str]:
        """Task ids beyond when, where and what, such as an age group."""
        usual = (self.id_column, self.date_column, self.target_column, "horizon", "location")
        return [column for column in self.task_columns if column not in usual]

    @property
    def fixed_ids(self) -> dict[str, str]:
        """Those of the other columns for which the hub requires, or allows, a single value."""
        fixed = {}
        for column in self.other_columns:
            choices = [task.ids[column] for task in self.tasks if task.horizons and column in task.ids]
            if len(values := {value for ids in choices for value in ids.required or ids.allowed}) == 1:
                fixed[column] = values.pop()
        return fixed

    def fixed_rows(self, table: Table) -> Table:
        for name, value in self.fixed_ids.items():
            if column := table.find(name):
                if len(fits := table.text(column) == value) and not fits.any():
                    table.fail(~fits, column, f"is not '{value}', which the hub asks for, and nor is any other row.")
                table = table.where(fits)
        return table

    @property
    def step(self) -> int:
        """Days in one horizon."""
        units = {about.get("time_unit") for task in self.tasks for about in task.targets.values()}
        if "month" in units:
            raise UserError("This hub's horizons are months, and weekahead forecasts days or weeks.")
        return 1 if "day" in units else 7

    def quantile_task(self, target: str) -> ModelTask | None:
        return next((task for task in self.tasks if target in task.targets and task.levels), None)

    def deadline(self, origin: pd.Timestamp) -> pd.Timestamp:
        end = self.due["end"]
        return origin + pd.Timedelta(days=end) if "relative_to" in self.due else pd.Timestamp(end)


class HubConfig:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @cached_property
    def rounds(self) -> dict[pd.Timestamp, HubRound]:
        path, rounds = self.folder / "hub-config" / "tasks.json", {}
        try:
            for spec in read_json(path)["rounds"]:
                tasks, column = [ModelTask.of(task) for task in spec["model_tasks"]], spec["round_id"]
                if not spec["round_id_from_variable"]:
                    raise UserError(f"{path}: only hubs whose rounds are named by a date column are supported.")
                for day in {day for task in tasks for day in task.ids[column].allowed}:
                    open_tasks = [task for task in tasks if day in task.ids[column].allowed]
                    rounds[pd.Timestamp(day)] = HubRound(column, open_tasks, spec["submissions_due"])
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise UserError(f"{path}: not a hubverse task list ({type(error).__name__}: {error}).") from None
        if not rounds:
            raise UserError(f"{path} lists no rounds.")
        return dict(sorted(rounds.items()))

    @property
    def newest_round(self) -> HubRound:
        return next(reversed(self.rounds.values()))

    def _optional(self, name: str) -> dict[str, Any]:
        path = self.folder / "hub-config" / name
        return read_json(path) if path.is_file() else {}

    @cached_property
    def admin(self) -> dict[str, Any]:
        return self._optional("admin.json")

    @property
    def file_formats(self) -> list[str]:
        return self.admin.get("file_format", ["csv", "parquet"])

    @cached_property
    def metadata_schema(self) -> dict[str, Any]:
        return self._optional("model-metadata-schema.json")

    @property
    def locations_file(self) -> Path | None:
        path = self.folder / "auxiliary-data" / "locations.csv"
        return path if path.is_file() else None

    @cached_property
    def populations(self) -> pd.Series:
        if self.locations_file is None or not (table := Table.read(self.locations_file)).find("population"):
            return pd.Series(dtype=float)
        ids = pd.Series(table.text(table.require("location", "location_code", "location_id")))
        sizes = pd.Series(table.numbers(table.require("population")), respelt(ids, self.newest_round.locations))
        return sizes.set_axis(sizes.index.astype(str)).groupby(level=0).max()
