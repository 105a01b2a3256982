"""Reads numbers and dates as people write them. Each function takes a column's distinct values."""

import re

import numpy as np
import pandas as pd

from features.windows import Array
from pipeline.data.missing import WITHHELD

LOW_OR_MISSING = r"(?i)n[./]?d\.?"
"""Not detected, or no data."""
YEAR_LAST = r"\d\d?[-/. ]+\d\d?[-/. ]"
_MISSING = r"|#?n[./]?[adr]\.?|k\.? ?a\.?|nan|null|none|missing|unknown|not (available|reported)|x|\[[xz]\]|[-–—.…:?]+"
_BELOW = r"(?i)^(?:(?P<sign><=?|≤|less than|fewer than|under)|(?P<low>\d) ?(?:-|–|to)) ?(?P<high>\d+(?:[.,]\d+)?)$"
WITHHELD_MARK = r"(?i)\*+|s|\[?c\]?|supp\.?|suppressed|masked|redacted"
_WHOLE = r"(?:\d+|[1-9]\d{{0,2}}(?:{group}\d{{2,3}})*{group}\d{{3}})"
_NUMBER = r"[+-]?(?:" + _WHOLE + r"(?:{point}\d*)?|{point}\d+)(?:[eE][+-]?\d+)?"
_TIME_OF_DAY = r"(?i)[T ]+\d{1,2}:\d\d(:\d\d(\.\d+)?)?\s*([ap]m)?\s*(Z|UTC|[+-]\d\d:?\d\d)?$"
_DAY = r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}"
_RANGE = rf"^{_DAY} ?(?:[-–/_]|to) ?({_DAY})$"
_UTC = r"[T ](\d\d):(\d\d)(?::00(?:\.0+)?)? ?(?:Z|UTC|\+00:?00)$"
_MONTH_NAME = "(?i)jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_MONTHS = (
    *("jan|ene|gen", "f[eé][bv]", "m[aä]r|maa", "a[pbv]r", "ma[yig]|mei", "jun|juin|giu"),
    *("jul|juil|lug", "aug|ago|ao[uû]", "se[pt]", "o[cktu]t", "nov", "d[eéi][cz]"),
)
_TYPOS_ARE_RARER_THAN = 20
_SPREADSHEET_EPOCH = pd.Timestamp("1899-12-30")


def is_missing(text: pd.Series) -> pd.Series:
    return text.str.lower().str.fullmatch(_MISSING)


def is_suppressed(text: pd.Series) -> pd.Series:
    return text.str.fullmatch(_BELOW) | text.str.fullmatch(WITHHELD_MARK)


