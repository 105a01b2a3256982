"""Pictures for slides: one series' forecast with its figures in words, a few side by side, or a grid of many."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from functools import cache
from pathlib import Path

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont, get_font
from matplotlib.ft2font import LoadFlags

from features.windows import Array, carry_forward, interpolated
from pipeline import messages
from pipeline.data.cadence import STEPS_A_YEAR, date_grid, shifted
from pipeline.data.names import SeriesNames
from pipeline.data.reading.columns import ONLY_REGION
from pipeline.forecasting.usual import in_past_years
from pipeline.forecasting.wording import amount, capitalised, chance, day, number, spaced
from pipeline.limits import refuse_past
from pipeline.messages import UserError, counted, some
from pipeline.report.colours import DOTTED, MUTED, PAST_YEARS, RULE
from pipeline.report.fan_charts import THRESHOLD_REACH, Fan, draw_mark
from pipeline.report.fans import Layer
from pipeline.report.style import STYLE, Chart, add_legend, canvas, image_bytes, label_dates
from pipeline.report.view import RunOrFolder, RunView
from pipeline.storage.runs import Run, run_that_wrote, runs_newest_first
from pipeline.storage.writes import table_format, write_outputs

WIDTH, HEIGHT, DPI = 9.6, 5.4, 200
"""In inches, which makes 1920 by 1080 pixels."""
PANELS_WITH_AXES, PANELS_ON_A_SLIDE, MOST_PANELS, WIDEST_PIXELS = 12, 63, 5000, 10_000
HIDDEN = ("other", "member")
SEASONS, SEASON_AHEAD = 5, 0.25
"""How many past years are drawn, and for what share of a year after the origin."""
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
    view = RunView(run if isinstance(run, Run) else _run_folder(run))
    regions, groups = [region] if isinstance(region, str) else list(region), view.series["group"]
    if group is None and len(regions) != 1 and len(totals := set(groups) - {"", *groups.drop(view.sums)}) == 1:
        messages.log.info("Drawing the total of all groups. --group chooses one.")
        (group,) = totals
    if target is None and len(view.targets) > 1:
        messages.log.info("Drawing '%s'. --target chooses among %s.", view.targets[0], some(view.targets))
    names = SeriesNames(view.series)
    chosen, *more = (names.find(str(name), group or "") for name in regions or [""])
    if not regions:
        chosen = view.regions_of(view.target_named(target)).intersection(chosen, sort=False)
    fan = Fan(view, chosen.append(more).unique(), target, origin)
    draw = _slide if len(fan.regions) == 1 else _panels if len(fan.regions) <= PANELS_WITH_AXES else _grid
    with mpl.rc_context(STYLE):
        figure, subtitle = draw(fan, log)
        _add_heading(figure, title or _title(fan), subtitle)
    if out and ending:
        write_outputs({Path(out): image_bytes(figure, ending[1:], min(DPI, WIDEST_PIXELS / figure.get_figwidth()))})
    return figure


def _run_folder(named: str | Path | None) -> Path:
    if named is not None and not Path(named).is_file():
        return Path(named)
    if not (folder := run_that_wrote(Path(named)) if named else next(iter(runs_newest_first()), None)):
        wanted = f"wrote {named} as it now stands" if named else "was found"
        raise UserError(f"No run under runs/ {wanted}. Name the run's folder.")
    messages.log.info("Run folder: %s", folder)
    return folder


def _title(fan: Fan) -> str:
    quantity, name = spaced(fan.target), fan.view.names[fan.regions[0]]
    if len(fan.regions) > 1:
        return f"{capitalised(fan.view.quantity(fan.target))}: forecast of {day(fan.origin)}"
    return capitalised(quantity) if name == ONLY_REGION else f"{name}: {quantity}"


def _add_heading(figure: Figure, title: str, subtitle: str) -> None:
    """With the legend. Sizes follow the figure's, so that a poster of many regions has a heading to match."""
    scale = figure.get_figwidth() / WIDTH
    figure.text(0.025, 0.96, title, va="top", weight="bold", size=scale * min(18, 950 / len(title)))
    figure.text(0.025, 0.89, subtitle, va="top", color=MUTED, size=scale * 10.5, linespacing=1.4)
    if figure.axes[0].get_subplotspec():
        figure.set_layout_engine("constrained", rect=(0.02, 0.005, 0.96, 0.83 - 0.04 * subtitle.count("\n")))
    add_legend(figure, 75, fontsize=10 * scale)


