"""Reads what each blank of a template asks for: a series, a target, a date and a quantile level."""

import re
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pandas as pd

from features.windows import Array
from pipeline.contests.template.keys import DATES_IN_IDS, IN_IDS, Keys, split_ids
from pipeline.data.archive import Archive
from pipeline.data.cadence import DAILY, DAY, MONTHLY, month_ends
from pipeline.data.headers import TARGET_NAMES, WEEK, names_a_key, says, simplified, words_of
from pipeline.data.reading.dates import period_ends, with_dates
from pipeline.data.reading.layouts import YEAR
from pipeline.data.reading.parsing import is_missing
from pipeline.data.reading.regions import comparable, respelt
from pipeline.data.reading.table import Table
from pipeline.messages import UserError, some
from pipeline.settings import Settings

REPEATED = "repeats an earlier row. Keep one."
LEVEL_SUFFIX = r"_0?\.\d+$"
SPACES = "[ \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}]+"
POINT = r"pred|predict\w+|forecasts?|expected|estimate|median|point|value|observation|target|y|yhat"
LOWER, UPPER, QUANTILE = "lo|low|lower|lwr", "hi|high|up|upper|upr", "q|quantile|p|pct|percentile"
"""Words in the headers of the columns to fill in."""


@dataclass(frozen=True)
class Form:
    template: Table
    keys: list[str]
    """The columns that are not to be filled in."""
    date_key: str | None
    cells: pd.DataFrame
    """`column, region, target, date, quantile, weight`: every row of the first blank column, then of the next."""

    @cached_property
    def rows(self) -> pd.DataFrame:
        """The template as text."""
        return pd.DataFrame({column: _text(self.template, column) for column in self.template.columns})

    @property
    def blanks(self) -> list[str]:
        return [column for column in self.rows.columns if column not in self.keys]

    @cached_property
    def _identities(self) -> pd.MultiIndex:
        return _identities(self.template, self.keys, self.date_key)

    def filled(self, values: Array) -> pd.DataFrame:
        return self.rows.assign(**dict(zip(self.blanks, values.reshape(len(self.blanks), -1), strict=True)))

    def values_in(self, entry: Table) -> Array:
        """An entry's value for each cell, whatever the order of its rows. Missing where it has none."""
        rows = _identities(entry, self.keys, self.date_key).get_indexer(self._identities)
        if (rows < 0).all():
            raise UserError(f"{entry.name}: none of its rows is in this contest's template.")
        columns = [np.append(entry.numbers(entry.require(column)), np.nan)[rows] for column in self.blanks]
        return np.concatenate(columns)


def read_form(template: Table, test: Table | None, keys: Keys, archive: Archive, settings: Settings) -> Form:
    """The template's rows are explained by its own columns, or else by `test`, or else by their ids."""
    dated, date = with_dates(template, settings.date_column and template.find(settings.date_column))
    if not (blanks := _blank_columns(template, date, keys, archive)):
        raise UserError(f"{template.name}: no column is named after a target ({some(archive.targets)}).")
    fixed = [column for column in template.columns if column not in blanks]
    if date is not None:
        cells = _described(dated, date, blanks, keys, archive)
    elif test is not None:
        cells = _looked_up(template, fixed, test, keys, archive, settings)
    else:
        cells = _spelt_out(template, fixed, keys, archive)
    asked = {column: _asked_in(column, cells, template, archive, settings) for column in blanks}
    if len({tuple(what.items()) for what in asked.values()}) < len(blanks):
        raise UserError(f"{template.name}: can't tell how the columns {some(blanks)} differ in target or quantile.")
    if (repeated := template.cells.duplicated(fixed).to_numpy()).any():
        template.fail(repeated, fixed[0], REPEATED)
    parts = (cells.assign(column=column, **what) for column, what in asked.items())
    date_key = date if date in template.columns and template.holds_dates(date) else None
    return Form(template, fixed, date_key, pd.concat(parts, ignore_index=True))


def _text(table: Table, column: str) -> pd.Series:
    codes, spellings = table.coded(column)
    return pd.Series(spellings.array.take(codes))


def _identities(table: Table, keys: list[str], date_key: str | None) -> pd.MultiIndex:
    def identity(key: str) -> pd.Index:
        column = table.require(key)
        return table.dates(column) if key == date_key else comparable(table.text(column))

    identities = pd.MultiIndex.from_arrays([identity(key) for key in keys])
    if identities.has_duplicates:
        table.fail(identities.duplicated(), table.require(keys[0]), REPEATED)
    return identities


