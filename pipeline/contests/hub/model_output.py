"""Between a hub's model output and forecast tables, in both directions.

Here a forecast table has `output_type_id` too, for what is not a quantile, and a peak's date is its season's last.
"""

import io
import re
from collections import defaultdict
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import cast

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.feather
import pyarrow.parquet
from joblib import cpu_count

from features.windows import Array
from pipeline.contests.base import entry_name
from pipeline.contests.faults import TYPED_FORMATS, typed_file
from pipeline.contests.hub.calendar import Calendar
from pipeline.contests.hub.config import ISO_DATE, OUTPUT_COLUMNS, HubConfig, HubRound, group_ids
from pipeline.contests.hub.derived import HubQuestion, Request, derived_rows, season_of
from pipeline.data.cadence import DAY
from pipeline.data.reading.regions import comparable, series_ids
from pipeline.data.reading.table import Table
from pipeline.evaluation.scores import CELL
from pipeline.forecasting.forecast import Forecast
from pipeline.forecasting.target import COLUMNS
from pipeline.messages import UserError, counted, log, some
from pipeline.storage.writes import table_bytes

OUTPUT_TYPES = ("quantile", "sample", "pmf", "cdf", "mean", "median")
SCORED_TYPES = ("quantile", "pmf")
ARROW_TYPES = {"character": pa.string(), "double": pa.float64(), "integer": pa.int32(), "Date": pa.date32()}
DECIMALS = 6


