"""Works out which columns hold the date, the region, the group, the target and the counts."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from pipeline.data import headers
from pipeline.data.cadence import DAY
from pipeline.data.headers import is_only, names_a_key, names_an_age, says, static_name, words_of
from pipeline.data.reading.parsing import is_missing
from pipeline.data.reading.table import Table, looks_like_date
from pipeline.messages import UserError, ask, either, some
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

    def __str__(self) -> str:
        named = {
            "dates": self.date,
            "regions": " / ".join(self.regions),
            "groups": " / ".join(self.groups),
            "releases": self.release,
            "report dates": self.report,
            "targets": self.target,
        }
        parts = [f"{role} in '{column}'" for role, column in named.items() if column]
        parts += [] if self.regions else ["one region"]
        return ", ".join([*parts, f"values in {some(map(repr, self.values), 12)}" if self.values else "a case a row"])


def infer_roles(table: Table, settings: Settings) -> Roles:
    """The roles that the settings name, and the others by the headers and by what tells the rows apart."""
    date = table.require(settings.date_column) if settings.date_column else date_column(table)
    if date is None:
        raise UserError(f"{table.name}: no date among {some(table.columns)}. Add a column of dates, as 2020-04-27.")
    groups = [table.require(name) for name in settings.group_column]
    target = table.require(settings.target_column) if settings.target_column else table.find(*headers.TARGET_NAMES)
    if target and not settings.target_column and (target in groups or table.holds_numbers(target)):
        target = None
    roles = Roles(date, [], [], target, table.find(*headers.RELEASE_NAMES), groups)
    regions = [table.require(name) for name in settings.region_column]
    regions = regions or _named_regions(table, _unused(table, roles), roles.keys)
    roles = replace(roles, regions=regions)
    report = table.require(settings.report_column) if settings.report_column else _report_column(table, roles)
    if settings.count_rows:
        return replace(roles, report=report)

    roles = replace(roles, values=[table.require(name) for name in settings.value_column] or _values(table, roles))
    if not settings.value_column:
        roles = replace(
            roles, values=[column for column in roles.values if column not in map(table.find, settings.where)]
        )
    if target and not settings.target_column and len(roles.values) > 1 and table.distinct(target) == 1:
        roles = replace(roles, target=None)
    keyed = _with_numbered_keys(table, _with_further_keys(table, roles, report))
    if settings.repeats and roles.values:
        return replace(keyed, groups=roles.groups)
    may_be_cases = not settings.value_column or (len(roles.values) == 1 and (table.glimpse(*roles.values) == 1).all())
    if may_be_cases and _is_line_list(table, roles, keyed):
        return replace(roles, values=[], report=report)
    if not roles.values:
        problem = (
            f"no column holds plain numbers ({some(table.columns)}). Correct the counts, unless each row is a case."
        )
        raise ask(f"{table.name}: {problem}", {"count_rows": True})
    if roles.target and len(roles.values) > 1:
        raise ask(f"{table.name}: which column holds the counts?", *either("value_column", roles.values))
    return keyed


def _unused(table: Table, roles: Roles) -> list[str]:
    return [column for column in table.columns if column not in (*roles.keys, *roles.values)]


def date_column(table: Table) -> str | None:
    """Of several, not one that only stamps the file or says when a row was reported, and a period's end."""
    if named := table.find(*headers.DATE_NAMES):
        return named
    others = [column for column in table.columns if column != table.find(*headers.RELEASE_NAMES)]
    dated = [column for column in others if table.holds_dates(column)]
    dated = dated or [column for column in others if _holds_dates_as_numbers(table, column)]
    dated = [column for column in dated if table.distinct(column) > 1] or dated
    if len(dated) == 2 and table.distinct(*dated) == min(map(table.distinct, dated)):
        dated = [max(dated, key=lambda column: table.dates(column, blank_ok=True).max())]
    if len(dated) == 2:
        dated = [column for column in dated if not says(column, headers.REPORTED)] or dated
    if len(dated) > 1:
        raise ask(f"{table.name}: {some(dated)} all hold dates.", *either("date_column", dated))
    return dated[0] if dated else None


def _holds_dates_as_numbers(table: Table, column: str) -> bool:
    """`20200427` under any header, or a spreadsheet's serial numbers under one that says date."""
    text = table.spellings(column)[:200]
    return bool((is_only(column, headers.DATE) or text.str.fullmatch(r"20\d{6}").all()) and looks_like_date(text).all())


