"""Applies a hub's submission rules to anyone's file."""

import re
from collections.abc import Iterator
from itertools import product
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from pipeline.contests.faults import (
    Fault,
    column_faults,
    crossing_faults,
    fault_in,
    named_tasks,
    read_as_judged,
    strict_numbers,
)
from pipeline.contests.hub.config import OUTPUT_COLUMNS, Choices, HubConfig, HubRound, ModelTask, Output
from pipeline.contests.hub.metadata import NAME, metadata_path, stored_faults
from pipeline.messages import some

FILE_NAME = re.compile(rf"(?P<round>\d{{4}}-\d\d-\d\d)-(?P<model>{NAME}-{NAME})\.(?P<format>csv|parquet)")
PMF_TOLERANCE = 1e-8


def hub_faults(path: Path, config: HubConfig) -> Iterator[Fault]:
    rows = read_as_judged(path).replace("NA", "")
    name = FILE_NAME.fullmatch(path.name)
    yield from _placement_faults(path, name, config)
    rounds = {str(day.date()): hub_round for day, hub_round in config.rounds.items()}
    any_round = config.newest_round
    stated = rows.loc[:, ~rows.columns.duplicated()].get(any_round.id_column, pd.Series()).mode()
    day = name["round"] if name else next(iter(stated), "")
    if day not in rounds:
        yield Fault("round", f"'{day}' is not a round in tasks.json")
    hub_round = rounds.get(day, any_round)
    if wrong := list(column_faults(rows.columns, [*hub_round.task_columns, *OUTPUT_COLUMNS], ordered=False)):
        yield from wrong
        return
    if rows.empty:
        yield Fault("rows", "the file has no rows")
    if path.suffix == ".parquet":
        yield from _type_faults(pq.read_schema(path), hub_round)
    yield from fault_in(rows[rows[hub_round.id_column] != day], "round", f"{hub_round.id_column} must be {day}")
    yield from _row_faults(rows, hub_round, config, day)


def _placement_faults(path: Path, name: re.Match[str] | None, config: HubConfig) -> Iterator[Fault]:
    if name is None or name["format"] not in config.file_formats:
        endings = " or .".join(config.file_formats)
        yield Fault("file name", f"must be <round>-<team>-<model>.{endings}, in letters, digits and underscores")
    elif path.resolve().is_relative_to(hub := config.folder.resolve()):
        if path.resolve().parent != hub / "model-output" / name["model"]:
            yield Fault("folder", f"the file belongs in model-output/{name['model']}/")
        for fault in stored_faults(metadata_path(hub, name["model"]), name["model"], config.metadata_schema):
            yield Fault("metadata", fault)


def _type_faults(schema: pa.Schema, hub_round: HubRound) -> Iterator[Fault]:
    def is_text(kind: pa.DataType) -> bool:
        return pa.types.is_string(kind) or pa.types.is_large_string(kind)

    wanted = dict.fromkeys((hub_round.id_column, hub_round.date_column), (pa.types.is_date, "a date"))
    wanted |= {"horizon": (pa.types.is_integer, "an integer"), "value": (pa.types.is_float64, "a double")}
    for column in schema:
        fits, description = wanted.get(column.name, (is_text, "text"))
        if not fits(column.type):
            yield Fault("column type", f"{column.name} must be {description}, not {column.type}")


def _row_faults(rows: pd.DataFrame, hub_round: HubRound, config: HubConfig, day: str) -> Iterator[Fault]:
    columns = hub_round.task_columns
    repeats = rows[rows.duplicated([*columns, "output_type", "output_type_id"])]
    yield from fault_in(repeats, "repeat", f"the same key again, for {named_tasks(repeats[columns])}")
    # Each row is judged by the block of the config that it fits best, so that a fault names the wrong column.
    misfits = [_misfits(rows, task, columns) for task in hub_round.tasks]
    cost = pd.concat([misfit.sum(axis=1) + 10 * misfit.get(hub_round.target_column, 0) for misfit in misfits], axis=1)
    nearest = cost.to_numpy().argmin(axis=1)
    for number, (task, misfit) in enumerate(zip(hub_round.tasks, misfits, strict=True)):
        own = rows[nearest == number]
        for column in misfit.columns.drop(hub_round.id_column):
            wrong = own[misfit[column][own.index]]
            yield from fault_in(wrong, "not allowed", f"{column} cannot be {some(map(repr, wrong[column].unique()))}")
        for kind, output in task.outputs.items():
            yield from _output_faults(own[own["output_type"] == kind], kind, output, hub_round)
        yield from _required_task_faults(own, task, hub_round, day)
        counted = [name for name in task.targets if task.counts(name)]
        counts = own[own[task.target_column].isin(counted)] if task.target_column else own[: None if counted else 0]
        if "location" in counts:
            too_many = counts[
                strict_numbers(counts["value"]) >= counts["location"].map(config.populations).astype(float)
            ]
            yield from fault_in(too_many, "population", "counts must stay below the location's population")
    if hub_round.date_column and "horizon" in rows:
        origin, date = (
            pd.to_datetime(rows[c], format="%Y-%m-%d", errors="coerce")
            for c in (hub_round.id_column, hub_round.date_column)
        )
        days = (date - origin).dt.days - hub_round.step * strict_numbers(rows["horizon"])
        message = f"{hub_round.date_column} must be {hub_round.id_column} + {hub_round.step} x horizon days"
        yield from fault_in(rows[days.fillna(0) != 0], "target date", message)


