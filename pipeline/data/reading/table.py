"""A user's table, whose columns are read as text, numbers or dates with errors that name the cell."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NoReturn, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import is_bool_dtype, is_datetime64_any_dtype, is_numeric_dtype

from features.windows import Array
from pipeline.data.headers import GROUP, says, simplified
from pipeline.data.reading.files import numbered, read_cells
from pipeline.data.reading.parsing import (
    LOW_OR_MISSING,
    WITHHELD_MARK,
    YEAR_LAST,
    date_order_of,
    decimal_mark_of,
    eastern_midnights,
    is_missing,
    is_suppressed,
    lost_thousands,
    read_dates,
    read_numbers,
    read_suppressed,
)
from pipeline.messages import Answer, UserError, ask, counted, either, log, some, suggestion
from pipeline.settings import Settings

Source: TypeAlias = str | Path | pd.DataFrame
MISSING_CODES = [*(1 - 10.0**digits for digits in range(3, 10)), -999.9, -9999.9]
YEARS = range(1700, 2060)
MARKS_ON_NUMBERS = "()[]~≈>≥=*†$€£ "


@dataclass(frozen=True)
class Table:
    name: str
    cells: pd.DataFrame
    separator: str = ","
    settings: Settings = field(default_factory=Settings)
    decided: dict[str, Any] = field(default_factory=dict)
    """The settings that reading it has worked out so far. Tables made from this one share them."""
    _factorized: dict[str, tuple[NDArray[np.intp], pd.Series]] = field(default_factory=dict, init=False, repr=False)
    _counted: dict[frozenset[str], int] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def read(cls, source: Source, settings: Settings | None = None) -> "Table":
        settings = settings or Settings()
        if isinstance(source, pd.DataFrame):
            name, cells, separator, encoding = "the data frame", numbered(source), ",", None
        else:
            name, (cells, separator, encoding) = str(source), read_cells(Path(source), settings.encoding)
        cells = cells.rename(columns=lambda column: str(column).strip())
        cells = cells.loc[:, ~cells.columns.str.fullmatch(r"|Unnamed: \d+|__index_level_0__")]
        repeated = [column for column, count in Counter(cells.columns).items() if count > 1]
        if repeated:
            raise UserError(f"{name}: more than one column is named {some(repeated)}. Rename or drop one.")
        if cells.empty:
            raise UserError(f"{name}: the table has no rows.")
        return cls(name, cells, separator, settings, {"encoding": encoding})

    @property
    def columns(self) -> list[str]:
        return list(self.cells.columns)

    def find(self, *names: str) -> str | None:
        """The first of `names` that is a column, whatever its case and punctuation."""
        by_name = {simplified(column): column for column in reversed(self.columns)}
        return next((by_name[simplified(name)] for name in names if simplified(name) in by_name), None)

    def require(self, *names: str) -> str:
        column = self.find(*names)
        if column is None:
            raise UserError(f"{self.name}: no column '{names[0]}'. {suggestion(names[0], self.columns)}")
        return column

    def where(self, keep: NDArray[np.bool_]) -> "Table":
        return replace(self, cells=self.cells[keep])

    def with_column(self, name: str, values: Any, instead_of: Sequence[str] = ()) -> "Table":
        return replace(self, cells=self.cells.drop(columns=list(instead_of)).assign(**{name: values}))

    def fail(self, rows: NDArray[np.bool_], column: str, problem: str, *answers: Answer) -> NoReturn:
        first = self.cells[column][rows]
        text = f"{self.name}, row {first.index[0]}, column '{column}': '{_as_text(first.iloc[0])}' {problem}"
        raise ask(text, *answers) if answers else UserError(text)

    def _distinct(self, column: str) -> tuple[NDArray[np.intp], pd.Series]:
        """Parsing each distinct value once keeps ten million rows quick."""
        if column not in self._factorized:
            codes, values = pd.factorize(self.cells[column], use_na_sentinel=False)
            text = pd.Series(values if values.dtype == "str" else [_as_text(value) for value in values], dtype=str)
            self._factorized[column] = codes, text.fillna("").str.strip()
        return self._factorized[column]

    def text(self, column: str) -> pd.Categorical:
        codes, values = self._distinct(column)
        return pd.Categorical(values).take(codes)

    def spellings(self, column: str) -> pd.Series:
        """The column's distinct values, as text."""
        return self._distinct(column)[1]

    def combinations(self, *columns: str) -> NDArray[np.intp]:
        """A code for each row, from 0 up, which it shares with the rows that agree with it in these columns."""
        codes, size = np.zeros(len(self.cells), dtype=np.intp), 1
        for column in columns:
            own, values = self._distinct(column)
            if size * len(values) > 2**62:
                codes, size = pd.factorize(codes)[0], len(codes)
            codes, size = codes * len(values) + pd.factorize(values)[0][own], size * len(values)
        return pd.factorize(codes)[0]

    def distinct(self, *columns: str) -> int:
        if len(key := frozenset(columns)) == 1:
            return self.spellings(columns[0]).nunique()
        if key not in self._counted:
            self._counted[key] = int(self.combinations(*columns).max(initial=-1)) + 1
        return self._counted[key]

    def holds_numbers(self, column: str) -> bool:
        """True of a column of numbers with a few typos or suppressed counts too, so that they are reported."""
        if is_numeric_dtype(self.cells[column]):
            return not is_bool_dtype(self.cells[column])
        codes, values = self._distinct(column)
        numeric = np.isfinite(read_numbers(values, ".")) | np.isfinite(read_numbers(values, ","))
        numeric |= np.isfinite(read_numbers(values.str.strip(MARKS_ON_NUMBERS), ".")) | values.isin(self.settings.mark)
        if len(filled := values[~is_missing(values)]) == 1 and re.fullmatch(r"< ?\d+", filled.item()):
            return not says(column, GROUP)
        rows = np.bincount(codes, minlength=len(values))
        return bool(rows[numeric].sum() > rows[~(numeric | is_missing(values) | is_suppressed(values))].sum())

    def holds_dates(self, column: str) -> bool:
        if is_datetime64_any_dtype(self.cells[column]):
            return True
        filled = self.spellings(column)[~is_missing(self.spellings(column))]
        return not self.holds_numbers(column) and looks_like_date(filled[:200]).sum() * 2 > len(filled[:200])

    def glimpse(self, column: str) -> Array:
        """Numbers to judge a column by, without complaint: NaN for any cell that is not one."""
        if is_numeric_dtype(self.cells[column]):
            return self.cells[column].to_numpy(float, na_value=np.nan)
        codes, values = self._distinct(column)
        numbers = read_numbers(values, ".")
        numbers = np.where(np.isnan(numbers), read_numbers(values, ","), numbers)
        return np.where(is_suppressed(values), 1, numbers)[codes]

    def measured(self, column: str) -> Array:
        """Numbers as publishers give them, but for the marks that depend on other rows: see `missing.decoded`."""
        numbers = self.numbers(column, marks_ok=True)
        if self.settings.decimal is None and lost_thousands(numbers):
            problem = (
                "stands among whole numbers in the hundreds, as if a spreadsheet took the thousands' dots for "
                "decimal points. Export the file again without thousands marks, unless it is right."
            )
            self.fail(numbers % 1 > 0, column, problem, {"decimal": "."})
        if (coded := np.isin(numbers, MISSING_CODES)).any():
            log.info("%s: read %g in '%s' as missing.", self.name, numbers[coded][0], column)
        return np.where(coded, np.nan, numbers)

    def withheld_marks(self, column: str) -> list[str]:
        values = pd.Series([], dtype=str) if is_numeric_dtype(self.cells[column]) else self.spellings(column)
        return list(values[values.str.fullmatch(WITHHELD_MARK)])

    def percent_signs(self, column: str) -> NDArray[np.bool_]:
        if is_numeric_dtype(self.cells[column]):
            return np.zeros(len(self.cells), dtype=bool)
        codes, values = self._distinct(column)
        return values.str.endswith("%").to_numpy(bool)[codes]

    def numbers(self, column: str, marks_ok: bool = False) -> Array:
        if is_numeric_dtype(self.cells[column]):
            numbers = self.cells[column].to_numpy(float, na_value=np.nan)
        else:
            codes, values = self._distinct(column)
            if (point := decimal_mark_of(values, self.separator, self.settings.decimal)) is None:
                marked = values.str.contains("[.,]").to_numpy()
                self.fail(marked[codes], column, "could hold a decimal or a thousands mark.", *either("decimal", ".,"))
            parsed, is_blank = read_numbers(values, point), is_missing(values).to_numpy()
            if values[np.isfinite(parsed)].str.contains("[.,]").any():
                self.decided["decimal"] = point
            if marks_ok:
                parsed = self._with_marks(column, parsed)
            elif (unread := np.isnan(parsed) & ~is_blank).any():
                self.fail(unread[codes], column, "is not a number. Correct it, or leave it blank.")
            numbers = parsed[codes]
        if np.isinf(numbers).any():
            self.fail(np.isinf(numbers), column, "is not a finite number. Correct it, or leave it blank.")
        return numbers

    def _with_marks(self, column: str, parsed: Array) -> Array:
        """The numbers for a column's spellings, with those that stand for a value or for the lack of one."""
        codes, values = self._distinct(column)
        given = {text: np.nan if value == "missing" else value for text, value in self.settings.mark.items()}
        is_given = values.isin(given).to_numpy()
        if (is_small := is_suppressed(values).to_numpy() & ~is_given).any():
            parsed = np.where(is_small, read_suppressed(values), parsed)
            cells = counted(int(is_small[codes].sum()), "suppressed value")
            log.info("%s: '%s' has %s (%s), read as mid-range.", self.name, column, cells, some(values[is_small]))
        is_blank = (is_missing(values) & ~values.str.fullmatch(LOW_OR_MISSING)).to_numpy()
        if (unread := np.isnan(parsed) & ~is_blank & ~is_given).any():
            mark, problem = values[unread].iloc[0], "is not a number. Correct it, or say whether it is missing or low."
            self.fail(unread[codes], column, problem, *either("mark", [f"{mark}=missing", f"{mark}=0"]))
        return np.where(is_given, values.map(given).to_numpy(float), parsed)

    def dates(self, column: str, blank_ok: bool = False) -> pd.DatetimeIndex:
        if is_datetime64_any_dtype(self.cells[column]):
            codes, stamps = pd.factorize(self.cells[column], use_na_sentinel=False)
            parsed = pd.DatetimeIndex(stamps).tz_localize(None).normalize().as_unit("us")
            blank, is_early = parsed.isna(), eastern_midnights(pd.Series(stamps.astype(str)))
        else:
            codes, values = self._distinct(column)
            if (order := date_order_of(values, self.settings.date_order)) is None:
                differ = (read_dates(values, "dmy") != read_dates(values, "mdy")) & looks_like_date(values)
                self.fail(
                    differ[codes], column, "could be day first or month first.", *either("date_order", ["dmy", "mdy"])
                )
            if values.str.match(YEAR_LAST).any():
                self.decided["date_order"] = order
            parsed, blank = read_dates(values, order), is_missing(values).to_numpy()
            is_early = eastern_midnights(values)
        unread = parsed.isna() & ~(blank & blank_ok)
        if unread.any():
            self.fail(unread[codes], column, "is not a date. Write dates as 2020-04-27.")
        if not blank.all() and (year := int(parsed.year.to_series().median())) not in YEARS:
            problem = f"is in the year {year}. Use the Gregorian calendar: from a Buddhist year, subtract 543."
            self.fail((parsed.year == year)[codes], column, problem)
        if is_early.any():
            log.info("%s: read the times in '%s' as local midnights written in UTC.", self.name, column)
        return (parsed + pd.to_timedelta(is_early.astype(int), unit="D")).take(codes)


def looks_like_date(text: pd.Series) -> NDArray[np.bool_]:
    if not text.str.contains(r"\d").any():
        return np.zeros(len(text), dtype=bool)
    return np.asarray(read_dates(text, "dmy").notna() | read_dates(text, "mdy").notna())


def _as_text(value: Any) -> str:
    if pd.isna(value):
        return ""
    if isinstance(value, pd.Timestamp):
        return value.date().isoformat()
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value).strip()
