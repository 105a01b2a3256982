"""Lays a forecast table out as a hub's model output, within the hub's bounds."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from features.windows import Array
from pipeline.contests.hub.config import OUTPUT_COLUMNS, HubConfig, HubRound, ModelTask
from pipeline.contests.hub.distributions import (
    CATEGORIES,
    STABLE_RATES,
    chance_below,
    mean_of,
    rate_change,
    sample_paths,
)
from pipeline.data.archive import DAY
from pipeline.data.panel import Panel
from pipeline.data.reading.table import words_of
from pipeline.messages import UserError, log, some
from pipeline.settings import Settings

PROPORTION_DECIMALS = 6

WRITTEN = ("quantile", "median", "mean", "sample", "cdf")
"""The first of these that a target takes is written, and so is any that it requires."""


def bounded(values: Array, populations: Array, task: ModelTask, target: str, kind: str) -> Array:
    """Counts are whole, and stay below the population where that is known."""
    rules, is_proportion = task.outputs[kind].value, task.targets[target].get("target_units") == "proportion"
    values = np.clip(values, rules.get("minimum", 0), rules.get("maximum", 1 if is_proportion else None))
    if task.counts(target):
        return np.fmin(values, populations - 1).round()
    return values.round(0 if rules["type"] == "integer" else PROPORTION_DECIMALS)


def bounded_forecasts(forecasts: pd.DataFrame, config: HubConfig) -> pd.DataFrame:
    values = forecasts["value"].to_numpy(copy=True)
    populations = config.populations.reindex(forecasts["region"]).to_numpy()
    for (origin, target), rows in forecasts.groupby(["origin", "target"]).indices.items():
        if task := config.rounds[origin].quantile_task(target):
            values[rows] = bounded(values[rows], populations[rows], task, target, "quantile")
    return forecasts.assign(value=values)


@dataclass(frozen=True)
class Cube:
    """One target's forecast: locations by horizons by levels."""

    values: Array
    locations: list[str]
    horizons: list[int]
    levels: Array

    def rows(self, values: Array, kind: str, ids: list[str]) -> pd.DataFrame:
        names = ["location", "horizon", "output_type_id"]
        rows = pd.MultiIndex.from_product([self.locations, self.horizons, ids], names=names).to_frame(index=False)
        return rows.assign(output_type=kind, value=values.ravel())


