"""What the ensemble's members work from."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from features import Builder, Columns, Design, Signals
from features.covariates import LaggedCovariates, static
from features.windows import Array

Paths = tuple[Array, dict[str, Array]]
"""New counts at each step ahead: the blend's, and each member's."""


@dataclass(frozen=True)
class Material:
    signals: Signals
    borrowed: list[Signals]
    trainable: NDArray[np.bool_]
    horizon: int
    seed: int
    without: frozenset[str]

    def covariates(self) -> Columns:
        """The user's covariates, regions by dates, as extra features for a booster."""
        builders: list[Builder] = [LaggedCovariates()] if "static" in self.without else [LaggedCovariates(), static]
        return Design.build(self.signals, builders).columns
