"""What to read off a forecast besides its quantiles."""

import math
import re
from contextlib import suppress
from typing import Annotated, Any

from pydantic import field_validator

from pipeline.settings.section import Metavar, Section


class OutlookSettings(Section):
    totals: bool = False
    """Also forecast the sums over regions, their parents and groups."""
    exceeds: Annotated[Any, Metavar("N|FILE")] = None
    """Give the chance of passing this value, or each region's limit in a table."""
    nowcast: bool = False
    """Also give the latest dates, as they will stand once fully reported."""

    @field_validator("exceeds")
    @classmethod
    def _number_or_table(cls, limit: Any) -> Any:
        with suppress(TypeError, ValueError):
            limit = float(limit.replace(",", "") if re.fullmatch(r"\d{1,3}(,\d{3})+", str(limit)) else limit)
        if isinstance(limit, float) and not 0 <= limit < math.inf:
            raise ValueError("a limit is a number of zero or more, or a table of them")
        return limit
