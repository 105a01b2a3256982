"""What the charts share: colours from Okabe and Ito's palette for colour-blind readers, and plain wording."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure

INK, MUTED, RULE = "#1c2530", "#66707b", "#e3e7eb"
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


def amount(value: float, is_count: bool) -> str:
    """
    >>> amount(2.6, True), amount(0.012345, False)
    ('3', '0.0123')
    """
    return "" if np.isnan(value) else f"{value:,.0f}" if is_count else number(value, 3)


def capitalised(text: str) -> str:
    """Unlike `str.capitalize`, it leaves the other letters as they are."""
    return text[:1].upper() + text[1:]


def chance(share: float) -> str:
    """A chance read off sample paths is never certain. Halves round up, as in the page's script and in Excel.

    >>> chance(0), chance(0.454), chance(0.998)
    ('under 1%', '45%', 'over 99%')
    """
    return "under 1%" if share < 0.01 else "over 99%" if share > 0.99 else f"{int(100 * share + 0.5)}%"


def day(when: date) -> str:
    """
    >>> day(date(2025, 1, 4))
    '4 January 2025'
    """
    return f"{when.day} {when:%B %Y}"


def short_day(when: date) -> str:
    return f"{when.day}\N{NO-BREAK SPACE}{when:%b}"


def ordinal(place: float) -> str:
    """
    >>> [ordinal(place) for place in (1, 2, 3, 11, 22, 113, 97.5)]
    ['1st', '2nd', '3rd', '11th', '22nd', '113th', '97.5th']
    """
    endings: dict[float, str] = {1: "st", 2: "nd", 3: "rd"}
    return f"{place:g}{'th' if place % 100 in (11, 12, 13) else endings.get(place % 10, 'th')}"


def score(value: float, typical: float) -> str:
    """With the decimals that suit a typical value, so that a column of scores lines up.

    >>> score(0.3, 0.545), score(2.6, 0.545), score(88.468, 142), score(1234.56, 2000)
    ('0.3000', '2.6000', '88.5', '1,235')
    """
    decimals = max(0, 3 - int(np.floor(np.log10(typical)))) if typical > 0 else 0
    return "" if np.isnan(value) else f"{value:,.{decimals}f}"


def number(value: float, digits: int = 4) -> str:
    """About that many significant digits, and never an exponent.

    >>> number(1234567.8), number(0.000123456), number(20.0)
    ('1,234,568', '0.0001235', '20')
    """
    if abs(value) >= 1000:
        return f"{value:,.0f}"
    return np.format_float_positional(value, digits, fractional=False, trim="-")
