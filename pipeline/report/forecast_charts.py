"""Pictures of forecasts: one region's among its history and what came true, or many regions' in a grid."""

import io
import json
import warnings
from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

from features.windows import Array
from pipeline import messages
from pipeline.data.hierarchy import TOTAL
from pipeline.limits import refuse_past
from pipeline.messages import UserError, counted, some, suggestion
from pipeline.report.fans import Fans
from pipeline.report.style import (
    AMBER,
    BLUE,
    GREEN,
    INK,
    MUTED,
    ORANGE,
    RULE,
    STYLE,
    Chart,
    amount,
    canvas,
    chance,
    day,
    label_dates,
    number,
)
from pipeline.report.view import RunOrFolder, RunView
from pipeline.storage.runs import RECORD, Run
from pipeline.storage.writes import table_format, write_whole

SLIDE, SLIDE_DPI = np.array([9.6, 5.4]), 200
"""In inches, which makes 1920 by 1080 pixels."""
PANELS_WITH_AXES, PANELS_ON_A_SLIDE, MOST_PANELS, WIDEST_PIXELS = 12, 63, 5000, 10_000
HEADROOM = 1.7
"""How far the widest interval may stretch a small panel's axis before it is cut off."""
THRESHOLD_REACH = 3
"""A threshold further than this many times above everything else is named, but not drawn."""
BAND_OPACITIES = (0.14, 0.26)
ON_SLIDES = ("median", "unedited")


def chart(
    run: RunOrFolder | None = None,
    out: str | Path | None = None,
    *,
    region: str | Sequence[str] = (),
    group: str | None = None,
    target: str | None = None,
    origin: str | date | None = None,
    log: bool = False,
) -> Figure:
    """A picture for a slide: one series' forecast, or a grid of several. `out` is a .png or .svg file to write.

    `run` is a run folder, a file that a run under `runs/` wrote, or by default the newest run there.
    """
    ending = out and table_format(Path(out), (".png", ".svg"))
    view = RunView.of(run if isinstance(run, Run) else _run_folder(run))
    regions = [region] if isinstance(region, str) else list(region)
    if group is None and len(regions) != 1 and view.series["group"].eq(TOTAL).any():
        messages.log.info("Drawing the total of all groups. --group chooses one.")
        group = TOTAL
    chosen = view.series_named(regions, group)
    if target is None and len(view.targets) > 1:
        messages.log.info("Drawing '%s'. --target chooses among %s.", view.targets[0], some(view.targets))
    fans, at = _fans(view, chosen, target, origin)
    draw = _slide if len(fans.regions) == 1 else _panels if len(fans.regions) <= PANELS_WITH_AXES else _grid
    figure = draw(fans, at, log)
    if out and ending:
        write_whole({Path(out): _image(figure, ending[1:])})
    return figure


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
    fans, at = _fans(view, chosen, target, origin, model)
    with canvas((8, 4.2), axes) as (figure, drawn):
        _draw(drawn, fans, at, history or fans.recent, (*ON_SLIDES, "other", *["member"] * members), log)
        drawn.set(title=f"{view.names[chosen[0]]}, forecast on {day(fans.origins[at])}")
        if axes is None:
            _add_legend(figure, 65)
    return figure


def _run_folder(named: str | Path | None) -> Path:
    if named is not None and not Path(named).is_file():
        return Path(named)
    records = sorted(Path("runs").glob(f"*/{RECORD}"), key=lambda path: (path.stat().st_mtime, path), reverse=True)
    for record in records:
        if named is None or Path(named).resolve() in _outputs(record):
            messages.log.info("Run folder: %s", record.parent)
            return record.parent
    raise UserError(f"No run under runs/ {f'wrote {named}' if named else 'was found'}. Name the run's folder.")


def _outputs(record: Path) -> list[Path]:
    try:
        return [(record.parent / path).resolve() for path in json.loads(record.read_bytes())["outputs"]]
    except (ValueError, KeyError, TypeError):  # a damaged record, an older one, or another program's
        return []


