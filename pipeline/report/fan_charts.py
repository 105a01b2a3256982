"""The fan chart: a forecast among its history and what came true. One drawing serves a single region and a grid."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from datetime import date
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import date2num
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

from features.windows import Array
from pipeline.data.cadence import MONTHLY
from pipeline.data.names import SeriesNames
from pipeline.forecasting.wording import day
from pipeline.messages import UserError, some, suggestion
from pipeline.report.colours import AMBER, BLUE, GREEN, INK, ORANGE
from pipeline.report.fans import BEFORE_ORIGIN, Fans, Layer
from pipeline.report.style import NUMBERS, add_legend, canvas, label_dates
from pipeline.report.view import RunOrFolder, RunView

THRESHOLD_REACH = 3
"""A threshold further than this many times above everything else is named, but not drawn."""
LOOKS: dict[str, dict[str, Any]] = {
    "history": {"color": INK, "lw": 1.4},
    "known": {"color": GREEN, "marker": "s", "ls": "", "ms": 3.5},
    "nowcast": {"color": AMBER, "marker": "o", "lw": 1.8, "ms": 3.5, "zorder": 3},
    "nowcast band": {"color": AMBER, "lw": 6, "alpha": 0.35},
    "median": {"lw": 2.2, "zorder": 3},
    "unedited": {"lw": 2.2, "zorder": 3},
    "other": {"lw": 1.5},
    "member": {"lw": 1.4},
    "widest": {"color": BLUE, "alpha": 0.14, "lw": 0},
    "band": {"color": BLUE, "alpha": 0.26, "lw": 0},
    "limit": {"color": ORANGE, "lw": 1.3, "marker": "_", "ms": 5},
    "truth": {"color": INK, "marker": "o", "ls": "", "mfc": "white", "ms": 4.5, "zorder": 4},
}
"""By role."""
FORECASTS = ("median", "unedited", "other", "member", "widest", "band")


def fan_chart(
    run: RunOrFolder,
    region: str,
    target: str | None = None,
    origin: str | date | None = None,
    *,
    group: str | None = None,
    model: str | None = None,
    log: bool = False,
    history: int | None = None,
    members: bool = False,
    axes: Axes | None = None,
) -> Figure:
    """The forecast from `origin`, or from the last, beside its rivals. `region` is an id or a name.

    `history` counts steps. `members` adds the medians of an ensemble's members.
    """
    view = RunView(run)
    if len(chosen := SeriesNames(view.series).find(str(region), group or "")) > 1:
        raise UserError(f"{region} has several groups. Choose `group` from: {some(view.series['group'][chosen], 12)}.")
    fan = Fan(view, chosen, target, origin, model)
    with canvas((8, 4.2), axes) as (figure, drawn):
        fan.draw(drawn, 0, history or fan.recent, log, hidden=() if members else ["member"])
        drawn.set(title=f"{view.names[chosen[0]]}, forecast on {day(fan.origin)}")
        return figure if axes else add_legend(figure, 65)


class Fan(Fans):
    """One origin's forecast of some series, less any that have none. Its `marks` are regions by `dates`."""

    def __init__(
        self, view: RunView, series: pd.Index, target: str | None, origin: str | date | None, model: str | None = None
    ) -> None:
        target = view.target_named(target)
        models, forecast = view.models(target), series[series.isin(view.regions_of(target))]
        if model not in (None, *models):
            raise UserError(f"The run has no model '{model}'. {suggestion(str(model), models)}")
        if forecast.empty:
            raise UserError(f"The run has no forecast of '{target}' for {some(series)}.")
        super().__init__(view, target, model or models[0], forecast)
        self.origin = self.origins[-1] if origin is None else pd.to_datetime(origin, format="ISO8601", errors="coerce")
        if self.origin not in self.origins:
            raise UserError(f"The run has no origin {origin}. Choose from: {some(self.origins.date, 12)}.")
        self.start = self.starts[self.origins.get_loc(self.origin)]
        self.end = min(self.start + self.horizon, len(self.dates))

        past = np.where(np.arange(self.end) < self.start, self.history[:, : self.end], np.nan)
        self.marks = [Layer("history", "History", [past])]
        for layer in self.layers:
            values = [self.placed(end, layer.role in BEFORE_ORIGIN) for end in layer.values]
            self.marks.append(replace(layer, values=values))
        self.reported = _last_values(self.values("known"), past)
        self.latest = _last_values(self.values("nowcast"), self.reported)

    def placed(self, values: Array, before: bool = False) -> Array:
        """This origin's steps, at their dates."""
        steps = values[:, self.origins.get_loc(self.origin)]
        padded = np.pad(steps, [(0, 0), (self.start, self.horizon)], constant_values=np.nan)
        return padded[:, steps.shape[1] * before :][:, : self.end]

    def values(self, role: str) -> Array:
        """All NaN if nothing has that role."""
        return next((mark.values[0] for mark in self.marks if mark.role == role), self.marks[0].values[0] * np.nan)

    def shown(self, roles: Collection[str], first: int, rows: slice = slice(None)) -> Iterator[Layer]:
        """The marks from the `first` date on, with each forecast joined to the last value known."""
        for mark in (mark for mark in self.marks if mark.role in roles):
            values = mark.values
            if mark.role in FORECASTS:
                start = self.reported if mark.role == "other" else self.latest
                is_given = np.isfinite(values[0]).any(axis=1, keepdims=True)
                values = [np.where(is_given, np.fmax(start, end), np.nan) for end in values]
            elif mark.role == "limit" and not self.view.is_seasonal:
                values = [np.fmax.reduce(values[0], axis=1, keepdims=True).repeat(self.end, axis=1)]
            yield replace(mark, values=[end[rows, first:] for end in values])

    def draw(self, axes: Axes, row: int, history: int, log: bool, hidden: Collection[str]) -> None:
        """One region, on axes of its own."""
        first, known = max(self.start - history, 0), self.values("known")[row]
        is_revised = (np.isfinite(known) & (known != self.values("history")[row])).any()
        roles = LOOKS.keys() - set(hidden) - (set() if is_revised else {"known"})
        x = self.positions(self.dates[first : self.end])[None]
        for mark in self.shown(roles, first, slice(row, row + 1)):
            if mark.role != "limit" or np.fmin.reduce(mark.values[0][0]) <= THRESHOLD_REACH * axes.dataLim.ymax:
                draw_mark(axes, mark, x)
        self.scale(axes, log)
        label_dates(axes)

    def positions(self, dates: pd.DatetimeIndex) -> Array:
        """A month is dated by its last day, which would be drawn over the next month's label."""
        return date2num(dates - pd.offsets.MonthBegin() if self.view.step == MONTHLY else dates)

    def scale(self, axes: Axes, log: bool) -> None:
        if log:
            axes.set_yscale("symlog", linthresh=self.spec.unit, linscale=0.3)  # linear below one count, to show zeros
            axes.autoscale_view()
            low, high = np.maximum(axes.get_ylim(), self.spec.unit)
            steps = (1, 2, 5) if high < 500 * low else (1, 3) if high < 20_000 * low else (1,)
            axes.yaxis.set_major_locator(MaxNLocator(6) if high < 10 * low else LogLocator(subs=steps))
            axes.yaxis.set_minor_locator(NullLocator())
            axes.set_yticks([tick for tick in axes.get_yticks() if low <= tick <= high])
        elif not self.spec.cumulative:
            axes.set_ylim(min(0, axes.dataLim.ymin), max(axes.get_ylim()[1], 5 * self.spec.unit))
        axes.yaxis.set_major_formatter(NUMBERS)
        axes.set_ylabel(self.view.quantity(self.target) + " (log scale)" * log)


def draw_mark(axes: Axes, mark: Layer, x: Array, thickness: float = 1) -> None:
    """`x` and the values are regions by dates. All regions make one artist, with a break between each two."""
    if not (given := np.isfinite(mark.values[0])).any():
        return
    breaks = given.sum(axis=1).cumsum()[:-1]
    points = [np.insert(values[given], breaks, np.nan) for values in (x, *mark.values)]
    look: dict[str, Any] = LOOKS[mark.role] | mark.details | {"label": mark.label}
    look |= {size: look[size] * thickness for size in ("lw", "ms") if size in look}
    draw: Any = axes.vlines if mark.role == "nowcast band" else axes.fill_between if len(points) > 2 else axes.plot
    draw(*points, **look)


def _last_values(values: Array, otherwise: Array) -> Array:
    """NaN but for each region's last value, which comes from `otherwise` if it has none."""
    values = np.where(np.isnan(values).all(axis=1, keepdims=True), otherwise, values)
    return np.where(np.isfinite(values)[:, ::-1].cumsum(axis=1)[:, ::-1] == 1, values, np.nan)
