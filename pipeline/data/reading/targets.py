"""Chooses which of a file's columns of numbers to forecast, or to learn from."""

import re
from collections.abc import Sequence

import numpy as np

from pipeline.data import headers
from pipeline.data.headers import says, simplified
from pipeline.data.missing import decoded
from pipeline.data.reading.columns import Roles
from pipeline.data.reading.table import MISSING_CODES, Table
from pipeline.messages import ask, either, log, some

FEW_TARGETS = 4
MOST_TARGETS = 20
TOPICS = ("flu|grippe|(?<![a-z])w?ili", "covid|c19|sars", "rsv", "hosp|adm", "death|fatal", "case")
"""What two headers may share, however they spell it."""


def forecast_columns(table: Table, roles: Roles, wanted: Sequence[str]) -> list[str]:
    """Those that hold a series of their own. Of many, those `wanted`, or all if nearly every header is familiar."""
    named = [column for column in roles.values if simplified(column) in map(simplified, wanted)]
    series = _series_among(table, roles)
    known = f"{headers.MEASURE}|{headers.SHARE}|{headers.PATIENTS}|{headers.AGE}"
    are_familiar = np.mean([says(column, known) for column in series]) > 0.75
    is_unclear = len(series) > MOST_TARGETS or (len(series) >= FEW_TARGETS and not are_familiar)
    if named and (is_unclear or len(series) > FEW_TARGETS):
        return named
    if is_unclear:
        question = f"{table.name}: {len(series)} columns could be forecast. Which? Repeat the option for several."
        raise ask(question, *either("value_column", series[:MOST_TARGETS]))
    if others := [column for column in roles.values if column not in (*series, *named)]:
        log.info("%s: not forecast, unless named with --value-column: %s.", table.name, some(map(repr, others)))
    return [column for column in roles.values if column in (*series, *named)]


def history_columns(table: Table, roles: Roles, targets: Sequence[str]) -> list[str]:
    """Of many, the fullest column that is named most like each target. Of few, the shares if there are any.

    A share does not move with the number of providers that report, as its count does.
    """
    series = _series_among(table, roles)
    if len(series) <= FEW_TARGETS:
        chosen = [column for column in series if says(column, headers.SHARE)] or series
    else:
        chosen = _most_like(table, series, targets)
    if chosen != series:
        log.warning("%s: learning from %s. --history-column chooses others.", table.name, some(map(repr, chosen)))
    return chosen


def _most_like(table: Table, series: list[str], targets: Sequence[str]) -> list[str]:
    filled = {column: np.isfinite(table.lenient_numbers(column)).mean() for column in series}
    full = [column for column in series if filled[column] >= 0.75 * max(filled.values())]

    def likeness(column: str, target: str) -> tuple[list[bool], bool]:
        shared = [all(re.search(topic, name.lower()) for name in (column, target)) for topic in TOPICS]
        return shared, not re.search(r"\d ?(-|to) ?\d|\d(\+|plus)|unk", column)

    return list(dict.fromkeys(max(full, key=lambda column: likeness(column, target)) for target in targets))


def _series_among(table: Table, roles: Roles) -> list[str]:
    """Without stray cells, codes, and columns that only describe the others, if that leaves any."""
    columns = [c for c in roles.values if not _is_stray(table, c) and not _is_code(table, c, roles)] or roles.values
    series = [column for column in columns if not _describes_others(table, column)]
    if any(says(column, headers.WEATHER) for column in columns):
        # Beside the weather, a measurement with an unfamiliar name is a further covariate.
        known = f"{headers.MEASURE}|{headers.SHARE}"
        series = [c for c in series if says(c, known) or not np.nansum(table.lenient_numbers(c) % 1)] or series
    return series or columns


def _is_stray(table: Table, column: str) -> bool:
    """A lone cell, such as a grand total, or a few zeros among blanks."""
    numbers = table.lenient_numbers(column)
    filled = numbers[np.isfinite(numbers)]
    return (len(filled) == 1 and len(numbers) >= 5) or (not filled.any() and len(filled) < len(numbers) / 2)


def _is_code(table: Table, column: str, roles: Roles) -> bool:
    """A number that each region keeps throughout, or the date again as `202501`, with no telling header."""
    if says(column, headers.MEASURE) or len(table.cells) <= 2 * (regions := table.distinct(*roles.regions)):
        return False
    numbers = table.lenient_numbers(column)
    is_period = np.all((numbers // 100 >= 1900) & (numbers // 100 < 2100) & (numbers % 100 <= 53))
    return bool(is_period or table.distinct(*roles.regions, column) == regions)


def _describes_others(table: Table, column: str) -> bool:
    """A count of providers, a denominator, a bound, an average, the weather, or a change that is often negative."""
    describes = f"{headers.REPORTERS}|{headers.AVERAGE}|{headers.BOUND}|{headers.WEATHER}"
    if says(column, describes) or headers.is_only(column, headers.CONTEXT):
        return True
    numbers = table.lenient_numbers(column)
    return bool(np.sum(decoded(numbers[~np.isin(numbers, MISSING_CODES)]) < 0) > 0.1 * np.isfinite(numbers).sum())