def _fans(
    view: RunView, series: pd.Index, target: str | None, origin: str | date | None, model: str | None = None
) -> tuple[Fans, int]:
    """The arrays of the series that have a forecast, largest first, and the origin's place in them."""
    target = view.target_named(target)
    models, by_size = view.models(target), view.regions_of(target)
    if model not in (None, *models):
        raise UserError(f"The run has no model '{model}'. {suggestion(str(model), models)}")
    fans = Fans(view, target, model or models[0], by_size[by_size.isin(series)])
    if fans.is_empty:
        raise UserError(f"The run has no forecast of '{target}' for {some(series)}.")
    made = fans.origins[-1] if origin is None else pd.to_datetime(origin, format="ISO8601", errors="coerce")
    if made not in fans.origins:
        raise UserError(f"The run has no origin {origin}. Choose from: {some(fans.origins.date, 12)}.")
    return fans, fans.origins.get_loc(made)


def _image(figure: Figure, kind: str) -> bytes:
    buffer, dpi = io.BytesIO(), min(SLIDE_DPI, WIDEST_PIXELS / figure.get_figwidth())
    text_as_text = {"svg.fonttype": "none", "svg.hashsalt": "weekahead"}
    with mpl.rc_context(STYLE | text_as_text), warnings.catch_warnings(record=True) as caught:  # type: ignore[arg-type]
        warnings.simplefilter("always")
        figure.savefig(buffer, format=kind, dpi=dpi, metadata={"Date": None} if kind == "svg" else None)
    if kind == "png" and any("Glyph" in str(warning.message) for warning in caught):
        messages.log.warning("The chart's font lacks some letters of the names. An .svg file will show them.")
    return buffer.getvalue()


def _slide(fans: Fans, at: int, log: bool) -> Figure:
    with canvas(tuple(SLIDE)) as (figure, axes):
        _draw(axes, fans, at, fans.recent, ON_SLIDES, log)
        axes.tick_params(labelsize=11)
        axes.yaxis.label.set_fontsize(11)
        _add_heading(figure, f"{fans.view.names[fans.regions[0]]}: {fans.target}", _in_words(fans, at))
        _add_legend(figure, 85, fontsize=10.5)
    return figure


