"""Chooses which of a file's columns of numbers to forecast, or to learn from."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from pipeline.data import headers
from pipeline.data.headers import is_only, says, simplified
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
    known = headers.MEASURE, headers.SHARE, headers.PATIENTS, headers.AGE
    are_familiar = np.mean([says(column, *known) for column in series]) > 0.75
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

    def similarity(column: str, target: str) -> list[bool]:
        shared = [all(re.search(topic, name.lower()) for name in (column, target)) for topic in TOPICS]
        return [*shared, not re.search(r"\d ?(-|to) ?\d|\d(\+|plus)|unk", column)]

    series = _series_among(table, roles)
    chosen = [column for column in series if says(column, headers.SHARE)] or series
    if len(series) > FEW_TARGETS:
        filled = pd.Series({column: np.isfinite(table.lenient_numbers(column)).mean() for column in series})
        full = filled.index[filled >= 0.75 * filled.max()]
        chosen = list(dict.fromkeys(max(full, key=lambda column: similarity(column, target)) for target in targets))
    if chosen != series:
        log.warning("%s: learning from %s. --history-column chooses others.", table.name, some(map(repr, chosen)))
    return chosen


def _series_among(table: Table, roles: Roles) -> list[str]:
    """Without stray cells, codes, and columns that only describe the others, if that leaves any."""
    columns, series, regions = [], [], table.distinct(*roles.regions)
    has_weather = table.saying(headers.WEATHER)
    for column in roles.values:
        numbers, is_familiar = table.lenient_numbers(column), says(column, headers.MEASURE)
        filled, rows = numbers[np.isfinite(numbers)], len(numbers)
        # A lone cell such as a grand total, or a few zeros among blanks.
        if (len(filled) == 1 and rows >= 5) or (not filled.any() and len(filled) < rows / 2):
            continue
        # The date again as `202501`, or a number that each region keeps throughout.
        is_period = not is_familiar and np.all((numbers >= 190000) & (numbers < 210000) & (numbers % 100 <= 53))
        if not is_familiar and rows > 2 * regions and (is_period or table.distinct(*roles.regions, column) == regions):
            continue
        columns.append(column)
        is_change = np.sum(decoded(filled[~np.isin(filled, MISSING_CODES)]) < 0) > 0.1 * len(filled)
        # Beside the weather, a measurement with an unfamiliar name is a further covariate.
        is_covariate = has_weather and not (is_familiar or says(column, headers.SHARE)) and np.any(filled % 1)
        if not (says(column, *headers.DESCRIPTIVE) or is_only(column, headers.DENOMINATOR) or is_change):
            series.append((column, is_covariate))
    return [column for column, is_covariate in series if not is_covariate] or [*dict(series)] or columns or roles.values
