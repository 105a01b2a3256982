"""Another name under which to import `AdaBoost`."""

from pipeline.models.booster import AdaBoost

__all__ = ["AdaBoost"]
