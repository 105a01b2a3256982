"""Works out which columns hold the region, the group and the target, and which numbers to forecast or learn from."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from pipeline.data import headers
from pipeline.data.headers import is_only, names_a_key, says, simplified, static_name
from pipeline.data.reading.dates import holds_serials
from pipeline.data.reading.table import Table
from pipeline.messages import ask, either, log, some
from pipeline.settings import Settings

ONLY_REGION = "all"
MOST_NUMBERED_GROUPS = 10
WIDESPREAD = 0.25
"""With a smaller share of rows repeating a key, the repeats are slips and not a further key."""

FEW_TARGETS = 4
MOST_TARGETS = 20
TOPICS = ("flu|grippe|(?<![a-z])w?ili", "covid|c19|sars", "rsv", "hosp|adm", "death|fatal", "case")
"""What two headers may share, however they spell it."""


@dataclass(frozen=True)
class Roles:
    date: str
    regions: list[str]
    values: list[str]
    """Empty in a line list, whose rows are counted."""
    target: str | None = None
    release: str | None = None
    groups: Sequence[str] = ()
    report: str | None = None
    """The day on which a row was reported, where `date` is the day on which it happened."""

    @property
    def keys(self) -> list[str]:
        return list(filter(None, [self.date, self.release, self.report, self.target, *self.regions, *self.groups]))

    def unused(self, table: Table) -> list[str]:
        return [column for column in table.columns if column not in (*self.keys, *self.values)]

    def __str__(self) -> str:
        keys = {"dates": self.date, "regions": " / ".join(self.regions), "groups": " / ".join(self.groups)}
        named = keys | {"releases": self.release, "report dates": self.report, "targets": self.target}
        values = f"values in {some(map(repr, self.values), 12)}" if self.values else "a case a row"
        return ", ".join([*(f"{role} in '{column}'" for role, column in named.items() if column), values])


def infer_roles(table: Table, date: str, settings: Settings) -> Roles:
    """The roles that the settings name, and the others by the headers and by what tells the rows apart."""
    given = settings.region_column, settings.group_column, settings.value_column
    regions, groups, values = ([*map(table.require, names)] for names in given)
    target = table.require(settings.target_column) if settings.target_column else table.find(*headers.TARGET_NAMES)
    if target and not settings.target_column and (target in groups or table.holds_numbers(target)):
        target = None
    roles = Roles(date, [], [], target, table.find(*headers.RELEASE_NAMES), groups)
    roles = replace(roles, regions=regions or _named_regions(table, roles.unused(table), roles.keys))
    report = table.require(settings.report_column) if settings.report_column else _report_column(table, roles)
    if settings.count_rows:
        return replace(roles, report=report)

    amounts = [c for c in roles.unused(table) if c not in map(table.find, settings.where) and _is_amount(table, c)]
    value = target and table.find(*headers.VALUE_NAMES)
    roles = replace(roles, values=values or ([value] if value else amounts))
    if not settings.target_column and target and len(roles.values) > 1 and table.distinct(target) == 1:
        roles = replace(roles, target=None)
    keyed = _with_further_keys(table, roles, report)
    if settings.repeats and roles.values:
        return replace(keyed, groups=roles.groups)
    if not target and all((table.lenient_numbers(c) == 1).all() for c in values) and _is_line_list(table, roles, keyed):
        return replace(roles, values=[], report=report)
    if not roles.values:
        text = f"{table.name}: no column holds plain numbers ({some(table.columns)})."
        raise ask(f"{text} Correct the counts, unless each row is a case.", {"count_rows": True})
    if keyed.target and len(keyed.values) > 1:
        raise ask(f"{table.name}: which column holds the counts?", *either("value_column", keyed.values))
    return keyed


def _report_column(table: Table, roles: Roles) -> str | None:
    """A column that is named for reporting, and whose dates follow the rows' own by a delay that varies."""
    named = [column for column in roles.unused(table) if says(column, headers.REPORTED) and table.holds_dates(column)]
    if roles.release or len(named) != 1 or table.distinct(*named) == 1:
        return None
    delays = (table.dates(named[0], blank_ok=True) - table.dates(roles.date, blank_ok=True)).dropna().days
    return named[0] if delays.nunique() > 1 and np.mean(delays >= 0) > 0.9 else None