def read_suppressed(text: pd.Series) -> Array:
    """The middle of the range that each mark stands for, `WITHHELD` for a bare `*`, and else NaN.

    >>> read_suppressed(pd.Series(["<5", "≤5", "1-9", "<0.1", "7"])).tolist()
    [2.0, 3.0, 5.0, 0.05, nan]
    """
    parts = text.str.extract(_BELOW)
    high = parts["high"].astype(str).str.replace(",", ".").astype(float).to_numpy(copy=True)
    high += np.nan_to_num(parts["low"].astype(float)) + (parts["sign"].isin(["<=", "≤"]).to_numpy() & (high >= 1))
    return np.where(text.str.fullmatch(WITHHELD_MARK), WITHHELD, np.where(high >= 2, high // 2, high / 2))


def read_numbers(text: pd.Series, decimal: str) -> Array:
    """NaN where a value is not a number with this decimal mark.

    >>> read_numbers(pd.Series(["1.234,5", "12 %", "1.5"]), ",")
    array([1234.5,   12. ,    nan])
    """
    group = "[ '’\u00a0\u202f" + ("," if decimal == "." else ".") + "]"
    text = text.str.replace("−", "-").str.removesuffix("%").str.strip()
    valid = text.str.fullmatch(_NUMBER.format(group=group, point=f"[{decimal}]"))
    plain = text.where(valid).str.replace(group, "", regex=True).str.replace(",", ".")
    return plain.astype(float).to_numpy()


def read_dates(text: pd.Series, order: str) -> pd.DatetimeIndex:
    """NaT where a value is not a date. `order` ("dmy" or "mdy") matters only if the year comes last.

    A range of days is dated by its last.

    >>> list(read_dates(pd.Series(["03/04/20", "2020-04-03 00:00", "3 Apr 2020", "43924"]), "dmy").day)
    [3, 3, 3, 3]
    """
    for form, kept in ((_TIME_OF_DAY, ""), (_RANGE, r"\1"), (r"^(\d+)\.0$", r"\1")):
        text = text.str.replace(form, kept, regex=True)
    digits = text.str.replace(r"[-/. ]+", "-", regex=True).str.removesuffix("-")
    day_and_month = "%d-%m" if order == "dmy" else "%m-%d"
    named_month = text.str.contains(_MONTH_NAME) & text.str.count(r"\d+").eq(2)
    serial = text.where(text.str.fullmatch(r"[2-6]\d{4}")).astype(float)
    readings = [
        _parse(digits, r"\d{4}-\d\d?-\d\d?", "%Y-%m-%d"),
        _parse(digits, r"\d{8}", "%Y%m%d"),
        _parse(digits, r"\d\d?-\d\d?-\d{4}", f"{day_and_month}-%Y"),
        _parse(digits, r"\d\d?-\d\d?-\d\d", f"{day_and_month}-%y"),
        pd.to_datetime(text.where(named_month), format="mixed", dayfirst=True, errors="coerce"),
        _SPREADSHEET_EPOCH + pd.to_timedelta(serial, unit="D"),
    ]
    days = np.fmax.reduce([reading.to_numpy().astype("datetime64[D]") for reading in readings])
    return pd.DatetimeIndex(days).as_unit("us")


def eastern_midnights(text: pd.Series) -> np.ndarray:
    """Which stamps are a local midnight written in UTC, and so a day early: one late hour, or two with summer time.

    >>> eastern_midnights(pd.Series(["2024-01-11T00:00:00Z", "2024-05-09T23:00:00Z"])).tolist()
    [False, True]
    """
    if not text.str.contains(":").any():
        return np.zeros(len(text), dtype=bool)
    hours = text.str.extract(_UTC).astype(float) @ np.array([1, 1 / 60])
    is_midnight = (hours.dropna() % 0.5 == 0).all() and hours.nunique() <= 2 and not hours.dropna().eq(12).all()
    return np.asarray((hours >= 11) & is_midnight)


def read_months(text: pd.Series) -> pd.DatetimeIndex:
    """The last day of each month, or NaT where a value is not a year and a month.

    >>> set(read_months(pd.Series(["2020-02", "2020M02", "02/2020", "Feb 2020", "2020 February", "Feb-20"])).day)
    {29}
    """
    text = text.str.lower().str.replace(r"^(\d{4})m?(\d\d)$", r"\1-\2", regex=True)
    for century, years in (("19", r"[7-9]\d"), ("20", r"[0-6]\d")):
        text = text.str.replace(rf"^([a-z]{{3}})-({years})$", rf"\1-{century}\2", regex=True)
    for number, name in enumerate(_MONTHS, 1):
        text = text.str.replace(rf"(^|[-/., ])(?:{name})[a-zäéûç]*", rf"\1-{number}", regex=True)
    text = text.str.replace(r"[-/., ]+", "-", regex=True).str.strip("-")
    readings = [_parse(text, r"(19|20|25)\d\d-\d\d?", "%Y-%m"), _parse(text, r"\d\d?-(19|20)\d\d", "%m-%Y")]
    firsts = np.fmax.reduce([reading.to_numpy().astype("datetime64[D]") for reading in readings])
    return pd.DatetimeIndex(firsts).as_unit("us") + pd.offsets.MonthEnd(0)


def month_number(name: str) -> int | None:
    return next((number for number, start in enumerate(_MONTHS, 1) if re.match(start, name)), None)


def _parse(text: pd.Series, shape: str, form: str) -> pd.Series:
    return pd.to_datetime(text.where(text.str.fullmatch(shape)), format=form, errors="coerce")


def _is_regular(dates: pd.DatetimeIndex) -> bool:
    """Whether most dates are a day apart, or most a week apart, or all a month apart for over a year."""
    gaps = np.diff(dates.dropna().unique().sort_values()) / np.timedelta64(1, "D")
    if len(gaps) >= 12 and (gaps >= 28).all():
        return True
    return len(gaps) > 0 and max(np.mean(gaps == 1), np.mean(gaps == 7)) > 0.5 and gaps.max() < 20


def date_order_of(text: pd.Series, preferred: str | None) -> str | None:
    """The order that reads more of these dates, or else that makes a regular series of them. None if both do."""
    if not text.str.match(YEAR_LAST).any():
        return "dmy"
    readings = {order: read_dates(text, order) for order in ("dmy", "mdy")}
    unread = {order: np.sum(dates.isna() & ~is_missing(text)) for order, dates in readings.items()}
    # One setting serves every file of a run, so it yields where a file can only be in the other order.
    if preferred and (unread[preferred] == 0 or min(unread.values()) > 0):
        return preferred
    if unread["dmy"] != unread["mdy"] or readings["dmy"].equals(readings["mdy"]):
        return min(unread, key=unread.__getitem__)
    regular = [order for order, dates in readings.items() if _is_regular(dates)]
    if len(regular) == 1:
        return regular[0]
    # Nobody puts the month first between dots.
    return "dmy" if text.str.match(r"\d\d?\.").any() else None


def lost_thousands(numbers: Array) -> bool:
    """Whether counts such as 1.031 were taken for decimals: the rest are then whole, and in the hundreds.

    >>> lost_thousands(np.array([824, 902, 966, 1.031, 1.08])), lost_thousands(np.array([100, 100, 100, 1.031]))
    (True, False)
    """
    if np.nanmax(numbers, initial=0) >= 1000:
        return False
    fractions = numbers[(numbers % 1 > 0) & (numbers != WITHHELD)]
    are_thousands = (fractions > 1) & (fractions < 100) & np.isclose(fractions, fractions.round(3), rtol=0)
    has_third_digit = ~np.isclose(fractions, fractions.round(2), rtol=0)
    return bool(are_thousands.all() and has_third_digit.any() and len(np.unique(numbers[numbers > 300])) >= 3)


def decimal_mark_of(text: pd.Series, separator: str, preferred: str | None) -> str | None:
    """The mark that these numbers show. None if it could as well be grouping thousands.

    >>> [decimal_mark_of(pd.Series(text), ",", None) for text in (["1,5", "2"], ["950", "1,234"], ["1,234"])]
    [',', '.', None]
    """
    point, comma = read_numbers(text, "."), read_numbers(text, ",")
    either = np.isfinite(point) & np.isfinite(comma) & (point != comma)
    only = {".": np.sum(np.isfinite(point) & np.isnan(comma)), ",": np.sum(np.isfinite(comma) & np.isnan(point))}
    shown, has_comma = max(only, key=only.__getitem__), text[either].str.contains(",").any()
    if preferred and (either.any() or only[preferred]):
        return preferred
    # One `12,34` among many like `1,234` is a typo, and must not turn them all into fractions.
    could_be_typo = (shown == ",") == has_comma and either.sum() > _TYPOS_ARE_RARER_THAN * only[shown]
    is_usual = separator == "," and not has_comma
    if not either.any() or (only[shown] and (not could_be_typo or is_usual)):
        return shown
    if only[shown]:
        return None
    # Every mark is followed by three digits. Beside whole numbers in the hundreds it groups thousands.
    if text.str.fullmatch(r"\d{3}").any():
        return "." if has_comma and separator != ";" else None
    return "." if is_usual else None
