"""The former names of `pipeline.data.anomalies`, until the nowcast has moved to it."""

from features.windows import Array
from pipeline.data.anomalies import ReportingAnomalies as Doubts
from pipeline.data.anomalies import bridge_isolated_outliers, flag_recent_anomalies, weekday_factors

__all__ = ["Doubts", "doubt_newest", "weekday_factors", "without_lone_faults"]


def doubt_newest(new: Array, week: int) -> tuple[Array, Doubts]:
    return flag_recent_anomalies(new, 7 // week)


def without_lone_faults(new: Array, week: int) -> Array:
    return bridge_isolated_outliers(new, 7 // week)
