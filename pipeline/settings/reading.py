"""How to read a file of counts. Each setting is inferred when it is left out."""

from typing import Annotated, Literal

from pydantic import Field, field_validator

from pipeline.settings.section import AsList, Section

Kind = Literal["total", "new"]


class ReadingSettings(Section):
    date_column: str | None = None
    report_column: str | None = None
    region_column: Annotated[list[str], AsList] = []
    group_column: Annotated[list[str], AsList] = []
    target_column: str | None = None
    value_column: Annotated[list[str], AsList] = []
    history_column: Annotated[list[str], AsList] = []
    columns: Literal["regions", "targets"] | None = None
    count_rows: bool = False
    absent: Literal["zero", "missing"] | None = None
    kind: Kind | dict[str, Kind] | None = None
    date_order: Literal["dmy", "mdy"] | None = None
    decimal: Literal[".", ","] | None = None
    weekly: bool = False
    incomplete: int = Field(default=0, ge=0, le=60)

    @field_validator("kind", mode="before")
    @classmethod
    def _by_target(cls, kind: object) -> object:
        """On the command line, `cases=total,beds=new` stands for a table of kinds."""
        if isinstance(kind, str) and all("=" in part for part in kind.split(",")):
            return dict(part.strip().rsplit("=", 1) for part in kind.split(","))
        return kind
