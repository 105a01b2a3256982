"""Sizes past which input is refused, before anything is allocated for it."""

from pipeline.messages import UserError

MAX_FILE_BYTES = 2_000_000_000
MAX_ROWS = 50_000_000
MAX_REGIONS = 100_000
MAX_SPAN_DAYS = 50 * 366
MAX_GRID_CELLS = 50_000_000
MAX_HORIZON_DAYS = 6 * 366
MAX_FORECAST_ROWS = 100_000_000


def refuse_past(limit: int, amount: int, what: str, fix: str) -> None:
    if amount > limit:
        raise UserError(f"{what}: {amount:,} is over the limit of {limit:,}. {fix}")
