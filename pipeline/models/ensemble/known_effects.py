"""The immediate effect of covariates known in advance, such as a holiday's dip in reporting."""

import numpy as np

from features import Signals
from features.windows import Array, shift

PRIOR_ROWS = 0.2
"""The ridge penalty, in rows that show the covariate's whole range."""
PRIOR_SHARE = 0.002


def known_effects(signals: Signals, horizon: int) -> Array:
    """A multiplier for each region and date, as far as the horizon.

    It is fitted on how a date departs from the same weekday in the weeks on either side, so that a
    covariate which merely drifts along with the epidemic gets no credit for it.
    """
    regions, dates = signals.new.shape
    if not signals.known_ahead:
        return np.ones((regions, dates + horizon))

    def departure(values: Array) -> Array:
        return values - (shift(values, signals.week) + shift(values, -signals.week)) / 2

    raw = np.nan_to_num(np.array(list(signals.known_ahead.values())))
    low, high = (extreme(raw[..., :dates], axis=(1, 2), keepdims=True) for extreme in (np.min, np.max))
    usual = np.median(raw[..., :dates], axis=2, keepdims=True)
    covariates = (np.clip(raw, low, high) - usual) / np.where(high > low, high - low, 1)
    change = departure(np.log1p(signals.new))
    seen = np.isfinite(change)
    rows = departure(covariates[..., :dates])[:, seen]
    weighted = rows * (signals.level / (signals.level + 10))[seen]
    penalty = (PRIOR_ROWS + PRIOR_SHARE * seen.sum()) * np.eye(len(rows))
    effects = np.linalg.solve(weighted @ rows.T + penalty, weighted @ change[seen])
    return np.exp(np.tensordot(effects, covariates, 1))