@dataclass(frozen=True)
class ModelOutput:
    config: HubConfig
    calendar: Calendar
    group_columns: list[str]

    def read(self, paths: Iterable[Path], hub_round: HubRound) -> list[pd.DataFrame]:
        """A forecast table for each model. A team cannot mend another's file, so its faults stop nothing."""
        by_model = defaultdict(list)
        for path in paths:
            by_model[model_of(path)].append(path)
        # Arrow reads without holding Python's lock.
        with ThreadPoolExecutor(cpu_count()) as threads:
            tables = threads.map(partial(self._read_model, hub_round=hub_round), by_model, by_model.values())
            return [table for table in tables if table is not None]

    def _read_model(self, model: str, paths: list[Path], hub_round: HubRound) -> pd.DataFrame | None:
        parts = []
        for path in paths:
            try:
                parts.append(self._scored_rows_of_file(path, hub_round))
            except UserError as error:
                log.warning("Left out a team's file. %s", error)
        return self._without_repeats(self._forecast_table(pa.concat_tables(parts), model, hub_round)) if parts else None

    def _without_repeats(self, rows: pd.DataFrame) -> pd.DataFrame:
        repeated = rows.duplicated([*CELL, "quantile"], keep=False) & rows["quantile"].notna()
        for (model, origin), own in rows[repeated].groupby(["model", "origin"]):
            file = f"{self.config.output_folder}/{model}/{self.calendar.day_of(origin).date()}-{model}"
            log.warning("%s: left out %s that it forecasts twice.", file, counted(own.groupby(CELL).ngroups, "cell"))
        return rows[~repeated]

    def entry_in(self, table: Table) -> pd.DataFrame:
        hub_round = self.config.newest_round
        return self._forecast_table(self._scored_rows(table, hub_round), model_of(Path(table.name)), hub_round)

    def _schema(self, hub_round: HubRound) -> pa.Schema:
        """The columns that scoring needs, under the hub's names."""
        when = (hub_round.date_column, pa.date32()) if hub_round.date_column else ("horizon", pa.float64())
        texts = ["location", hub_round.target_column, *hub_round.other_columns, "output_type", "output_type_id"]
        fields = [(name, pa.string()) for name in texts if name]
        return pa.schema([(hub_round.id_column, pa.date32()), when, *fields, ("value", pa.float64())])

    def _scored_rows_of_file(self, path: Path, hub_round: HubRound) -> pa.Table:
        """A season is thousands of files that the hub has validated, which Arrow reads far quicker than `Table`."""
        schema = self._schema(hub_round)
        try:
            if path.suffix in TYPED_FORMATS:
                rows = typed_file(path).to_table(schema.names, use_threads=False)
            else:
                rows = pyarrow.csv.read_csv(path, convert_options=pyarrow.csv.ConvertOptions(column_types=schema))
            return rows.select(schema.names).cast(schema).filter(pc.field("output_type").isin(SCORED_TYPES))
        except (pa.ArrowException, KeyError, UnicodeDecodeError, OSError):
            return self._scored_rows(Table.read(path), hub_round)

    def _scored_rows(self, table: Table, hub_round: HubRound) -> pa.Table:
        kinds = comparable(table.text(column := table.require("output_type")))
        if not (known := kinds.isin(OUTPUT_TYPES)).all():
            table.fail(~known, column, f"is not one of {', '.join(OUTPUT_TYPES)}.")
        table.where(kinds == "quantile").numbers(table.require("output_type_id"))  # names any that is not a level
        table, schema = table.with_column(column, kinds).where(kinds.isin(SCORED_TYPES)), self._schema(hub_round)
        columns = []
        for field in schema:
            name = table.require(field.name)
            if field.type == pa.date32():
                columns.append(pa.array(pd.Series(table.dates(name, blank_ok=field.name != hub_round.id_column))))
            else:
                columns.append(pa.array(pd.Series((table.text if field.type == pa.string() else table.numbers)(name))))
        return pa.table(columns, schema.names).cast(schema)

    def _forecast_table(self, arrow: pa.Table, model: str, hub_round: HubRound) -> pd.DataFrame:
        for column, value in hub_round.fixed_ids.items():
            if column not in self.group_columns:
                arrow = arrow.filter(pc.field(column) == value)
        rows, calendar = arrow.to_pandas(date_as_object=False, strings_to_categorical=True), self.calendar
        days = rows[hub_round.id_column].astype("datetime64[us]")
        if hub_round.date_column:
            dates = rows[hub_round.date_column].astype("datetime64[us]")
        else:
            dates = days + pd.to_timedelta(calendar.horizon_zero + calendar.step * rows["horizon"], unit="D")
        for day in self.config.rounds.keys() & set(days[dates.isna()].unique()):
            dates = dates.mask(dates.isna() & (days == day), max(season_of(self.config, calendar, day), default=pd.NaT))
        ids, regions = rows["output_type_id"], rows["location"]
        levels = pd.to_numeric(ids.cat.categories.str.replace(",", "."), errors="coerce").to_numpy(float)
        forecasts = {
            "model": model,
            "origin": days + calendar.origin * DAY,
            "region": series_ids(regions, group_ids(rows[self.group_columns])) if self.group_columns else regions,
            "target": rows.get(hub_round.target_column, next(iter(hub_round.tasks[0].targets))),
            "date": dates,
            "quantile": np.where(rows["output_type"] == "quantile", np.append(levels, np.nan)[ids.cat.codes], np.nan),
            "value": rows["value"],
        }
        return pd.DataFrame(forecasts)[COLUMNS].assign(output_type_id=ids).dropna(subset="date")

    def bounded(self, rows: pd.DataFrame, day: pd.Timestamp, request: Request) -> Array:
        """The rows' values within the hub's stated bounds, and whole if they are counts."""
        task, values = self.config.rounds[day].tasks[request.task], rows["value"].to_numpy()
        rules = task.outputs[request.output_type].value
        if request.output_type in ("pmf", "cdf"):
            return values
        highest = np.full(len(rows), rules.get("maximum", np.inf), float)
        cells = self._task_ids(rows.reset_index(drop=True), day, request).assign(output_type=request.output_type)
        for bound in self.config.upper_bounds(str(day.date())):
            highest = np.fmin(highest, bound.of_rows(cells))
        held = np.clip(values, rules.get("minimum", 0), highest)
        if len(moved := rows[(held != values) & (rows.get("quantile", 0) == 0.5)]):
            medians, places = counted(len(moved), "median"), some(moved["region"].unique())
            log.warning(
                "The hub's stated bounds moved %s of '%s' on %s: %s.", medians, request.target, day.date(), places
            )
        decimals = 0 if task.counts(request.target) or rules["type"] == "integer" else DECIMALS
        held = held.round(decimals)
        return np.where(held > highest, (held - 10.0**-decimals).round(decimals), held)

    def entry(self, forecast: Forecast) -> pd.DataFrame:
        """All that the hub takes of a forecast, within its bounds, and without the series that are not handed in."""
        asked = cast(HubQuestion, forecast.question)
        day, requests = self.calendar.day_of(asked.origin), asked.requests
        forecasts = pd.concat([forecast.quantiles, *derived_rows(forecast, asked.derived)], ignore_index=True)
        values, is_asked = forecasts["value"].copy(), ~forecasts["target"].isin([r.target for r in requests])
        for request in requests:
            own = forecasts["target"].eq(request.target) & forecasts["region"].isin(request.regions)
            is_asked |= own
            if request.output_type == "quantile":
                own &= forecasts["quantile"].notna()
                values[own] = self.bounded(forecasts[own], day, request)
        return forecasts.assign(value=values)[is_asked]

    def submission(self, forecasts: pd.DataFrame, asked: HubQuestion) -> pd.DataFrame:
        hub_round = self.config.rounds[day := self.calendar.day_of(asked.origin)]
        if unknown := set(hub_round.other_columns) - {*hub_round.fixed_ids, *self.group_columns}:
            raise UserError(f"The data lacks task ids that weekahead cannot fill in: {some(sorted(unknown))}.")
        rows = pd.concat([self._rows(forecasts, day, request) for request in asked.requests], ignore_index=True)
        samples = rows["output_type"] == "sample"
        rows.loc[samples, "output_type_id"] = (pd.factorize(rows.loc[samples, "output_type_id"])[0] + 1).astype(str)
        rows = rows.reindex(columns=[*hub_round.task_columns, *OUTPUT_COLUMNS])
        return rows.astype({"horizon": "Int32" if rows["horizon"].isna().any() else "int32"})

    def _task_ids(self, own: pd.DataFrame, day: pd.Timestamp, request: Request) -> pd.DataFrame:
        """The hub's columns for some rows of a forecast table."""
        hub_round = self.config.rounds[day]
        task = hub_round.tasks[request.task]
        series = task.series(self.group_columns)
        rows = pd.DataFrame([series[name] for name in own["region"]], columns=["location", *self.group_columns])
        named_ids = {hub_round.id_column: day.date(), hub_round.target_column: request.target}
        fixed = {column: value for column, value in hub_round.fixed_ids.items() if column not in rows}
        for column, value in (named_ids | fixed).items():
            if task.choices(column).listed:
                rows[column] = value
        if task.horizons:
            rows["horizon"] = self.calendar.horizons(day, own["date"])
        if task.horizons and hub_round.date_column:
            rows[hub_round.date_column] = own["date"].dt.date
        return rows

    def _rows(self, forecasts: pd.DataFrame, day: pd.Timestamp, request: Request) -> pd.DataFrame:
        hub_round = self.config.rounds[day]
        task, kind = hub_round.tasks[request.task], request.output_type
        own = forecasts[forecasts["target"] == request.target]
        if kind in ("quantile", "median"):
            named = dict(zip(np.round(request.levels, 9), request.ids, strict=True))
            ids = own["quantile"].round(9).map(named)
            own = own.assign(output_type_id=ids).dropna(subset="output_type_id")
        else:
            own = own[own["output_type"] == kind] if "output_type" in own else own[:0].assign(output_type_id="")
        keys = ["region", "date", "output_type_id"]
        cells = pd.MultiIndex.from_product([request.regions, request.cell_dates, request.ids], names=keys)
        own = own.drop_duplicates(keys).set_index(keys)["value"].reindex(cells).dropna().reset_index()
        rows = self._task_ids(own, day, request)
        rows["output_type_id"] = own["output_type_id"].astype(str)
        if kind == "sample":
            # A sample's id names one joint draw, which differs across compound task ids and across model tasks.
            compound = task.outputs[kind].sampling.get("compound_taskid_set")
            apart = ["location", hub_round.target_column, *self.group_columns] if compound is None else compound
            names = [rows[column].astype(str) for column in ("output_type_id", *apart) if column in rows]
            rows["output_type_id"] = pd.Series(str(request.task), rows.index).str.cat(names, sep="/")
        return rows.assign(output_type=kind, value=self.bounded(own, day, request))


def model_output_bytes(submission: pd.DataFrame, ending: str, config: HubConfig) -> bytes:
    if ending == ".csv":
        return table_bytes(submission.assign(value=[f"{value:.12g}" for value in submission["value"]]), ending)
    table = pa.Table.from_pandas(submission.replace({"output_type_id": {"": None}}), preserve_index=False)
    schema = pa.schema((name, ARROW_TYPES[config.column_types[name]]) for name in table.column_names)
    write = pyarrow.parquet.write_table if ending == ".parquet" else pyarrow.feather.write_feather
    write(table.cast(schema), buffer := io.BytesIO())
    return buffer.getvalue()


def model_of(path: Path) -> str:
    return re.sub(rf"^{ISO_DATE}-(.*?)(\.\w+)?$", r"\1", entry_name(path))
