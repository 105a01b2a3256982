"""How to read a file of counts. Each setting is inferred when it is left out."""

from typing import Annotated, Literal

from pydantic import Field

from pipeline.settings.section import AsList, Section

Kind = Literal["total", "new"]


class ReadingSettings(Section):
    date_column: str | None = None
    region_column: Annotated[list[str], AsList] = []
    group_column: Annotated[list[str], AsList] = []
    value_column: Annotated[list[str], AsList] = []
    kind: Kind | dict[str, Kind] | None = None
    date_order: Literal["dmy", "mdy"] | None = None
    decimal: Literal[".", ","] | None = None
    weekly: bool = False
    incomplete: int = Field(default=0, ge=0, le=60)
