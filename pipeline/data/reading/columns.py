"""Works out which columns hold the region, the group, the target and the counts."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from pipeline.data import headers
from pipeline.data.cadence import DAY
from pipeline.data.headers import is_only, names_a_key, says, static_name, words_of
from pipeline.data.reading.dates import holds_serials
from pipeline.data.reading.parsing import is_missing
from pipeline.data.reading.table import Table
from pipeline.messages import ask, either, some
from pipeline.settings import Settings

ONLY_REGION = "all"
MOST_NUMBERED_GROUPS = 10
WIDESPREAD = 0.25
"""With a smaller share of rows repeating a key, the repeats are slips and not a further key."""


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
        places = {"dates": self.date, "regions": " / ".join(self.regions), "groups": " / ".join(self.groups)}
        named = places | {"releases": self.release, "report dates": self.report, "targets": self.target}
        parts = [f"{role} in '{column}'" for role, column in named.items() if column] + ["one region"] * (
            not self.regions
        )
        return ", ".join([*parts, f"values in {some(map(repr, self.values), 12)}" if self.values else "a case a row"])


def infer_roles(table: Table, date: str, settings: Settings) -> Roles:
    """The roles that the settings name, and the others by the headers and by what tells the rows apart."""
    regions, groups, values = (
        [*map(table.require, names)] for names in (settings.region_column, settings.group_column, settings.value_column)
    )
    target = table.require(settings.target_column) if settings.target_column else table.find(*headers.TARGET_NAMES)
    if target and not settings.target_column and (target in groups or table.holds_numbers(target)):
        target = None
    roles = Roles(date, [], [], target, table.find(*headers.RELEASE_NAMES), groups)
    roles = replace(roles, regions=regions or _named_regions(table, roles.unused(table), roles.keys))
    report = table.require(settings.report_column) if settings.report_column else _report_column(table, roles)
    cases = replace(roles, report=report)
    if settings.count_rows:
        return cases

    value = target and table.find(*headers.VALUE_NAMES)
    found = [value] if value else [c for c in roles.unused(table) if c not in map(table.find, settings.where)]
    roles = replace(roles, values=values or [column for column in found if value or _is_amount(table, column)])
    if target and not settings.target_column and len(roles.values) > 1 and table.distinct(target) == 1:
        roles = replace(roles, target=None)
    keyed = _with_numbered_keys(table, _with_further_keys(table, roles, report))
    if settings.repeats and roles.values:
        return replace(keyed, groups=roles.groups)
    may_be_cases = not values or (len(values) == 1 and (table.lenient_numbers(*values) == 1).all())
    if may_be_cases and _is_line_list(table, roles, keyed):
        return cases
    if not roles.values:
        problem = (
            f"no column holds plain numbers ({some(table.columns)}). Correct the counts, unless each row is a case."
        )
        raise ask(f"{table.name}: {problem}", {"count_rows": True})
    if roles.target and len(roles.values) > 1:
        raise ask(f"{table.name}: which column holds the counts?", *either("value_column", roles.values))
    return keyed


def _report_column(table: Table, roles: Roles) -> str | None:
    """A column that is named for reporting, and whose dates follow the rows' own by a delay that varies."""
    named = [column for column in roles.unused(table) if says(column, headers.REPORTED) and table.holds_dates(column)]
    if roles.release or len(named) != 1 or table.distinct(*named) == 1:
        return None
    delays = ((table.dates(named[0], blank_ok=True) - table.dates(roles.date, blank_ok=True)) / DAY).dropna()
    return named[0] if delays.nunique() > 1 and np.mean(delays >= 0) > 0.9 else None


def region_columns(table: Table, among: list[str], keys: Sequence[str] = ()) -> list[str]:
    """The columns that name a region. `keys`, such as the date, tell one region's rows apart."""
    return _named_regions(table, among, keys) or _key_columns(table, among, keys)[:1]


def place_columns(table: Table, among: list[str]) -> dict[str, int]:
    """Columns named like places, each with its rank: widest first, and a name before its number."""
    order: dict[str, tuple[int, bool]] = {}
    for column in among:
        for rank, names in enumerate(headers.PLACES):
            is_bare = is_only(column, f"({names})(id|code|fips|name)?") and not is_only(column, "area|land")
            mentions = says(column, names) and words_of(column)[-1] not in ("type", "level")
            if is_bare or (mentions and not is_measurement(table, column)):
                order.setdefault(column, (rank, not is_bare and table.holds_numbers(column)))
    return {column: order[column][0] for column in sorted(order, key=order.__getitem__)}


def _named_regions(table: Table, among: list[str], keys: Sequence[str]) -> list[str]:
    rows, named = len(table.cells), place_columns(table, among)

    def is_misnamed(column: str) -> bool:
        # A national file fills its region with the mark that it uses for any missing value.
        if len(mark := table.spellings(column)) == 1 and mark[0] and is_missing(mark).all():
            return sum(table.spellings(other).eq(mark[0]).any() for other in table.columns) > 1
        # With a row a date, numbers under `Region 1` and `Region 2` are those regions' counts.
        if says(column, r"\d+") and table.holds_numbers(column) and table.distinct(*keys) == rows:
            return True
        # Beside a place's own column, a row's id such as `Italy X 4/8/20` may be named after it too.
        return len(named) > 1 and table.distinct(*keys) > 2 and table.distinct(column) == rows

    places = {column: rank for column, rank in named.items() if not is_misnamed(column)}
    key = table.find(*headers.REGION_IDS)
    if key and key in among and (key in places or key not in named):
        names_alone = len(places) <= 1 or table.spellings(key).ne("").all()
        if names_alone and table.distinct(key, *places) == table.distinct(key):
            return [key]
    chosen: list[str] = []
    for column, rank in places.items():
        if rank in map(places.get, chosen):  # of a name, its translation and its code, one is enough
            needed = table.distinct(*keys, *chosen, column) > table.distinct(*keys, *chosen)
        elif not (needed := not chosen or table.distinct(*chosen, column) > table.distinct(*chosen)):
            # It is not needed if it only gathers the regions into larger ones, as a WHO region does countries.
            filled = table.where(np.asarray(table.text(column) != ""))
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
    is_age = says(column, headers.AGE) and not says(column, headers.MEASURE, r"\d+")
    is_group = is_only(column, headers.GROUP) and table.distinct(column) <= MOST_NUMBERED_GROUPS
    return is_measurement(table, column) and not (
        is_age or is_group or static_name(column) or holds_serials(table, column)
    )


