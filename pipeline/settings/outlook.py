"""What to read off a forecast besides its quantiles."""

import math
import re
from contextlib import suppress
from typing import Annotated, Any

from pydantic import Field, field_validator

from pipeline.settings.section import AsList, Metavar, Section

SEASONAL = "seasonal"
BACKTESTED = ("totals", "exceeds", "exceeds_rate", "seasonal_percentile", "unusual_years", "per")
"""The settings whose answers a backtest scores."""


class OutlookSettings(Section):
    totals: bool = False
    """Also forecast the sums over regions, their parents and groups."""
    exceeds: Annotated[Any, Metavar("N|FILE|seasonal")] = None
    """Give the chance of passing this value, each region's limit in a table, or what is usual for the time of year."""
    exceeds_rate: float | None = Field(default=None, ge=0)
    """Give the chance of passing this rate per 100,000 people, or per --per."""
    seasonal_percentile: float = Field(default=75, ge=0, le=100)
    """What is usual for the time of year is this percentile of past years. Default: 75."""
    unusual_years: Annotated[list[int], AsList, Metavar("YEAR")] = []
    """A calendar year, such as a pandemic's, that has no part in what is usual."""
    per: int | None = Field(default=None, ge=1)
    """Also give rates per this many people."""
    outlook: bool = False
    """Add the trends' chances and the peak to the table. A workbook always has them."""
    steady_percent: float = Field(default=10, ge=0)
    """A series is steady within this percentage of its latest week. Default: 10."""
    nowcast: bool = False
    """Also give the latest dates, as they will stand once fully reported."""

    @field_validator("exceeds")
    @classmethod
    def _number_or_table(cls, limit: Any) -> Any:
        if isinstance(limit, str) and limit.lower() == SEASONAL:
            return SEASONAL
        with suppress(TypeError, ValueError):
            limit = float(limit.replace(",", "") if re.fullmatch(r"\d{1,3}(,\d{3})+", str(limit)) else limit)
        if isinstance(limit, float) and not 0 <= limit < math.inf:
            raise ValueError("a limit is a number of zero or more, a table of them, or 'seasonal'")
        return limit
