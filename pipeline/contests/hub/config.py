"""A hub's rules, read from its own `hub-config/`."""

import json
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any

import pandas as pd

from pipeline.contests.faults import TYPED_FORMATS
from pipeline.contests.hub.validations import BOUND_CHECKS, UpperBound, checks_for, read_validations
from pipeline.data.cadence import DAILY, DAY, WEEKLY
from pipeline.data.reading.regions import comparable, respelt, series_ids
from pipeline.data.reading.table import Table
from pipeline.messages import UserError, some

OUTPUT_COLUMNS = ["output_type", "output_type_id", "value"]
SIDE_FOLDERS = ("auxiliary-data", "supporting-files")
ISO_DATE = r"\d{4}-\d\d-\d\d"
STRING_OR_COMMENT = re.compile(r'("(?:\\.|[^"\\])*")|//[^\n]*|/\*.*?\*/', re.DOTALL)


def group_ids(keys: pd.DataFrame) -> pd.Series:
    """A row's values of the further task ids, such as age and sex, as one label."""
    first, *rest = (keys[column].astype(str) for column in keys)
    return first.str.cat(rest, sep="/") if rest else first


def column_of_locations(table: Table, locations: pd.Index) -> str | None:
    """The column with most of them, unless it is a column of counts that happen to look like some of their codes."""
    found = {}
    for name in table.columns:
        is_known = comparable(table.text(name).categories).isin(comparable(locations))
        fits_well = is_known.sum() > 0.75 * max(len(is_known), len(locations))
        if fits_well or (is_known.any() and not table.holds_numbers(name)):
            found[name] = is_known.sum()
    return max(found, key=found.__getitem__, default=None)


@dataclass(frozen=True)
class Choices:
    """The values that a column may take, as text. A column that does not apply is blank."""

    required: tuple[str, ...] = ()
    optional: tuple[str, ...] = ()
    types: frozenset[str] = frozenset()
    """What the config wrote them as: `character`, `double`, `integer` or `Date`."""

    @classmethod
    def of(cls, spec: dict[str, Any]) -> "Choices":
        required, optional = (spec.get(key) or [] for key in ("required", "optional"))
        types = frozenset(_type_of(value) for value in (*required, *optional) if value != "NA")
        return cls(tuple(map(_as_text, required)), tuple(map(_as_text, optional)), types)

    @property
    def listed(self) -> tuple[str, ...]:
        """With `NA` left as it is, since among locations it is Namibia."""
        return self.required + self.optional

    @cached_property
    def allowed(self) -> tuple[str, ...]:
        return tuple("" if value == "NA" else value for value in self.listed) or ("",)


def _as_text(value: Any) -> str:
    return f"{value:.15g}" if isinstance(value, float) else str(value)


def _type_of(value: Any) -> str:
    if isinstance(value, str):
        return "Date" if re.fullmatch(ISO_DATE, value) else "character"
    return "integer" if isinstance(value, int) else "double"


@dataclass(frozen=True)
class Output:
    ids: Choices
    is_required: bool
    value: dict[str, Any]
    sampling: dict[str, Any]

    @classmethod
    def of(cls, spec: dict[str, Any]) -> "Output":
        ids, sampling = Choices.of(spec.get("output_type_id") or {}), spec.get("output_type_id_params", {})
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
        def name(about: dict[str, Any]) -> str:
            key = next(iter((about["target_keys"] or {"": about["target_id"]}).values()))
            return key[0] if isinstance(key, list) else key

        ids = {column: Choices.of(choices) for column, choices in spec["task_ids"].items()}
        outputs = {kind: Output.of(output) for kind, output in spec["output_type"].items()}
        targets = {name(about): about for about in spec["target_metadata"]}
        return cls(ids, outputs, targets, next(iter(spec["target_metadata"][0]["target_keys"] or {}), None))

    def choices(self, column: str | None) -> Choices:
        return self.ids.get(column or "", Choices())

    @cached_property
    def horizons(self) -> list[int]:
        return sorted(int(value) for value in self.choices("horizon").allowed if value)

    @cached_property
    def levels(self) -> tuple[float, ...]:
        """The quantile levels that are scored: the required ones, or else all."""
        if (output := self.outputs.get("quantile")) is None:
            return ()
        return tuple(sorted(map(float, output.ids.required or output.ids.allowed)))

    def series(self, group_columns: list[str]) -> dict[str, tuple[str, ...]]:
        """By the id of its series, each combination of a location and a group."""
        keys = list(product(*(self.choices(column).listed for column in ("location", *group_columns))))
        ids = [key[0] for key in keys]
        if keys and group_columns:
            ids = list(series_ids(ids, group_ids(pd.DataFrame(keys).iloc[:, 1:])))
        return dict(zip(ids, keys, strict=True))

    def counts(self, target: str) -> bool:
        return self.targets[target].get("target_units") == "count"


