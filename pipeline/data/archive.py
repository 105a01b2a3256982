"""Every release of the observations, and the one operation on it: what was known on a given day."""

import hashlib
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from features.windows import Array
from pipeline.data.cadence import DAY, date_grid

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
    headings: dict[str, str] = field(default_factory=dict)
    """By target, what else its file calls it, such as a percent sign in its cells."""
    group_columns: tuple[str, ...] = ()
    withheld_marks: tuple[str, ...] = ()
    """These two as the files spell them, for questions."""
    days_to_end: int = 0
    """From a date to the last day of the period that it names: 6 where weeks are dated by their first day."""
    blanks: pd.DataFrame = field(default_factory=pd.DataFrame)
    """Like `rows`, for the cells that have a row but no value."""

    @property
    def regions(self) -> pd.Index:
        return self.rows["region"].cat.categories

    @property
    def targets(self) -> list[str]:
        return list(self.rows["target"].cat.categories)

    @property
    def next_origin(self) -> pd.Timestamp:
        """The first day that sees everything."""
        return max(self.rows["date"].max() + (self.days_to_end + 1) * DAY, self.rows["as_of"].max())

    def known_on(self, origin: pd.Timestamp) -> "Archive":
        """Observations whose period ended before `origin`, and that were released by it. No other leaves a trace."""
        known = self.where((self.rows["date"] < origin - self.days_to_end * DAY) & (self.rows["as_of"] <= origin))
        return replace(known, blanks=self.blanks[self.blanks["as_of"] <= origin]) if len(self.blanks) else known

    def where(self, keep: pd.Series) -> "Archive":
        rows = self.rows[keep]
        used = {name: _without_unused(rows[name].array) for name in ("region", "target")}
        return replace(self, rows=rows.assign(**used))

    def delayed(self, days: int) -> "Archive":
        return replace(self, rows=self.rows.assign(as_of=self.rows["as_of"] + days * DAY))

    def grid(self, target: str, regions: pd.Index, dates: pd.DatetimeIndex) -> Array:
        """The newest values, regions by dates."""
        rows = self.rows_of(target)
        across = regions.get_indexer(self.regions)[self.rows["region"].array.codes[rows]]
        along = dates.get_indexer(self.rows["date"].to_numpy()[rows])
        # Of a cell's values the last is kept, and those off the grid land in a spare row and column.
        grid = np.full((len(regions) + 1, len(dates) + 1), np.nan)
        grid[across, along] = self.rows["value"].to_numpy()[rows]
        return grid[:-1, :-1].copy()

    def rows_of(self, target: str | None) -> NDArray[np.intp]:
        """The positions of a target's rows, or of all."""
        return np.arange(len(self.rows)) if target is None else np.flatnonzero(self.rows["target"].array == target)

    @cached_property
    def dates(self) -> pd.DatetimeIndex:
        return date_grid(self.rows["date"].min(), self.rows["date"].max(), self.step)

    def whole_grid(self, target: str) -> Array:
        return self.grid(target, self.regions, self.dates)

    def written(self, target: str) -> NDArray[np.bool_]:
        """The cells of `whole_grid` that have a row, be it blank."""
        has_value = np.isfinite(self.whole_grid(target))
        if self.blanks.empty:
            return has_value
        blanks = Archive(self.blanks.astype({"region": "category"}).assign(value=0.0), self.step)
        return has_value | np.isfinite(blanks.grid(target, self.regions, self.dates))

    @cached_property
    def fingerprint(self) -> str:
        digest = hashlib.sha256(repr((list(self.regions), self.targets, self.step, self.days_to_end)).encode())
        for column in (self.rows["as_of"], self.rows["date"], self.rows["value"]):
            digest.update(column.to_numpy().tobytes())
        for column in (self.rows["region"], self.rows["target"]):
            digest.update(column.cat.codes.to_numpy(np.int32).tobytes())
        return digest.hexdigest()


def _without_unused(values: pd.Categorical) -> pd.Categorical:
    # Much quicker on millions of rows than `remove_unused_categories`, which sorts them.
    used = np.bincount(values.codes, minlength=len(values.categories)) > 0
    return values if used.all() else values.set_categories(values.categories[used])