def region_columns(table: Table, among: list[str]) -> list[str]:
    return _named_regions(table, among, []) or _key_columns(table, among, [])[:1]


def place_columns(table: Table, among: list[str]) -> dict[str, int]:
    """Columns named like places, each with its rank: widest first, and a name before its number."""
    order: dict[str, tuple[int, bool]] = {}
    for column in among:
        for rank, names in enumerate(headers.PLACES):
            # Numbers under `Region 1` or `land area` are amounts.
            is_bare = is_only(column, f"({names})(id|code|fips|name)?") and not says(column, r"area|land|\d+")
            if is_bare or (says(column, names) and not (says(column, "type|level") or is_measurement(table, column))):
                order.setdefault(column, (rank, not is_bare and table.holds_numbers(column)))
    return {column: order[column][0] for column in sorted(order, key=order.__getitem__)}


def _named_regions(table: Table, among: list[str], keys: Sequence[str]) -> list[str]:
    def is_misnamed(column: str) -> bool:
        # A national file fills its region with the mark that it uses for any missing value.
        if table.distinct(column) == 1 and (mark := table.spellings(column)[0]) and not table.is_filled(column)[0]:
            return sum(table.spellings(other).eq(mark).any() for other in table.columns) > 1
        # Beside a place's own column, a row's id such as `Italy X 4/8/20` or `province_case_id` may be named after it.
        most_dates = 2 if says(column, "id") else 1
        is_row_id = len(named) > 1 and table.distinct(*keys, column) <= most_dates * table.distinct(column)
        return is_row_id and table.distinct(column) >= table.distinct(*keys) > 2 * most_dates

    named = place_columns(table, among)
    places = {column: rank for column, rank in named.items() if not is_misnamed(column)}
    key = table.find(*headers.REGION_IDS)
    if key and key in among and (key in places or key not in named):
        names_alone = len(places) <= 1 or table.spellings(key).ne("").all()
        if names_alone and table.distinct(*{key, *places}) == table.distinct(key):
            return [key]
    chosen: list[str] = []
    for column, rank in places.items():
        filled = table.where(table.is_filled(column)) if chosen else table
        if rank in map(places.get, chosen):  # of a name, its translation and its code, one is enough
            needed = filled.distinct(*keys, *chosen, column) > filled.distinct(*keys, *chosen)
        elif not (needed := not chosen or table.distinct(*chosen, column) > table.distinct(*chosen)):
            # It is not needed if it only gathers the regions into larger ones, as a WHO region does countries.
            needed = filled.distinct(column) >= filled.distinct(*chosen)
        chosen += [column] * needed
    return chosen


def region_ids(table: Table, columns: Sequence[str]) -> pd.Categorical:
    """Key columns joined widest first, as in `US/Alabama`, and renamed as the settings say. Blank where all are."""
    if not columns:
        return pd.Categorical([ONLY_REGION]).repeat(len(table.cells))
    codes, names = pd.factorize(table.combinations(*columns))[0], table.settings.rename
    firsts = pd.Series(codes).drop_duplicates().index
    keys = zip(*(values[own[firsts]].tolist() for own, values in map(table.coded, columns)), strict=True)
    ids = ("/".join(names.get(part, part) for part in key if part) for key in keys)
    return pd.Categorical([names.get(one, one) if len(columns) > 1 else one for one in ids]).take(codes)


def is_measurement(table: Table, column: str) -> bool:
    return not names_a_key(column) and table.holds_numbers(column)


