"""Charts and the HTML page. Each chart takes a run folder, or `open_run` of one, and returns a matplotlib figure."""

from pipeline.report.page import write_report
from pipeline.report.region_chart import fan_chart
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
