"""Applies a hub's submission rules to anyone's file, as the hubs' own validator, hubValidations, does."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from pipeline.contests.faults import (
    TYPED_FORMATS,
    Fault,
    column_faults,
    crossing_faults,
    fault_in,
    named_tasks,
    read_arrow,
    read_as_judged,
    strict_numbers,
)
from pipeline.contests.hub.config import ISO_DATE, OUTPUT_COLUMNS, HubConfig, HubRound, ModelTask, Output
from pipeline.contests.hub.metadata import NAME, metadata_faults, metadata_path
from pipeline.contests.hub.validations import BOUND_CHECKS, UpperBound
from pipeline.messages import UserError, log, some

COMPRESSION = r"(?:\.(?:snappy|gzip|gz|brotli|zstd|lz4|lzo|bz2))?"
FILE_NAME = re.compile(rf"(?P<round>{ISO_DATE})-(?P<model>{NAME}-{NAME}){COMPRESSION}\.(?P<format>csv|parquet|arrow)")
PMF_TOLERANCE = 1.5e-8
COLUMN_TYPES = {
    "character": (lambda kind: pa.types.is_string(kind) or pa.types.is_large_string(kind), "text"),
    "double": (pa.types.is_floating, "a float"),
    "integer": (pa.types.is_integer, "an integer"),
    "Date": (pa.types.is_date, "a date"),
    "logical": (pa.types.is_boolean, "true or false"),
}


def hub_faults(path: Path, config: HubConfig) -> Iterator[Fault]:
    """Of a forecast, or of a model's metadata."""
    if path.suffix in (".yml", ".yaml"):
        if not path.is_file():
            raise UserError(f"{path}: no such file.")
        yield from (Fault("metadata", fault) for fault in metadata_faults(path, config.metadata_schema))
        return
    rows = read_as_judged(path).replace("NA", "")
    name = FILE_NAME.fullmatch(path.name)
    rounds = {str(day.date()): hub_round for day, hub_round in config.rounds.items()}
    any_round = config.newest_round
    stated = rows.loc[:, ~rows.columns.duplicated()].get(any_round.id_column, pd.Series()).mode()
    day = name["round"] if name else next(iter(stated), "")
    hub_round = rounds.get(day, any_round)
    yield from _placement_faults(path, name, config, hub_round.file_formats)
    if day not in rounds:
        yield Fault("round", f"'{day}' is not a round in tasks.json")
    if wrong := list(column_faults(rows.columns, [*hub_round.task_columns, *OUTPUT_COLUMNS], ordered=False)):
        yield from wrong
        return
    if rows.empty:
        yield Fault("rows", "the file has no rows")
    for column in read_arrow(path).schema if path.suffix in TYPED_FORMATS else ():
        fits, description = COLUMN_TYPES[config.column_types[column.name]]
        if not fits(column.type):
            yield Fault("column type", f"{column.name} must be {description}, not {column.type}")
    yield from fault_in(rows[rows[hub_round.id_column] != day], "round", f"{hub_round.id_column} must be {day}")
    yield from _row_faults(rows, hub_round)
    for function, arguments in config.extra_checks(day):
        if function not in BOUND_CHECKS:
            yield from _extra_faults(rows, function, arguments)
    for bound in config.upper_bounds(day):
        yield from _bound_faults(rows, bound, hub_round)


def _placement_faults(path: Path, name: re.Match[str] | None, config: HubConfig, formats: list[str]) -> Iterator[Fault]:
    if name is None or name["format"] not in formats:
        endings = " or .".join(formats)
        yield Fault("file name", f"must be <round>-<team>-<model>.{endings}, in letters, digits and underscores")
    elif path.resolve().is_relative_to(hub := config.folder.resolve()):
        if path.resolve().parent != hub / config.output_folder / name["model"]:
            yield Fault("folder", f"the file belongs in {config.output_folder}/{name['model']}/")
        elif others := set(path.parent.glob(f"{name['round']}-{name['model']}.*")) - {path}:
            yield Fault("folder", f"a model has one file a round, and {min(others).name} is there too")
        if not (described := metadata_path(hub, name["model"])).is_file():
            yield Fault("metadata", f"model-metadata/{described.name} is missing")


