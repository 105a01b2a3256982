"""Moved to `pipeline.uncertainty.nowcast`."""

from pipeline.uncertainty.nowcast import nowcast_of, revised_signals

__all__ = ["nowcast_of", "revised_signals"]