@dataclass(frozen=True)
class HubRound:
    id_column: str
    tasks: list[ModelTask]
    opens: pd.Timestamp
    closes: pd.Timestamp
    """The first and last days on which it takes submissions."""
    derived_columns: list[str]
    """Task ids that follow from the others, as a target date does."""
    file_formats: list[str]
    data_date_column: str | None
    """What `target-data.json` calls the date of an observation."""

    @cached_property
    def task_columns(self) -> list[str]:
        return list(dict.fromkeys(name for task in self.tasks for name in task.ids))

    def listed(self, column: str | None) -> list[str]:
        """The values that any task gives a column."""
        return list(dict.fromkeys(value for task in self.tasks for value in task.choices(column).listed))

    @cached_property
    def locations(self) -> pd.Index:
        return pd.Index(sorted(self.listed("location")), dtype=str)

    @cached_property
    def date_column(self) -> str | None:
        names = (self.data_date_column, "target_end_date", "target_date")
        return next((name for name in names if name in self.task_columns and name != self.id_column), None)

    @property
    def target_column(self) -> str | None:
        return self.tasks[0].target_column

    @cached_property
    def other_columns(self) -> list[str]:
        """Task ids beyond when, where and what, such as an age group."""
        usual = (self.id_column, self.date_column, self.target_column, "horizon", "location")
        return [column for column in self.task_columns if column not in usual]

    @cached_property
    def fixed_ids(self) -> dict[str, str]:
        """Those of the other columns for which the hub requires, or allows, a single value."""
        fixed = {}
        for column in self.other_columns:
            choices = [task.ids[column] for task in self.tasks if task.horizons and column in task.ids]
            if len(values := {value for ids in choices for value in ids.required or ids.allowed}) == 1:
                fixed[column] = values.pop()
        return fixed

    @cached_property
    def step(self) -> int:
        """Days in one horizon."""
        return DAILY if "day" in self.stated("time_unit") else WEEKLY

    def stated(self, key: str) -> set[str | None]:
        """The values that the targets' metadata gives a key."""
        return {about.get(key) for task in self.tasks for about in task.targets.values()}


