"""What a column is, going by its name and its cells."""

import re

from pipeline.data.table import Table, simplified
from pipeline.messages import UserError, some

DATE_NAMES = ("date", "target_end_date", "week_ending", "week_ending_date", "week_end", "time_value", "ds")
RELEASE_NAMES = ("as_of", "release_date", "issue", "release")
TARGET_NAMES = ("target", "signal", "variable")
VALUE_NAMES = ("observation", "value", "target_value")
REGION_IDS = ("region", "location", "fips", "geo_value", "unique_id")
STATIC_NAMES = {"population": r"population|pop(ulation|data)?\d*", "lat": "lat|latitude", "lon": "lon|long|longitude"}
NOT_COUNTS = re.compile(
    r"(?i)(.*[_ -]|forecast|u)?id|index|#|row|no\.?|weight|issue|lag|code\d?"
    r"|((epi|mmwr|iso)[_ ]?)?(year|month|week|day|weekday)"
)


def date_column(table: Table) -> str | None:
    if named := table.find(*DATE_NAMES):
        return named
    dated = [c for c in table.columns if c != table.find(*RELEASE_NAMES) and table.holds_dates(c)]
    if len(dated) > 1:
        raise UserError(f"{table.name}: {some(dated)} all hold dates. Choose one with --date-column.")
    return dated[0] if dated else None


def static_name(column: str) -> str | None:
    """What a column is called among the facts about regions, if it is one of them."""
    return next((name for name, form in STATIC_NAMES.items() if re.fullmatch(form, simplified(column))), None)


def is_measurement(table: Table, column: str) -> bool:
    is_code = simplified(column) in map(simplified, REGION_IDS) or simplified(column).endswith("fips")
    return not is_code and not NOT_COUNTS.fullmatch(column) and table.holds_numbers(column)
