"""Works out which column is the date, the region, the target and the counts."""

from dataclasses import dataclass

from pipeline.data.headers import RELEASE_NAMES, TARGET_NAMES, VALUE_NAMES, date_column, is_measurement, static_name
from pipeline.data.places import region_columns
from pipeline.data.table import Table
from pipeline.messages import UserError, some
from pipeline.settings import Settings


@dataclass(frozen=True)
class Roles:
    date: str
    regions: list[str]
    values: list[str]
    target: str | None = None
    release: str | None = None

    def __str__(self) -> str:
        parts = [f"dates in '{self.date}'"]
        parts += [f"regions in '{' / '.join(self.regions)}'" if self.regions else "one region"]
        parts += [f"releases in '{self.release}'"] if self.release else []
        parts += [f"targets in '{self.target}'"] if self.target else []
        return ", ".join([*parts, f"values in {some(map(repr, self.values), 12)}"])


def infer_roles(table: Table, settings: Settings) -> Roles:
    release = table.find(*RELEASE_NAMES)
    date = table.require(settings.date_column) if settings.date_column else date_column(table)
    if date is None:
        raise UserError(f"{table.name}: no date among {some(table.columns)}. Name it with --date-column.")
    target = table.find(*TARGET_NAMES)
    if target is not None and table.holds_numbers(target):
        target = None
    keys = [column for column in (date, release, target) if column is not None]
    rest = [column for column in table.columns if column not in keys]
    regions = [table.require(name) for name in settings.region_column] or region_columns(table, rest, keys)
    values = [table.require(name) for name in settings.value_column]
    if not values and target and (value := table.find(*VALUE_NAMES)):
        values = [value]
    values = values or [column for column in rest if column not in regions and is_measurement(table, column)]
    values = values if settings.value_column else [v for v in values if not static_name(v)]
    if not values or (target and len(values) > 1):
        raise UserError(f"{table.name}: can't tell which column holds the counts. Name it with --value-column.")
    return Roles(date, regions, values, target, release)
