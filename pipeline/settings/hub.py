"""What a team tells a forecast hub, and what a hub's own files may leave unsaid."""

from datetime import date
from typing import Annotated, Any

from pipeline.settings.section import Metavar, Section


class HubSettings(Section):
    samples: bool = False
    """Also write sample paths, for a hub that takes them."""
    team: dict[str, Any] = {}
    target_columns: dict[str, str] = {}
    """By target, the column of the hub's data that holds it."""
    cutoff: Annotated[date | dict[date, date] | None, Metavar("DATE")] = None
    """The last day whose releases a round sees, if the hub has moved its deadline.

    One day is for the round nearest to it. A table gives a day for each round.
    """
