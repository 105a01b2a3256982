"""Another name under which to import `Regressor`."""

from pipeline.models.booster import Regressor

__all__ = ["Regressor"]
