"""Lays features and labels out as the rows that a learner sees."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd

from features.signals import Builder, Columns, Signals
from features.targets import Target
from features.windows import Array, Positions, rolling_mean, shift


@dataclass(frozen=True)
class Design:
    """Features built once for a set of signals; rows are then picked by region, date and horizon."""

    signals: Signals
    columns: Columns

    @classmethod
    def build(cls, signals: Signals, builders: Sequence[Builder], borrowed: bool = False) -> "Design":
        """A `borrowed` series goes without the features that ask for what it lacks, such as a population."""
        columns: Columns = {}
        for build in builders:
            with suppress(*((LookupError, ValueError) if borrowed else ())):
                columns |= {name: np.broadcast_to(v, signals.new.shape) for name, v in build(signals).items()}
        return cls(signals, columns)

    def rows(self, regions: Positions, dates: Positions, horizons: Positions) -> pd.DataFrame:
        rows = {name: values[regions, dates] for name, values in self.columns.items()}
        rows["horizon"] = horizons.astype(float)
        if "weekday" in rows:
            rows["weekday_ahead"] = (rows["weekday"] + horizons) % 7
        for name, values in self.signals.known_ahead.items():
            rows[f"{name}_now"] = rolling_mean(values, self.signals.week)[regions, dates]
            rows[f"{name}_ahead"] = values[regions, dates + horizons]
        return pd.DataFrame(rows, dtype=np.float32)

    def latest(self, horizon: int) -> pd.DataFrame:
        """The rows to predict from: for each region in turn, every horizon from the last date."""
        region_count, date_count = self.signals.new.shape
        regions, steps = np.divmod(np.arange(region_count * horizon), horizon)
        return self.rows(regions, np.full_like(regions, date_count - 1), steps + 1)


def training_matrix(
    design: Design,
    target: Target,
    horizon: int,
    max_rows: int | None = None,
    seed: int = 0,
) -> pd.DataFrame:
    """Features and a `label` column, indexed by the positions of the region and the date.

    A row exists only if its label lies wholly within the signals and ends on a trainable cell. Rows
    from before a region's first count teach nothing and are left out. Past `max_rows`, rows are sampled.
    """
    signals, random = design.signals, np.random.default_rng(seed)
    allowed = np.ones(signals.new.shape) if signals.trainable is None else np.where(signals.trainable, 1.0, np.nan)
    started = (signals.total > 0) & np.isfinite(signals.new)
    cells, horizons, labels = [], [], []
    for ahead in range(1, horizon + 1):
        label = target.label(signals, ahead, signals.outcome(ahead)) * shift(allowed, -ahead)
        usable = np.flatnonzero(started & np.isfinite(label))
        if max_rows is not None and len(usable) > max_rows // horizon:
            usable = np.sort(random.choice(usable, max_rows // horizon, replace=False))
        cells.append(usable)
        horizons.append(np.full_like(usable, ahead))
        labels.append(label.ravel()[usable])
    regions, dates = np.divmod(np.concatenate(cells), len(signals.dates))
    matrix = design.rows(regions, dates, np.concatenate(horizons)).assign(label=np.concatenate(labels))
    return matrix.set_axis(pd.MultiIndex.from_arrays([regions, dates], names=["region", "date"]))


def outcomes_from(signals: Signals, target: Target, labels: Array) -> Array:
    """Turns labels predicted for `Design.latest` into outcomes, regions by horizons."""
    labels = labels.reshape(len(signals.new), -1)
    steps = range(labels.shape[1])
    return np.hstack([target.invert(signals, step + 1, labels[:, step : step + 1]) for step in steps])
