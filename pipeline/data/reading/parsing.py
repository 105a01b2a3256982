"""Reads numbers, dates, weeks and months as people write them. Each function takes a column's distinct values."""

import re
from contextlib import suppress
from datetime import datetime, timedelta
from functools import lru_cache

import dateutil.parser
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from features.windows import Array

MISSING = r"(?i)|#?n[./]?[adr]\.?|k\.? ?a\.?|nan|null|none|missing|unknown|not available|x|\[[xz]\]|[-–—.…:?]+"
LOW_OR_MISSING = r"(?i)n[./]?d\.?"  # not detected, or no data
BELOW = r"(?i)(?:(?P<sign><=?|≤|less than|fewer than|under)|(?P<low>\d) ?(?:-|–|to)) ?(?P<high>\d+(?:[.,]\d+)?)"
NO_NUMBER = rf"{MISSING}|{BELOW.removeprefix('(?i)')}|\*+|s|\[?c\]?|supp\.?|suppressed|masked|redacted"
GROUPING = {".": "[ '’\u00a0\u202f,]", ",": "[ '’\u00a0\u202f.]"}
_NUMBER = r"[+−-]?(?:(?:\d+|[1-9]\d?\d?(?:{0}\d\d\d?)*{0}\d\d\d)(?:[{1}]\d*)?|[{1}]\d+)(?:[eE][+−-]?\d+)? *%?"
NUMBER = {point: _NUMBER.format(group, point) for point, group in GROUPING.items()}
"""These two by the decimal mark."""
TYPOS_ARE_RARER_THAN = 20

YEAR = r"(?:19|20|25)\d\d"
YEAR_LAST = r"\d\d?[-/. ]+\d\d?[-/. ]"
TIME_OF_DAY = r"(?i)[T ]+\d{1,2}:\d\d(:\d\d(\.\d+)?)?\s*([ap]m)?\s*(Z|UTC|[+-]\d\d:?\d\d)?$"
UTC = r"[T ](\d\d):(\d\d)(?::00(?:\.0+)?)? ?(?:Z|UTC|\+00:?00)$"
DAY_RANGE = r"^{0} ?(?:[-–/_]|to) ?({0})$".format(r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}")
MONTH_NAMES = (
    *("jan|ene|gen", "f[eé][bv]", "m[aä]r|maa", "a[pbv]r", "ma[yig]|mei", "jun|juin|giu"),
    *("jul|juil|lug", "aug|ago|ao[uû]", "se[pt]", "o[cktu]t", "nov", "d[eéi][cz]"),
)
SPREADSHEET_EPOCH = datetime(1899, 12, 30)

Mask = NDArray[np.bool_]


def matching(text: pd.Series, pattern: str) -> Mask:
    """pandas would parse the pattern in Python at each call, which is most of the time on a small file."""
    return np.asarray(pc.match_substring_regex(pa.array(text), f"^(?:{pattern})$"), bool)


def is_missing(text: pd.Series) -> pd.Series:
    return pd.Series(matching(text, MISSING), text.index)


def read_suppressed(mark: str) -> float:
    """The middle of the range that a mark stands for.

    >>> [read_suppressed(mark) for mark in ("<5", "≤5", "1-9", "<0.1")]
    [2.0, 3.0, 5.0, 0.05]
    """
    sign, low, high = re.findall(BELOW, mark.replace(",", "."))[0]
    high = float(high) + float(low or 0) + (sign in ("<=", "≤") and float(high) >= 1)
    return high // 2 if high >= 2 else high / 2


def read_numbers(text: pd.Series, decimal: str) -> Array:
    """NaN where a value is not a number with this decimal mark.

    >>> read_numbers(pd.Series(["1.234,5", "12 %", "1.5"]), ",")
    array([1234.5,   12. ,    nan])
    """
    plain = text.where(matching(text, NUMBER[decimal])).str.replace(f"{GROUPING[decimal]}|%", "", regex=True)
    return plain.str.replace(",", ".").str.replace("−", "-").astype(float).to_numpy()


def decimal_mark_of(text: pd.Series, separator: str, preferred: str | None) -> str | None:
    """The mark that these numbers show. None if it could as well be grouping thousands.

    >>> [decimal_mark_of(pd.Series(text), ",", None) for text in (["1,5", "2"], ["950", "1,234"], ["1,234"])]
    [',', '.', None]
    """
    if (marked := text[matching(text, ".*[.,].*")]).empty:
        return "."
    point, comma = (matching(marked, NUMBER[mark]) for mark in ".,")
    either, only = marked[point & comma], {".": (point & ~comma).sum(), ",": (comma & ~point).sum()}
    if preferred and (len(either) or only[preferred]):
        return preferred
    shown, has_comma = max(only, key=only.__getitem__), either.str.contains(",").any()
    is_usual = separator == "," and not has_comma
    if either.empty or only[shown]:
        # One `12,34` among many like `1,234` is a typo, and must not turn them all into fractions.
        could_be_typo = (shown == ",") == has_comma and len(either) > TYPOS_ARE_RARER_THAN * only[shown]
        return None if could_be_typo and not is_usual else shown
    # Every mark is followed by three digits. Beside whole numbers in the hundreds it groups thousands.
    is_clear = (has_comma and separator != ";") if text.str.fullmatch(r"\d{3}").any() else is_usual
    return "." if is_clear else None