# Columns


def _blank_columns(template: Table, date: str | None, keys: Keys, archive: Archive) -> list[str]:
    """Those with numbers or nothing that are named as a forecast is, or have one placeholder throughout."""
    named, alike = [], []
    for column in template.columns:
        is_key = column in (date, *map(template.find, (*keys.roles.keys, "quantile", "horizon"))) or names_a_key(column)
        if is_key or not (_is_empty(template, column) or template.holds_numbers(column)):
            continue
        if _target_in(column, archive) or says(column, f"{POINT}|{LOWER}|{UPPER}") or level_in(column):
            named.append(column)
        elif template.distinct(column) == 1 and not keys.training.find(column):
            alike.append(column)
    # Beside columns that ask for something, an empty one is for remarks.
    blanks = named + [column for column in alike if not (named and _is_empty(template, column))]
    return [column for column in template.columns if column in blanks] or (template.columns[1:] if date is None else [])


def _is_empty(table: Table, column: str) -> bool:
    return bool(is_missing(table.spellings(column)).all())


def _asked_in(
    column: str, cells: pd.DataFrame, template: Table, archive: Archive, settings: Settings
) -> dict[str, str | float]:
    """The target and level that a column asks for, where its rows do not say."""
    named = _target_in(column, archive)
    asked: dict[str, str | float] = {}
    if "target" not in cells:
        chosen = [name for name in archive.targets if simplified(name) in map(simplified, settings.target)]
        if len(targets := [named] if named else chosen or archive.targets) > 1:
            raise UserError(f"{template.name}: column '{column}' names none of {some(targets)}. Choose with --target.")
        asked["target"] = targets[0]
    rest = re.sub(re.escape(named or ""), "", column, flags=re.IGNORECASE)
    if level := level_in(rest):
        asked["quantile"] = level
    elif says(rest, f"{LOWER}|{UPPER}"):
        raise UserError(f"{template.name}: column '{column}' does not say how wide its interval is, as lower_90 does.")
    return asked


def _target_in(column: str, archive: Archive) -> str | None:
    """`prediction_confirmed` stands for `confirmed`. A name as short as `y` must be a whole word."""
    named = (
        name
        for name in archive.targets
        if simplified(name) in (simplified(column) if len(name) > 3 else [simplified(column), *words_of(column)])
    )
    return max(named, key=len, default=None)


def level_in(header: str) -> float | None:
    """
    >>> [level_in(header) for header in ("lower_90", "hi-50", "q0.025", "q975", "p5", "2.5%", "pred", "F1")]
    [0.05, 0.75, 0.025, 0.975, 0.05, 0.025, None, None]
    """
    if not (found := re.search(r"\d*\.?\d+", header)):
        return None
    number = float(digits := found.group())
    share = number if number < 1 else float(f"0.{digits}") if digits.isdigit() and len(digits) > 1 else number / 100
    if says(header, f"{LOWER}|{UPPER}"):
        return round(0.5 + share / 2 * (1 if says(header, UPPER) else -1), 10)
    return round(share, 10) if says(header, QUANTILE) or not words_of(header) else None


# Rows


def _described(table: Table, date: str, besides: list[str], keys: Keys, archive: Archive) -> pd.DataFrame:
    found = (table.find(keys.roles.target or "", *TARGET_NAMES), table.find("weight"), table.find("quantile"))
    target, weight, level = (None if column in besides else column for column in found)
    labels = [column for column in table.columns if column not in (date, target, weight, level, *besides)]
    cells = pd.DataFrame({"region": keys.of_rows(table, labels), "date": _on_the_grid(table, date, archive)})
    cells["quantile"] = table.numbers(level).round(10) if level else 0.5
    cells["weight"] = table.numbers(weight) if weight else 1.0
    if target and not _is_empty(table, target):
        cells["target"] = respelt(_text(table, target), pd.Index(archive.targets))
    return cells


def _on_the_grid(table: Table, date: str, archive: Archive) -> pd.DatetimeIndex:
    """Each date as the training data would have it: the end of its month, or the next on its weekday."""
    dates = table.dates(date)
    moved = (
        month_ends(dates)
        if archive.step == MONTHLY
        else dates + (archive.rows["date"].max() - dates).days % archive.step * DAY
    )
    if moved.nunique() < dates.nunique():
        raise UserError(f"{table.name} asks for dates that are closer together than those of the training file.")
    return moved


