"""One model's forecast of one target, in the input's own terms."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import ndtr
from threadpoolctl import threadpool_limits

from features.windows import Array, steps_since
from pipeline import limits
from pipeline.data.cadence import steps_a_week
from pipeline.data.nowcast import nowcast_of
from pipeline.data.panel import Panel
from pipeline.data.reading.table import words_of
from pipeline.messages import UserError
from pipeline.models import Model, Prediction, Task
from pipeline.models.intervals import interpolated_quantiles, nowcast_quantiles, small_counts_rounded
from pipeline.models.paths import ErrorProcess

COLUMNS = ["model", "origin", "region", "target", "date", "quantile", "value"]
DECIMALS = 3
FINE_LEVELS = tuple(ndtr(np.linspace(-4, 4, 41)).round(6))
"""Paths take their values from the quantiles at these levels."""
VALUES_AT_ONCE = 4_000_000
BYTES_A_ROW = 150
PERCENT = {"pct", "percent", "percentage", "perc", "prozent", "pourcentage", "porcentaje"}
PROPORTION = {"prop", "proportion", "share", "fraction", "frac", "occupancy", "anteil"}
SHARE = {"positivity", "coverage", "uptake"}
"""Percentages or proportions, and often small enough that the values cannot show which."""
UNBOUNDED = {"change", "growth", "increase", "baseline", "index", "per"}
"""Words that make a percentage a comparison or a rate, which may pass 100."""


@dataclass(frozen=True)
class TargetForecast:
    panel: Panel
    task: Task
    prediction: Prediction
    values: Array
    """Regions by dates by levels."""
    edit: Callable[["TargetForecast"], "TargetForecast"] | None = None
    """The manual edits that `values` have had, so that other levels and the paths get them too."""

    @property
    def dates(self) -> pd.DatetimeIndex:
        return self.panel.dates_ahead(self.task.horizon)[self.panel.steps_missed :]

    @property
    def cumulative(self) -> bool:
        return self.panel.series[self.task.target].cumulative

    @property
    def floor(self) -> Array:
        """The least that each region can come to: its last total, or zero."""
        series = self.panel.series[self.task.target]
        last = series.repaired.total[:, -1] * series.unit
        return last if series.cumulative else np.zeros_like(last)

    @property
    def members(self) -> dict[str, Array]:
        """The medians of a combined model's parts, regions by dates, without manual edits."""
        members = self.prediction.members.items()
        return {name: self._in_input_terms(median[..., None])[..., 0] for name, median in members}

    def at(self, levels: Sequence[float]) -> "TargetForecast":
        """The same forecast at other levels, which must be in order and include 0.5."""
        task, prediction = replace(self.task, levels=tuple(levels)), self.prediction
        if prediction.quantiles_at:
            quantiles = prediction.quantiles_at(task.levels)
        else:
            quantiles = interpolated_quantiles(np.sort(prediction.quantiles), self.task.levels, task.levels)
        values = self._in_input_terms(quantiles)
        unedited = TargetForecast(self.panel, task, replace(prediction, quantiles=quantiles), values)
        return self.edit(unedited) if self.edit else unedited

    def paths(self, count: int, seed: int = 0, regions: Sequence[str] | None = None) -> Array:
        """Regions by dates by paths, in the panel's order. A region's paths are the same whichever are asked for."""
        rows = self._rows(regions)
        paths, done = np.empty((len(rows), len(self.dates), count)), 0
        for _, block in self.path_blocks(count, seed, regions):
            paths[done : done + len(block)] = block
            done += len(block)
        return paths

    def path_blocks(
        self, count: int, seed: int = 0, regions: Sequence[str] | None = None
    ) -> Iterator[tuple[pd.Index, Array]]:
        """`paths` for a few regions at a time, with their ids, so that thousands can be summed in little memory."""
        rows, fine = self._rows(regions), self._fine
        size = max(VALUES_AT_ONCE // (self.task.horizon * count), 1)
        levels = tuple((np.arange(count) + 0.5) / count)
        decimals = decimals_for(self.panel.series[self.task.target].unit)
        whole = np.array_equal(fine.values, small_counts_rounded(fine.values)) and decimals == DECIMALS
        for block in (rows[start : start + size] for start in range(0, len(rows), size)):
            errors = self._error_process.simulate(block, count, seed)[:, self.panel.steps_missed :]
            # The k-th smallest error gets the k-th of evenly spaced quantiles, so that even a few paths match them.
            values = interpolated_quantiles(fine.values[block], fine.task.levels, levels).round(decimals)
            values = small_counts_rounded(values) if whole else values
            paths = np.empty(values.shape)
            np.put_along_axis(paths, errors.argsort(axis=2), values, axis=2)
            paths = np.maximum(paths, self.floor[block, None, None])
            yield self.panel.regions[block], np.maximum.accumulate(paths, axis=1) if self.cumulative else paths

    def table(
        self, model: str, regions: Sequence[str] | None = None, dates: Sequence[pd.Timestamp] | None = None
    ) -> pd.DataFrame:
        """Rows of the forecast table, for these regions and dates or for all."""
        wanted = np.ones(len(self.dates), bool) if dates is None else self.dates.isin(dates)
        return self._table(model, regions, self.dates[wanted], self.values[:, wanted])

    def nowcast(self, model: str, regions: Sequence[str] | None = None) -> pd.DataFrame:
        """Rows of the forecast table for the dates just before the origin, as they will stand once fully reported.

        Dates whose data has not arrived at all have the model's forecast.
        """
        panel, task, series = self.panel, self.task, self.panel.series[self.task.target]
        counts = nowcast_quantiles(nowcast_of(panel, task.target), series, steps_a_week(panel.step), task.levels)
        values = _bounded((counts * series.unit).round(decimals_for(series.unit)), panel, task.target)
        missed = _in_input_terms(self.prediction.quantiles, panel, task)[:, : panel.steps_missed]
        dates = panel.dates[-values.shape[1] :].append(panel.dates_ahead(panel.steps_missed))
        return self._table(model, regions, dates, np.hstack([values, missed])).dropna(ignore_index=True)

    def _table(self, model: str, regions: Sequence[str] | None, dates: pd.DatetimeIndex, values: Array) -> pd.DataFrame:
        rows = self._rows(regions)
        region, date, level = np.indices((len(rows), len(dates), len(self.task.levels))).reshape(3, -1)
        keys = [model, self.panel.origin, self.panel.regions[rows[region]], self.task.target, dates[date]]
        columns = [*keys, np.array(self.task.levels)[level], values[rows].ravel()]
        return pd.DataFrame(dict(zip(COLUMNS, columns, strict=True)))

    def _rows(self, regions: Sequence[str] | None) -> NDArray[np.intp]:
        return np.arange(len(self.values)) if regions is None else np.flatnonzero(self.panel.regions.isin(regions))

    def _in_input_terms(self, quantiles: Array) -> Array:
        return _in_input_terms(quantiles, self.panel, self.task)[:, self.panel.steps_missed :]

    @cached_property
    def _fine(self) -> "TargetForecast":
        return self.at(sorted({*FINE_LEVELS, *self.task.levels}))

    @cached_property
    def _error_process(self) -> ErrorProcess:
        median = self.prediction.quantiles[..., self.task.levels.index(0.5)]
        return ErrorProcess.fitted(median, self.prediction.errors, self.panel.signals(self.task.target))


def forecast_target(
    model: Model, panel: Panel, target: str, horizon: int, levels: tuple[float, ...], threads: int
) -> TargetForecast:
    panel = panel.on(target)
    if panel.is_empty:
        raise UserError(f"No values of '{target}' were published by {panel.origin.date()}.")
    task = Task(target, horizon + panel.steps_missed, levels, threads)
    fix = f"The data ends on {panel.dates[-1].date()}; lower --horizon or move the origin."
    limits.refuse_past(limits.MAX_HORIZON_DAYS, task.horizon * panel.step, "Days to forecast", fix)
    rows = len(panel.regions) * task.horizon * len(levels)
    fix = "Lower --horizon or use fewer quantiles."
    limits.refuse_past(limits.MAX_FORECAST_ROWS, rows, "Forecast rows", fix)
    limits.refuse_past_memory(rows * BYTES_A_ROW, f"A forecast of {rows:,} rows", fix)
    # Threaded linear algebra would fight the workers for cores, and round differently at each --jobs.
    with threadpool_limits(1):
        prediction = model.predict(panel, task)
    if not np.isfinite(prediction.quantiles).all():
        raise ValueError(f"{model.name} returned missing or infinite values for '{target}'")
    values = _in_input_terms(prediction.quantiles, panel, task)
    return TargetForecast(panel, task, prediction, values[:, panel.steps_missed :])


def decimals_for(unit: float) -> int:
    return DECIMALS - int(np.floor(np.log10(unit)))


def ceiling_of(name: str, values: Array) -> float:
    """100 for a percentage and 1 for a proportion, if the name or the values show it to be one. Otherwise infinite.

    >>> [ceiling_of(name, np.array([[0.9, 0.95]])) for name in ("pct_occupied", "prop ed visits", "rate")]
    [100.0, 1.0, inf]
    """
    words = set(words_of(re.sub("%|per.cent", " pct ", name, flags=re.IGNORECASE)))
    largest, fractional = np.nanmax(values, initial=0), bool(np.nansum(values % 1))
    if words & UNBOUNDED or largest > 100:
        return np.inf
    if words & PERCENT:
        return 100.0
    if fractional and words & PROPORTION and largest <= 1:
        return 1.0
    return 100.0 if fractional and (words & (PROPORTION | SHARE) or (values == 100).sum() > 1) else np.inf


def _bounded(values: Array, panel: Panel, target: str) -> Array:
    return np.clip(values, 0, ceiling_of(target, panel.series[target].reported))


def _in_input_terms(quantiles: Array, panel: Panel, task: Task) -> Array:
    series, week = panel.series[task.target], steps_a_week(panel.step)
    rates = np.sort(np.maximum(quantiles, 0), axis=2)
    decimals, steps = decimals_for(series.unit), np.arange(1, task.horizon + 1)
    # A rate goes on over a day without a report, but nothing is counted on one.
    last_week = series.repaired.closed[:, -week:] & (series.unit == 1)
    rates[last_week[:, (steps - 1) % last_week.shape[1]]] = 0
    if not series.cumulative:
        return _bounded((rates * series.unit).round(decimals), panel, task.target)
    # A region that has stopped reporting has also been adding to its total since.
    behind = np.fmax(steps_since(np.isfinite(series.repaired.new))[:, -1:], panel.staleness(task.target)[:, None])
    added = np.maximum.accumulate(rates * (steps + behind)[..., None], axis=1)
    totals = (series.repaired.total[:, -1] * series.unit)[:, None, None] + (added * series.unit).round(decimals)
    return _bounded(totals, panel, task.target)
