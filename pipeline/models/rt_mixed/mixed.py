"""A linear mixed model with crossed random intercepts, fitted by REML.

This is lme4's profiled deviance (Bates and others, 2015) on SciPy's sparse solver. statsmodels fits the same
model, but holds crossed effects in one dense block, which thousands of counties do not fit.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.optimize import minimize
from scipy.sparse.linalg import splu

from features.windows import Array

Codes = NDArray[np.intp]
"""A group's number for each row, or -1 for none."""


@dataclass(frozen=True)
class MixedFit:
    coefficients: Array
    errors: Array
    """The coefficients' standard errors."""
    effects: dict[str, Array]
    """By grouping, each group's intercept."""
    spreads: dict[str, float]
    """By grouping, the standard deviation of the intercepts."""
    noise: float
    """The residual standard deviation of a row with weight 1."""

    def intercepts(self, groups: dict[str, Codes]) -> Array | float:
        """Each row's sum of random intercepts. A group that was not in the fit has none."""
        known = {name: np.minimum(codes, len(self.effects[name])) for name, codes in groups.items()}
        return sum((np.append(self.effects[name], 0)[codes] for name, codes in known.items()), 0.0)


def fit_mixed(design: Array, response: Array, weights: Array, groups: dict[str, Codes], ridge: Array) -> MixedFit:
    """`ridge` draws each coefficient towards 0, as would that many more rows of weight 1 in which it alone is 1."""
    sizes = [max(int(codes.max()), 0) + 1 for codes in groups.values()]
    root = np.sqrt(weights)
    blocks = [_indicators(codes, size, root) for codes, size in zip(groups.values(), sizes, strict=True)]
    random = sparse.hstack(blocks or [sparse.csc_array((len(root), 1))], format="csc")
    fixed = np.column_stack([design, response]) * root[:, None]
    within, across, plain = random.T @ random, random.T @ fixed, fixed.T @ fixed + np.diag(np.append(ridge, 0))
    freedom = len(response) - design.shape[1]

    def solve(relative_variances: Array) -> tuple[float, Array, Array, float, Array]:
        scale = np.repeat(np.sqrt(relative_variances), sizes) if groups else np.zeros(1)
        scaling = sparse.diags_array(scale)
        system = (scaling @ within @ scaling + sparse.eye_array(len(scale))).tocsc()
        factor = splu(system, diag_pivot_thresh=0, options={"SymmetricMode": True})
        solved = scale[:, None] * factor.solve(scale[:, None] * across)
        reduced = plain - across.T @ solved
        precision = reduced[:-1, :-1]
        coefficients = np.linalg.solve(precision, reduced[:-1, -1])
        variance = max(reduced[-1, -1] - reduced[-1, :-1] @ coefficients, 1e-12) / freedom
        deviance = np.log(factor.U.diagonal()).sum() + np.linalg.slogdet(precision)[1] + freedom * np.log(variance)
        return deviance, coefficients, solved @ np.append(-coefficients, 1), variance, precision

    best = np.full(len(groups), 0.1)
    if groups:
        options = {"xatol": 1e-3, "fatol": 1e-3, "initial_simplex": np.vstack([best, best + 0.2 * np.eye(len(best))])}
        best = minimize(lambda spreads: solve(spreads**2)[0], best, method="Nelder-Mead", options=options).x
    _, coefficients, effects, variance, precision = solve(best**2)
    return MixedFit(
        coefficients,
        np.sqrt(variance * np.diag(np.linalg.inv(precision))),
        dict(zip(groups, np.split(effects, np.cumsum(sizes, dtype=int)), strict=False)),
        dict(zip(groups, np.abs(best) * np.sqrt(variance), strict=True)),
        float(np.sqrt(variance)),
    )


def _indicators(codes: Codes, size: int, values: Array) -> sparse.csc_array:
    rows = np.flatnonzero(codes >= 0)
    return sparse.csc_array((values[rows], (rows, codes[rows])), shape=(len(codes), size))