class HubConfig:
    def __init__(self, folder: Path, unlisted: Callable[[], Iterable[pd.Timestamp]] | None = None) -> None:
        """`unlisted` gives the rounds' dates, should `tasks.json` list none. Without it, today is the one round."""
        self.folder, self._unlisted = folder, unlisted or (lambda: [self.today])
        self._facts: dict[tuple[Path, str, str], pd.DataFrame] = {}
        self._tasks, self.admin, layout = map(self._json, ("tasks.json", "admin.json", "target-data.json"))
        # The time series' own entries come first.
        self.data_layout = layout | {key: value for key, value in layout.get("time-series", {}).items() if value}
        self.metadata_schema = self._json("model-metadata-schema.json")
        self.output_folder = self.admin.get("model_output_dir", "model-output")
        self._validations = read_validations(folder / "hub-config" / "validations.yml")

    def __getstate__(self) -> dict[str, Any]:
        """A worker needs the rounds, and not the settings that they were found with."""
        return vars(self) | {"rounds": self.rounds, "_unlisted": None}

    @cached_property
    def rounds(self) -> dict[pd.Timestamp, HubRound]:
        """By the date that names each."""
        path, rounds = self.folder / "hub-config" / "tasks.json", {}
        try:
            for spec in self._tasks["rounds"]:
                tasks, column = [ModelTask.of(task) for task in spec["model_tasks"]], spec["round_id"]
                if not spec["round_id_from_variable"]:
                    raise UserError(f"{path}: only hubs whose rounds are named by a date column are supported.")
                if not any(task.ids[column].listed for task in tasks):
                    days = Choices.of({"optional": [str(day.date()) for day in self._unlisted()]})
                    tasks = [replace(task, ids=task.ids | {column: days}) for task in tasks]
                derived = spec.get("derived_task_ids") or self._tasks.get("derived_task_ids") or []
                formats = spec.get("file_format") or self.admin.get("file_format", ["csv", "parquet"])
                due, shared = spec["submissions_due"], (derived, formats, self.data_layout.get("date_col"))
                for name in {name for task in tasks for name in task.ids[column].listed}:
                    day, edges = pd.Timestamp(name), (due["start"], due["end"])
                    opens, closes = (day + at * DAY if "relative_to" in due else pd.Timestamp(at) for at in edges)
                    open_tasks = [task for task in tasks if name in task.ids[column].allowed]
                    rounds[day] = HubRound(column, open_tasks, opens, closes, *shared)
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise UserError(f"{path}: not a hubverse task list ({type(error).__name__}: {error}).") from None
        if not rounds:
            raise UserError(f"{path} lists no rounds.")
        return dict(sorted(rounds.items()))

    @property
    def newest_round(self) -> HubRound:
        return next(reversed(self.rounds.values()))

    def refuse_unsupported_tasks(self) -> None:
        """From the config alone, so that no fault in the data hides the cause."""
        hub_round = self.newest_round
        listed = {column for task in self.tasks for column, choices in task.ids.items() if choices.listed}
        causes = [f"its tasks have no '{column}'" for column in ("horizon", "location") if column not in listed]
        if "month" in hub_round.stated("time_unit"):
            causes.append("its targets are monthly")
        if hub_round.stated("target_type") == {"compositional"}:
            causes.append("its targets are shares that must sum to 1")
        if causes:
            raise UserError(
                f"{self.folder}: weekahead cannot enter this hub, as {' and '.join(causes)}. It forecasts days or "
                f"weeks by horizon and location, and the hub's task ids are {some(hub_round.task_columns, 12)}."
            )

    @cached_property
    def tasks(self) -> list[ModelTask]:
        """Of every round."""
        return list({id(task): task for hub_round in self.rounds.values() for task in hub_round.tasks}.values())

    @cached_property
    def targets(self) -> dict[str, ModelTask]:
        """Each with the newest task that asks for it."""
        return {name: task for task in self.tasks for name in task.targets}

    @cached_property
    def column_types(self) -> dict[str, str]:
        """By column of a submission, the simplest type that holds its values in every round."""
        found: dict[str, set[str]] = {"output_type": set(), "output_type_id": set(), "value": set()}
        for task in self.tasks:
            for column, choices in task.ids.items():
                found.setdefault(column, set()).update(choices.types)
            for output in task.outputs.values():
                found["output_type_id"].update([output.sampling["type"]] if output.sampling else output.ids.types)
                found["value"].add(output.value["type"])
        if (stated := self._tasks.get("output_type_id_datatype", "auto")) != "auto":
            found["output_type_id"] = {stated}
        return {
            column: "double" if types == {"integer", "double"} else types.pop() if len(types) == 1 else "character"
            for column, types in found.items()
        }

    def _json(self, name: str) -> dict[str, Any]:
        """Empty if there is no such file. The hubs' own reader allows comments."""
        path = self.folder / "hub-config" / name
        try:
            text = path.read_text(encoding="utf-8-sig") if path.is_file() else "{}"
            return json.loads(STRING_OR_COMMENT.sub(lambda found: found[1] or "", text))
        except ValueError as error:
            raise UserError(f"{path}: not valid JSON: {error}.") from None

    def output_files(self) -> list[Path]:
        """Every team's, for every round."""
        files = (self.folder / self.output_folder).glob("*/[0-9]*")
        return sorted((path for path in files if path.suffix in (".csv", *TYPED_FORMATS)), key=str)

    @property
    def today(self) -> pd.Timestamp:
        return pd.Timestamp(pd.Timestamp.now(self.admin.get("timezone")).date())

    def extra_checks(self, day: str) -> list[tuple[str, dict[str, Any]]]:
        return checks_for(self._validations, day)

    def upper_bounds(self, day: str) -> list[UpperBound]:
        checks = (check for check in self.extra_checks(day) if check[0] in BOUND_CHECKS)
        return [UpperBound.of(*check, self._populations_in) for check in checks]

    @cached_property
    def locations_file(self) -> Path | None:
        paths = [path for name in SIDE_FOLDERS for path in sorted(self.folder.glob(f"{name}/**/locations.csv"))]
        return min(paths, key=lambda path: len(path.parts), default=None)

    def location_facts(self, file: str | None = None, key: str | None = None, size: str | None = None) -> pd.DataFrame:
        """By location: any `population`, and its names. `validations.yml` may name another file, or other columns."""
        path = self.folder / file if file else self.locations_file
        if path is None or not path.is_file():
            return pd.DataFrame()
        if (source := (path, key or "location", size or "population")) not in self._facts:
            self._facts[source] = _read_facts(*source, self.newest_round.locations)
        return self._facts[source]

    def _populations_in(self, *source: str | None) -> dict[str, float]:
        return dict(self.location_facts(*source).get("population", {}).items())

    @cached_property
    def populations(self) -> dict[str, float]:
        return self._populations_in()


def _read_facts(path: Path, location: str, population: str, locations: pd.Index) -> pd.DataFrame:
    """Codes and other numbers are of no use to a forecast."""
    table = Table.read(path)
    key = table.find(location, "location_code", "location_id") or column_of_locations(table, locations)
    if key is None:
        return pd.DataFrame()
    facts = {name: table.text(name) for name in table.columns if name != key and not table.holds_numbers(name)}
    if size := table.find(population):
        facts["population"] = table.numbers(size)
    ids = respelt(pd.Series(table.text(key), name="location"), locations).astype(str)
    return pd.DataFrame(facts, ids)[~ids.duplicated().to_numpy()]