def _row_faults(rows: pd.DataFrame, hub_round: HubRound) -> Iterator[Fault]:
    columns = hub_round.task_columns
    repeats = rows[rows.duplicated([*columns, "output_type", "output_type_id"])]
    yield from fault_in(repeats, "repeat", f"the same key again, for {named_tasks(repeats[columns])}")
    # Each row is judged by the block of the config that it fits best, so that a fault names the wrong column.
    misfits = [_misfits(rows, task, hub_round) for task in hub_round.tasks]
    cost = pd.concat([misfit.sum(axis=1) + 10 * misfit.get(hub_round.target_column, 0) for misfit in misfits], axis=1)
    nearest = pd.Series(cost.to_numpy().argmin(axis=1), rows.index)
    for number, (task, misfit) in enumerate(zip(hub_round.tasks, misfits, strict=True)):
        own = rows[nearest == number]
        for column in misfit.columns.drop(hub_round.id_column):
            wrong = own[misfit[column][own.index]]
            yield from fault_in(wrong, "not allowed", f"{column} cannot be {some(map(repr, wrong[column].unique()))}")
        for kind, output in task.outputs.items():
            yield from _output_faults(own[own["output_type"] == kind], kind, output, hub_round)
        yield from _required_task_faults(own, task, hub_round)
    samples = rows.loc[rows["output_type"] == "sample", "output_type_id"]
    shared = samples[nearest[samples.index].groupby(samples).transform("nunique") > 1]
    yield from fault_in(shared, "samples", f"a sample's id belongs to one model task, unlike {some(shared.unique())}")
    counts = samples.groupby([rows[column] for column in _free_columns(hub_round)]).transform("nunique")
    uneven = counts[counts != counts.mode().max()]
    yield from fault_in(uneven, "samples", "every task needs the same number of samples, across model tasks too")


def _misfits(rows: pd.DataFrame, task: ModelTask, hub_round: HubRound) -> pd.DataFrame:
    """For each row and column, whether the value is one that this block does not list, compared as text."""
    misfit = {}
    for column in hub_round.task_columns:
        tasks = hub_round.tasks if column in hub_round.derived_columns else [task]
        misfit[column] = ~rows[column].isin({value for one in tasks for value in one.choices(column).allowed})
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
        order = {name: place for place, name in enumerate(output.ids.allowed)}
        levels = strict_numbers(rows["output_type_id"]).fillna(rows["output_type_id"].map(order))
        yield from crossing_faults(tasks, levels, values)
    if kind == "pmf":
        off = tasks[(values.groupby(by_task).transform("sum") - 1).abs() > PMF_TOLERANCE]
        yield from fault_in(off, "pmf sum", f"probabilities must sum to 1, for {named_tasks(off)}")
    if kind == "sample":
        yield from _sample_faults(rows, output, hub_round)


def _free_columns(hub_round: HubRound) -> list[str]:
    """The task ids that are neither the same throughout a file nor implied by the others."""
    implied = [*hub_round.derived_columns, hub_round.date_column if "horizon" in hub_round.task_columns else None]
    return [column for column in hub_round.task_columns if column not in (hub_round.id_column, *implied)]


