"""Pure feature builders and targets, vectorised over regions. Nothing here reads a file."""

from features.matrix import Design, Increasing, training_matrix
from features.signals import Builder, Columns, Signals
from features.targets import TARGETS, Target

__all__ = ["TARGETS", "Builder", "Columns", "Design", "Increasing", "Signals", "Target", "training_matrix"]
