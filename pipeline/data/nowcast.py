"""Corrects the newest weeks for the revisions that they usually get."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd
from scipy.special import ndtri

from features import Signals
from features.windows import Array
from pipeline.data.panel import Panel

RELEASES = 12
AGES = 3
"""How many of the newest weeks are corrected."""
LARGEST_REVISION = 0.2
MEMORY = 0.9


def revised_signals(panel: Panel, target: str, horizon: int = 0) -> Signals:
    """The target's signals, with each region's usual revision at each age shrunk to that of all regions."""
    signals = panel.signals(target, horizon)
    if not (links := _links(panel, target)):
        return signals
    changes, weights = np.array(links).swapaxes(0, 1)
    weights = weights * MEMORY ** np.arange(len(links))[:, None, None]
    change, weight = (weights * changes).sum(axis=0), weights.sum(axis=0)
    everywhere = change.sum(axis=0) / (weight.sum(axis=0) + 10)
    still_to_come = ((change + 2 * everywhere) / (weight + 2)).cumsum(axis=1)[:, -len(signals.dates) :]
    new = signals.new.copy()
    new[:, -AGES:] = np.maximum(np.expm1(np.log1p(new[:, -AGES:]) + still_to_come), 0)
    return replace(signals, new=new)


def nowcast_quantiles(panel: Panel, target: str, levels: tuple[float, ...]) -> Array:
    """Regions by the newest dates by levels: the new counts that they will have once reporting is complete."""
    counts = revised_signals(panel, target).new[:, -AGES:]
    changes = np.array([change for change, _ in _links(panel, target)] or [np.zeros((1, AGES))])
    spread = np.sqrt(changes.var(axis=(0, 1)).cumsum())[-counts.shape[1] :]
    return np.expm1(np.log1p(counts)[..., None] + spread[:, None] * ndtri(levels))


def _links(panel: Panel, target: str) -> list[tuple[Array, Array]]:
    # Kept on the panel, as its cached properties are.
    kept = vars(panel).setdefault("_revisions", {})
    if target not in kept:
        kept[target] = _recent_links(panel, target) if panel.step == 7 else []
    return kept[target]


def _recent_links(panel: Panel, target: str) -> list[tuple[Array, Array]]:
    """From the newest pair of releases back: how much the later changed the earlier's last weeks, and weights."""
    if panel.known.archive.rows["as_of"].nunique() == 1:
        return []

    def counts(seen: Panel, dates: pd.DatetimeIndex) -> Array:
        series = seen.series[target]
        values = pd.DataFrame(series.repaired.new * series.unit / panel.series[target].unit, seen.regions, seen.dates)
        return values.reindex(index=panel.regions, columns=dates).to_numpy()

    links = []
    for later, earlier in pairwise(panel.earlier(weeks) for weeks in range(RELEASES + 1)):
        # After a break in publication, older habits of reporting no longer count.
        if earlier.is_empty or (later.dates[-1] - earlier.dates[-1]).days > 14:
            break
        dates = pd.date_range(end=earlier.dates[-1], periods=AGES, freq="7D")
        revised = counts(later, dates)
        change = np.log1p(revised) - np.log1p(counts(earlier, dates))
        wholly_wrong = np.mean(np.abs(change[:, -1]) > 2 * LARGEST_REVISION) >= 0.5
        if later.dates[-1] > earlier.dates[-1] and not wholly_wrong:
            weight = np.where(np.isfinite(change), revised / (revised + 10), 0)
            links.append((np.clip(np.nan_to_num(change), -LARGEST_REVISION, LARGEST_REVISION), weight))
    return links
