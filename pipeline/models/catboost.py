"""Another name under which to import `CatBoost`."""

from pipeline.models.booster import CatBoost

__all__ = ["CatBoost"]
