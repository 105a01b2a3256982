"""Between a hub's model output and forecast tables, in both directions.

Here a forecast table has `output_type_id` too, for what is not a quantile, and a peak's date is its season's last.
"""

import re
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import cast

import numpy as np
import pandas as pd
import pyarrow as pa

from features.windows import Array
from pipeline.contests.base import entry_name
from pipeline.contests.faults import read_arrow
from pipeline.contests.hub.calendar import Calendar
from pipeline.contests.hub.config import ISO_DATE, OUTPUT_COLUMNS, HubRound, group_ids
from pipeline.contests.hub.derived import HubQuestion, Request, derived_rows, season_of
from pipeline.data.reading.regions import comparable, series_ids
from pipeline.data.reading.table import Table
from pipeline.evaluation.quantiles import LEVEL_DECIMALS
from pipeline.forecasting.forecast import Forecast
from pipeline.forecasting.question import Question
from pipeline.messages import UserError, counted, log, some

OUTPUT_TYPES = ("quantile", "sample", "pmf", "cdf", "mean", "median")
SCORED_TYPES = ("quantile", "pmf")
DATE, TEXT, NUMBER = pa.date32(), pa.dictionary(pa.int32(), pa.string()), pa.float64()
DECIMALS = 6
MODELS_A_TABLE = 8
"""Enough to spare pandas' cost for each call, and few enough to keep the arrays small."""


