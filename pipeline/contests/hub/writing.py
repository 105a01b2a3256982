"""Lays a forecast table out as a hub's model output."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from features.windows import Array, carry_forward
from pipeline.contests.hub.bounds import bounded
from pipeline.contests.hub.config import OUTPUT_COLUMNS, HubRound, ModelTask
from pipeline.contests.hub.distributions import CATEGORIES, STABLE_RATES, rate_change, sample_paths
from pipeline.data.archive import DAY
from pipeline.data.panel import Panel
from pipeline.messages import UserError, log, some
from pipeline.settings import Settings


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
        if not parts:
            raise UserError("This hub takes none of the output types that weekahead writes: quantile, median, sample.")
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
            if lacking := set(task.locations) - set(cube.locations):
                log.warning("No '%s' data, and so no forecast, for %s.", target, some(sorted(lacking)))
            for kind, output in task.outputs.items():
                if kind == "quantile" or (kind == "median" and output.is_required):
                    ids = output.ids.allowed
                    columns = [np.isclose(cube.levels, float(level or 0.5)).argmax() for level in ids]
                    yield cube.rows(self._bounded(cube.values[..., columns], cube, task, target, kind), kind, ids)
                elif kind == "sample" and (self.settings.samples or output.is_required):
                    yield self._samples(cube, task, target)
        elif "pmf" in task.outputs and sorted(task.outputs["pmf"].ids.allowed) == sorted(CATEGORIES):
            yield from self._rate_changes(task)

    def _cube(self, task: ModelTask, target: str) -> Cube:
        rows = self.forecasts[self.forecasts["target"] == target]
        levels, forecast = np.sort(rows["quantile"].unique()), set(rows["region"].unique())
        locations = [location for location in task.locations if location in forecast]
        # Weeks before the reference date are unscored, and are sent only where the hub insists.
        horizons = [h for h in task.horizons if h >= 0 or str(h) in task.ids["horizon"].required]
        dates = [self.panel.origin + horizon * self.panel.step * DAY for horizon in horizons]
        cells = pd.MultiIndex.from_product([locations, dates, levels])
        values = rows.set_index(["region", "date", "quantile"])["value"].reindex(cells).to_numpy()
        values = values.reshape(len(locations), len(dates), -1).copy()
        for at, date in enumerate(dates):
            if date < self.panel.origin:
                values[:, at] = self._reported(target, date)[locations].to_numpy()[:, None]
        return Cube(values, locations, horizons, levels)

    def _reported(self, target: str, date: pd.Timestamp) -> pd.Series:
        """Each region's last value up to that date, or else zero."""
        known = np.nan_to_num(carry_forward(self.panel.series[target].reported))
        return pd.Series(known[:, max(self.panel.dates.searchsorted(date, side="right") - 1, 0)], self.panel.regions)

    def _bounded(self, values: Array, cube: Cube, task: ModelTask, target: str, kind: str) -> Array:
        return bounded(values, self.populations.reindex(cube.locations).to_numpy()[:, None, None], task, target, kind)

    def _samples(self, cube: Cube, task: ModelTask, target: str) -> pd.DataFrame:
        sampling, random = task.outputs["sample"].sampling, np.random.default_rng(self.settings.seed)
        count = sampling["min_samples_per_task"]
        paths = np.array([sample_paths(region, cube.levels, count, random) for region in cube.values])
        rows = cube.rows(self._bounded(paths, cube, task, target, "sample"), "sample", list(map(str, range(count))))
        # An id names one joint draw, so ids differ across the hub's compound tasks and across targets.
        compound = sampling.get("compound_taskid_set") or ["location"]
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
