"""Moved to `diagnostics`."""

from pipeline.evaluation.diagnostics import AVERAGE

__all__ = ["AVERAGE"]