@dataclass(frozen=True)
class ModelOutput:
    calendar: Calendar
    group_columns: list[str]

    # Reading

    def read(self, paths: Iterable[Path], hub_round: HubRound) -> list[pd.DataFrame]:
        """Forecast tables, of a few models each. A team cannot mend another's file, so its faults stop nothing."""
        files, schema = sorted((_model_of(path.name), path) for path in paths), _schema(hub_round)
        models = list(dict(files))

        def read_models(first: int) -> list[pd.DataFrame]:
            parts = {}
            for model, path in (file for file in files if file[0] in models[first : first + MODELS_A_TABLE]):
                try:
                    parts[model, path] = _read_file(path, schema)
                except UserError as error:
                    log.warning("Left out a team's file. %s", error)
            names = pd.Categorical([model for model, _ in parts]).repeat([len(part) for part in parts.values()])
            return [self._forecast_table(pa.concat_tables(parts.values()), names, hub_round)] if parts else []

        # Arrow reads without holding Python's lock.
        with ThreadPoolExecutor(pa.cpu_count()) as threads:
            return list(chain(*threads.map(read_models, range(0, len(models), MODELS_A_TABLE))))

    def entry_in(self, file: Table | Path) -> pd.DataFrame:
        """A path is for a file among the hub's own."""
        schema = _schema(hub_round := self.calendar.config.newest_round)
        rows = _read_file(file, schema) if isinstance(file, Path) else _parsed(file, schema)
        return self._forecast_table(rows, _model_of(file.name), hub_round)

    def _forecast_table(self, arrow: pa.Table, model: str | pd.Categorical, hub_round: HubRound) -> pd.DataFrame:
        calendar, times = self.calendar, _retyped(arrow.schema, DATE, pa.timestamp("us"))
        rows = arrow.combine_chunks().cast(times, safe=False).to_pandas(use_threads=False, split_blocks=True)
        is_quantile = rows["output_type"] == "quantile"
        is_scored = is_quantile | (rows["output_type"] == "pmf")
        for column in hub_round.fixed_ids.keys() - self.group_columns:
            is_scored &= rows[column] == hub_round.fixed_ids[column]
        days, ids, regions = rows[hub_round.id_column], rows["output_type_id"], rows["location"]
        dates = rows[hub_round.date_column] if hub_round.date_column else calendar.date(days, rows["horizon"])
        for day in filter(calendar.config.rounds.get, days[dates.isna()].unique()):
            dates = dates.mask(dates.isna() & (days == day), max(season_of(calendar, day), default=pd.NaT))
        levels = pd.to_numeric(ids.cat.categories.str.replace(",", "."), errors="coerce").to_numpy(float)
        forecasts = {
            "model": model,
            "origin": calendar.origin_of(days),
            "region": series_ids(regions, group_ids(rows[self.group_columns])) if self.group_columns else regions,
            "target": rows.get(hub_round.target_column, next(iter(hub_round.tasks[0].targets))),
            "date": dates,
            "quantile": np.append(levels, np.nan)[np.where(is_quantile, ids.array.codes, -1)],
            "value": rows["value"],
            "output_type_id": ids,
        }
        return pd.DataFrame(forecasts, copy=False)[is_scored & dates.notna()]

    # Writing

    def entry(self, table: pd.DataFrame, question: Question, forecasts: Mapping[str, Forecast]) -> pd.DataFrame:
        """All that the hub takes of a forecast, within its bounds, and without the series that are not handed in."""
        asked = cast(HubQuestion, question)
        rows = pd.concat([table, *derived_rows(table, forecasts, asked.derived)], ignore_index=True)
        is_asked = ~rows["target"].isin([request.target for request in asked.requests])
        values = rows["value"].to_numpy(copy=True)
        for request in asked.requests:
            own = rows["target"].eq(request.target) & rows["region"].isin(request.regions)
            is_asked |= own
            if request.output_type == "quantile":
                own &= rows["quantile"].notna()
                values[own] = self._bounded(rows[own], self.calendar.day_of(asked.origin), request)
        return rows.assign(value=values)[is_asked]

    def submission(self, forecasts: pd.DataFrame, asked: HubQuestion) -> pd.DataFrame:
        hub_round = self.calendar.config.rounds[day := self.calendar.day_of(asked.origin)]
        if unknown := set(hub_round.other_columns) - {*hub_round.fixed_ids, *self.group_columns}:
            raise UserError(f"The data lacks task ids that weekahead cannot fill in: {some(sorted(unknown))}.")
        rows = pd.concat([self._rows(forecasts, day, request) for request in asked.requests], ignore_index=True)
        samples = rows["output_type"] == "sample"
        rows.loc[samples, "output_type_id"] = (pd.factorize(rows.loc[samples, "output_type_id"])[0] + 1).astype(str)
        rows = rows.reindex(columns=[*hub_round.task_columns, *OUTPUT_COLUMNS])
        return rows.astype({"horizon": "Int32" if rows["horizon"].isna().any() else "int32"})

    def _rows(self, forecasts: pd.DataFrame, day: pd.Timestamp, request: Request) -> pd.DataFrame:
        hub_round, kind = self.calendar.config.rounds[day], request.output_type
        own = forecasts[forecasts["target"] == request.target]
        if kind in ("quantile", "median"):
            named = dict(zip(np.round(request.levels, LEVEL_DECIMALS), request.ids, strict=True))
            own = own.assign(output_type_id=own["quantile"].round(LEVEL_DECIMALS).map(named))
        else:
            own = own[own["output_type"] == kind] if "output_type" in own else own[:0].assign(output_type_id="")
        keys = ["region", "date", "output_type_id"]
        own = request.table(ids=True).merge(own.drop_duplicates(keys)[[*keys, "value"]]).dropna(ignore_index=True)
        rows = self._task_ids(own, day, request).assign(output_type_id=own["output_type_id"].astype(str))
        rows = rows.assign(**{name: rows[name].dt.date for name in rows.select_dtypes("datetime")})
        if kind == "sample":
            # A sample's id names one joint draw, which differs across compound task ids and across model tasks.
            compound = hub_round.tasks[request.task].outputs[kind].sampling.get("compound_taskid_set")
            apart = ["location", hub_round.target_column, *self.group_columns] if compound is None else compound
            rows["output_type_id"] = group_ids(rows.filter(["output_type_id", *apart])) + f"/{request.task}"
        return rows.assign(value=own["value"] if kind in ("pmf", "cdf") else self._bounded(own, day, request))

    def _task_ids(self, own: pd.DataFrame, day: pd.Timestamp, request: Request) -> pd.DataFrame:
        """The hub's columns for some rows of a forecast table."""
        hub_round = self.calendar.config.rounds[day]
        task = hub_round.tasks[request.task]
        series = task.series(self.group_columns)
        keys = pd.DataFrame(list(series.values()), list(series), ["location", *self.group_columns])
        constant = {hub_round.id_column: day, hub_round.target_column: request.target} | hub_round.fixed_ids
        ids = {column: value for column, value in constant.items() if task.choices(column).listed}
        ids |= dict(keys.reindex(own["region"]).set_axis(own.index).items())
        if task.horizons:
            ids |= {"horizon": self.calendar.horizons(day, own["date"]), hub_round.date_column: own["date"]}
        ids.pop(None, None)
        return pd.DataFrame(ids | {"output_type": request.output_type}, copy=False)

    def _bounded(self, rows: pd.DataFrame, day: pd.Timestamp, request: Request) -> Array:
        """The rows' values within the hub's stated bounds, and whole if they are counts."""
        config, values, cells = self.calendar.config, rows["value"].to_numpy(), self._task_ids(rows, day, request)
        task = config.rounds[day].tasks[request.task]
        rules = task.outputs[request.output_type].value
        highest = np.full(len(rows), rules.get("maximum", np.inf), float)
        for bound in config.upper_bounds(str(day.date())):
            highest = np.fmin(highest, bound.of_rows(cells))
        held = np.clip(values, rules.get("minimum", 0), highest)
        if len(moved := rows.loc[(held != values) & (rows.get("quantile", 0) == 0.5), "region"]):
            medians = f"{counted(len(moved), 'median')} of '{request.target}' on {day.date()}"
            log.warning("The hub's stated bounds moved %s: %s.", medians, some(moved.unique()))
        decimals = 0 if task.counts(request.target) or rules["type"] == "integer" else DECIMALS
        held = held.round(decimals)
        return np.where(held > highest, (held - 10.0**-decimals).round(decimals), held)


