"""How numbers, chances and dates are written, alike in the terminal, on the page, on a slide and in a workbook."""

from datetime import date

import numpy as np

from pipeline.data.cadence import DAILY, MONTHLY, PERIOD


def amount(value: float, is_count: bool) -> str:
    """
    >>> amount(2.6, True), amount(0.012345, False)
    ('3', '0.0123')
    """
    return "" if np.isnan(value) else f"{value:,.0f}" if is_count else number(value, 3)


def capitalised(text: str) -> str:
    """Unlike `str.capitalize`, it leaves the other letters as they are."""
    return text[:1].upper() + text[1:]


def spaced(column: str) -> str:
    return column.replace("_", " ")


def chance(share: float) -> str:
    """A chance read off sample paths is never certain. Halves round up, as in the page's script and in Excel.

    >>> chance(0), chance(0.454), chance(0.998)
    ('under 1%', '45%', 'over 99%')
    """
    return "under 1%" if share < 0.01 else "over 99%" if share > 0.99 else f"{int(100 * share + 0.5)}%"


def day(when: date, step: int | None = None) -> str:
    """Given the data's step, a month goes by its name and not by its last day.

    >>> day(date(2025, 1, 31)), day(date(2025, 1, 31), MONTHLY)
    ('31 January 2025', 'January 2025')
    """
    return f"{when:%B %Y}" if step == MONTHLY else f"{when.day} {when:%B %Y}"


def short_day(when: date, step: int | None = None) -> str:
    """For a table, where it must not break."""
    return day(when, step).replace(f"{when:%B}", f"{when:%b}").replace(" ", "\N{NO-BREAK SPACE}")


def week_words(step: int) -> str:
    return "7 days" if step == DAILY else PERIOD[step]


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


def share(part: float) -> str:
    """With a decimal where rounding would claim all, or nothing."""
    return f"{part:.1%}" if 0 < part < 0.01 or 0.99 < part < 1 else f"{part:.0%}"


def signed(change: float) -> str:
    return f"{change:+.1%}".replace("-", "−")
