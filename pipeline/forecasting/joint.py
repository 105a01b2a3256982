"""What is read off a forecast's joint paths: totals that add up, means, and the chance of passing a limit."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from features.windows import Array
from pipeline.data.dataset import Dataset, target_named
from pipeline.data.hierarchy import Hierarchy
from pipeline.data.panel import Panel
from pipeline.data.reading.columns import is_measurement, place_columns, region_ids
from pipeline.data.reading.regions import comparable
from pipeline.data.reading.table import Source, Table
from pipeline.forecasting.target import TargetForecast, decimals_for
from pipeline.limits import MAX_FORECAST_ROWS, refuse_past
from pipeline.messages import UserError, log, suggestion
from pipeline.settings import Settings

PATHS = 1000
LIMIT_NAMES = ("limit", "threshold", "exceeds", "capacity", "value")


@dataclass(frozen=True)
class Limit:
    """A blank region, group or target stands for all of them."""

    value: float
    region: str = ""
    group: str = ""
    target: str = ""
    place: str = "--exceeds"
    """Where it was written, for messages."""


def read_limits(source: float | Source | None, dataset: Dataset, settings: Settings) -> tuple[Limit, ...]:
    """From one number, or a table with a limit for each region and, if they differ, each group or target."""
    if source is None:
        return ()
    if isinstance(source, float | int):
        return (Limit(float(source)),)
    table = Table.read(source, settings)
    group, target = table.find("group", *settings.group_column), table.find("target")
    numeric = [column for column in table.columns if column != group and is_measurement(table, column)]
    value = table.find(*LIMIT_NAMES) or (numeric[0] if len(numeric) == 1 else table.require(*LIMIT_NAMES))
    labels = [column for column in table.columns if column not in (value, group, target)]
    if not (places := list(place_columns(table, labels)) or labels[:1]):
        raise UserError(f"{table.name}: no column names the region. Add one named 'region'.")
    if group is None and dataset.groups is not None:
        known = set(comparable(dataset.groups["group"].unique()))
        group = next((c for c in labels if c not in places and known & set(comparable(table.text(c).categories))), None)
    texts = [table.text(column) if column else [""] * len(table.cells) for column in (group, target)]
    rows = zip(table.numbers(value), region_ids(table, places), *texts, table.cells.index, strict=True)
    return tuple(
        Limit(amount, region, of_group, name and target_named(name, dataset.archive.targets), f"{table.name}, row {at}")
        for amount, region, of_group, name, at in rows
        if np.isfinite(amount)
    )


def hierarchy_for(panel: Panel, target: str) -> Hierarchy | None:
    """None, with a notice, if there is nothing to add up."""
    hierarchy = Hierarchy(panel, target)
    log.warning("'%s': %s", target, " ".join(hierarchy.describe()))
    return hierarchy if len(hierarchy.sums) else None


@dataclass(frozen=True)
class JointForecast:
    """One target's paths for every series and, given a hierarchy, for their sums."""

    forecast: TargetForecast
    hierarchy: Hierarchy | None
    seed: int

    def blocks(self, count: int) -> Iterator[tuple[pd.Index, Array]]:
        """Ids and their paths, a few at a time. The sums come last, and stand in for the data's own totals."""
        if (hierarchy := self.hierarchy) is None:
            yield from self.forecast.path_blocks(count, self.seed)
            return
        regions, shape = self.forecast.panel.regions, (len(hierarchy.sums), len(self.forecast.dates), count)
        refuse_past(MAX_FORECAST_ROWS * 5, int(np.prod(shape)), "Totals x dates x paths", "Lower --horizon.")
        sums = np.zeros(shape)
        for ids, paths in self.forecast.path_blocks(count, self.seed, list(regions.difference(hierarchy.sums.index))):
            members = hierarchy.members[:, regions.get_indexer(ids)].tocsr()
            touched = np.flatnonzero(members.sum(axis=1))
            sums[touched] += (members[touched] @ paths.reshape(len(ids), -1)).reshape(-1, *shape[1:])
            yield ids, paths
        yield hierarchy.sums.index, sums

    def paths(self, model: str, count: int) -> pd.DataFrame:
        """The forecast table's columns, with `path` in place of `quantile`."""
        rows = len(self.keys) * len(self.forecast.dates) * count
        refuse_past(MAX_FORECAST_ROWS, rows, "Rows of paths", "Lower --paths or --horizon.")
        numbers = range(1, count + 1)
        return pd.concat(self._rows(model, ids, {"path": numbers}, value=paths) for ids, paths in self.blocks(count))

    def tables(self, model: str, limits: tuple[Limit, ...]) -> Iterator[tuple[str, pd.DataFrame]]:
        """The sums' rows of the forecast table, every series' `means`, and `exceedance`."""
        limit_of, levels = self._limit_by_series(limits), self.forecast.task.levels
        series = self.forecast.panel.series[self.forecast.task.target]
        is_count = series.spec.is_count
        for ids, paths in self.blocks(PATHS):
            if self.hierarchy:
                yield "means", self._rows(model, ids, {}, mean=paths.mean(axis=2))
            if self.hierarchy and ids is self.hierarchy.sums.index:
                quantiles = np.moveaxis(np.quantile(paths, levels, axis=2), 0, 2).round(decimals_for(series.unit))
                yield "forecasts", self._rows(model, ids, {"quantile": levels}, value=quantiles)
            if (limited := np.isfinite(limit := limit_of[ids].to_numpy())).any():
                # A count must reach the next whole number to pass a limit.
                values = paths[limited].round() if is_count else paths[limited]
                above = values > limit[limited, None, None]
                chances = {"chance": above.mean(axis=2), "chance_by": np.logical_or.accumulate(above, 1).mean(axis=2)}
                each_date = np.broadcast_to(limit[limited, None], above.shape[:2])
                yield "exceedance", self._rows(model, ids[limited], {}, limit=each_date, **chances)

    @cached_property
    def keys(self) -> pd.DataFrame:
        """The `region`, `group` and `name` of every series and sum, by id."""
        known = self.forecast.panel.known
        keys = known.split_groups(known.archive.regions.to_frame(name="region"))
        keys = keys.assign(name=known.covariates.static.get("name"), group=keys.get("group", ""))
        keys = keys if self.hierarchy is None else keys.combine_first(self.hierarchy.sums)
        return keys.assign(name=keys.groupby("region")["name"].transform("first").fillna(keys["region"]))

    def _limit_by_series(self, limits: tuple[Limit, ...]) -> pd.Series:
        """A region goes by its id, its name or the last part of its id. The narrowest limit wins."""
        keys, limit_of = self.keys, pd.Series(np.nan, self.keys.index)
        last_parts = keys["region"].str.rpartition("/")[2]
        spellings = [keys.groupby(comparable(names)).indices for names in (keys["region"], keys["name"], last_parts)]
        groups = comparable(keys["group"])
        for limit in sorted(limits, key=lambda limit: (bool(limit.region), bool(limit.group), bool(limit.target))):
            if limit.target not in ("", self.forecast.task.target):
                continue
            region, group = comparable([limit.region, limit.group])
            matches = [found[region] for found in spellings if region in found] if region else [range(len(keys))]
            rows = [row for match in matches[:1] for row in match if group in ("", groups[row])]
            if not rows:
                name, known = (
                    (limit.group, keys["group"]) if group and group not in groups else (limit.region, keys["name"])
                )
                hint = " A total needs --totals." if self.hierarchy is None else ""
                raise UserError(f"{limit.place}: nothing is forecast for '{name}'. {suggestion(name, known)}{hint}")
            if region and len(places := keys["region"].iloc[rows].unique()) > 1:
                raise UserError(f"{limit.place}: '{limit.region}' could be any of {', '.join(places)}. Use the id.")
            # A region's limit is for all its groups together, where that sum is forecast.
            whole = [row for row in rows if self.hierarchy and keys["group"].iloc[row] == self.hierarchy.all_groups]
            limit_of.iloc[whole if region and not group and whole else rows] = limit.value
        return limit_of

    def _rows(self, model: str, ids: pd.Index, inner: dict, **columns: Array) -> pd.DataFrame:
        keys = {"region": ids, "date": self.forecast.dates, **inner}
        table = pd.MultiIndex.from_product(keys.values(), names=list(keys)).to_frame(index=False)
        table.insert(0, "model", model)
        table.insert(1, "origin", self.forecast.panel.origin)
        table.insert(3, "target", self.forecast.task.target)
        return table.assign(**{name: values.ravel() for name, values in columns.items()})