def _model_of(file: str) -> str:
    return re.sub(rf"^{ISO_DATE}-(.*?)(\.\w+)?$", r"\1", entry_name(file))


def _schema(hub_round: HubRound) -> pa.Schema:
    """The columns that scoring needs, under the hub's names. The round's date comes first."""
    when = (hub_round.date_column, DATE) if hub_round.date_column else ("horizon", NUMBER)
    texts = ["location", hub_round.target_column, *hub_round.other_columns, "output_type", "output_type_id"]
    return pa.schema([(hub_round.id_column, DATE), when, *((name, TEXT) for name in texts if name), ("value", NUMBER)])


def _retyped(schema: pa.Schema, old: pa.DataType, new: pa.DataType) -> pa.Schema:
    return pa.schema(field.with_type(new) if field.type == old else field for field in schema)


def _read_file(path: Path, schema: pa.Schema) -> pa.Table:
    """A season is thousands of files that the hub has validated, which Arrow reads far quicker than `Table`."""
    with suppress(pa.ArrowException, KeyError, UnicodeDecodeError, OSError):
        if (rows := read_arrow(path, schema).select(schema.names)).schema != schema:
            # Numbers can become a dictionary of texts only by way of text.
            rows = rows.cast(_retyped(schema, TEXT, pa.string())).cast(schema)
        if all(kind in OUTPUT_TYPES for part in rows["output_type"].chunks for kind in part.dictionary.to_pylist()):
            return rows
    return _parsed(Table.read(path), schema)


def _parsed(table: Table, schema: pa.Schema) -> pa.Table:
    """With the forgiveness of our own reader, whose errors name the cell."""
    kinds = comparable(table.text(column := table.require("output_type")))
    if not (known := kinds.isin(OUTPUT_TYPES)).all():
        table.fail(~known, column, f"is not one of {', '.join(OUTPUT_TYPES)}.")
    table.where(kinds == "quantile").numbers(table.require("output_type_id"))  # names any that is not a level
    table = table.with_column(column, kinds).where(kinds.isin(SCORED_TYPES))
    table.dates(table.require(schema.names[0]))  # names any that is blank
    readers: dict[pa.DataType, Callable] = {
        DATE: partial(table.dates, blank_ok=True),
        TEXT: table.text,
        NUMBER: table.numbers,
    }
    columns = {field.name: pd.Series(readers[field.type](table.require(field.name))) for field in schema}
    return pa.table(columns).cast(schema)
