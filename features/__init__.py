"""Pure feature builders and targets, vectorised over regions. Nothing here reads a file."""

from features.matrix import Design, Increasing
from features.signals import Builder, Columns, Signals

__all__ = ["Builder", "Columns", "Design", "Increasing", "Signals"]