def _slide(fan: Fan, log: bool) -> tuple[Figure, str]:
    """One series, and in words its forecast for the last date."""
    year = STEPS_A_YEAR[fan.view.step]
    has_seasons = fan.start >= year and not fan.spec.cumulative
    history = max(fan.recent, round((1 - SEASON_AHEAD) * year) * has_seasons)
    with canvas((WIDTH, HEIGHT)) as (figure, axes):
        fan.draw(axes, 0, history, log, HIDDEN)
        if has_seasons:
            _draw_seasons(axes, fan, np.arange(-min(history, fan.start), max(fan.horizon, round(SEASON_AHEAD * year))))
            fan.scale(axes, log)
        axes.tick_params(labelsize=11)
        axes.yaxis.label.set_fontsize(11)

    words = f"Forecast of {day(fan.origin)}"
    for last in np.flatnonzero(np.isfinite(fan.values("median")[0]))[-1:]:
        (median,) = _last_amounts(fan, fan.values("median"))
        words += f": a median of {median} for {day(fan.dates[last], fan.view.step)}"
        for band in (mark for mark in fan.marks if mark.role == "widest"):
            words += f" ({band.label}: {' to '.join(_last_amounts(fan, np.vstack(band.values)))})"
        if np.isfinite(limit := fan.values("limit")[0, last]):
            passed = fan.view.limit_words if fan.view.is_seasonal else number(limit, 12)
            words += f".\nThe chance of passing {passed} by then is {chance(fan.values('chance_by')[0, last])}"
    return figure, words + "."


