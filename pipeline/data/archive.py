"""Every release of the observations, and the one operation on it: what was known on a given day."""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from features.windows import Array
from pipeline.data.cadence import DAY as DAY
from pipeline.data.cadence import date_grid

ALWAYS = pd.Timestamp("1700-01-01")
"""The release date of values from a file without versions."""


@dataclass(frozen=True)
class Archive:
    rows: pd.DataFrame
    """`as_of, date, region, target, value`: each value in the release that first gave it, oldest first."""
    step: int
    """Days between dates: 1, 7, or 30 for a calendar month."""
    tallied: frozenset[str] = frozenset()
    """The targets that were counted from rows of cases, and so are new counts."""

    @property
    def regions(self) -> pd.Index:
        return self.rows["region"].cat.categories

    @property
    def targets(self) -> list[str]:
        return list(self.rows["target"].cat.categories)

    @property
    def next_origin(self) -> pd.Timestamp:
        """The first day that sees everything."""
        return max(self.rows["date"].max() + DAY, self.rows["as_of"].max())

    def known_on(self, origin: pd.Timestamp) -> "Archive":
        """Observations dated before `origin` and released by it. Nothing else leaves a trace."""
        return self.where((self.rows["date"] < origin) & (self.rows["as_of"] <= origin))

    def where(self, keep: pd.Series) -> "Archive":
        rows = self.rows[keep]
        used = {name: _without_unused(rows[name].array) for name in ("region", "target")}
        return replace(self, rows=rows.assign(**used))

    def delayed(self, days: int) -> "Archive":
        return replace(self, rows=self.rows.assign(as_of=self.rows["as_of"] + days * DAY))

    def grid(self, target: str, regions: pd.Index, dates: pd.DatetimeIndex) -> Array:
        """The newest values, regions by dates."""
        rows = self.rows[self.rows["target"] == target]
        across = regions.get_indexer(self.regions)[rows["region"].cat.codes]
        along = dates.get_indexer(rows["date"])
        inside = (across >= 0) & (along >= 0)
        newest = np.full((len(regions), len(dates)), -1)
        np.maximum.at(newest, (across[inside], along[inside]), np.flatnonzero(inside))
        return np.append(rows["value"].to_numpy(), np.nan)[newest]

    def whole_grid(self, target: str) -> Array:
        return self.grid(target, self.regions, date_grid(self.rows["date"].min(), self.rows["date"].max(), self.step))

    @cached_property
    def fingerprint(self) -> str:
        digest = hashlib.sha256(repr((list(self.regions), self.targets, self.step)).encode())
        for column in (self.rows["as_of"], self.rows["date"], self.rows["value"]):
            digest.update(column.to_numpy().tobytes())
        for column in (self.rows["region"], self.rows["target"]):
            digest.update(column.cat.codes.to_numpy(np.int32).tobytes())
        return digest.hexdigest()


def _without_unused(values: pd.Categorical) -> pd.Categorical:
    # Much quicker on millions of rows than `remove_unused_categories`, which sorts them.
    used = np.bincount(values.codes, minlength=len(values.categories)) > 0
    return values if used.all() else values.set_categories(values.categories[used])
