"""What other regions and other targets say about a region."""

from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from features.signals import Columns, Signals
from features.windows import Array, mean_over_regions, rolling_mean, shift

MOST_OTHER_TARGETS = 3
WEEKS_COMPARED, CUSHION = 52, 5


def shared_part(values: Array, weights: Array) -> Array:
    """Each date's weighted mean over all regions, shrunk to zero by one imagined region."""
    return (values * weights).sum(axis=0) / (weights.sum(axis=0) + 1)


def siblings_part(signals: Signals, values: Array, weights: Array) -> Array:
    """The `shared_part`, moved toward the mean of the regions with the same parent."""
    shared, parents = shared_part(values, weights), signals.parents
    if parents is None or not parents.any():
        return np.broadcast_to(shared, values.shape)
    members = csr_array((1.0 * (parents > 0), (parents, np.arange(len(parents)))))
    return shared + (members @ (weights * (values - shared)) / (members @ weights + 1))[parents]


def pooled(signals: Signals) -> Columns:
    """Growth averaged over all regions, the larger ones counting for more."""
    weights = signals.level**0.5
    return {f"pooled_growth_{weeks}w": mean_over_regions(signals.growth(weeks), weights) for weeks in (1, 2, 4)}


def leading(signals: Signals) -> Columns:
    """The other targets' growth and relative size, since cases move before deaths do."""
    columns: Columns = {}
    for name in signals.others:
        other = signals.of_other(name)
        for weeks in (0, 1, 2):
            columns[f"{name}_growth_{weeks}w_ago"] = shift(other.growth(), weeks * signals.week)
        columns[f"{name}_ratio"] = shift(other.log_level, signals.week) - signals.log_level
    return columns


def leader_of(signals: Signals) -> str | None:
    """The target whose weekly growth predicts this one's better than the reverse, by three standard errors."""
    training = signals.training
    own, edges = _growth(training.new, training.week), {}
    for name, counts in training.others.items():
        other = _growth(counts, training.week)
        edges[name] = lagged_correlation(other, own, 1) - max(lagged_correlation(own, other, 1), 0)
    clear = [name for name, edge in edges.items() if edge * np.sqrt(np.isfinite(own[:, 1:]).sum()) > 3]
    return max(clear, key=edges.__getitem__, default=None)


def with_closest_targets(signals: Signals) -> Signals:
    """Keeps the few other targets whose growth best matches this one's, up to two weeks before it.

    Were every target to draw on every other, the cost would grow with the square of their number.
    """
    if len(signals.others) <= MOST_OTHER_TARGETS:
        return signals
    training = signals.training
    own = _growth(training.new, training.week)
    growths = {name: _growth(counts, training.week) for name, counts in training.others.items()}
    match = {name: max(lagged_correlation(other, own, weeks) for weeks in range(3)) for name, other in growths.items()}
    closest = sorted(match, key=match.__getitem__, reverse=True)[:MOST_OTHER_TARGETS]
    return replace(signals, others={name: signals.others[name] for name in signals.others if name in closest})


def _growth(counts: Array, week: int) -> Array:
    """By whole weeks up to the last date."""
    sums = week * rolling_mean(counts, week)[:, week - 1 :][:, ::-week][:, :WEEKS_COMPARED]
    return np.diff(np.log(sums[:, ::-1] + CUSHION))


def lagged_correlation(first: Array, second: Array, lag: int) -> float:
    """Over all regions and dates, with `second` that many columns later."""
    pairs = np.array([shift(first, lag), second])
    first, second = (one - one.sum() / max(len(one), 1) for one in pairs[:, np.isfinite(pairs).all(axis=0)])
    return float(first @ second / (np.linalg.norm(first) * np.linalg.norm(second) + 1e-9))