def _ids_and_levels(template: Table, key: str) -> tuple[pd.Series, pd.Series]:
    """An id such as `1_0.05` asks for a quantile."""
    ids = _text(template, key).str.replace(SPACES, " ", regex=True)
    levels = ids.where(ids.str.contains(LEVEL_SUFFIX), "0.5").str.replace("^.*_", "", regex=True)
    return ids.str.replace(LEVEL_SUFFIX, "", regex=True), levels.astype("category").astype(float).round(10)


def _looked_up(
    template: Table, fixed: list[str], test: Table, keys: Keys, archive: Archive, settings: Settings
) -> pd.DataFrame:
    twins = {key: twin for key in fixed if (twin := test.find(key, key.rsplit("_", 1)[0]))}
    key, test_key = next(iter(twins.items()), (fixed[0], test.columns[0]))
    ids, levels = _ids_and_levels(template, key)
    dated, date = with_dates(test, settings.date_column)
    if date is None or (not twins and _dated_ids(ids, archive)):
        return _spelt_out(template, fixed, keys, archive, test)
    rows = _identities(test, [test_key], None).get_level_values(0).get_indexer(comparable(ids))
    if (rows < 0).any():
        template.fail(rows < 0, key, f"is not an id in {test.name}.")
    cells = _described(dated, date, [test_key], keys, archive).iloc[rows]
    return cells.reset_index(drop=True).assign(quantile=levels)


def _spelt_out(
    template: Table, fixed: list[str], keys: Keys, archive: Archive, test: Table | None = None
) -> pd.DataFrame:
    """Ids that are made of their keys, such as `Italy X 04/08/2020` and `1001_deaths_2022-11-01`."""
    for key in fixed:
        ids, levels = _ids_and_levels(template, key)
        if parts := _dated_ids(ids, archive):
            break
        if (has_date := ids.str.contains("|".join(DATES_IN_IDS))).mean() > 0.5 and not has_date.all():
            template.fail(~has_date.to_numpy(), key, "has no date in it, unlike the other ids.")
    else:
        for table, names in [(template, fixed), *([(test, test.columns)] if test else [])]:
            for column in filter(partial(_is_empty, table), names):
                raise UserError(f"{table.name}: the column '{column}' is empty, and no other gives the rows' dates.")
        besides = f"nor has {test.name}" if test else "and there is no test.csv to say what its rows mean"
        raise UserError(f"{template.name} has no dates, {besides}.")
    is_day = split_ids(parts[0], DATES_IN_IDS) is not None
    columns = {"date": parts[0] if is_day else _period_dates(parts[0], template, keys, archive), key: parts[1]}
    targets = "|".join(map(re.escape, sorted(archive.targets, key=len, reverse=True)))
    if parts := split_ids(parts[1], [f"(?<![A-Za-z])(?i:{targets})(?![A-Za-z])"]):
        columns |= {"target": parts[0], key: parts[1]}
    cells = template.cells[fixed].assign(**{name: values.array for name, values in columns.items()})
    table = Table(template.name, cells, settings=template.settings)
    return _described(table, "date", [], keys, archive).assign(quantile=levels)


def _dated_ids(ids: pd.Series, archive: Archive) -> tuple[pd.Series, pd.Series] | None:
    return split_ids(ids, DATES_IN_IDS if archive.step == DAILY else IN_IDS)


def _period_dates(periods: pd.Series, template: Table, keys: Keys, archive: Archive) -> pd.Series:
    """The training data's date within each numbered week or month. Weeks are numbered as they are there."""
    numbers = periods.str.replace(YEAR, "", n=1, regex=True).str.extract(r"(\d+)")[0].str.zfill(2)
    weeks = keys.roles.date if says(keys.roles.date, WEEK) else "iso_week" if "W" in periods.iloc[0] else "week"
    header = "month" if archive.step == MONTHLY else weeks
    spelt = pd.DataFrame({header: (periods.str.extract(f"({YEAR})")[0] + "-" + numbers).array}, template.cells.index)
    ends = period_ends(Table(template.name, spelt, settings=template.settings), header)
    return pd.Series(ends if archive.step == MONTHLY else ends - (ends - archive.dates[-1]).days % 7 * DAY)