def _misfits(rows: pd.DataFrame, task: ModelTask, columns: list[str]) -> pd.DataFrame:
    """For each row and column, whether the value is one that this block does not list, compared as text."""
    misfit = {c: ~rows[c].isin(task.ids[c].allowed if c in task.ids else [""]) for c in columns}
    misfit["output_type"] = ~rows["output_type"].isin(list(task.outputs))
    misfit["output_type_id"] = pd.Series(False, rows.index)
    for kind, output in task.outputs.items():
        if kind != "sample":
            misfit["output_type_id"] |= rows["output_type"].eq(kind) & ~rows["output_type_id"].isin(output.ids.allowed)
    return pd.DataFrame(misfit)


def _output_faults(rows: pd.DataFrame, kind: str, output: Output, hub_round: HubRound) -> Iterator[Fault]:
    if rows.empty:
        return
    values, tasks = strict_numbers(rows["value"]), rows[hub_round.task_columns]
    by_task = [tasks[column] for column in tasks]
    yield from fault_in(rows[values.isna()], "value", "value must be a number")
    if output.value["type"] == "integer":
        yield from fault_in(rows[values % 1 > 0], "value", f"{kind} values must be whole numbers")
    if (least := output.value.get("minimum")) is not None:
        yield from fault_in(rows[values < least], "value", f"{kind} values must be at least {least}")
    if (most := output.value.get("maximum")) is not None:
        yield from fault_in(rows[values > most], "value", f"{kind} values must be at most {most}")
    required = [name for name in output.ids.required if name != "NA"]
    given = rows["output_type_id"].where(rows["output_type_id"].isin(required)).groupby(by_task).transform("nunique")
    # Wrong ids have their own fault, which explains the missing ones.
    misnamed = (~rows["output_type_id"].isin(output.ids.allowed)).groupby(by_task).transform("sum")
    short = tasks[given + misnamed < len(required)]
    yield from fault_in(short, "incomplete", f"not all {len(required)} {kind} ids are given for {named_tasks(short)}")
    if kind in ("quantile", "cdf"):
        yield from crossing_faults(tasks, strict_numbers(rows["output_type_id"]), values)
    if kind == "pmf":
        off = tasks[(values.groupby(by_task).transform("sum") - 1).abs() > PMF_TOLERANCE]
        yield from fault_in(off, "pmf sum", f"probabilities must sum to 1, for {named_tasks(off)}")
    if kind == "sample":
        yield from _sample_faults(rows, output, hub_round)


def _sample_faults(rows: pd.DataFrame, output: Output, hub_round: HubRound) -> Iterator[Fault]:
    rules, ids, columns = output.sampling, rows["output_type_id"], hub_round.task_columns
    if rules.get("type") == "integer":
        yield from fault_in(rows[~ids.str.fullmatch(r"\d+")], "samples", "sample ids must be whole numbers")
    elif longest := rules.get("max_length"):
        misnamed = rows[~ids.str.len().between(1, longest)]
        yield from fault_in(misnamed, "samples", f"sample ids must have 1 to {longest} characters")
    least, most = rules["min_samples_per_task"], rules["max_samples_per_task"]
    miscounted = rows[~rows.groupby(columns)["output_type_id"].transform("nunique").between(least, most)]
    wanted = str(least) if least == most else f"{least} to {most}"
    yield from fault_in(miscounted, "samples", f"{wanted} samples are needed for {named_tasks(miscounted[columns])}")
    if compound := rules.get("compound_taskid_set"):
        # A sample may span several compound tasks, but must cover all that its own task covers.
        cell = rows.groupby(columns).ngroup()
        in_task = cell.groupby([rows[column] for column in compound]).transform("nunique")
        in_sample = cell.groupby([ids, *(rows[column] for column in compound)]).transform("nunique")
        message = f"each sample must cover the same horizons within a ({', '.join(compound)})"
        yield from fault_in(rows[in_sample < in_task], "samples", message)


def _required_task_faults(rows: pd.DataFrame, task: ModelTask, hub_round: HubRound, day: str) -> Iterator[Fault]:
    """Required values must appear with every optional combination given, and required types for every task."""
    columns = [column for column in task.ids if column not in (hub_round.id_column, hub_round.date_column)]
    required = [column for column in columns if task.ids[column].required]
    free = [column for column in columns if column not in required]
    given = set(rows[[*free, *required]].drop_duplicates().itertuples(index=False, name=None))
    stems = {key[: len(free)] for key in given} if free else {()}
    demands = [Choices(task.ids[c].required, []).allowed for c in required]
    wanted = {stem + rest for stem in stems for rest in product(*demands)}
    if absent := sorted(wanted - given):
        yield Fault("incomplete", f"required tasks are missing for {day}: {some(absent, 3)}")
    for kind in (kind for kind, output in task.outputs.items() if output.is_required and len(rows)):
        has_kind = rows["output_type"].eq(kind).groupby([rows[column] for column in columns]).transform("any")
        lacking = rows[~has_kind]
        yield from fault_in(lacking, "incomplete", f"{kind} rows are required for {named_tasks(lacking[columns])}")