def _report_column(table: Table, roles: Roles) -> str | None:
    """A column that is named for reporting, and whose dates follow the rows' own by a delay that varies."""
    named = [c for c in _unused(table, roles) if says(c, headers.REPORTED) and table.holds_dates(c)]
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
        for rank, names in reversed(list(enumerate(headers.PLACES))):
            is_bare = is_only(column, f"({names})(id|code|fips|name)?") and not is_only(column, "area|land")
            mentions = says(column, names) and words_of(column)[-1] not in ("type", "level")
            if is_bare or (mentions and not is_measurement(table, column)):
                order[column] = rank, not is_bare and table.holds_numbers(column)
    return {column: order[column][0] for column in sorted(order, key=order.__getitem__)}


def _named_regions(table: Table, among: list[str], keys: Sequence[str]) -> list[str]:
    among = [column for column in among if not _is_unfilled(table, column)]
    if keys and len(named := place_columns(table, among)) > 1 and table.distinct(*keys) > 2:
        # Beside a place's own column, a row's id such as `Italy X 4/8/20` may be named after it too.
        among = [c for c in among if c not in named or table.distinct(c) < len(table.cells)]
    # With a row a date, numbers under `Region 1` and `Region 2` are those regions' counts.
    numbered = [c for c in place_columns(table, among) if re.search(r"\d", c) and table.holds_numbers(c)]
    if numbered and table.distinct(*keys) == len(table.cells):
        among = [column for column in among if column not in numbered]
    places = place_columns(table, among)
    if (key := table.find(*headers.REGION_IDS)) in among and key is not None:
        names_alone = "" not in table.text(key).categories or len(places) <= 1
        if names_alone and table.distinct(key, *places) == table.distinct(key):
            return [key]
    chosen: list[str] = []
    for column, rank in places.items():
        # Of a name, its translation and its code, one is enough.
        if rank in map(places.get, chosen):
            needed = table.distinct(*keys, *chosen, column) > table.distinct(*keys, *chosen)
        else:
            needed = not _gathers(table, column, chosen)
        chosen += [column] if needed else []
    return chosen


def _is_unfilled(table: Table, column: str) -> bool:
    """Whether every cell is the mark that this file uses for a missing value, as a national file's region is."""
    if not says(column, "|".join(headers.PLACES)) or len(mark := table.spellings(column)) > 1:
        return False
    others = (table.spellings(other) for other in table.columns if other != column)
    return mark[0] != "" and is_missing(mark).all() and any(values.eq(mark[0]).any() for values in others)


def _gathers(table: Table, column: str, regions: list[str]) -> bool:
    """Whether the column only gathers these regions into larger ones, as a WHO region does countries."""
    if not regions or table.distinct(*regions, column) > table.distinct(*regions):
        return False
    named = table.where(np.asarray(table.text(column) != ""))
    return named.distinct(column) < named.distinct(*regions)


def region_ids(table: Table, columns: Sequence[str]) -> pd.Categorical:
    """Key columns joined widest first, as in `US/Alabama`. Blank where all are blank."""
    if not columns:
        return pd.Categorical.from_codes(np.zeros(len(table.cells), dtype=int), [ONLY_REGION])
    if len(columns) == 1:
        return _renamed(table.text(columns[0]), table)
    codes = table.combinations(*columns)
    firsts = np.unique(codes, return_index=True)[1]
    keys = zip(*(_renamed(table.text(column), table)[firsts] for column in columns), strict=True)
    return _renamed(pd.Categorical(["/".join(filter(None, key)) for key in keys]), table).take(codes)


def _renamed(ids: pd.Categorical, table: Table) -> pd.Categorical:
    names = table.settings.rename
    return pd.Categorical([names.get(name, name) for name in ids.categories]).take(ids.codes) if names else ids


def is_measurement(table: Table, column: str) -> bool:
    return not names_a_key(column) and table.holds_numbers(column)


def _is_amount(table: Table, column: str) -> bool:
    if not is_measurement(table, column) or names_an_age(column) or static_name(column):
        return False
    if _holds_dates_as_numbers(table, column):
        return False
    return not (is_only(column, headers.GROUP) and table.distinct(column) <= MOST_NUMBERED_GROUPS)


def _values(table: Table, roles: Roles) -> list[str]:
    if roles.target and (value := table.find(*headers.VALUE_NAMES)):
        return [value]
    return [column for column in _unused(table, roles) if _is_amount(table, column)]


def _with_further_keys(table: Table, roles: Roles, report: str | None) -> Roles:
    """Where rows repeat a date and region: the report date and labels that tell them apart, if any do."""
    if report and table.distinct(*roles.keys, report) > table.distinct(*roles.keys):
        roles = replace(roles, report=report)
    labels = _key_columns(table, _unused(table, roles), roles.keys)
    if any(is_case_id(table, label, roles.date) for label in labels):
        return roles
    if not roles.regions and (places := [label for label in labels if not says(label, headers.GROUP)][:1]):
        roles, labels = replace(roles, regions=places), [label for label in labels if label not in places]
    grouped = replace(roles, groups=[*roles.groups, *sorted(labels, key=table.columns.index)])
    # Labels that leave many clashes are no key. A few clashes are better reported with the labels in place.
    settles = not labels or table.distinct(*grouped.keys) >= 0.98 * table.distinct(*grouped.keys, *roles.values)
    return grouped if settles else roles


