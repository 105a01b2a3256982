"""One region's forecast, among its history and what came true."""

from datetime import date

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

from features.windows import Array
from pipeline.messages import UserError, some, suggestion
from pipeline.report.fans import Fans
from pipeline.report.style import BLUE, GREEN, INK, canvas, day, label_dates, number
from pipeline.report.view import RunOrFolder, RunView


def fan_chart(
    run: RunOrFolder,
    region: str,
    target: str | None = None,
    origin: str | date | None = None,
    *,
    model: str | None = None,
    log: bool = False,
    history: int | None = None,
    axes: Axes | None = None,
) -> Figure:
    """The forecast from `origin`, or from the last. `region` is an id or a name; `history` counts steps."""
    view = RunView.of(run)
    region, target = view.region_named(region), view.target_named(target)
    models = view.models(target)
    if model not in (None, *models):
        raise UserError(f"The run has no model '{model}'. {suggestion(str(model), models)}")
    fans = Fans(view, target, model or models[0], pd.Index([region]))
    if fans.is_empty:
        raise UserError(f"The run has no forecast of '{target}' for {region}.")
    made = fans.origins[-1] if origin is None else pd.Timestamp(origin)
    if made not in fans.origins:
        raise UserError(f"The run has no origin {made.date()}. Choose from: {some(fans.origins.date, 12)}.")
    with canvas((8, 4.2), axes) as (figure, drawn):
        _draw(drawn, fans, fans.origins.get_loc(made), history or fans.recent)
        _scale(drawn, fans.unit, log)
        if not (log or fans.cumulative):
            drawn.set_ylim(bottom=min(0, drawn.dataLim.ymin))
        label_dates(drawn)
        drawn.set(title=f"{view.names[region]}, forecast on {day(made)}", ylabel=fans.quantity)
        if axes is None:
            labels = drawn.get_legend_handles_labels()[1]
            figure.legend(loc="outside lower center", ncols=len(labels) if len("".join(labels)) < 65 else 4)
    return figure


def _draw(axes: Axes, fans: Fans, at: int, history: int) -> None:
    start = fans.starts[at]
    past = pd.Series(fans.history[0, :start], fans.dates[:start])
    axes.plot(past[-history:], color=INK, linewidth=1.4, label="History")
    ahead = pd.date_range(fans.dates[start], periods=fans.horizon, freq=fans.dates.freq)
    if fans.known is not None:
        past = pd.Series(fans.known[0, at][-start:], past.index[-fans.known.shape[2] :])
        axes.plot(past[-history:], "s", color=GREEN, markersize=3.5, label="As known then")

    def from_last_known(values: Array) -> pd.Series:
        return pd.concat([past.dropna()[-1:], pd.Series(values[0, at], ahead).dropna()])

    for line in fans.lines:
        if np.isfinite(line.values[0, at]).any():
            width, layer = (2.2, 3) if line.label == fans.model else (1.6, 2)
            values = from_last_known(line.values)
            axes.plot(values, label=line.label, color=line.colour, dashes=line.dashes, linewidth=width, zorder=layer)
    for band, opacity in zip(fans.bands, (0.14, 0.26), strict=False):
        low, high, label = from_last_known(band.low), from_last_known(band.high), f"{band.width:.0%} interval"
        axes.fill_between(low.index, low, high, color=BLUE, alpha=opacity, linewidth=0, label=label)
    if np.isfinite(truth := fans.truth[0, at]).any():
        axes.plot(ahead, truth, "o", color=INK, markerfacecolor="white", markersize=4.5, label="Came true", zorder=4)


def _scale(axes: Axes, unit: float, log: bool) -> None:
    if log:
        axes.set_yscale("symlog", linthresh=unit, linscale=0.3)  # linear below one count, so that zeros show
        axes.autoscale_view()
        low, high = np.maximum(axes.get_ylim(), unit)
        steps = (1, 2, 5) if high < 500 * low else (1,)
        axes.yaxis.set_major_locator(MaxNLocator(6) if high < 10 * low else LogLocator(subs=steps))
        axes.yaxis.set_minor_locator(NullLocator())
        axes.set_yticks([tick for tick in axes.get_yticks() if low <= tick <= high])
    axes.yaxis.set_major_formatter(lambda value, _: number(value))
