"""Chooses which of a file's columns of numbers to forecast, or to learn from."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from pipeline.data import headers
from pipeline.data.headers import is_only, says, simplified
from pipeline.data.reading.columns import Roles
from pipeline.data.reading.table import Table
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
        as_regions = either("columns", [] if roles.regions or roles.target else ["regions"])
        raise ask(question, *either("value_column", series[:MOST_TARGETS]), *as_regions)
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
    rows, regions = len(table.cells), table.distinct(*roles.regions)

    def is_stray(column: str) -> bool:
        filled = np.count_nonzero(np.isfinite(numbers := table.lenient_numbers(column)))
        # A lone cell such as a grand total, or a few zeros among blanks.
        if (filled == 1 and rows >= 5) or (filled < rows / 2 and not np.nansum(np.abs(numbers))):
            return True
        if says(column, headers.MEASURE) or rows <= 2 * regions:
            return False
        # The date again as `202501`, or a number that each region keeps throughout.
        is_period = np.all((numbers >= 190000) & (numbers < 210000) & (numbers % 100 <= 53))
        return bool(is_period or table.distinct(*roles.regions, column) == regions)

    def describes(column: str) -> bool:
        numbers = table.lenient_numbers(column)
        is_change = len(np.unique(numbers[numbers < 0])) > 2 and np.sum(numbers < 0) > 0.1 * np.isfinite(numbers).sum()
        # Beside the weather, a measurement with an unfamiliar name is a further covariate.
        is_weather = table.saying(headers.WEATHER) and not says(column, headers.MEASURE, headers.SHARE)
        is_named = says(column, headers.REPORTERS, headers.AVERAGE, headers.BOUND, headers.WEATHER)
        is_named |= is_only(column, headers.DENOMINATOR)
        return bool(is_named or is_change or (is_weather and np.nansum(numbers % 1)))

    columns = [column for column in roles.values if not is_stray(column)] or roles.values
    return [column for column in columns if not describes(column)] or columns
