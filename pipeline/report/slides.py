"""Pictures for slides: one series' forecast with its figures in words, a few side by side, or a grid of many."""

import io
import warnings
from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure

from features.windows import Array
from pipeline import messages
from pipeline.data.cadence import STEPS_A_YEAR
from pipeline.data.reading.columns import ONLY_REGION
from pipeline.limits import refuse_past
from pipeline.messages import UserError, counted, some
from pipeline.report.fans import Fans
from pipeline.report.forecast_charts import (
    BAND_OPACITIES,
    ON_SLIDES,
    SEASON_AHEAD,
    THRESHOLD_REACH,
    add_legend,
    draw_fan,
    draw_seasons,
    fans_for,
)
from pipeline.report.style import BLUE, INK, MUTED, ORANGE, RULE, STYLE, Chart, canvas, label_dates
from pipeline.report.view import RunOrFolder, RunView
from pipeline.report.wording import amount, capitalised, chance, day, number, spaced
from pipeline.storage.outputs import write_outputs
from pipeline.storage.runs import Run, run_that_wrote, runs_newest_first
from pipeline.storage.writes import table_format

SLIDE, SLIDE_DPI = np.array([9.6, 5.4]), 200
"""In inches, which makes 1920 by 1080 pixels."""
PANELS_WITH_AXES, PANELS_ON_A_SLIDE, MOST_PANELS, WIDEST_PIXELS = 12, 63, 5000, 10_000
HEADROOM = 1.7
"""How far the widest interval may stretch a small panel's axis before it is cut off."""


def chart(
    run: RunOrFolder | None = None,
    out: str | Path | None = None,
    *,
    region: str | Sequence[str] = (),
    group: str | None = None,
    target: str | None = None,
    origin: str | date | None = None,
    log: bool = False,
    title: str | None = None,
) -> Figure:
    """A picture for a slide: one series' forecast, or a grid of several. `out` is a .png or .svg file to write.

    `run` is a run folder, a file that a run wrote, or by default the newest run under `runs/`.
    """
    ending = out and table_format(Path(out), (".png", ".svg"))
    view = RunView.of(run if isinstance(run, Run) else _run_folder(run))
    regions = [region] if isinstance(region, str) else list(region)
    if group is None and len(regions) != 1 and view.all_groups:
        messages.log.info("Drawing the total of all groups. --group chooses one.")
        group = view.all_groups
    chosen = view.series_named(regions, group)
    if not regions:
        chosen = view.regions_of(view.target_named(target)).intersection(chosen, sort=False)
    if target is None and len(view.targets) > 1:
        messages.log.info("Drawing '%s'. --target chooses among %s.", view.targets[0], some(view.targets))
    fans, at = fans_for(view, chosen, target, origin)
    draw = _slide if len(fans.regions) == 1 else _panels if len(fans.regions) <= PANELS_WITH_AXES else _grid
    figure = draw(fans, at, log, title or _title(fans, at))
    if out and ending:
        write_outputs({Path(out): _image(figure, ending[1:])})
    return figure


def _run_folder(named: str | Path | None) -> Path:
    if named is not None and not Path(named).is_file():
        return Path(named)
    folder = next(iter(runs_newest_first()), None) if named is None else run_that_wrote(Path(named))
    if folder is None and named is None:
        raise UserError("No run under runs/ was found. Name the run's folder.")
    if folder is None:
        raise UserError(f"No run under runs/ wrote {named} as it now stands. Name the run's folder.")
    messages.log.info("Run folder: %s", folder)
    return folder


def _image(figure: Figure, kind: str) -> bytes:
    buffer, dpi = io.BytesIO(), min(SLIDE_DPI, WIDEST_PIXELS / figure.get_figwidth())
    text_as_text = {"svg.fonttype": "none", "svg.hashsalt": "weekahead"}
    with mpl.rc_context(STYLE | text_as_text), warnings.catch_warnings(record=True) as caught:  # type: ignore[arg-type]
        warnings.simplefilter("always")
        figure.savefig(buffer, format=kind, dpi=dpi, metadata={"Date": None} if kind == "svg" else None)
    if kind == "png" and any("Glyph" in str(warning.message) for warning in caught):
        messages.log.warning("The chart's font lacks some letters of the names. An .svg file will show them.")
    return buffer.getvalue()


def _title(fans: Fans, at: int) -> str:
    quantity, name = spaced(fans.target), fans.view.names[fans.regions[0]]
    if len(fans.regions) > 1:
        return f"{capitalised(fans.view.quantity(fans.target))}: forecast of {day(fans.origins[at])}"
    return capitalised(quantity) if name == ONLY_REGION else f"{name}: {quantity}"


