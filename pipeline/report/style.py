"""What all matplotlib charts share: their style, their axes' labels, and how they are saved."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from pipeline.forecasting.wording import number
from pipeline.messages import log
from pipeline.report.colours import INK, MUTED, RULE

STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a `$` in a region's name is text
    "text.color": INK,
    "axes.labelcolor": MUTED,
    "axes.edgecolor": MUTED,
    **{f"axes.spines.{side}": False for side in ("top", "right", "left")},
    "axes.titlelocation": "left",
    "axes.titlesize": 11,
    "axes.titleweight": "bold",
    "axes.axisbelow": True,
    "legend.frameon": False,
    "legend.fontsize": 9,
    "legend.columnspacing": 1.2,
    "svg.fonttype": "none",  # text stays editable
    "svg.hashsalt": "weekahead",  # the same chart gives the same file
}
NUMBERS = FuncFormatter(lambda value, _: number(value))


class Chart(Figure):
    """A figure that a notebook shows without pyplot, and so without its global state."""

    def _repr_png_(self) -> bytes:
        return image_bytes(self)


@contextmanager
def canvas(size: tuple[float, float], axes: Axes | None = None) -> Iterator[tuple[Any, Axes]]:
    """A new figure and its axes, or the caller's, in the house style."""
    with mpl.rc_context(STYLE):
        axes = axes or Chart(figsize=size, layout="constrained").subplots()
        axes.tick_params(which="both", colors=MUTED, labelsize=9, left=False)
        axes.grid(axis="y", color=RULE)
        yield axes.get_figure(root=True), axes


def label_dates(axes: Axes, most: int = 7) -> None:
    locator = AutoDateLocator(minticks=most // 2, maxticks=most)
    formats = ["%Y", "%b\n%Y", "%d %b", "%H:%M", "%H:%M", "%S"]
    axes.xaxis.set_major_locator(locator)
    axes.xaxis.set_major_formatter(
        ConciseDateFormatter(locator, formats=formats, zero_formats=formats, offset_formats=["", "", *["%Y"] * 4])
    )


def add_legend(figure: Figure, letters_a_row: int = 50, most_columns: int = 4, **look: Any) -> Figure:
    """Under the figure, with each label once."""
    keys = {label: key for axes in figure.axes for key, label in zip(*axes.get_legend_handles_labels(), strict=True)}
    columns = len(keys) if len("".join(keys)) < letters_a_row else most_columns
    figure.legend(keys.values(), keys, loc="outside lower center", ncols=columns, **look)
    return figure


def image_bytes(figure: Figure, kind: str = "png", dpi: float = 110) -> bytes:
    buffer, metadata = io.BytesIO(), dict.fromkeys(["Date", "Creator", "Format", "Type"])
    with mpl.rc_context(STYLE), warnings.catch_warnings(record=True, action="always") as caught:
        figure.savefig(buffer, format=kind, dpi=dpi, metadata=metadata)
    if kind == "png" and any("Glyph" in str(warning.message) for warning in caught):
        log.warning("The chart's font lacks some letters of the names. `chart` can write an .svg, which shows them.")
    return buffer.getvalue()
