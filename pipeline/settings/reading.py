"""How to read a file of counts. Each setting is inferred when it is left out."""

import re
from typing import Annotated, Literal, get_args

from pydantic import Field, ValidationInfo, field_validator

from pipeline.settings.section import AsList, Metavar, Names, Section

Kind = Literal["total", "new", "level", "rate", "share"]
DeclaredKind = Literal[Kind, "rolling"]
"""A rolling sum or mean is a level whose values each cover the days before them."""
ANSWER_TABLES = ("where", "mark", "rename", "kind")


class ReadingSettings(Section):
    date_column: str | None = None
    """The column of dates."""
    year_column: str | None = None
    """The column of years, where the column of dates holds only a week's or a month's number."""
    report_column: str | None = None
    """The column that says when each row's cases were reported."""
    region_column: Names = []
    """A column that names the region. Give the widest first."""
    region_in_name: bool = False
    """Each file is one region, which its name gives."""
    rename: Annotated[dict[str, str], Metavar("OLD=NEW")] = {}
    """Read a region or group under another name, so that two names are one series."""
    total_row: str | None = None
    """The region that is the data's own total of the others, or none."""
    group_column: Names = []
    """A further key that is not a place, such as the age group."""
    target_column: str | None = None
    """A column that names each row's target."""
    value_column: Names = []
    """A column of counts."""
    history_column: Names = []
    """A column of --history to learn from."""
    columns: Literal["regions", "targets", "delays"] | None = None
    """What the columns of numbers are. In a reporting triangle they are delays."""
    count_rows: bool = False
    """Each row is one case."""
    where: Annotated[dict[str, Annotated[list[str | int], AsList]], Metavar("COLUMN=VALUE")] = {}
    """Read only the rows with this value. Of several values for one column, any will do."""
    repeats: Literal["sum", "mean"] | None = None
    """How to combine several rows for one date and series."""
    absent: Literal["zero", "missing"] | None = None
    """What a date with no row means."""
    mark: Annotated[dict[str, float | Literal["missing"]], Metavar("TEXT=VALUE")] = {}
    """What a mark among the numbers stands for: ND=0 or ND=missing."""
    kind: Annotated[dict[str, DeclaredKind] | DeclaredKind | None, Metavar("KIND")] = None
    """What the numbers are: total, new, level, rolling, rate or share. For one target: beds=level."""
    encoding: str | None = None
    """The data's text encoding, such as cp1250."""
    date_order: Literal["dmy", "mdy"] | None = None
    """How to read dates such as 03/04/2020."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark."""
    week_system: Literal["cdc", "iso"] | None = None
    """Whether weeks end on Saturday (cdc) or Sunday (iso), both in the file's week numbers and for --weekly."""
    months: bool = False
    """Numbers such as 202403 are months, not weeks."""
    weekly: bool = False
    """Make days into whole weeks, dated by their last day."""
    incomplete: int = Field(default=0, ge=0, le=60)
    """How many of the newest periods are still being reported."""

    @field_validator("where", mode="before")
    @classmethod
    def _by_column(cls, where: object) -> object:
        """On the command line, each `COLUMN=VALUE` adds to a table of columns and their values."""
        if not isinstance(where, str | list | tuple):
            return where
        table: dict[str, list[str]] = {}
        for condition in [where] if isinstance(where, str) else where:
            column, equals, value = str(condition).partition("=")
            if not equals:
                raise ValueError(f"write '{condition}' as COLUMN=VALUE")
            table.setdefault(column.strip(), []).append(value)
        return table

    @field_validator("kind", "mark", "rename", mode="before")
    @classmethod
    def _by_name(cls, given: object, info: ValidationInfo) -> object:
        """On the command line, each `NAME=VALUE` adds to a table. Kinds may share one option, or name no target."""
        if not isinstance(given, str | list | tuple):
            return given
        pairs = [given] if isinstance(given, str) else list(map(str, given))
        if info.field_name == "kind":
            if pairs and not any("=" in pair for pair in pairs):
                if pairs[-1] not in get_args(DeclaredKind):
                    raise ValueError(f"choose from {', '.join(get_args(DeclaredKind))}")
                return pairs[-1]
            pairs = [pair for text in pairs for pair in re.findall(r"(.+?=\w+|.+)(?:,|$)", text)]
        if lone := [pair for pair in pairs if "=" not in pair]:
            raise ValueError(f"write '{lone[0]}' as NAME=VALUE")
        return dict(pair.strip().rsplit("=", 1) for pair in pairs)

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str | None) -> str | None:
        try:
            "".encode(encoding or "utf-8")
        except LookupError:
            raise ValueError("no such encoding") from None
        return encoding
