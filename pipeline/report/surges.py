"""The surge monitor's charts: log-scale fits, and the seismogram."""

from collections.abc import Iterator, Mapping

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from pipeline.models.diem.curve import REACH
from pipeline.models.diem.monitor import Watch
from pipeline.report.colours import BLUE, INK, MUTED, ORANGE
from pipeline.report.style import NUMBERS, STYLE, Chart, canvas, label_dates

MOST_REGIONS = 60
COLUMNS = 4
DAYS_AHEAD = 28
FULL_COLOUR_SIZE = 2.5
KEY = "Orange bands raise the count and blue ones lower it. Triangles are alarms."


def fit_chart(watch: Watch, title: str = "", axes: Axes | None = None) -> Figure:
    """Weekly counts on a log scale, with the curve run on for four weeks."""
    with canvas((7, 3.6), axes) as (figure, axes):
        trace, curve = watch.trace, watch.curve
        first = trace.fitted_part().days[0] if curve else -np.inf
        counts = np.where((trace.counts > 0) & (trace.days >= first - 7), trace.counts, np.nan) * watch.unit
        axes.plot(watch.dates(trace.days), counts, ".", color=MUTED, markersize=3)
        if np.isfinite(counts).any():
            axes.set_yscale("log")
            if np.nanmax(counts) < 100 * np.nanmin(counts):
                axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
            axes.yaxis.set_major_formatter(NUMBERS)
            axes.minorticks_off()
        if curve:
            days = np.arange(first, trace.days[-1] + DAYS_AHEAD)
            axes.plot(watch.dates(days), np.maximum(np.expm1(curve.at(days)), 1) * watch.unit, color=INK, linewidth=1.2)
            axes.set_xlim(*watch.dates([days[0] - 7, days[-1]]))
            for span, look in _bands(watch):
                axes.axvspan(*span, **look | {"alpha": 0.15})
            alarms = watch.dates(watch.alarms)
            axes.plot(alarms, [0.04] * len(alarms), "^", color=INK, transform=axes.get_xaxis_transform())
        rate = f"{curve.rate:.1%} a day" if curve and watch.status == "ok" else watch.status
        axes.set_title(f"{title}: " * bool(title) + rate + ", surging" * bool(watch.under_way), fontsize=10)
        label_dates(axes)
    return figure


def fit_charts(watches: Mapping[str, Watch], target: str = "counts", names: pd.Series | None = None) -> Figure:
    shown, which = _largest(watches, names)
    columns = min(COLUMNS, len(shown))
    rows = -(-len(shown) // columns)
    with mpl.rc_context(STYLE):
        # A fixed grid: working out a layout for sixty log axes takes longer than fitting them.
        height = 2.5 * rows + 0.7
        figure = Chart(figsize=(max(4.4 * columns, 8), height))
        edges = {"left": 0.2 / max(columns, 2), "right": 0.99, "top": 1 - 1 / height, "bottom": 0.5 / height}
        grid = figure.add_gridspec(rows, columns, hspace=0.55, wspace=0.25, **edges)
        for place, (name, watch) in enumerate(shown):
            fit_chart(watch, name, figure.add_subplot(grid[divmod(place, columns)]))
        figure.text(0.01, 1 - 0.1 / height, f"Weekly {target}{which}, and the fitted curve\n{KEY}", va="top", size=12)
    return figure


def seismogram(watches: Mapping[str, Watch], target: str = "counts", names: pd.Series | None = None) -> Figure:
    """A row for each region, and for each shock a band as wide as it is long and as dark as it is large."""
    shown, which = _largest(watches, names)
    with canvas((10, 1.4 + 0.22 * len(shown))) as (figure, axes):
        for row, (_, watch) in enumerate(shown):
            for (first, last), look in _bands(watch):
                axes.fill_between([first, last], row - 0.4, row + 0.4, **look)
            axes.plot(watch.dates(watch.alarms), [row] * len(watch.alarms), "^", color=INK, markersize=4)
        labels = [name if watch.status == "ok" else f"{name} ({watch.status})" for name, watch in shown]
        axes.set_yticks(range(len(shown)), labels)
        last = max(watch.trace.days.max(initial=0) for _, watch in shown)
        fitted = (watch.trace.fitted_part().days[0] for _, watch in shown if watch.curve)
        axes.set_xlim(*shown[0][1].dates([min(fitted, default=0) - 7, last + 7]))
        axes.set(title=f"Shocks to {target}{which}", xlabel=KEY, ylim=(len(shown) - 0.4, -0.6))
        label_dates(axes)
    return figure


def _largest(watches: Mapping[str, Watch], names: pd.Series | None) -> tuple[list[tuple[str, Watch]], str]:
    regions = sorted(watches, key=lambda region: -watches[region].trace.counts.sum())[:MOST_REGIONS]
    which = f" in the {len(regions)} largest of {len(watches):,} regions" if len(regions) < len(watches) else ""
    return [((region if names is None else names[region])[:28], watches[region]) for region in regions], which


def _bands(watch: Watch) -> Iterator[tuple[pd.DatetimeIndex, dict]]:
    for size, centre, width in watch.curve.shocks if watch.curve else ():
        look = {
            "color": ORANGE if size > 0 else BLUE,
            "alpha": 0.2 + 0.6 * min(abs(size) / FULL_COLOUR_SIZE, 1),
            "lw": 0,
        }
        yield watch.dates([centre - REACH * width, centre + REACH * width]), look