def _with_further_keys(table: Table, roles: Roles, report: str | None) -> Roles:
    """Where rows repeat a date and region: the report date and labels that tell them apart, if any do."""
    if report and table.distinct(*roles.keys, report) > table.distinct(*roles.keys):
        roles = replace(roles, report=report)
    labels = _key_columns(table, roles.unused(table), roles.keys)
    if any(is_case_id(table, label, roles.date) for label in labels):
        return roles
    if not roles.regions:
        roles = replace(roles, regions=[label for label in labels if not says(label, headers.GROUP)][:1])
    grouped = replace(roles, groups=[*roles.groups, *(column for column in roles.unused(table) if column in labels)])
    # Labels that leave many clashes are no key. A few clashes are better reported with the labels in place.
    is_key = grouped.keys == roles.keys or table.distinct(*grouped.keys) >= 0.98 * table.distinct(
        *grouped.keys, *roles.values
    )
    return grouped if is_key else roles


def _with_numbered_keys(table: Table, roles: Roles) -> Roles:
    """Where no label tells the rows apart, numbers that each recur on most dates may, as `store` and `item` do."""
    if table.distinct(*roles.keys) > (1 - WIDESPREAD) * len(table.cells):
        return roles
    among = [c for c in table.columns if c not in roles.keys and not says(c, headers.MEASURE) and not static_name(c)]
    crossed = {c: table.distinct(roles.date, c) / table.distinct(roles.date) for c in among if table.holds_numbers(c)}
    numbered = [column for column, a_date in crossed.items() if a_date > max(1, table.distinct(column) / 2)]
    for column in numbered[::-1]:
        others = [other for other in numbered if other != column]
        numbered = (
            others if table.distinct(*roles.keys, *others) == table.distinct(*roles.keys, *numbered) else numbered
        )
    values = [column for column in roles.values if column not in numbered]
    if not values or table.distinct(*roles.keys, *numbered) < 0.98 * len(table.cells):
        return roles
    keyed = replace(roles, groups=[*roles.groups, *numbered]) if roles.regions else replace(roles, regions=numbered)
    return replace(keyed, values=values)


def _key_columns(table: Table, among: list[str], keys: Sequence[str]) -> list[str]:
    """The fewest columns of labels that explain why keys repeat, those that tell most rows apart first."""
    told, rows, chosen = table.distinct(*keys), len(table.cells), list[str]()
    labels = [c for c in among if told < rows and not (_is_amount(table, c) or static_name(c) or table.holds_dates(c))]
    # A row number tells every row apart, and is no label.
    labels = [c for c in labels if table.distinct(c) < 0.9 * rows or (told == 1 and not table.holds_numbers(c))]
    while labels and told < rows:
        best = max(labels, key=lambda label: (table.distinct(*keys, *chosen, label), not table.holds_numbers(label)))
        before, told = told, table.distinct(*keys, *chosen, best)
        if told - before < (0.02 if says(best, headers.GROUP) else WIDESPREAD) * told:
            break
        chosen.append(best)
    return chosen


def _is_line_list(table: Table, roles: Roles, keyed: Roles) -> bool:
    """Whether each row is a case: no column counts anything, and some dates have more rows than others."""

    def numbers_cases(column: str) -> bool:
        is_named = bool(names_a_key(column) or re.fullmatch(r"(?i)case(.?(no|nr|num|number))?\.?", column))
        return is_named and (table.distinct(column) == len(table.cells) or is_case_id(table, column, roles.date))

    counts = (c for c in roles.values if not np.isin(np.nan_to_num(table.lenient_numbers(c)), [0, 1]).all())
    if roles.target or any(says(column, headers.COUNT) and not numbers_cases(column) for column in counts):
        return False
    sizes = np.unique_counts(table.combinations(*roles.keys)).counts
    is_ragged, clashes = np.bincount(sizes).max() < 0.8 * len(sizes), table.distinct(*keyed.keys) < len(table.cells)
    of_people = any(says(column, headers.PERSON) for column in table.columns), any(map(numbers_cases, table.columns))
    if not roles.values:
        gaps = np.diff(np.unique(table.dates(roles.date, blank_ok=True).dropna()))
        return bool(is_ragged or len(set(gaps)) > 4 or (sizes.mean() >= 2 and (clashes or all(of_people))))
    are_flags = all(np.isin(np.nan_to_num(table.lenient_numbers(column)), [0, 1]).all() for column in roles.values)
    return bool(is_ragged and (any(of_people) or are_flags) and (clashes or not keyed.groups))


def is_case_id(table: Table, column: str, date: str) -> bool:
    """Whatever its header, an id has more values than there are dates, and each keeps to its date."""
    values, dates = table.distinct(column), table.distinct(date)
    return dates > 2 and values > 1.3 * dates and values > 0.9 * table.distinct(column, date)