def _is_amount(table: Table, column: str) -> bool:
    """`age_group` holds none, but `AGE 0-4` and `cases_by_age` do."""
    is_label = is_only(column, headers.GROUP) and table.distinct(column) <= MOST_NUMBERED_GROUPS
    is_label |= says(column, headers.AGE) and not says(column, headers.MEASURE, r"\d+")
    return is_measurement(table, column) and not (is_label or static_name(column) or holds_serials(table, column))


def _with_further_keys(table: Table, roles: Roles, report: str | None) -> Roles:
    """Where rows repeat a date and region: the report date and labels that tell them apart, if any do."""
    if report and table.distinct(*roles.keys, report) > table.distinct(*roles.keys):
        roles = replace(roles, report=report)
    # Numbers that each recur on most dates may be labels too, as under `store` and `item`.
    numbered, dates = [c for c in roles.values[:-1] if not says(c, headers.MEASURE)], table.distinct(roles.date)
    numbered = [c for c in numbered if table.distinct(roles.date, c) > dates * max(1, table.distinct(c) / 2)]
    labels = _key_columns(table, roles.unused(table), roles.keys, numbered)
    if not labels or any(is_case_id(table, label, roles.date) for label in labels):
        return roles
    places = [label for label in labels if not says(label, headers.GROUP)]
    regions = roles.regions or [column for column in numbered if column in places] or places[:1]
    groups = [*roles.groups, *(column for column in table.columns if column in labels and column not in regions)]
    keyed = replace(roles, regions=regions, groups=groups, values=[c for c in roles.values if c not in labels])
    # Labels that leave many clashes are no key. A few clashes are better reported with the labels in place.
    is_key = table.distinct(*keyed.keys) >= 0.98 * table.distinct(*keyed.keys, *keyed.values)
    return keyed if is_key else roles


def _key_columns(table: Table, among: list[str], keys: Sequence[str], numbered: Sequence[str] = ()) -> list[str]:
    """The fewest columns of labels that explain why keys repeat, those that tell most rows apart first."""
    rows, chosen = len(table.cells), list[str]()
    labels = [c for c in among if not (_is_amount(table, c) or static_name(c) or table.holds_dates(c))]
    # A row number tells every row apart, and is no label.
    labels = [c for c in (*labels, *numbered) if table.distinct(c) < 0.9 * rows or not (keys or table.holds_numbers(c))]
    while labels and (before := table.distinct(*keys, *chosen)) < rows:
        best = max(labels, key=lambda label: (table.distinct(*keys, *chosen, label), not table.holds_numbers(label)))
        if 1 - before / table.distinct(*keys, *chosen, best) < (0.02 if says(best, headers.GROUP) else WIDESPREAD):
            break
        chosen.append(best)
    return chosen


def _is_line_list(table: Table, roles: Roles, keyed: Roles) -> bool:
    """Whether each row is a case: no column counts anything, and some dates have more rows than others."""
    amounts = (c for c in roles.values if not np.isin(np.nan_to_num(table.lenient_numbers(c)), [0, 1]).all())
    of_people = table.saying(headers.PERSON) or any(is_only(column, headers.CASE_ID) for column in table.columns)
    if any(not of_people or (says(c, headers.COUNT) and not is_only(c, headers.CASE_ID)) for c in amounts):
        return False
    sizes = np.unique_counts(table.combinations(*roles.keys)).counts
    is_ragged, clashes = np.bincount(sizes).max() < 0.8 * len(sizes), table.distinct(*keyed.keys) < len(table.cells)
    if roles.values:
        return bool(is_ragged and (clashes or not keyed.groups))
    return bool(is_ragged or (sizes.mean() >= 2 and (clashes or of_people)))


def is_case_id(table: Table, column: str, date: str) -> bool:
    """Whatever its header, an id has more values than there are dates, and each keeps to its date."""
    values, dates = table.distinct(column), table.distinct(date)
    return dates > 2 and values > 1.3 * dates and values > 0.9 * table.distinct(column, date)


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