def _sample_faults(rows: pd.DataFrame, output: Output, hub_round: HubRound) -> Iterator[Fault]:
    rules, ids, columns = output.sampling, rows["output_type_id"], _free_columns(hub_round)
    if rules.get("type") == "integer":
        yield from fault_in(rows[~ids.str.fullmatch(r"\d+")], "samples", "sample ids must be whole numbers")
    elif longest := rules.get("max_length"):
        misnamed = rows[~ids.str.len().between(1, longest)]
        yield from fault_in(misnamed, "samples", f"sample ids must have 1 to {longest} characters")
    least, most = rules["min_samples_per_task"], rules["max_samples_per_task"]
    counts = rows.groupby(columns)["output_type_id"].transform("nunique")
    miscounted = rows[~counts.between(least, most)]
    wanted = str(least) if least == most else f"{least} to {most}"
    yield from fault_in(miscounted, "samples", f"{wanted} samples are needed for {named_tasks(miscounted[columns])}")
    # Samples may be told apart by the hub's compound task ids, or by fewer. Each covers every value of the rest.
    compound = rules.get("compound_taskid_set")
    single = rows.groupby("output_type_id")[columns].nunique().eq(1).all()
    spanned = [column for column in columns if not (single[column] and (compound is None or column in compound))]
    if spanned:
        cell = rows.groupby(spanned).ngroup()
        partial = rows[cell.groupby(ids).transform("nunique") < cell.nunique()]
        yield from fault_in(partial, "samples", f"every sample must cover the same {' and '.join(spanned)}s")


def _required_task_faults(rows: pd.DataFrame, task: ModelTask, hub_round: HubRound) -> Iterator[Fault]:
    """A column's required values must all come with each combination of the other columns that is given."""
    columns = [column for column in _free_columns(hub_round) if column in task.ids]
    required = {column: task.ids[column].allowed[: len(task.ids[column].required)] for column in columns}
    required["output_type"] = tuple(kind for kind, output in task.outputs.items() if output.is_required)
    if rows.empty and all(required.values()):
        yield Fault("incomplete", f"required tasks are missing: all of {some(task.targets)}")
    for column, values in required.items() if len(rows) else ():
        others = [other for other in required if other != column]
        for value in values if others else ():
            is_given = rows[column].eq(value).groupby([rows[other] for other in others]).transform("any")
            lacking = rows[~is_given.astype(bool)]
            what = f"{value} rows are required" if column == "output_type" else f"{column} '{value}' is required"
            yield from fault_in(lacking, "incomplete", f"{what} for {named_tasks(lacking[others])}")


def _bound_faults(rows: pd.DataFrame, bound: UpperBound, hub_round: HubRound) -> Iterator[Fault]:
    is_above = strict_numbers(rows["value"]) > bound.of_rows(rows.assign(location=rows.get("location", "")))
    above = rows.assign(target=rows.get(hub_round.target_column, "")).loc[is_above, "target"]
    rule = "value" if bound.populations is None else "population"
    yield from fault_in(above, rule, f"values of {some(map(repr, above.unique()))} must stay {bound.description}")


def _extra_faults(rows: pd.DataFrame, function: str, arguments: dict[str, Any]) -> Iterator[Fault]:
    """One of the checks that a hub opts into in `validations.yml`."""
    start, end = arguments.get("t0_colname"), arguments.get("t1_colname")
    horizon = arguments.get("horizon_colname", "horizon") if function == "opt_check_tbl_horizon_timediff" else None
    period = re.search(r"(day|week)s\((\d*)L?\)", arguments.get("timediff", "weeks()" if horizon else "weeks(2)"))
    if function.endswith("_timediff") and period and {start, end, horizon or start} <= set(rows):
        step = int(period[2] or 1) * (7 if period[1] == "week" else 1)
        first, last = (pd.to_datetime(rows[column], format="%Y-%m-%d", errors="coerce") for column in (start, end))
        off = (last - first).dt.days - step * (strict_numbers(rows[horizon]) if horizon else 1)
        message = f"{end} must be {start} + {step}{' x horizon' if horizon else ''} days"
        yield from fault_in(rows[off.fillna(0) != 0], "target date", message)
    else:
        log.info("Not applied: the hub's own check %s, which only its R code can run.", function)
