"""Charts, the HTML page and the workbook. Each chart takes a run folder, or `open_run` of one, and returns a figure.

The functions load on first use, so that writing a workbook does not wait for matplotlib.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pipeline.report.forecast_charts import fan_chart
    from pipeline.report.page import write_report
    from pipeline.report.score_charts import (
        calibration,
        error_by_horizon,
        error_by_region,
        error_by_round,
        residuals,
        worst_regions,
    )

__all__ = [
    "calibration",
    "error_by_horizon",
    "error_by_region",
    "error_by_round",
    "fan_chart",
    "residuals",
    "worst_regions",
    "write_report",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
    homes = (import_module(f"{__name__}.{module}") for module in ("forecast_charts", "score_charts", "page"))
    return next(getattr(home, name) for home in homes if hasattr(home, name))
