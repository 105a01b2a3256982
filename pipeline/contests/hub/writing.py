"""Lays a forecast table out as a hub's model output."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from features.windows import Array
from pipeline.contests.hub.config import OUTPUT_COLUMNS, HubRound, ModelTask, Output
from pipeline.contests.hub.distributions import CATEGORIES, STABLE_RATES, rate_change, sample_paths
from pipeline.data.archive import DAY
from pipeline.data.panel import Panel
from pipeline.messages import UserError, log, some
from pipeline.settings import Settings

PROPORTION_DECIMALS = 6


@dataclass(frozen=True)
class Cube:
    """One target's forecast: locations by horizons by levels."""

    values: Array
    locations: list[str]
    horizons: list[int]
    levels: Array


@dataclass(frozen=True)
class Writer:
    forecasts: pd.DataFrame
    panel: Panel
    round: HubRound
    populations: pd.Series
    settings: Settings

    def model_output(self) -> pd.DataFrame:
        known = {self.round.id_column, self.round.date_column, "target", "horizon", "location"}
        if unknown := set(self.round.task_columns) - known:
            raise UserError(f"This hub has task ids that weekahead cannot fill in: {some(sorted(unknown))}.")
        parts, left_out = [], []
        for task in self.round.tasks:
            for target in task.targets:
                blocks = [block.assign(target=target) for block in self._blocks(task, target)]
                parts += blocks
                left_out += [] if blocks else [target]
        if left_out:
            log.warning("Left out: %s (no recent data, not asked for, or a season target).", some(left_out, 10))
        rows = pd.concat(parts, ignore_index=True)
        rows[self.round.id_column] = self.panel.origin.date()
        if self.round.date_column:
            rows[self.round.date_column] = (self.panel.origin + rows["horizon"] * self.panel.step * DAY).dt.date
        return rows[[*self.round.task_columns, *OUTPUT_COLUMNS]].astype({"horizon": "int32"})

    def _blocks(self, task: ModelTask, target: str) -> Iterator[pd.DataFrame]:
        if not task.horizons:
            return
        if (self.forecasts["target"] == target).any():
            cube = self._cube(task, target)
            if len(lacking := set(task.ids["location"].allowed) - set(cube.locations)):
                log.warning("No '%s' data, and so no forecast, for %s.", target, some(sorted(lacking)))
            for kind, output in task.outputs.items():
                if kind == "quantile" or (kind == "median" and output.is_required):
                    ids = output.ids.allowed
                    columns = [np.isclose(cube.levels, float(level or 0.5)).argmax() for level in ids]
                    yield self._rows(
                        cube, self._bounded(cube.values[..., columns], cube, task, target, output), kind, ids
                    )
                elif kind == "sample" and (self.settings.samples or output.is_required):
                    yield self._samples(cube, task, target, output)
        elif "pmf" in task.outputs and sorted(task.outputs["pmf"].ids.allowed) == sorted(CATEGORIES):
            yield from self._rate_changes(task)

    def _cube(self, task: ModelTask, target: str) -> Cube:
        rows = self.forecasts[self.forecasts["target"] == target]
        levels, forecast = np.sort(rows["quantile"].unique()), set(rows["region"].unique())
        locations = [location for location in task.ids["location"].allowed if location in forecast]
        # Weeks before the reference date are unscored, and are sent only where the hub insists.
        horizons = [h for h in task.horizons if h >= 0 or str(h) in task.ids["horizon"].required]
        dates = [self.panel.origin + horizon * self.panel.step * DAY for horizon in horizons]
        cells = pd.MultiIndex.from_product([locations, dates, levels])
        values = rows.set_index(["region", "date", "quantile"])["value"].reindex(cells).to_numpy()
        values = values.reshape(len(locations), len(dates), -1)
        reported = self._latest(target)[locations].to_numpy()[:, None, None]
        return Cube(np.where(np.isnan(values), reported, values), locations, horizons, levels)

    def _latest(self, target: str) -> pd.Series:
        return pd.Series(self.panel.latest(target), self.panel.regions)

    def _bounded(self, values: Array, cube: Cube, task: ModelTask, target: str, output: Output) -> Array:
        is_proportion = task.targets[target].get("target_units") == "proportion"
        values = np.clip(
            values, output.value.get("minimum", 0), output.value.get("maximum", 1 if is_proportion else None)
        )
        if task.counts(target):
            values = np.fmin(values, self.populations.reindex(cube.locations).to_numpy()[:, None, None] - 1)
        return values.round(0 if task.counts(target) or output.value["type"] == "integer" else PROPORTION_DECIMALS)

    @staticmethod
    def _rows(cube: Cube, values: Array, kind: str, ids: list[str]) -> pd.DataFrame:
        names = ["location", "horizon", "output_type_id"]
        rows = pd.MultiIndex.from_product([cube.locations, cube.horizons, ids], names=names).to_frame(index=False)
        return rows.assign(output_type=kind, value=values.ravel())

    def _samples(self, cube: Cube, task: ModelTask, target: str, output: Output) -> pd.DataFrame:
        count, random = output.sampling["min_samples_per_task"], np.random.default_rng(self.settings.seed)
        paths = np.array([sample_paths(region, cube.levels, count, random) for region in cube.values])
        rows = self._rows(
            cube, self._bounded(paths, cube, task, target, output), "sample", list(map(str, range(count)))
        )
        # An id names one joint draw, so ids differ across the hub's compound tasks and across targets.
        compound = output.sampling.get("compound_taskid_set") or ["location"]
        apart = [key for key in ("location", "horizon") if key in compound]
        group = rows.groupby(apart, sort=False).ngroup() if apart else 0
        targets = [name for other in self.round.tasks for name in other.targets]
        first = targets.index(target) * 10**6 + 1
        return rows.assign(output_type_id=(first + group * count + rows["output_type_id"].astype(int)).astype(str))

    def _rate_changes(self, task: ModelTask) -> Iterator[pd.DataFrame]:
        counted = [name for other in self.round.tasks for name in other.targets if other.counts(name)]
        source = next((name for name in counted if (self.forecasts["target"] == name).any()), None)
        if source is None or self.populations.empty:
            return
        cube, starts = self._cube(task, source), self._latest(source)
        places = [at for at, location in enumerate(cube.locations) if self.populations.get(location, 0) > 0]
        weeks = [at for at, horizon in enumerate(cube.horizons) if 0 <= horizon < len(STABLE_RATES)]
        kept = Cube(
            cube.values[places][:, weeks].round(),
            [cube.locations[at] for at in places],
            [cube.horizons[at] for at in weeks],
            cube.levels,
        )
        chances = [
            rate_change(quantiles, kept.levels, starts[location], self.populations[location], horizon)
            for location, region in zip(kept.locations, kept.values, strict=True)
            for horizon, quantiles in zip(kept.horizons, region, strict=True)
        ]
        yield self._rows(kept, np.array(chances), "pmf", CATEGORIES)
