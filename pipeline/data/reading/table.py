"""A user's table, whose columns are read as text, numbers or dates with errors that name the cell."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, wraps
from pathlib import Path
from typing import Any, NoReturn, TypeAlias, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import is_bool_dtype, is_numeric_dtype

from features.windows import Array
from pipeline.data.headers import says, simplified
from pipeline.data.reading import parsing
from pipeline.data.reading.files import numbered, read_cells
from pipeline.data.reading.parsing import NUMBER, Mask, is_missing, read_dates, read_numbers
from pipeline.messages import Answer, UserError, ask, counted, either, log, some, suggestion
from pipeline.settings import Settings

Source: TypeAlias = str | Path | pd.DataFrame
MISSING_CODES = [*(1 - 10.0**digits for digits in range(3, 10)), -999.9, -9999.9]
YEARS = range(1700, 2060)
LIKE_A_NUMBER = rf"[(\[~≈>≥=*†$€£ ]*(?:{NUMBER['.']}|{NUMBER[',']})[)\]*†$€£ ]*"
ROWS_JUDGED, SPELLINGS_JUDGED = 5000, 200

Found = TypeVar("Found")


def _cached(method: Callable[..., Found]) -> Callable[..., Found]:
    @wraps(method)
    def cached(table: "Table", *columns: str) -> Found:
        if (key := (method, *columns)) not in table._cache:
            table._cache[key] = method(table, *columns)
        return table._cache[key]

    return cached


@dataclass(frozen=True)
class Table:
    name: str
    cells: pd.DataFrame
    separator: str = ","
    settings: Settings = field(default_factory=Settings)
    decided: dict[str, Any] = field(default_factory=dict)
    """The settings that reading it has worked out so far. Tables made from this one share them."""
    title: str = ""
    """The file's name, where it stands in for the values' header."""
    _cache: dict[object, Any] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def read(cls, source: Source, settings: Settings | None = None) -> "Table":
        settings = settings or Settings()
        if isinstance(source, pd.DataFrame):
            name, cells, separator, encoding = "the data frame", numbered(source), ",", None
        else:
            name, (cells, separator, encoding) = str(source), read_cells(Path(source), settings.encoding)
        cells = cells.rename(columns=lambda column: str(column).strip())
        cells = cells.loc[:, ~cells.columns.str.fullmatch(r"|Unnamed: \d+|__index_level_0__")]
        if len(repeated := cells.columns[cells.columns.duplicated()].unique()):
            raise UserError(f"{name}: more than one column is named {some(repeated)}. Rename or drop one.")
        if cells.empty:
            raise UserError(f"{name}: the table has no rows.")
        return cls(name, cells, separator, settings, {"encoding": encoding})

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_cache": {}}

    @cached_property
    def columns(self) -> list[str]:
        return self.cells.columns.tolist()

    def find(self, *names: str) -> str | None:
        """The first of `names` that is a column, whatever its case and punctuation."""
        return next((c for name in names for c in self.columns if simplified(c) == simplified(name)), None)

    def saying(self, *patterns: str) -> list[str]:
        return [column for column in self.columns if says(column, *patterns)]

    def require(self, *names: str) -> str:
        if (column := self.find(*names)) is None:
            raise UserError(f"{self.name}: no column '{names[0]}'. {suggestion(names[0], self.columns)}")
        return column

    def where(self, keep: Mask) -> "Table":
        return self if keep.all() else replace(self, cells=self.cells[keep])

    def without(self, rows: Mask, lack: str) -> "Table":
        if rows.all():
            raise UserError(f"{self.name}: it has only rows with {lack}.")
        if len(lost := self.cells.index[rows].unique()):
            log.warning("%s: left out %s with %s (%s).", self.name, counted(len(lost), "row"), lack, some(lost, 3))
        return self.where(~rows)

    def with_column(self, name: str, values: Any, instead_of: Sequence[str] = ()) -> "Table":
        # The copy joins a wide table's columns into one block, without which pandas warns.
        return replace(self, cells=self.cells.drop(columns=list(instead_of)).copy().assign(**{name: values}))

    def fail(self, rows: Mask, column: str, problem: str, *answers: Answer) -> NoReturn:
        first = self.cells[column][rows]
        text = f"{self.name}, row {first.index[0]}, column '{column}': '{_as_text(first.iloc[0])}' {problem}"
        raise ask(text, *answers) if answers else UserError(text)

    @_cached
    def coded(self, column: str) -> tuple[NDArray[np.int32], pd.Series]:
        """Each row's code, and the text of each code. Parsing each distinct value once keeps ten million rows quick."""
        codes, values = pd.factorize(self.cells[column], use_na_sentinel=False)
        spellings = [_as_text(value) for value in values.tolist()]
        merged, text = pd.factorize(pd.array(spellings, dtype=str))
        return merged.astype(np.int32)[codes], pd.Series(text)

    def text(self, column: str) -> pd.Categorical:
        codes, values = self.coded(column)
        return pd.Categorical(values).take(codes)

    def spellings(self, column: str) -> pd.Series:
        """The column's distinct values, as text."""
        return self.coded(column)[1]

    def is_filled(self, column: str) -> Mask:
        """The rows with neither a blank nor a mark for a missing value."""
        cells = self.cells[column]
        return ~self.matches(column, parsing.MISSING) if cells.dtype.kind == "O" else cells.notna().to_numpy()

    def matches(self, column: str, pattern: str) -> Mask:
        """The rows whose text is the pattern. A column of typed numbers has none."""
        if is_numeric_dtype(self.cells[column]):
            return np.zeros(len(self.cells), dtype=bool)
        codes, values = self.coded(column)
        return parsing.matching(values, pattern)[codes]

    def combinations(self, *columns: str) -> NDArray[np.int64]:
        """A number for each row, which it shares with the rows that agree with it in these columns."""
        codes = np.zeros(len(self.cells), dtype=np.int64)
        for own, values in map(self.coded, columns):
            codes = pd.factorize(codes)[0] if codes.max(initial=0) >= 2**32 else codes
            codes *= len(values)
            codes += own
        return codes

    @_cached
    def distinct(self, *columns: str) -> int:
        if len(columns) == 1:
            return len(self.spellings(*columns))
        codes = np.sort(self.combinations(*columns))
        return int(np.count_nonzero(codes[1:] != codes[:-1])) + 1

    @_cached
    def holds_numbers(self, column: str) -> bool:
        """True of a column of numbers with a few typos or suppressed counts too, so that they are reported."""
        if is_numeric_dtype(self.cells[column]):
            return not is_bool_dtype(self.cells[column])
        codes, values = self.coded(column)
        numeric = self.matches(column, LIKE_A_NUMBER) | values.isin(self.settings.mark).to_numpy()[codes]
        return bool(numeric.sum() > np.sum(~(numeric | self.matches(column, parsing.NO_NUMBER))))

    def most(self, column: str, test: Callable[[str], object]) -> bool:
        """Whether most of the column's spellings pass the test, of those that are not blank."""
        sample = self.cells[column].iloc[:: len(self.cells) // ROWS_JUDGED + 1].unique()[:SPELLINGS_JUDGED]
        filled = [text for text in map(_as_text, sample) if not re.fullmatch(parsing.MISSING, text)]
        return 2 * sum(map(bool, map(test, filled))) > len(filled)

    @_cached
    def holds_dates(self, column: str) -> bool:
        return not self.holds_numbers(column) and self.most(column, parsing.is_date)

    def lenient_numbers(self, column: str) -> Array:
        """To judge a column by, without complaint: NaN for any cell that is not one."""
        if is_numeric_dtype(self.cells[column]):
            return self.cells[column].to_numpy(float, na_value=np.nan)
        codes, values = self.coded(column)
        numbers = read_numbers(values, parsing.decimal_mark_of(values, self.separator, ".") or ".")
        return np.where(self.matches(column, parsing.BELOW), 1, numbers[codes])

    def numbers(self, column: str) -> Array:
        numbers = self._parsed(column)
        if np.any(unread := np.isnan(numbers) & self.is_filled(column)):
            self.fail(unread, column, "is not a number. Correct it, or leave it blank.")
        return numbers

    def measured(self, column: str) -> Array:
        """Numbers as publishers give them, but for the codes that depend on other rows: see `missing.decoded`."""
        numbers = self._parsed(column)
        if not is_numeric_dtype(self.cells[column]) and (self.settings.mark or np.isnan(numbers).any()):
            numbers = self._with_marks(column, numbers)
        if self.settings.decimal is None and parsing.lost_thousands(numbers):
            problem = "stands among hundreds, as if a spreadsheet took the thousands' dots for decimal points."
            self.fail(numbers % 1 > 0, column, f"{problem} Export it again, unless it is right.", {"decimal": "."})
        if (coded := np.isin(numbers, MISSING_CODES)).any():
            log.info("%s: read %g in '%s' as missing.", self.name, numbers[coded][0], column)
        return np.where(coded, np.nan, numbers) if coded.any() else numbers

    def _parsed(self, column: str) -> Array:
        if is_numeric_dtype(self.cells[column]):
            numbers = self.lenient_numbers(column)
        else:
            codes, values = self.coded(column)
            marked = self.matches(column, r".*[.,]\d.*")
            if (point := parsing.decimal_mark_of(values, self.separator, self.settings.decimal)) is None:
                self.fail(marked, column, "could hold a decimal or a thousands mark.", *either("decimal", ".,"))
            numbers = read_numbers(values, point)[codes]
            self.decided.update({"decimal": point} if np.isfinite(numbers[marked]).any() else {})
        if np.isinf(numbers).any():
            self.fail(np.isinf(numbers), column, "is not a finite number. Correct it, or leave it blank.")
        return numbers

    def _with_marks(self, column: str, numbers: Array) -> Array:
        """With the marks that stand for a value, or for the lack of one."""
        codes, values = self.coded(column)
        marks = {text: np.nan if value == "missing" else value for text, value in self.settings.mark.items()}
        if ranges := [mark for mark in values[parsing.matching(values, parsing.BELOW)] if mark not in marks]:
            marks |= {mark: parsing.read_suppressed(mark) for mark in ranges}
            log.info("%s: read %s in '%s' as mid-range.", self.name, some(ranges), column)
        is_known = values.isin(marks) | (is_missing(values) & ~parsing.matching(values, parsing.LOW_OR_MISSING))
        if (unread := np.isnan(numbers) & ~is_known.to_numpy()[codes]).any():
            answers = either("mark", [f"{values[codes[unread][0]]}={value}" for value in ("missing", 0)])
            self.fail(unread, column, "is not a number. Correct it, or say whether it is missing or low.", *answers)
        return np.where(values.isin(marks).to_numpy()[codes], values.map(marks).to_numpy(float)[codes], numbers)

    def dates(self, column: str, blank_ok: bool = False) -> pd.DatetimeIndex:
        (codes, values), days = self.coded(column), self.days(column)
        if (unread := days.isna() & ~(is_missing(values).to_numpy() & blank_ok)).any():
            self.fail(unread[codes], column, "is not a date. Write dates as 2020-04-27.")
        return days.take(codes)

    @_cached
    def days(self, column: str) -> pd.DatetimeIndex:
        """The date of each of the column's `spellings`, or NaT."""
        (codes, values), order = self.coded(column), None
        if values.str.match(parsing.YEAR_LAST).any():
            self.decided["date_order"] = order = parsing.date_order_of(values, self.settings.date_order)
            if order is None:
                differ = (abs(read_dates(values, "dmy") - read_dates(values, "mdy")).days > 0)[codes]
                self.fail(differ, column, "could be day first or month first.", *either("date_order", ["dmy", "mdy"]))
        days = read_dates(values, order or "dmy")
        if days.notna().any() and (year := int(np.nanmedian(days.year))) not in YEARS:
            problem = f"is in the year {year}. Use the Gregorian calendar: from a Buddhist year, subtract 543."
            self.fail((days.year == year)[codes], column, problem)
        if (is_early := parsing.eastern_midnights(values)).any():
            log.info("%s: read the times in '%s' as local midnights written in UTC.", self.name, column)
            days += pd.to_timedelta(is_early.astype(int), unit="D")
        return days


def _as_text(value: Any) -> str:
    if isinstance(value, str):
        return value.strip()
    if pd.isna(value):
        return ""
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value).removesuffix(" 00:00:00")
