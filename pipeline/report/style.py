"""What the charts share: colours from Okabe and Ito's palette for colour-blind readers."""

import io
from collections.abc import Iterator
from contextlib import contextmanager

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure

INK, MUTED, PAST_YEARS, RULE = "#1c2530", "#66707b", "#bcc3ca", "#e3e7eb"
BLUE, ORANGE, GREEN, PURPLE, SKY, AMBER = "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#56b4e9", "#e69f00"
MAGENTA = "#a3196b"
"""Not of that palette: darker than its purple, for a line that must stand out from the blue."""
Dashes = tuple[float, ...]
"""Lengths on and off, in line widths. Lines differ in these as well as in colour."""
SOLID, DASHED, DOTTED, DASH_DOT = (), (3.5, 2.0), (1.3, 1.0), (5.0, 1.5, 1.0, 1.5)
OTHER_MODELS: list[tuple[str, Dashes]] = [
    (colour, dashes) for dashes in (SOLID, DOTTED) for colour in (AMBER, SKY, GREEN, PURPLE)
]
MEMBERS = [(GREEN, DOTTED), (AMBER, DASH_DOT), (INK, DOTTED), (PURPLE, SOLID), (SKY, DASH_DOT), (GREEN, DASHED)]
STYLE = {
    "font.size": 10,
    "text.parse_math": False,  # a `$` in a region's name is text
    "text.color": INK,
    "axes.labelcolor": MUTED,
    "axes.edgecolor": MUTED,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.spines.left": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 11,
    "axes.titleweight": "bold",
    "axes.axisbelow": True,
    "legend.frameon": False,
    "legend.fontsize": 9,
    "legend.columnspacing": 1.2,
}


class Chart(Figure):
    """A figure that a notebook shows without pyplot, and so without its global state."""

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png", dpi=110)
        return buffer.getvalue()


@contextmanager
def canvas(size: tuple[float, float], axes: Axes | None = None) -> Iterator[tuple[Figure, Axes]]:
    """A new chart, or the caller's axes, in the house style."""
    with mpl.rc_context(STYLE):  # type: ignore[arg-type]
        axes = axes or Chart(figsize=size, layout="constrained").subplots()
        axes.tick_params(which="both", colors=MUTED, labelsize=9, left=False)
        axes.grid(axis="y", color=RULE)
        figure = axes.get_figure(root=True)
        assert figure is not None
        yield figure, axes


def label_dates(axes: Axes, most: int = 7) -> None:
    locator = AutoDateLocator(minticks=most // 2, maxticks=most)
    formats = ["%Y", "%b\n%Y", "%d %b", "%H:%M", "%H:%M", "%S"]
    axes.xaxis.set_major_locator(locator)
    axes.xaxis.set_major_formatter(
        ConciseDateFormatter(locator, formats=formats, zero_formats=formats, offset_formats=["", "", *["%Y"] * 4])
    )