@dataclass(frozen=True)
class Writer:
    forecasts: pd.DataFrame
    panel: Panel
    round: HubRound
    populations: pd.Series
    settings: Settings

    def model_output(self) -> pd.DataFrame:
        if unknown := set(self.round.other_columns) - set(self.round.fixed_ids):
            raise UserError(f"This hub has task ids that weekahead cannot fill in: {some(sorted(unknown))}.")
        parts, left_out = [], []
        for number, task in enumerate(self.round.tasks):
            for target in task.targets:
                blocks = [block.assign(target=target) for block in self._blocks(task, target)]
                parts += [block.assign(draw=_draws(block, task, number)) for block in blocks]
                left_out += [] if blocks else [target]
        if left_out:
            log.warning("Left out: %s (no recent data, not asked for, or a season target).", some(left_out, 10))
        if not parts:
            raise UserError(f"This hub takes none of the output types that weekahead writes: {some(WRITTEN)}.")
        rows = pd.concat(parts, ignore_index=True)
        samples = rows["output_type"] == "sample"
        rows.loc[samples, "output_type_id"] = (pd.factorize(rows.loc[samples, "draw"])[0] + 1).astype(str)
        dates = (self.panel.origin + rows["horizon"] * self.panel.step * DAY).dt.date
        named = {self.round.target_column: rows["target"], self.round.date_column: dates}
        for column, values in (named | {self.round.id_column: self.panel.origin.date()} | self.round.fixed_ids).items():
            rows[column] = values
        return rows[[*self.round.task_columns, *OUTPUT_COLUMNS]].astype({"horizon": "int32"})

    def _blocks(self, task: ModelTask, target: str) -> Iterator[pd.DataFrame]:
        if not self._horizons(task):
            return
        if (self.forecasts["target"] == target).any():
            cube = self._cube(task, target)
            if lacking := set(task.locations) - set(cube.locations):
                log.warning("No '%s' data, and so no forecast, for %s.", target, some(sorted(lacking)))
            offered = [kind for kind in WRITTEN if kind in task.outputs]
            asked = [*offered[:1], *(["sample"] if self.settings.samples else [])]
            for kind in offered:
                if kind in asked or task.outputs[kind].is_required:
                    yield self._output(cube, task, target, kind)
        elif "pmf" in task.outputs and sorted(task.outputs["pmf"].ids.allowed) == sorted(CATEGORIES):
            yield from self._rate_changes(task, target)

    def _output(self, cube: Cube, task: ModelTask, target: str, kind: str) -> pd.DataFrame:
        ids = task.outputs[kind].ids.allowed
        if kind == "cdf":
            edges = np.array(ids, dtype=float)
            return cube.rows(np.apply_along_axis(chance_below, -1, cube.values, cube.levels, edges), kind, ids)
        if kind == "sample":
            count, random = (
                task.outputs[kind].sampling["min_samples_per_task"],
                np.random.default_rng(self.settings.seed),
            )
            values = np.array([sample_paths(region, cube.levels, count, random) for region in cube.values])
            ids = list(map(str, range(count)))
        elif kind == "mean":
            values = np.apply_along_axis(mean_of, -1, cube.values, cube.levels)[..., None]
        else:
            values = cube.values[..., [np.isclose(cube.levels, float(level or 0.5)).argmax() for level in ids]]
        populations = self.populations.reindex(cube.locations).to_numpy()[:, None, None]
        return cube.rows(bounded(values, populations, task, target, kind), kind, ids)

    def _date(self, horizon: int) -> pd.Timestamp:
        return self.panel.origin + horizon * self.panel.step * DAY

    def _horizons(self, task: ModelTask) -> list[int]:
        """Unscored weeks before the reference date go only where required, and none goes past the season's end."""
        horizons = [h for h in task.horizons if h >= 0 or str(h) in task.ids["horizon"].required]
        dates = task.ids.get(self.round.date_column or "")
        return [h for h in horizons if dates is None or str(self._date(h).date()) in dates.allowed]

    def _cube(self, task: ModelTask, target: str) -> Cube:
        rows = self.forecasts[self.forecasts["target"] == target]
        levels, forecast = np.sort(rows["quantile"].unique()), set(rows["region"].unique())
        locations = [location for location in task.locations if location in forecast]
        horizons = self._horizons(task)
        dates = list(map(self._date, horizons))
        cells = pd.MultiIndex.from_product([locations, dates, levels])
        values = rows.set_index(["region", "date", "quantile"])["value"].reindex(cells).to_numpy()
        values = values.reshape(len(locations), len(dates), -1).copy()
        for at, date in enumerate(dates):
            if date < self.panel.origin:
                values[:, at] = self._reported(target, date)[locations].to_numpy()[:, None]
        return Cube(values, locations, horizons, levels)

    def _reported(self, target: str, date: pd.Timestamp) -> pd.Series:
        return pd.Series(self.panel.reported_by(target, [date])[:, 0], self.panel.regions)

    def _rate_changes(self, task: ModelTask, target: str) -> Iterator[pd.DataFrame]:
        """They are changes in the count whose name is most like the target's."""
        sources = {
            name: other for other in self.round.tasks if other.horizons and other.levels for name in other.targets
        }
        source = max(
            sources,
            key=lambda name: (len(set(words_of(name)) & set(words_of(target))), sources[name].counts(name)),
            default="",
        )
        if (
            not (self.forecasts["target"] == source).any()
            or not sources[source].counts(source)
            or self.populations.empty
        ):
            return
        cube = self._cube(task, source)
        places = [at for at, location in enumerate(cube.locations) if self.populations.get(location, 0) > 0]
        weeks = [at for at, horizon in enumerate(cube.horizons) if 0 <= horizon < len(STABLE_RATES)]
        kept = Cube(
            cube.values[places][:, weeks].round(),
            [cube.locations[at] for at in places],
            [cube.horizons[at] for at in weeks],
            cube.levels,
        )
        starts = self._last_week(source, kept)
        chances = [
            rate_change(quantiles, kept.levels, starts[location], self.populations[location], horizon)
            for location, region in zip(kept.locations, kept.values, strict=True)
            for horizon, quantiles in zip(kept.horizons, region, strict=True)
        ]
        yield kept.rows(np.array(chances), "pmf", CATEGORIES)

    def _last_week(self, target: str, cube: Cube) -> pd.Series:
        """Where it is unreported, the value on a line from the last report to the first week's median."""
        last = self._reported(target, self.panel.origin)[cube.locations]
        missed = pd.Series(self.panel.staleness(target) + self.panel.steps_missed, self.panel.regions)[cube.locations]
        median = cube.values[:, 0, np.isclose(cube.levels, 0.5).argmax()]
        return (last + (median - last) * missed / (missed + 1 + cube.horizons[0])).round()


def _draws(rows: pd.DataFrame, task: ModelTask, number: int) -> pd.Series:
    """Names each joint draw. Draws differ across the hub's compound tasks, and across blocks of its config."""
    sampling = task.outputs["sample"].sampling if "sample" in task.outputs else {}
    compound = sampling.get("compound_taskid_set") or ["location", task.target_column]
    apart = {"target": task.target_column, "location": "location", "horizon": "horizon"}
    parts = [rows[ours].astype(str) for ours, theirs in apart.items() if theirs in compound]
    return pd.Series(str(number), rows.index).str.cat([rows["output_type_id"], *parts], sep="/")