def _panels(fans: Fans, at: int, log: bool) -> Figure:
    """A few series, each on axes of its own."""
    count, view = len(fans.regions), fans.view
    rows = 1 if count < 4 else 2 if count < 9 else 3
    figure, columns = Chart(figsize=tuple(SLIDE)), -(-count // rows)
    for row, region in enumerate(fans.regions):
        one = replace(fans, regions=pd.Index([region]))
        with mpl.rc_context(STYLE), canvas((0, 0), figure.add_subplot(rows, columns, row + 1)) as (_, axes):  # type: ignore[arg-type]
            if fans.origins[at] in one.origins:
                _draw(axes, one, one.origins.get_loc(fans.origins[at]), fans.recent, ON_SLIDES, log)
            label_dates(axes, most=4)
            axes.tick_params(labelsize=8, labelbottom=row + columns >= count)
            axes.set_ylabel("")
            axes.set_title(_shortened(view.names[region], 100 // columns) + "\n", fontsize=10, pad=2)
            axes.annotate(
                _caption(fans, row, at), (0, 1), (0, 3), "axes fraction", "offset points", size=9, color=MUTED
            )
    with mpl.rc_context(STYLE):  # type: ignore[arg-type]
        _add_grid_heading(figure, fans, at, f"Each panel has its own {'log ' * log}scale.")
        _add_legend(figure, 95)
    return figure


def _shortened(name: str, letters: int) -> str:
    """The end is kept, as it may be a state or a group."""
    return name if len(name) <= letters else f"{name[: letters - 7]}…{name[-6:]}"


def _caption(fans: Fans, row: int, at: int) -> str:
    series = (fans.as_seen(row, at), fans.lines[0].values[row, at])
    caption = " → ".join(amount(last, fans.unit == 1) for one in series for last in one[np.isfinite(one)][-1:])
    if fans.threshold and np.isfinite(chances := fans.threshold.chance_by[row, at]).any():
        caption += f" · {chance(np.nanmax(chances))}"
    return caption


def _add_grid_heading(figure: Figure, fans: Fans, at: int, remark: str) -> None:
    last = fans.dates[fans.starts[at] :][: fans.horizon][-1]
    key = f"Under each name: the latest value → the median for {day(last)}"
    key += " · the chance of passing the threshold by then" if fans.threshold else ""
    title = f"{fans.view.quantity(fans.target)}: forecast of {day(fans.origins[at])}"
    _add_heading(figure, title, f"{key}.\n{remark}")


def _in_words(fans: Fans, at: int) -> str:
    """The forecast for the last date, and the chance of passing any threshold."""
    median, is_count = fans.lines[0].values[0, at], fans.view.is_count(fans.target)
    words = f"Forecast of {day(fans.origins[at])}"
    for step in np.flatnonzero(np.isfinite(median))[-1:]:
        words += f": a median of {amount(median[step], is_count)} for {day(fans.dates[fans.starts[at] + step])}"
        for band in fans.bands[:1]:
            low, high = (amount(end[0, at, step], is_count) for end in (band.low, band.high))
            words += f" ({band.label}: {low} to {high})"
        if fans.threshold and np.isfinite(limit := fans.threshold.limit[0, at, step]):
            words += f".\nThe chance of passing {number(limit, 12)} by then is "
            words += chance(fans.threshold.chance_by[0, at, step])
    return words + "."


def _add_heading(figure: Figure, title: str, subtitle: str) -> None:
    """Its size follows the figure's, so that a poster of many regions has a heading to match."""
    scale = figure.get_figwidth() / SLIDE[0]
    figure.text(0.025, 0.96, title, va="top", weight="bold", size=scale * min(18, 950 / len(title)))
    figure.text(0.025, 0.89, subtitle, va="top", color=MUTED, size=scale * 10.5, linespacing=1.4)
    figure.set_layout_engine("constrained", rect=(0.02, 0.005, 0.96, 0.83 - 0.04 * subtitle.count("\n")))


def _add_legend(figure: Figure, letters_a_row: int, **look: Any) -> None:
    keys = {label: key for axes in figure.axes for key, label in zip(*axes.get_legend_handles_labels(), strict=True)}
    columns = len(keys) if len("".join(keys)) < letters_a_row else 4
    figure.legend(keys.values(), keys, loc="outside lower center", ncols=columns, **look)


def _draw(axes: Axes, fans: Fans, at: int, history: int, roles: Sequence[str], log: bool) -> None:
    start = fans.starts[at]
    ahead = fans.dates[start : start + fans.horizon]

    def before(values: Array) -> pd.Series:
        return pd.Series(values[0, at][-start:], fans.dates[:start][-values.shape[2] :]).dropna()

    past = pd.Series(fans.history[0, :start], fans.dates[:start])
    axes.plot(past[-history:], color=INK, linewidth=1.4, label="History")
    if fans.known is not None:
        past = before(fans.known)
        if "other" in roles or not np.allclose(past, fans.history[0, fans.dates.get_indexer(past.index)]):
            axes.plot(past[-history:], "s", color=GREEN, markersize=3.5, label="As known then")
    if fans.nowcast and len(estimate := before(fans.nowcast.median)[-history:]):
        low, high = (before(end)[-history:] for end in (fans.nowcast.band.low, fans.nowcast.band.high))
        axes.plot(estimate, "o-", color=AMBER, linewidth=1.8, markersize=3.5, label="Nowcast", zorder=3)
        axes.vlines(low.index, low, high, AMBER, linewidth=6, alpha=0.35, label=fans.nowcast.band.label)
        past = estimate

    def from_last_known(values: Array) -> pd.Series:
        return pd.concat([past.dropna()[-1:], pd.Series(values[0, at, : len(ahead)], ahead).dropna()])

    for line in fans.lines:
        if line.role in roles and np.isfinite(line.values[0, at]).any():
            look: dict[str, Any] = {"color": line.colour, "dashes": line.dashes, "linewidth": line.width}
            axes.plot(from_last_known(line.values), label=line.label, zorder=2 + (line.role in ON_SLIDES), **look)
    for band, opacity in zip(fans.bands, BAND_OPACITIES, strict=False):
        low, high = from_last_known(band.low), from_last_known(band.high)
        axes.fill_between(low.index, low, high, color=BLUE, alpha=opacity, linewidth=0, label=band.label)
    if np.isfinite(truth := fans.truth[0, at, : len(ahead)]).any():
        axes.plot(ahead, truth, "o", color=INK, markerfacecolor="white", markersize=4.5, label="Came true", zorder=4)
    if fans.threshold and (limit := fans.threshold.limit[0, at, 0]) <= THRESHOLD_REACH * axes.dataLim.ymax:
        axes.axhline(limit, color=ORANGE, linewidth=1.3, label="Threshold")
    _scale(axes, fans, log)
    label_dates(axes)


def _scale(axes: Axes, fans: Fans, log: bool) -> None:
    if log:
        axes.set_yscale("symlog", linthresh=fans.unit, linscale=0.3)  # linear below one count, so that zeros show
        axes.autoscale_view()
        low, high = np.maximum(axes.get_ylim(), fans.unit)
        steps = (1, 2, 5) if high < 500 * low else (1,)
        axes.yaxis.set_major_locator(MaxNLocator(6) if high < 10 * low else LogLocator(subs=steps))
        axes.yaxis.set_minor_locator(NullLocator())
        axes.set_yticks([tick for tick in axes.get_yticks() if low <= tick <= high])
    elif not fans.cumulative:
        axes.set_ylim(bottom=min(0, axes.dataLim.ymin))
    axes.yaxis.set_major_formatter(lambda value, _: number(value))
    axes.set_ylabel(fans.view.quantity(fans.target) + " (log scale)" * log)


def _grid(fans: Fans, at: int, log: bool) -> Figure:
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
            title = _shortened(name, int(72 * 1.4 * SLIDE[0] * scale / columns / points))
            axes.text(x, y - points / row_points, title, size=points, weight="bold", in_layout=False)
            axes.text(x, y - 2.25 * points / row_points, _caption(fans, row, at), size=points, c=MUTED, in_layout=False)
        for band, opacity in zip(fans.bands, BAND_OPACITIES, strict=False):
            axes.add_collection(PolyCollection(marks[band.label], fc=BLUE, alpha=opacity, lw=0, label=band.label))
        for kind, colour in {"_floor": RULE, "Threshold": ORANGE, "History": INK, "Median": BLUE}.items():
            if kind in marks:
                width = points / (5 if kind == "Median" else 7)
                axes.add_collection(LineCollection(marks[kind], label=kind, colors=colour, linewidths=width))
        axes.set(xlim=(0, columns - 0.1), ylim=(-rows, 0))
        axes.set_axis_off()
        own_scale = "its own log scale" if log else "its own scale, which may cut off the widest interval"
        _add_grid_heading(figure, fans, at, f"Each panel starts on {day(fans.dates[first])} and has {own_scale}.")
        _add_legend(figure, 85, fontsize=9 * scale)
    return figure


def _shapes(fans: Fans, row: int, at: int, first: int, log: bool) -> dict[str, Array]:
    """One series' lines and bands, as points in the unit square."""
    start, end = fans.starts[at], fans.starts[at] + fans.horizon - 1

    def points(values: Array, begin: int) -> Array:
        return np.column_stack([begin + np.arange(len(values)), values])[np.isfinite(values)]

    def ahead(values: Array) -> Array:
        return np.vstack([past[-1:], points(values[row, at], start)])

    past = points(fans.as_seen(row, at)[first:], first)
    shapes = {"History": past, "Median": ahead(fans.lines[0].values)}
    shapes |= {band.label: np.vstack([ahead(band.high), ahead(band.low)[::-1]]) for band in fans.bands}
    values = np.vstack(list(shapes.values()))[:, 1]
    inner = [shape for kind, shape in shapes.items() if not fans.bands or kind != fans.bands[0].label]
    core = np.vstack(inner)[:, 1].max(initial=0)
    bottom = values.min(initial=core if log or fans.cumulative else 0)
    top = min(values.max(initial=0), np.inf if log else bottom + HEADROOM * max(core - bottom, 5 * fans.unit))
    if fans.threshold and bottom <= (limit := fans.threshold.limit[row, at, 0]) <= THRESHOLD_REACH * top:
        shapes["Threshold"], top = np.array([[first, limit], [end, limit]]), max(top, limit)
    shapes["_floor"] = np.array([[first, bottom], [end, bottom]])

    def bent(values: Any) -> Any:
        return np.log(np.maximum(values, 0) + fans.unit) if log else values

    low, high = bent(bottom), bent(max(top, bottom + 2 * fans.unit))
    for kind, shape in shapes.items():
        square = np.column_stack(
            [(shape[:, 0] - first) / max(end - first, 1), (bent(shape[:, 1]) - low) / (high - low)]
        )
        if square.max(initial=0) > 1:  # points in between keep an edge's slope where it is cut off
            square = np.linspace(square[:-1], square[1:], 8, axis=1).reshape(-1, 2)
        shapes[kind] = square.clip(0, 1)
    return shapes