def _slide(fans: Fans, at: int, log: bool, title: str) -> Figure:
    with canvas(tuple(SLIDE)) as (figure, axes):
        year = STEPS_A_YEAR[fans.step]
        has_seasons = fans.starts[at] >= year and not fans.cumulative
        history = max(fans.recent, round((1 - SEASON_AHEAD) * year) * has_seasons)
        draw_fan(axes, fans, at, history, ON_SLIDES, log)
        if has_seasons:
            draw_seasons(axes, fans, at, history, log)
        axes.tick_params(labelsize=11)
        axes.yaxis.label.set_fontsize(11)
        _add_heading(figure, title, _in_words(fans, at))
        add_legend(figure, 75, fontsize=10.5)
    return figure


def _panels(fans: Fans, at: int, log: bool, title: str) -> Figure:
    """A few series, each on axes of its own."""
    count, view = len(fans.regions), fans.view
    rows = 1 if count < 4 else 2 if count < 9 else 3
    figure, columns = Chart(figsize=tuple(SLIDE)), -(-count // rows)
    for row, region in enumerate(fans.regions):
        one = replace(fans, regions=pd.Index([region]))
        with mpl.rc_context(STYLE), canvas((0, 0), figure.add_subplot(rows, columns, row + 1)) as (_, axes):  # type: ignore[arg-type]
            if fans.origins[at] in one.origins:
                draw_fan(axes, one, one.origins.get_loc(fans.origins[at]), fans.recent, ON_SLIDES, log)
            label_dates(axes, most=4)
            axes.tick_params(labelsize=8, labelbottom=row + columns >= count)
            axes.set_ylabel("")
            axes.set_title(_shortened(view.names[region], 100 // columns) + "\n", fontsize=10, pad=2)
            axes.annotate(
                _caption(fans, row, at), (0, 1), (0, 3), "axes fraction", "offset points", size=9, color=MUTED
            )
    with mpl.rc_context(STYLE):  # type: ignore[arg-type]
        _add_grid_heading(figure, fans, at, title, f"Each panel has its own {'log ' * log}scale.")
        add_legend(figure, 80)
    return figure


def _shortened(name: str, letters: int) -> str:
    """The end is kept, as it may be a state or a group."""
    return name if len(name) <= letters else f"{name[: letters - 7]}…{name[-6:]}"


def _caption(fans: Fans, row: int, at: int) -> str:
    reported, nowcast, median = (
        "".join(amount(last, fans.is_count) for last in values[np.isfinite(values)][-1:])
        for values in (fans.as_reported(row, at), fans.as_reported(row, at, True), fans.lines[0].values[row, at])
    )
    caption = reported + f" ({nowcast})" * (nowcast != reported) + f" → {median}"
    if fans.threshold and np.isfinite(chances := fans.threshold.chance_by[row, at]).any():
        caption += f" · {chance(np.nanmax(chances))}"
    return caption


def _add_grid_heading(figure: Figure, fans: Fans, at: int, title: str, remark: str) -> None:
    last = day(fans.dates[fans.starts[at] :][: fans.horizon][-1], fans.step)
    key = f"Under each name: the latest value{' (its nowcast)' if fans.nowcast else ''} → the median for {last}"
    key += f" · the chance of passing {fans.view.limit_words} by then" if fans.threshold else ""
    _add_heading(figure, title, f"{key}.\n{remark}")


def _in_words(fans: Fans, at: int) -> str:
    """The forecast for the last date, and the chance of passing any threshold."""
    median, is_count = fans.lines[0].values[0, at], fans.is_count
    words = f"Forecast of {day(fans.origins[at])}"
    for step in np.flatnonzero(np.isfinite(median))[-1:]:
        when = day(fans.dates[fans.starts[at] + step], fans.step)
        words += f": a median of {amount(median[step], is_count)} for {when}"
        for band in fans.bands[:1]:
            low, high = (amount(end[0, at, step], is_count) for end in (band.low, band.high))
            words += f" ({band.label}: {low} to {high})"
        if fans.threshold and np.isfinite(limit := fans.threshold.limit[0, at, step]):
            passed = fans.view.limit_words if fans.view.is_seasonal else number(limit, 12)
            words += f".\nThe chance of passing {passed} by then is "
            words += chance(fans.threshold.chance_by[0, at, step])
    return words + "."


def _add_heading(figure: Figure, title: str, subtitle: str) -> None:
    """Its size follows the figure's, so that a poster of many regions has a heading to match."""
    scale = figure.get_figwidth() / SLIDE[0]
    figure.text(0.025, 0.96, title, va="top", weight="bold", size=scale * min(18, 950 / len(title)))
    figure.text(0.025, 0.89, subtitle, va="top", color=MUTED, size=scale * 10.5, linespacing=1.4)
    figure.set_layout_engine("constrained", rect=(0.02, 0.005, 0.96, 0.83 - 0.04 * subtitle.count("\n")))


def _grid(fans: Fans, at: int, log: bool, title: str) -> Figure:
    """Many series. Each is a square of one pair of axes, because thousands of axes would take minutes to lay out."""
    count = len(fans.regions)
    refuse_past(MOST_PANELS, count, "Panels in the grid", "Choose some with --region or --group.")
    if count > PANELS_ON_A_SLIDE:
        messages.log.info("%s make a poster. For a slide, choose with --region or --group.", counted(count, "panel"))
    rows, scale = round(np.sqrt(count / 1.4)), np.sqrt(max(1, count / PANELS_ON_A_SLIDE))
    columns, first = -(-count // rows), max(fans.starts[at] - fans.recent, 0)
    points = min(9, 55 * scale / columns)
    row_points = 72 * 0.72 * SLIDE[1] * scale / rows
    size = np.array([0.9, 0.9 - 2.7 * points / row_points])  # of a panel's drawing, under its two lines of text
    with canvas(tuple(SLIDE * scale)) as (figure, axes):
        marks: dict[str, list[Array]] = {}
        for row, name in enumerate(fans.view.names[fans.regions]):
            x, y = row % columns, -(row // columns)
            for kind, shape in _shapes(fans, row, at, first, log).items():
                marks.setdefault(kind, []).append(shape * size + [x, y - 0.9])
            name = _shortened(name, int(72 * 1.4 * SLIDE[0] * scale / columns / points))
            axes.text(x, y - points / row_points, name, size=points, weight="bold", in_layout=False)
            axes.text(x, y - 2.25 * points / row_points, _caption(fans, row, at), size=points, c=MUTED, in_layout=False)
        for band, opacity in zip(fans.bands, BAND_OPACITIES, strict=False):
            axes.add_collection(PolyCollection(marks[band.label], fc=BLUE, alpha=opacity, lw=0, label=band.label))
        for kind, colour in {"_floor": RULE, fans.threshold_name: ORANGE, "History": INK, "Median": BLUE}.items():
            if kind in marks:
                width = points / (5 if kind == "Median" else 7)
                axes.add_collection(LineCollection(marks[kind], label=kind, colors=colour, linewidths=width))
        axes.set(xlim=(0, columns - 0.1), ylim=(-rows, 0))
        axes.set_axis_off()
        own_scale = "its own log scale" if log else "its own scale, which may cut off the widest interval"
        remark = f"Each panel runs from {day(fans.dates[first], fans.step)} and has {own_scale}."
        _add_grid_heading(figure, fans, at, title, remark)
        add_legend(figure, 85, fontsize=9 * scale)
    return figure


def _shapes(fans: Fans, row: int, at: int, first: int, log: bool) -> dict[str, Array]:
    """One series' lines and bands, as points in the unit square."""
    start, end = fans.starts[at], fans.starts[at] + fans.horizon - 1

    def points(values: Array, begin: int) -> Array:
        return np.column_stack([begin + np.arange(len(values)), values])[np.isfinite(values)]

    def ahead(values: Array) -> Array:
        return np.vstack([past[-1:], points(values[row, at], start)])

    past = points(fans.as_reported(row, at, nowcast=True)[first:], first)
    shapes = {"History": past, "Median": ahead(fans.lines[0].values)}
    shapes |= {band.label: np.vstack([ahead(band.high), ahead(band.low)[::-1]]) for band in fans.bands}
    values = np.vstack(list(shapes.values()))[:, 1]
    inner = [shape for kind, shape in shapes.items() if not fans.bands or kind != fans.bands[0].label]
    core = np.vstack(inner)[:, 1].max(initial=0)
    bottom = values.min(initial=core if log or fans.cumulative else 0)
    top = min(values.max(initial=0), np.inf if log else bottom + HEADROOM * max(core - bottom, 5 * fans.unit))
    limits = points(fans.threshold.limit[row, at], start) if fans.threshold else past[:0]
    if len(limits) and bottom <= (limit := limits[:, 1].max()) <= THRESHOLD_REACH * top:
        shapes[fans.threshold_name] = limits if fans.view.is_seasonal else np.array([[first, limit], [end, limit]])
        top = max(top, limit)
    shapes["_floor"] = np.array([[first, bottom], [end, bottom]])

    def scaled(values: Any) -> Any:
        return np.log(np.maximum(values, 0) + fans.unit) if log else values

    low, high = scaled(bottom), scaled(max(top, bottom + 2 * fans.unit))
    for kind, shape in shapes.items():
        square = np.column_stack(
            [(shape[:, 0] - first) / max(end - first, 1), (scaled(shape[:, 1]) - low) / (high - low)]
        )
        if square.max(initial=0) > 1:  # points in between keep an edge's slope where it is cut off
            square = np.linspace(square[:-1], square[1:], 8, axis=1).reshape(-1, 2)
        shapes[kind] = square.clip(0, 1)
    return shapes
