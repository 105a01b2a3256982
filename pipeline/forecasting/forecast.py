"""One model's forecast of one target, in the input's own terms: its quantiles, best point, nowcast and paths."""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import ThreadpoolController

from features.matrix import LookAheadError
from features.windows import Array, Positions, carry_forward, steps_since
from pipeline import limits
from pipeline.data.cadence import date_grid, shifted, steps_a_week, steps_between
from pipeline.data.panel import Panel, Series
from pipeline.forecasting.tables import product_table
from pipeline.messages import UserError
from pipeline.models import Model, Prediction, Task
from pipeline.settings.contest import FunctionMetric
from pipeline.uncertainty.marginals import nowcast_quantiles
from pipeline.uncertainty.nowcast import complete_part, nowcast_of
from pipeline.uncertainty.paths import ErrorProcess
from pipeline.uncertainty.quantiles import FINE_LEVELS, mean_of, never_falling, ranked_draws

VALUES_AT_ONCE = 4_000_000

BYTES_A_ROW = 150

EVEN_LEVELS = tuple(np.linspace(0.02, 0.98, 25).round(2))


@dataclass(frozen=True)
class Forecast:
    panel: Panel
    task: Task
    prediction: Prediction
    values: Array
    """Regions by dates by levels."""
    seed: int = 0
    """Of the paths."""
    longer: "Forecast | None" = None
    """If paths are wanted past the last date, as for a season's peak, a forecast that goes so far."""
    edit: Callable[["Forecast"], "Forecast"] | None = None
    """The manual edits that `values` have had, so that other levels and the paths get them too."""

    @classmethod
    def of(cls, panel: Panel, task: Task, prediction: Prediction, seed: int) -> "Forecast":
        values = _in_input_terms(prediction.quantiles, panel, task)
        return cls(panel, task, prediction, values[:, panel.steps_missed :], seed)

    @property
    def series(self) -> Series:
        return self.panel.series[self.task.target]

    @cached_property
    def dates(self) -> pd.DatetimeIndex:
        return self.panel.dates_ahead(self.task.horizon)[self.panel.steps_missed :]

    @property
    def nowcast_dates(self) -> pd.DatetimeIndex:
        """The dates before the origin that are unsettled or have no data yet, and at least the last week."""
        past = nowcast_of(self.panel, self.task.target).steps + self.panel.steps_missed
        return self.dates_from(past)[:past]

    def dates_from(self, past: int) -> pd.DatetimeIndex:
        """The last `past` dates before the origin, and then `dates`."""
        return date_grid(shifted(self.dates[0], -past, self.panel.step), self.dates[-1], self.panel.step)

    @property
    def cumulative(self) -> bool:
        return self.series.cumulative

    @property
    def floor(self) -> Array:
        """The least that each region can come to: its last total, or else the lowest value that models can give."""
        return self.series.spec.inverse(self.series.repaired.total[:, -1] * self.cumulative)

    @property
    def members(self) -> dict[str, Array]:
        """The medians of a combined model's parts, regions by dates, without manual edits."""
        members, ahead = self.prediction.members.items(), np.s_[:, self.panel.steps_missed :, 0]
        return {name: _in_input_terms(median[..., None], self.panel, self.task)[ahead] for name, median in members}

    @cached_property
    def mean(self) -> Array:
        """Regions by dates: the point forecast for a squared error."""
        mean = mean_of(self._as_outcomes(self._fine.values), self._fine.task.levels)
        return self.series.spec.round(self._restarted(mean[..., None])[..., 0])

    def at(self, levels: Sequence[float]) -> "Forecast":
        """The same forecast at other levels, which must be in order and include 0.5."""
        task = replace(self.task, levels=tuple(levels))
        prediction = replace(self.prediction, quantiles=self.prediction.at(self.task.levels, task.levels))
        unedited = Forecast.of(self.panel, task, prediction, self.seed)
        return self.edit(unedited) if self.edit else unedited

    def paths(self, count: int, regions: Sequence[str] | None = None, past: int = 0) -> Array:
        """Regions by `dates_from(past)` by paths, in the panel's order.

        Before the origin a path holds what was reported, or a draw from the nowcast where that may yet change.
        A region's paths are the same whichever regions and past dates are asked for.
        """
        empty = np.empty((0, past + len(self.dates), count))
        return np.concatenate([empty, *(block for _, block in self.path_blocks(count, regions, past))])

    def reaches(self, date: pd.Timestamp) -> bool:
        return date <= (self.longer or self).dates[-1]

    def paths_on(self, regions: Sequence[str], dates: Sequence[pd.Timestamp], count: int) -> Array:
        """These regions by these dates by paths. They agree with the quantiles as far as those go."""
        forecast = self._continued_by(self.longer) if self.longer and dates[-1] > self.dates[-1] else self
        steps = steps_between(self.dates[0], pd.DatetimeIndex(dates), self.panel.step).to_numpy()
        rows, past = self.panel.regions[self._rows(regions)].get_indexer(regions), max(-steps[0], 0)
        return forecast.paths(count, regions, past)[np.ix_(rows, past + steps)]

    def path_blocks(
        self, count: int, regions: Sequence[str] | None = None, past: int = 0
    ) -> Iterator[tuple[pd.Index, Array]]:
        """`paths` for a few regions at a time, with their ids, so that thousands can be summed in little memory."""
        rows, fine, missed = self._rows(regions), self._fine, self.panel.steps_missed
        size = max(VALUES_AT_ONCE // ((self.task.horizon + past) * count), 1)
        for block in (rows[start : start + size] for start in range(0, len(rows), size)):
            revision, errors = np.split(self.error_process.simulate(block, count, self.seed), [1], axis=1)
            paths = np.maximum(fine._drawn(fine.values[block], errors[:, missed:]), self.floor[block, None, None])
            paths = never_falling(paths, errors[:, missed:], self.series.unit) if self.cumulative else paths
            first, paths = paths[:, :1], self._restarted(paths, block)
            if past:
                nowcast = fine._nowcast_values[block]
                errors = np.hstack([revision.repeat(nowcast.shape[1] - missed, axis=1), errors[:, :missed]])
                paths = np.hstack([self._past_paths(block, fine._drawn(nowcast, errors), first, past), paths])
            yield self.panel.regions[block], paths

    def table(
        self, model: str, regions: Sequence[str] | None = None, dates: Sequence[pd.Timestamp] | None = None
    ) -> pd.DataFrame:
        """Rows of the forecast table, for these regions and dates or for all."""
        wanted = np.ones(len(self.dates), bool) if dates is None else self.dates.isin(dates)
        values = np.sort(self._restarted(self.values)) if self.series.spec.restart else self.values
        return self._table(model, regions, self.dates[wanted], values[:, wanted])

    def nowcast(self, model: str, regions: Sequence[str] | None = None) -> pd.DataFrame:
        """Rows of the forecast table for `nowcast_dates`, as they will stand once fully reported.

        Dates whose data has not arrived at all have the model's forecast.
        """
        return self._table(model, regions, self.nowcast_dates, self._nowcast_values).dropna(ignore_index=True)

    def rows(self, model: str, regions: pd.Index, inner: Mapping[str, Any], **columns: Array) -> pd.DataFrame:
        """A table of arrays whose axes are the `regions` and then the `inner` keys, such as dates and levels."""
        keys = {"model": [model], "origin": [self.panel.origin], "region": regions, "target": [self.task.target]}
        return product_table(keys | dict(inner), columns)

    def _table(self, model: str, regions: Sequence[str] | None, dates: pd.DatetimeIndex, values: Array) -> pd.DataFrame:
        rows, keys = self._rows(regions), {"date": dates, "quantile": self.task.levels}
        return self.rows(model, self.panel.regions[rows], keys, value=values[rows])

    def _continued_by(self, longer: "Forecast") -> "Forecast":
        """This forecast as far as it goes, and the `longer` one from there on."""

        def quantiles_at(levels: tuple[float, ...]) -> Array:
            near, far = (one.prediction.at(one.task.levels, levels) for one in (self, longer))
            return np.hstack([near, far[:, self.task.horizon :]])

        prediction = replace(longer.prediction, quantiles=quantiles_at(longer.task.levels), quantiles_at=quantiles_at)
        return replace(longer, prediction=prediction).at(longer.task.levels)

    def _rows(self, regions: Sequence[str] | None) -> Positions:
        rows = np.arange(len(self.values)) if regions is None else self.panel.regions.get_indexer(regions)
        return np.unique(rows[rows >= 0])

    def _restarted(self, totals: Array, rows: Positions | slice = slice(None)) -> Array:
        return self.panel.restarted(self.task.target, totals, self.dates, rows)

    def _drawn(self, quantiles: Array, errors: Array) -> Array:
        return ranked_draws(quantiles, self.task.levels, errors, self._as_outcomes)

    def _as_outcomes(self, values: Array) -> Array:
        spec = self.series.spec
        return spec.clip(values.round() if spec.is_count else spec.round(values))

    def _past_paths(self, rows: Positions, nowcast: Array, first: Array, past: int) -> Array:
        """The last `past` dates before the origin, from the draws of the `nowcast` and of the `first` date ahead."""
        reported, missed = self.series.reported[rows], self.panel.steps_missed
        settled = reported[:, : reported.shape[1] + missed - nowcast.shape[1]]
        settled = np.pad(settled, [(0, 0), (past, 0)], constant_values=np.nan)[:, -past:, None]
        paths = np.hstack([settled.repeat(first.shape[2], axis=2), nowcast])[:, -past:]
        # Where a region has stopped reporting, a straight line joins its last value to each path.
        silent = steps_since(np.isfinite(reported))[:, -1:] + missed + 1
        along, last = (1 + np.arange(-past, 0) / silent)[..., None], carry_forward(reported)[:, -1:, None]
        paths = np.where(np.isnan(paths) & (along > 0), self._as_outcomes(last + along * (first - last)), paths)
        return np.minimum(paths, first) if self.cumulative else paths

    @cached_property
    def _nowcast_values(self) -> Array:
        """Regions by `nowcast_dates` by levels."""
        counts = nowcast_quantiles(nowcast_of(self.panel, self.task.target), self.series, self.task.levels)
        missed = _in_input_terms(self.prediction.quantiles[:, : self.panel.steps_missed], self.panel, self.task)
        return np.hstack([self.series.spec.restore(counts), missed])

    @cached_property
    def _fine(self) -> "Forecast":
        return self.at(sorted({*FINE_LEVELS, *self.task.levels}))

    @cached_property
    def error_process(self) -> ErrorProcess:
        made, signals = self.prediction, self.panel.signals(self.task.target)
        share, errors = (given() if callable(given) else given for given in (made.rate_share, made.errors))
        return ErrorProcess.fitted(made.quantiles[..., self.task.levels.index(0.5)], share, errors, signals)


def _in_input_terms(quantiles: Array, panel: Panel, task: Task) -> Array:
    series, spec = panel.series[task.target], panel.series[task.target].spec
    rates, steps = np.sort(np.maximum(quantiles, 0), axis=2), np.arange(1, quantiles.shape[1] + 1)
    # A rate or a level goes on over a day without a report, but nothing is counted on one.
    last_week = series.repaired.closed[:, -steps_a_week(panel.step) :] & (spec.is_count and spec.kind != "level")
    rates[last_week[:, (steps - 1) % last_week.shape[1]]] = 0
    if not series.cumulative:
        return spec.restore(rates)
    # A region that has stopped reporting has also been adding to its total since.
    behind = np.fmax(steps_since(np.isfinite(series.repaired.new))[:, -1:], panel.staleness(task.target)[:, None])
    added = np.maximum.accumulate(rates * (steps + behind)[..., None], axis=1)
    total = spec.inverse(series.repaired.total[:, -1:, None])
    return np.minimum(spec.clip(total + spec.round(added * spec.unit)), _ceiling(total, panel, spec.is_count))


def _ceiling(total: Array, panel: Panel, is_count: bool) -> Array:
    """Cases stay within the population. Tests and doses need not, so a total that is near it may still double."""
    population = panel.static.reindex(columns=["population"]).to_numpy(float)[..., None]
    return np.where(is_count & (total < population), np.maximum(population, 2 * total), np.inf)


def forecast_target(
    model: Model, panel: Panel, target: str, horizon: int, levels: tuple[float, ...], threads: int
) -> Forecast:
    panel = panel.on(target)
    if panel.is_empty:
        raise UserError(f"No values of '{target}' were published by {panel.origin.date()}.")
    reported, panel = panel, complete_part(panel)
    task = Task(target, horizon + panel.steps_missed, levels, threads)
    fix = f"The data ends on {panel.dates[-1].date()}; lower --horizon or move the origin."
    limits.refuse_past(limits.MAX_HORIZON_DAYS, task.horizon * panel.step, "Days to forecast", fix)
    rows = len(panel.regions) * task.horizon * len(levels)
    fix = "Lower --horizon or use fewer quantiles."
    limits.refuse_past(limits.MAX_FORECAST_ROWS, rows, "Forecast rows", fix)
    limits.refuse_past_memory(rows * BYTES_A_ROW, f"A forecast of {rows:,} rows", fix)
    # Threaded linear algebra would fight the workers for cores, and round differently at each --jobs.
    try:
        with _thread_pools(len(sys.modules)).limit(limits=1):
            prediction = model.predict(panel, task)
    except LookAheadError as error:
        raise UserError(f"{model.name}: {error}") from None
    if not np.isfinite(prediction.quantiles).all():
        raise ValueError(f"{model.name} returned missing or infinite values for '{target}'")
    if panel is not reported:
        prediction = _at_least(reported.series[target], prediction, panel, task)
    return Forecast.of(panel, task, prediction, model.settings.seed)


@lru_cache(maxsize=1)
def _thread_pools(modules_loaded: int) -> ThreadpoolController:
    """The search for them is slow, and only an import can add one."""
    return ThreadpoolController()


def _at_least(reported: Series, prediction: Prediction, panel: Panel, task: Task) -> Prediction:
    """Incomplete periods can only grow. Where they are already above the median, the whole forecast rises with them."""
    signals, spec = panel.signals(task.target), panel.series[task.target].spec
    so_far = np.nan_to_num(spec.transform(reported.spec.inverse(reported.repaired.new[:, len(panel.dates) :])))
    known = so_far.shape[1]
    least = signals.outcomes_of(np.pad(np.maximum(so_far, 0), [(0, 0), (0, task.horizon - known)]))
    medians = prediction.quantiles[:, :known, task.levels.index(0.5)]
    rise = np.maximum((least[:, :known].sum(axis=1) + 1) / (medians.sum(axis=1) + 1), 1)

    def quantiles_at(levels: tuple[float, ...]) -> Array:
        return np.maximum(prediction.at(task.levels, levels) * rise[:, None, None], least[..., None])

    return replace(prediction, quantiles=quantiles_at(task.levels), quantiles_at=quantiles_at)


def best_point(forecast: Forecast, metric: str) -> Array:
    """Regions by dates. A squared error rewards the mean.

    A user's function gets the mean or the quantile that it scores best, with the forecast's own quantiles as the truth.
    """
    if not isinstance(metric, FunctionMetric):
        return forecast.mean
    outcomes = forecast.at(EVEN_LEVELS).values
    candidates = [forecast.mean, *np.moveaxis(outcomes, 2, 0)]

    def loss(point: Array) -> float:
        truths, points = outcomes.reshape(len(point), -1), point.repeat(len(EVEN_LEVELS), axis=1)
        if not metric.takes_history:
            return np.mean(metric.function(truths.ravel(), points.ravel()))
        series = zip(truths, points, forecast.series.reported, strict=True)
        return np.nansum([np.mean(metric.function(truth, own, history=past)) for truth, own, past in series])

    return candidates[np.argmin(np.nan_to_num([loss(point) for point in candidates], nan=np.inf))]
