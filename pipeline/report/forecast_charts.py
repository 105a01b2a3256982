"""One region's forecast, among its history and what came true."""

from collections.abc import Sequence
from datetime import date
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

from features.windows import Array
from pipeline.data.cadence import MONTHLY, STEPS_A_YEAR, dates_after
from pipeline.messages import UserError, some, suggestion
from pipeline.report.fans import Fans
from pipeline.report.style import AMBER, BLUE, GREEN, INK, ORANGE, PAST_YEARS, canvas, label_dates
from pipeline.report.view import RunOrFolder, RunView
from pipeline.report.wording import day, number

THRESHOLD_REACH = 3
"""A threshold further than this many times above everything else is named, but not drawn."""
BAND_OPACITIES = (0.14, 0.26)
ON_SLIDES = ("median", "unedited")
SEASON_AHEAD = 0.25
"""The share of a year for which past years are drawn after the origin."""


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
    view = RunView.of(run)
    if len(chosen := view.series_named([region], group)) > 1:
        raise UserError(f"{region} has several groups. Choose `group` from: {some(view.series['group'][chosen], 12)}.")
    fans, at = fans_for(view, chosen, target, origin, model)
    with canvas((8, 4.2), axes) as (figure, drawn):
        draw_fan(drawn, fans, at, history or fans.recent, (*ON_SLIDES, "other", *["member"] * members), log)
        drawn.set(title=f"{view.names[chosen[0]]}, forecast on {day(fans.origins[at])}")
        if axes is None:
            add_legend(figure, 65)
    return figure


def fans_for(
    view: RunView, series: pd.Index, target: str | None, origin: str | date | None, model: str | None = None
) -> tuple[Fans, int]:
    """The arrays of the series that have a forecast, and the origin's place in them."""
    target = view.target_named(target)
    models = view.models(target)
    if model not in (None, *models):
        raise UserError(f"The run has no model '{model}'. {suggestion(str(model), models)}")
    fans = Fans(view, target, model or models[0], series[series.isin(view.regions_of(target))])
    if fans.is_empty:
        raise UserError(f"The run has no forecast of '{target}' for {some(series)}.")
    made = fans.origins[-1] if origin is None else pd.to_datetime(origin, format="ISO8601", errors="coerce")
    if made not in fans.origins:
        raise UserError(f"The run has no origin {origin}. Choose from: {some(fans.origins.date, 12)}.")
    return fans, fans.origins.get_loc(made)


def draw_fan(axes: Axes, fans: Fans, at: int, history: int, roles: Sequence[str], log: bool) -> None:
    dates, start = _as_drawn(fans.dates, fans.step), fans.starts[at]
    ahead = dates[start : start + fans.horizon]

    def before(values: Array) -> pd.Series:
        return pd.Series(values[0, at][-start:], dates[:start][-values.shape[2] :]).dropna()

    past = pd.Series(fans.history[0, :start], dates[:start])
    axes.plot(past[-history:], color=INK, linewidth=1.4, label="History")
    if fans.known is not None:
        past = before(fans.known)
        if "other" in roles or not np.allclose(past, fans.history[0, dates.get_indexer(past.index)]):
            axes.plot(past[-history:], "s", color=GREEN, markersize=3.5, label="As known then")
    reported = past
    if fans.nowcast and len(estimate := before(fans.nowcast.median)[-history:]):
        low, high = (before(end)[-history:] for end in (fans.nowcast.band.low, fans.nowcast.band.high))
        axes.plot(estimate, "o-", color=AMBER, linewidth=1.8, markersize=3.5, label="Nowcast", zorder=3)
        axes.vlines(low.index, low, high, AMBER, linewidth=6, alpha=0.35, label=fans.nowcast.band.label)
        past = estimate

    def from_last_known(values: Array, known: pd.Series = past) -> pd.Series:
        return pd.concat([known.dropna()[-1:], pd.Series(values[0, at, : len(ahead)], ahead).dropna()])

    for line in fans.lines:
        if line.role in roles and np.isfinite(line.values[0, at]).any():
            look: dict[str, Any] = {"color": line.colour, "dashes": line.dashes, "linewidth": line.width}
            values = from_last_known(line.values, reported if line.role == "other" else past)
            axes.plot(values, label=line.label, zorder=2 + (line.role in ON_SLIDES), **look)
    for band, opacity in zip(fans.bands, BAND_OPACITIES, strict=False):
        low, high = from_last_known(band.low), from_last_known(band.high)
        axes.fill_between(low.index, low, high, color=BLUE, alpha=opacity, linewidth=0, label=band.label)
    if np.isfinite(truth := fans.truth[0, at, : len(ahead)]).any():
        axes.plot(ahead, truth, "o", color=INK, markerfacecolor="white", markersize=4.5, label="Came true", zorder=4)
    if fans.threshold and np.fmin.reduce(limits := fans.threshold.limit[0, at]) <= THRESHOLD_REACH * axes.dataLim.ymax:
        look = {"color": ORANGE, "linewidth": 1.3, "label": fans.threshold_name}
        if fans.view.is_seasonal:
            axes.plot(ahead, limits[: len(ahead)], "_-", markersize=9, **look)
        else:
            axes.axhline(limits[0], **look)
    _scale(axes, fans, log)
    label_dates(axes)


