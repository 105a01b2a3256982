"""What a team tells a forecast hub, and what a hub's own files may leave unsaid."""

from datetime import date
from typing import Any

from pipeline.settings.section import Section


class HubSettings(Section):
    samples: bool = False
    team: dict[str, Any] = {}
    target_columns: dict[str, str] = {}
    """By target, the column of the hub's data that holds it."""
    cutoff: date | dict[date, date] | None = None
    """The last day whose releases a round may see: for the round nearest to that day, or by round."""
