"""Moved to `pipeline.uncertainty.quantiles`."""

from pipeline.uncertainty.quantiles import interpolated_quantiles

__all__ = ["interpolated_quantiles"]