def lost_thousands(numbers: Array) -> bool:
    """Whether counts such as 1.031 were taken for decimals: the rest are then whole, and in the hundreds.

    >>> lost_thousands(np.array([824, 902, 966, 1.031, 1.08])), lost_thousands(np.array([100, 100, 100, 1.031]))
    (True, False)
    """
    if np.nanmax(numbers, initial=0) >= 1000 or len(np.unique(numbers[numbers > 300])) < 3:
        return False
    fractions = numbers[numbers % 1 > 0]
    in_thousandths, in_hundredths = (np.allclose(fractions, fractions.round(digits), rtol=0) for digits in (3, 2))
    return bool(np.all((fractions > 1) & (fractions < 100)) and in_thousandths and not in_hundredths)


def read_dates(text: pd.Series, order: str) -> pd.DatetimeIndex:
    """NaT where a value is not a date. `order` ("dmy" or "mdy") matters only if the year comes last.

    >>> list(read_dates(pd.Series(["03/04/20", "2020-04-03 00:00", "3 Apr 2020", "43924"]), "dmy").day)
    [3, 3, 3, 3]
    """
    return pd.DatetimeIndex([_day(day, order) for day in text.tolist()], dtype="datetime64[us]")


def is_date(text: str) -> bool:
    return any(_day(text, order) for order in ("dmy", "mdy"))


@lru_cache(maxsize=2**16)
def _day(text: str, order: str) -> datetime | None:
    """A range of days is dated by its last."""
    text = re.sub(DAY_RANGE, r"\1", re.sub(TIME_OF_DAY, "", text)).removesuffix(".0")
    numbers = re.findall(r"\d+", text)
    with suppress(ValueError, OverflowError):
        if re.fullmatch(r"[2-6]\d{4}", text):
            return SPREADSHEET_EPOCH + timedelta(int(text))
        if re.fullmatch(r"\d{8}|\d{4}([-/. ]+\d\d?){2}\.?", text):
            return datetime.fromisoformat("".join(number.zfill(2) for number in numbers))
        if re.fullmatch(YEAR_LAST + r"+(\d\d){1,2}\.?", text):
            form = ("%d %m" if order == "dmy" else "%m %d") + (" %Y" if len(numbers[2]) == 4 else " %y")
            return datetime.strptime(" ".join(numbers), form)
        if len(numbers) == 2 and re.search("(?i)" + "|".join(MONTH_NAMES), text):
            return dateutil.parser.parse(text, dayfirst=True, ignoretz=True)
    return None


def date_order_of(text: pd.Series, preferred: str | None) -> str | None:
    """The order that reads more of these dates, or else that makes a regular series of them. None if both do."""
    readings = {order: read_dates(text, order) for order in ("dmy", "mdy")}
    unread = {order: np.sum(dates.isna() & ~is_missing(text)) for order, dates in readings.items()}
    # One setting serves every file of a run, so it yields where a file can only be in the other order.
    if preferred and (unread[preferred] == 0 or min(unread.values()) > 0):
        return preferred
    if unread["dmy"] != unread["mdy"] or readings["dmy"].equals(readings["mdy"]):
        return min(unread, key=unread.__getitem__)
    if len(regular := [order for order, dates in readings.items() if _is_regular(dates)]) == 1:
        return regular[0]
    return "dmy" if text.str.match(r"\d\d?\.").any() else None  # nobody puts the month first between dots


def _is_regular(dates: pd.DatetimeIndex) -> bool:
    """Whether most dates are a day apart, or most a week apart, or all a month apart for over a year."""
    gaps = np.diff(np.unique(dates.dropna())) / np.timedelta64(1, "D")
    is_monthly = len(gaps) >= 12 and gaps.min() >= 28
    return is_monthly or (2 * max(np.sum(gaps == 1), np.sum(gaps == 7)) > len(gaps) and gaps.max() < 20)


def eastern_midnights(text: pd.Series) -> Mask:
    """Which stamps are a local midnight written in UTC, and so a day early: one late hour, or two with summer time.

    >>> eastern_midnights(pd.Series(["2024-01-11T00:00:00Z", "2024-05-09T23:00:00Z"])).tolist()
    [False, True]
    """
    hours = text.str.extract(UTC).to_numpy(float) @ [1, 1 / 60]
    seen = set(hours[np.isfinite(hours)])
    return (hours >= 11) & (len(seen) <= 2 and seen != {12} and all(hour % 0.5 == 0 for hour in seen))


def read_period(text: str) -> tuple[int, int, str] | None:
    """The year, the number in it and, if the text says so, whether that is a "week" or a "month".

    >>> [read_period(text) for text in ("202002", "2020-W02", "2020M02", "02/2020", "Feb-20")]
    [(2020, 2, ''), (2020, 2, 'week'), (2020, 2, 'month'), (2020, 2, 'month'), (2020, 2, 'month')]
    """
    text = text.lower().removesuffix(".0")
    if found := re.fullmatch(rf"({YEAR})[\W_]*(?:((?:[ek]|sun)?w|week|se?|v)|(m))?[\W_]*(\d\d?)", text):
        return int(found[1]), int(found[4]), "week" if found[2] else "month" if found[3] else ""
    text = re.sub(r"^([a-z]{3}-)(\d\d)$", lambda s: s[1] + ("19" if s[2] >= "70" else "20") + s[2], text)
    found = re.fullmatch(rf"([^\W\d]+|\d\d?)\W+({YEAR})", re.sub(rf"^({YEAR})\W+(\w+)\.?$", r"\2 \1", text))
    return (int(found[2]), month, "month") if found and (month := month_number(found[1])) else None


def month_number(name: str) -> int | None:
    starts = enumerate(MONTH_NAMES, 1)
    return next((number for number, start in starts if re.match(rf"{start}|0?{number}$", name)), None)
