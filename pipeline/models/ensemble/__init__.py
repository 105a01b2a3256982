"""The default model: a pooled, damped trend, and correctors that are trusted only with what it has missed."""

from pipeline.models.ensemble.model import Ensemble, Explanation

__all__ = ["Ensemble", "Explanation"]