def draw_seasons(axes: Axes, fans: Fans, at: int, history: int, log: bool) -> None:
    """Past years and the usual level, behind a fan. They run on past it, to show what the season has yet to bring."""
    start, year = fans.starts[at], STEPS_A_YEAR[fans.step]
    steps = np.arange(max(start - history, 0), start + max(fans.horizon, round(SEASON_AHEAD * year)))
    dates = _as_drawn(fans.dates.append(dates_after(fans.dates[-1], len(steps), fans.step))[steps], fans.step)
    seasons, (bottom, top) = fans.past_seasons(at, steps), axes.get_ylim()
    axes.plot(dates, seasons.T, color=PAST_YEARS, linewidth=0.9, zorder=0.8)[0].set_label("Past years")
    usual = fans.usual[0, at]
    if np.isfinite(usual).any() and not fans.view.is_seasonal:
        ahead = dates[start - steps[0] :][: len(usual)]
        axes.plot(ahead, usual, "_-", color=ORANGE, linewidth=1.3, markersize=9, label="Usual for the season")
    # A pandemic's year runs off the top, or it would flatten the forecast.
    highest = np.fmax.reduce(seasons, axis=1, initial=0)
    reach = np.fmax.reduce([top, *usual, 1.05 * highest[highest <= 2 * np.median(highest)].max()])
    axes.set_ylim(bottom, reach)
    _scale(axes, fans, log)


def _as_drawn(dates: pd.DatetimeIndex, step: int) -> pd.DatetimeIndex:
    """A month is dated by its last day, which would be drawn over the next month's label."""
    return dates - pd.offsets.MonthBegin() if step == MONTHLY else dates


def _scale(axes: Axes, fans: Fans, log: bool) -> None:
    if log:
        axes.set_yscale("symlog", linthresh=fans.unit, linscale=0.3)  # linear below one count, so that zeros show
        axes.autoscale_view()
        low, high = np.maximum(axes.get_ylim(), fans.unit)
        steps = (1, 2, 5) if high < 500 * low else (1, 3) if high < 20_000 * low else (1,)
        axes.yaxis.set_major_locator(MaxNLocator(6) if high < 10 * low else LogLocator(subs=steps))
        axes.yaxis.set_minor_locator(NullLocator())
        axes.set_yticks([tick for tick in axes.get_yticks() if low <= tick <= high])
    elif not fans.cumulative:
        axes.set_ylim(bottom=min(0, axes.dataLim.ymin))
    axes.yaxis.set_major_formatter(lambda value, _: number(value))
    axes.set_ylabel(fans.view.quantity(fans.target) + " (log scale)" * log)


def add_legend(figure: Figure, letters_a_row: int, **look: Any) -> None:
    keys = {label: key for axes in figure.axes for key, label in zip(*axes.get_legend_handles_labels(), strict=True)}
    columns = len(keys) if len("".join(keys)) < letters_a_row else 4
    figure.legend(keys.values(), keys, loc="outside lower center", ncols=columns, **look)
