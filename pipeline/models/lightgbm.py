"""Another name under which to import `LightGBM`."""

from pipeline.models.booster import LightGBM

__all__ = ["LightGBM"]