def _draw_seasons(axes: Axes, fan: Fan, steps: np.ndarray) -> None:
    """Past years and the usual level. The years run on past the forecast, to show what the season has yet to bring."""
    step, (bottom, top) = fan.view.step, axes.get_ylim()
    dates = date_grid(fan.dates[fan.start + steps[0]], shifted(fan.dates[fan.start], steps[-1], step), step)
    seasons = in_past_years(fan.history[:1, : fan.start], steps + 1, step, weeks_around=0)[0, :, :SEASONS, 0]
    seasons = seasons[:, : int(fan.start // STEPS_A_YEAR[step])]
    axes.plot(fan.positions(dates), seasons, color=PAST_YEARS, linewidth=0.9, zorder=0.8)[0].set_label("Past years")
    usual = fan.placed(fan.gridded(fan.rows("trends", fan.model), "usual"))
    if not fan.view.is_seasonal:
        mark = Layer("limit", "Usual for the season", [usual], {"dashes": DOTTED})  # unlike any threshold
        draw_mark(axes, mark, fan.positions(fan.dates[: fan.end])[None])
    # A pandemic's year runs off the top, or it would flatten the forecast.
    highest = np.fmax.reduce(seasons, initial=0)
    axes.set_ylim(bottom, np.fmax.reduce([top, *usual[0], 1.05 * highest[highest <= 2 * np.median(highest)].max()]))


def _panels(fan: Fan, log: bool) -> tuple[Figure, str]:
    """A few series, each on axes of its own."""
    count, (captions, key) = len(fan.regions), _captions(fan)
    rows = 1 if count < 4 else 2 if count < 9 else 3
    figure, columns = Chart(figsize=(WIDTH, HEIGHT)), -(-count // rows)
    for row, name in enumerate(fan.view.names[fan.regions]):
        with canvas((0, 0), figure.add_subplot(rows, columns, row + 1)) as (_, axes):
            fan.draw(axes, row, fan.recent, log, HIDDEN)
            label_dates(axes, most=4)
            axes.tick_params(labelsize=8, labelbottom=row + columns >= count)
            axes.set_ylabel("")
            axes.set_title(_shortened(name, 0.75 * 72 * WIDTH / columns, 10) + "\n", fontsize=10, pad=2)
            axes.annotate(captions[row], (0, 1), (0, 3), "axes fraction", "offset points", size=9, color=MUTED)
    return figure, f"{key}\nEach panel has its own {'log ' * log}scale."


def _grid(fan: Fan, log: bool) -> tuple[Figure, str]:
    """Many series. Each is a square of one pair of axes, because thousands of axes would take minutes to lay out."""
    count, first, (captions, key) = len(fan.regions), max(fan.start - fan.recent, 0), _captions(fan)
    refuse_past(MOST_PANELS, count, "Panels in the grid", "Choose some with --region or --group.")
    if count > PANELS_ON_A_SLIDE:
        messages.log.info("%s make a poster. For a slide, choose with --region or --group.", counted(count, "panel"))
    rows, scale = round(np.sqrt(count / 1.4)), np.sqrt(max(1, count / PANELS_ON_A_SLIDE))
    columns = -(-count // rows)
    points = min(9, 55 * scale / columns)
    width = 72 * WIDTH * scale / columns  # of a panel, in points
    caption_points = min(points, 1.6 * width / max(map(len, captions)))
    line = points * rows / (72 * 0.72 * HEIGHT * scale)  # a line of text, in rows
    down, across = np.divmod(np.arange(count)[:, None], columns)
    # A fixed place, as a layout engine would set every name twice.
    place = Chart(figsize=(WIDTH * scale, HEIGHT * scale)).add_axes((0.025, 0.07, 0.95, 0.72))
    with canvas((0, 0), place) as (figure, axes):
        axes.hlines(-down - 0.9, across, across + 0.9, RULE, linewidth=points / 7)
        for mark in _in_unit_range(fan, first, log):
            x = across + np.linspace(0, 0.9, mark.values[0].shape[1])
            heights = [end * (0.9 - 2.7 * line) - down - 0.9 for end in mark.values]
            draw_mark(axes, replace(mark, values=heights), x, thickness=points / 10)
        for x, y, name, caption in zip(across.flat, -down.ravel(), fan.view.names[fan.regions], captions, strict=True):
            axes.text(x, y - line, _shortened(name, 0.88 * width, points), size=points, weight="bold")
            axes.text(x, y - 2.25 * line, caption, size=caption_points, color=MUTED)
        axes.set(xlim=(0, columns - 0.1), ylim=(-rows, 0))
        axes.set_axis_off()
    own_scale = "its own log scale" if log else "its own scale, which may cut off the widest interval"
    return figure, f"{key}\nEach panel runs from {day(fan.dates[first], fan.view.step)} and has {own_scale}."


def _in_unit_range(fan: Fan, first: int, log: bool) -> list[Layer]:
    """The marks that a small panel has room for, with each region's values scaled to run from 0 to 1."""
    marks = {mark.role: mark for mark in fan.shown(("history", "median", "widest", "band", "limit"), first)}
    for role in ("known", "nowcast"):  # one history: that which the forecast was made from
        newer = fan.values(role)[:, first:]
        np.copyto(marks["history"].values[0], newer, where=np.isfinite(newer))

    def extreme(pick: np.ufunc, *without: str) -> Array:
        values = [end for role, mark in marks.items() if role not in ("limit", *without) for end in mark.values]
        return pick.reduce(np.hstack(values), axis=1, keepdims=True)

    unit, bottom = fan.spec.unit, np.minimum(extreme(np.fmin), np.inf if log or fan.spec.cumulative else 0)
    reach = np.inf if log else bottom + HEADROOM * np.maximum(extreme(np.fmax, "widest") - bottom, 5 * unit)
    top = np.maximum(np.minimum(extreme(np.fmax), reach), bottom + 2 * unit)
    for limits in marks["limit"].values if "limit" in marks else ():
        highest = np.fmax.reduce(limits, axis=1, keepdims=True)
        np.copyto(limits, np.nan, where=(highest < bottom) | (highest > THRESHOLD_REACH * top))
        top = np.fmax(top, np.fmax.reduce(limits, axis=1, keepdims=True))

    def scaled(values: Array, steps_between: int) -> Array:
        low, high, values = (np.log(np.maximum(one, 0) + unit) if log else one for one in (bottom, top, values))
        dense = np.full((len(values), steps_between * (values.shape[1] - 1) + 1), np.nan)
        dense[:, ::steps_between] = (values - low) / (high - low)
        return interpolated(dense).clip(0, 1)

    # Points in between keep the widest interval's slope where it is cut off.
    return [
        replace(m, values=[scaled(end, 8 if m.role == "widest" else 1) for end in m.values]) for m in marks.values()
    ]


def _captions(fan: Fan) -> tuple[list[str], str]:
    """Each panel's figures, and their key."""
    reported, latest, medians = (_last_amounts(fan, one) for one in (fan.reported, fan.latest, fan.values("median")))
    chances = np.fmax.reduce(fan.values("chance_by"), axis=1)
    captions = [
        was + f" ({now})" * (now != was) + f" → {median}" + (f" · {chance(share)}" if share >= 0 else "")
        for was, now, median, share in zip(reported, latest, medians, chances, strict=True)
    ]
    key = f"Under each name: the latest value{' (its nowcast)' * (latest != reported)}"
    key += f" → the median for {day(fan.dates[fan.end - 1], fan.view.step)}"
    return captions, key + f" · the chance of passing {fan.view.limit_words} by then" * any(chances >= 0) + "."


def _last_amounts(fan: Fan, values: Array) -> list[str]:
    return [amount(last, fan.spec.is_count) for last in carry_forward(values)[:, -1]]


def _shortened(name: str, width: float, size: float) -> str:
    """To a width in points. The end is kept, as it may be a state or a group."""
    if size * sum(map(_letter_width, name)) <= width:
        return name
    ending = f"…{name[-6:]}"
    room = width / size - sum(map(_letter_width, ending))
    return name[: np.searchsorted(np.cumsum([*map(_letter_width, name)]), room)] + ending


@cache
def _letter_width(letter: str) -> float:
    """In bold, at a size of one point. A letter that the font lacks is as wide as the box drawn for it."""
    font = get_font(findfont(FontProperties(weight="bold")))
    return font.load_glyph(font.get_char_index(ord(letter)), LoadFlags.NO_SCALE).horiAdvance / font.units_per_EM
