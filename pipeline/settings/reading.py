"""How to read a file of counts. Each setting is inferred when it is left out."""

import shlex
from typing import Annotated, Literal

from pydantic import Field, field_validator

from pipeline.settings.section import AsList, Metavar, Names, Section

Kind = Literal["total", "new", "level", "rate", "share"]


def option(name: str, value: str) -> str:
    """An option as it can be pasted into a shell.

    >>> print(option("where", "Case status=Confirmed"), option("kind", "cases=new"))
    --where 'Case status=Confirmed' --kind cases=new
    """
    return f"--{name} {shlex.quote(value)}"


class ReadingSettings(Section):
    date_column: str | None = None
    """The column of dates."""
    report_column: str | None = None
    """The column that says when each row's cases were reported."""
    region_column: Names = []
    """A column that names the region. Give the widest first."""
    group_column: Names = []
    """A further key that is not a place, such as the age group."""
    target_column: str | None = None
    """A column that names each row's target."""
    value_column: Names = []
    """A column of counts."""
    history_column: Names = []
    """A column of --history to learn from."""
    columns: Literal["regions", "targets"] | None = None
    """What the columns of numbers are, in a file with no region column."""
    count_rows: bool = False
    """Each row is one case."""
    where: Annotated[dict[str, Annotated[list[str | int], AsList]], Metavar("COLUMN=VALUE")] = {}
    """Read only the rows with this value. Of several values for one column, any will do."""
    repeats: Literal["sum", "mean"] | None = None
    """How to combine several rows for one date and series."""
    absent: Literal["zero", "missing"] | None = None
    """What a date with no row means."""
    kind: Annotated[Kind | dict[str, Kind] | None, Metavar("KIND")] = None
    """What the numbers are: total, new, level, rate or share. For each target: cases=total,beds=level."""
    date_order: Literal["dmy", "mdy"] | None = None
    """How to read dates such as 03/04/2020."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark."""
    weekly: bool = False
    """Whole Sunday-Saturday weeks, dated by their Saturday."""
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

    @field_validator("kind", mode="before")
    @classmethod
    def _by_target(cls, kind: object) -> object:
        """On the command line, `cases=total,beds=new` stands for a table of kinds."""
        if isinstance(kind, str) and all("=" in part for part in kind.split(",")):
            return dict(part.strip().rsplit("=", 1) for part in kind.split(","))
        return kind
