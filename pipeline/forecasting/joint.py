"""The tables that are read off a forecast's joint paths: sums that add up, chances of passing a limit, the outlook."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from features.windows import Array, carry_forward
from pipeline.data.cadence import steps_a_week
from pipeline.data.hierarchy import Hierarchy
from pipeline.data.panel import Panel
from pipeline.forecasting import outlook as answers
from pipeline.forecasting.outlook import Outlook
from pipeline.forecasting.target import TargetForecast

RATE_DECIMALS = 4
PATHS, FEWEST_PATHS = 1000, 200
VALUES_FOR_A_SUMMARY = 5_000_000
"""A summary alone has no need of the tails, so that of a large file takes fewer paths."""

Named = Iterator[tuple[str, pd.DataFrame]]


@dataclass(frozen=True)
class JointForecast:
    """One model's forecast of one target, with the sums if they are asked for."""

    forecast: TargetForecast
    model: str
    outlook: Outlook
    seed: int
    with_nowcast: bool = False

    @cached_property
    def sums(self) -> pd.Index:
        return self._hierarchy.sums.index if self.outlook.totals else pd.Index([], dtype=str)

    def own(self, regions: Sequence[str] | None = None) -> Sequence[str] | None:
        """Of these series or all, those that keep their own forecasts. The data's totals give way to the sums."""
        return list(self.forecast.panel.regions.difference(self.sums)) if len(self.sums) else regions

    def with_sums(self, own: pd.DataFrame) -> pd.DataFrame:
        """The forecast table, from its rows for the `own` series."""
        return pd.concat([own, self._read["forecasts"]], ignore_index=True) if len(self.sums) else own

    def tables(self, regions: Sequence[str] | None) -> Named:
        """All but the quantiles, by the names that they have in a run."""
        if self.with_nowcast:
            yield "nowcast", self.forecast.nowcast(self.model, self.own(regions))
        for name, table in self._read.items():
            if name != "forecasts":
                yield name, self._with_rates(table) if name == "outlook" else table
        if len(self.sums):
            means = pd.DataFrame(self.forecast.mean, self.forecast.panel.regions)
            summed = self.forecast.series.spec.round(self._hierarchy.live_members @ self.forecast.mean)
            means = pd.concat([means.drop(self.sums, errors="ignore"), pd.DataFrame(summed, self.sums)])
            yield "means", self._rows(means.index, {"date": self.forecast.dates}, mean=means.to_numpy())
        if self.outlook.totals or self.outlook.summary:
            yield "sums", self._totals.join(self._population.rename("population")).reset_index(names="id")
        if count := self.outlook.paths:
            past = len(self.forecast.nowcast_dates) if self.outlook.nowcast else 0
            keys = {"date": self.forecast.dates_from(past), "path": range(1, count + 1)}
            for ids, paths in self._blocks(count, past):
                yield "paths", self._rows(ids, keys, value=paths).dropna(subset="value")

    @property
    def _hierarchy(self) -> Hierarchy:
        return self.forecast.panel.hierarchy

    @cached_property
    def _totals(self) -> pd.DataFrame:
        """The keys of the data's own totals, and of any sums that were asked for."""
        own = self._hierarchy.own_totals
        return pd.concat([own, self._hierarchy.sums.loc[self.sums.difference(own.index)]])

    @property
    def _population(self) -> pd.Series:
        return population_of(self.forecast.panel, self.outlook.totals)

    def _blocks(self, count: int, past: int = 0) -> Iterator[tuple[pd.Index, Array]]:
        """Ids and their paths, a few at a time. The sums come last."""
        forecast = self.forecast
        sums = np.zeros((len(self.sums), past + len(forecast.dates), count))
        for ids, paths in forecast.path_blocks(count, self.seed, self.own(), past):
            if len(self.sums):
                members = self._hierarchy.live_members[:, forecast.panel.regions.get_indexer(ids)]
                touched, parts = np.flatnonzero(members.sum(axis=1)), paths.copy()
                # A part's missed report would look like a dip in the sum.
                parts[:, :past] = np.nan_to_num(carry_forward(paths[:, :past].swapaxes(1, 2))).swapaxes(1, 2)
                sums[touched] += (members[touched] @ parts.reshape(len(ids), -1)).reshape(-1, *sums.shape[1:])
            yield ids, paths
        if len(self.sums):
            yield self.sums, forecast.series.spec.round(sums)

    @cached_property
    def _read(self) -> dict[str, pd.DataFrame]:
        """From one draw of the paths."""
        forecast, outlook, count = self.forecast, self.outlook, PATHS
        past = max(len(forecast.nowcast_dates), steps_a_week(forecast.panel.step) + 1)
        if not (len(self.sums) or outlook.limits or outlook.seasonal):
            if not outlook.summary:
                return {}
            count = int(np.clip(VALUES_FOR_A_SUMMARY // forecast.values[..., 0].size, FEWEST_PATHS, PATHS))
        parts = defaultdict(list)
        for ids, paths in self._blocks(count, past):
            for name, table in self._read_block(ids, paths, past):
                parts[name].append(table)
        return {name: pd.concat(tables, ignore_index=True) for name, tables in parts.items()}

    def _read_block(self, ids: pd.Index, paths: Array, past: int) -> Named:
        forecast, dates = self.forecast, {"date": self.forecast.dates}
        if ids is self.sums:
            levels = forecast.task.levels
            quantiles = forecast.series.spec.round(np.moveaxis(np.quantile(paths, levels, axis=2), 0, 2))
            yield "forecasts", self._rows(ids, dates | {"quantile": levels}, value=quantiles[:, past:])
            if self.with_nowcast:
                keys = {"date": forecast.nowcast_dates, "quantile": levels}
                yield "nowcast", self._rows(ids, keys, value=quantiles[:, past - len(keys["date"]) : past])
        if (limited := np.isfinite(limits := self._limits.reindex(ids).to_numpy()).any(axis=1)).any():
            chances = answers.exceedance(paths[limited, past:], limits[limited])
            yield "exceedance", self._rows(ids[limited], dates, **chances).dropna(subset="limit")
        if self.outlook.summary:
            found = answers.Answers(forecast, self.outlook, self._history.loc[ids], paths, ids is self.sums)
            yield "trends", self._rows(ids, dates, **found.by_date())
            yield "outlook", self._rows(ids, {}, **found.by_series())

    def _with_rates(self, outlook: pd.DataFrame) -> pd.DataFrame:
        """Regions are ranked within each group, and sums not at all."""
        ids = outlook["region"]
        rate = outlook["week"] / ids.map(self._population) * self.outlook.per
        rank = rate.groupby(ids.map(self._ranked_groups)).rank(method="min", ascending=False)
        return outlook.assign(rate=rate.round(RATE_DECIMALS), rank=rank)

    @property
    def _ranked_groups(self) -> pd.Series:
        """The group of each series of one place. That may be a sum over the place's groups."""
        keys = self._hierarchy.keys.combine_first(self._totals)
        places = keys["region"].drop(self._totals.index)
        return keys.loc[keys["region"].isin(places), "group"]

    @cached_property
    def _history(self) -> pd.DataFrame:
        return history_of(self.forecast.panel, self.outlook.totals)

    @cached_property
    def _limits(self) -> pd.DataFrame:
        """Series by dates."""
        forecast, horizon = self.forecast, len(self.forecast.dates)
        if self.outlook.seasonal:
            return self.outlook.seasonal_limits(self._history, forecast.panel, horizon)
        limits = {one: limit for target, one, limit in self.outlook.limits if target == forecast.task.target}
        return pd.DataFrame(np.outer(list(limits.values()), np.ones(horizon)), list(limits))

    def _rows(self, ids: pd.Index, inner: dict, **columns: Array) -> pd.DataFrame:
        keys = {"region": ids, **inner}
        table = pd.MultiIndex.from_product(keys.values(), names=list(keys)).to_frame(index=False)
        table.insert(0, "model", self.model)
        table.insert(1, "origin", self.forecast.panel.origin)
        table.insert(3, "target", self.forecast.task.target)
        return table.assign(**{name: values.ravel() for name, values in columns.items()})


def history_of(panel: Panel, totals: bool) -> pd.DataFrame:
    """Series by dates, as reported, of the panel's target. With `totals`, the sums that the data lacks come last."""
    hierarchy = panel.hierarchy
    own = pd.DataFrame(panel.series[hierarchy.target].reported, panel.regions, panel.dates)
    return pd.concat([own, panel.sums().drop(own.index, errors="ignore")]) if totals else own


def population_of(panel: Panel, totals: bool) -> pd.Series:
    """By series. All are NaN if the panel's target is itself a rate or a share."""
    hierarchy = panel.hierarchy
    people = hierarchy.population_with_sums if totals else hierarchy.population
    return people if panel.series[hierarchy.target].spec.adds_over_regions else people * np.nan