def _with_numbered_keys(table: Table, roles: Roles) -> Roles:
    """Where no label tells the rows apart, columns of whole numbers may, as `store` and `item` do."""
    among = [c for c in table.columns if c not in roles.keys and not says(c, headers.MEASURE) and not static_name(c)]
    if not among or table.distinct(*roles.keys) > (1 - WIDESPREAD) * len(table.cells):
        return roles
    known = [roles.date, *filter(None, [roles.target])]
    numbered = [c for c in among if table.holds_numbers(c) and _recurs_evenly(table, c, known)]
    for column in numbered[::-1]:  # a flag that goes by the date, such as a holiday's, tells no rows apart
        others = [other for other in numbered if other != column]
        if table.distinct(*roles.keys, *others) == table.distinct(*roles.keys, *numbered):
            numbered = others
    values = [column for column in roles.values if column not in numbered]
    if not values or table.distinct(*roles.keys, *numbered) < 0.98 * len(table.cells):
        return roles
    if roles.regions:
        return replace(roles, groups=[*roles.groups, *numbered], values=values)
    return replace(roles, regions=numbered, values=values)


def _recurs_evenly(table: Table, column: str, keys: Sequence[str]) -> bool:
    """Whether each value has rows on most dates, and as many on one as on another."""
    if table.distinct(*keys, column) < 0.5 * table.distinct(*keys) * table.distinct(column):
        return False
    cells = table.combinations(*keys, column)
    sizes = pd.Series(np.bincount(cells)[cells])
    return (
        table.distinct(column) > 1
        and sizes.eq(sizes.groupby(table.combinations(column)).transform("median")).mean() > 0.7
    )


def _key_columns(table: Table, among: list[str], keys: Sequence[str]) -> list[str]:
    """The fewest columns of labels that explain why keys repeat, the most telling first."""
    labels = [c for c in among if not _is_amount(table, c) and not static_name(c) and not table.holds_dates(c)]
    if not labels or (told := table.distinct(*keys)) == (rows := len(table.cells)):
        return []
    # A row number tells every row apart, and is no label.
    labels = [c for c in labels if table.distinct(c) < 0.9 * rows or (told == 1 and not table.holds_numbers(c))]
    chosen: list[str] = []
    while labels and told < rows:
        best = max(labels, key=lambda label: (table.distinct(*keys, *chosen, label), not table.holds_numbers(label)))
        now = table.distinct(*keys, *chosen, best)
        if now - told < (0.02 if says(best, headers.GROUP) else WIDESPREAD) * now:
            break
        chosen.append(best)
        labels.remove(best)
        told = now
    return chosen


def _is_line_list(table: Table, roles: Roles, keyed: Roles) -> bool:
    """Whether each row is a case: no column counts anything, and some dates have more rows than others."""
    counts = [c for c in roles.values if not np.isin(np.nan_to_num(table.glimpse(c)), [0, 1]).all()]
    if roles.target or any(
        says(column, headers.COUNT) and not _numbers_cases(table, column, roles) for column in counts
    ):
        return False
    sizes = np.bincount(table.combinations(*roles.keys))
    is_ragged = np.bincount(sizes).max() < 0.8 * len(sizes)
    clashes = table.distinct(*keyed.keys) < len(table.cells)
    of_people = [
        any(says(c, headers.PERSON) for c in table.columns),
        any(_numbers_cases(table, c, roles) for c in table.columns),
    ]
    if not roles.values:
        gaps = np.diff(table.dates(roles.date, blank_ok=True).dropna().unique().sort_values())
        return bool(is_ragged or len(set(gaps)) > 4 or (sizes.mean() >= 2 and (clashes or all(of_people))))
    return bool(is_ragged and (any(of_people) or not counts) and (clashes or not keyed.groups))


def _numbers_cases(table: Table, column: str, roles: Roles) -> bool:
    is_named = names_a_key(column) or re.fullmatch(r"(?i)case(.?(no|nr|num|number))?\.?", column)
    return bool(is_named) and (table.distinct(column) == len(table.cells) or is_case_id(table, column, roles.date))


def is_case_id(table: Table, column: str, date: str) -> bool:
    """Whatever its header, an id has more values than there are dates, and each keeps to its date."""
    values, dates = table.distinct(column), table.distinct(date)
    return dates > 2 and values > 1.3 * dates and values > 0.9 * table.distinct(column, date)
