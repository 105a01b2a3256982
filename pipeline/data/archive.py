"""Every release of the observations, and the one operation on it: what was known on a given day."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from operator import attrgetter
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from features.windows import Array
from pipeline.data.cadence import DAY, date_grid
from pipeline.storage.writes import hash_of

ALWAYS = pd.Timestamp("1700-01-01")
"""The release date of values from a file without versions."""


@dataclass(frozen=True, eq=False)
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
    days_to_end: int = 0
    """From a date to the last day of the period that it names: 6 where weeks are dated by their first day."""
    blanks: pd.DataFrame = field(default_factory=pd.DataFrame)
    """Like `rows`, for the cells that have a row but no value."""

    @cached_property
    def regions(self) -> pd.Index:
        return self.rows["region"].cat.categories

    @cached_property
    def targets(self) -> list[str]:
        return list(self.rows["target"].cat.categories)

    @cached_property
    def dates(self) -> pd.DatetimeIndex:
        return date_grid(self.rows["date"].min(), self.rows["date"].max(), self.step)

    @property
    def visible_from(self) -> pd.Series:
        """The first origin that sees each row: its period has ended, and it has been released."""
        return np.maximum(self.rows["date"] + (self.days_to_end + 1) * DAY, self.rows["as_of"])

    @cached_property
    def next_origin(self) -> pd.Timestamp:
        """The first day that sees everything."""
        return self.visible_from.max()

    def known_on(self, origin: pd.Timestamp) -> "Archive":
        """The rows that the origin sees. No other leaves a trace."""
        known = self if origin >= self.next_origin else self.where(self.visible_from <= origin)
        is_late = len(self.blanks) and self.blanks["as_of"].max() > origin
        return replace(known, blanks=self.blanks[self.blanks["as_of"] <= origin]) if is_late else known

    def where(self, keep: pd.Series) -> "Archive":
        rows = self.rows[keep]
        used = {name: without_unused(rows[name].array) for name in ("region", "target")}
        return replace(self, rows=rows.assign(**used))

    def delayed(self, days: int) -> "Archive":
        return replace(self, rows=self.rows.assign(as_of=self.rows["as_of"] + days * DAY))

    def column(self, name: str, target: str | None) -> Any:
        """A column of one target's rows, or of all."""
        values = self.rows[name].array
        return values if target is None or self.targets == [target] else values[self.rows["target"].array == target]

    def triangle(self, target: str, regions: pd.Index, dates: pd.DatetimeIndex, days: Sequence[Any] = ()) -> Array:
        """Days by regions by dates: the newest values that each day saw, or else once, the newest of all."""
        across = regions.get_indexer(self.regions)[self.column("region", target).codes]
        along, first = dates.get_indexer(self.column("date", target)), 0
        if len(days):
            first = pd.DatetimeIndex(days).searchsorted(self.visible_from.array[self.rows["target"].array == target])
        # Of a cell's values the last is kept, and those off the grid land in a spare layer, row or column.
        grids = np.full((len(days) + 1, len(regions) + 1, len(dates) + 1), np.nan)
        grids[first, across, along] = self.column("value", target)
        for day in range(1, len(days)):
            np.copyto(grids[day], grids[day - 1], where=np.isnan(grids[day]))
        return grids[: max(len(days), 1), :-1, :-1].copy()

    def grid(self, target: str, regions: pd.Index | None = None, dates: pd.DatetimeIndex | None = None) -> Array:
        """The newest values, regions by dates: those given, or else the archive's own."""
        regions, dates = self.regions if regions is None else regions, self.dates if dates is None else dates
        return self.triangle(target, regions, dates)[0]

    def blank(self, target: str) -> NDArray[np.bool_]:
        """The cells of `grid` that have had a row with no value."""
        if self.blanks.empty:
            return np.zeros((len(self.regions), len(self.dates)), dtype=bool)
        blanks = self.blanks.astype({"region": "category", "target": "category"}).assign(value=0.0)
        return Archive(blanks, self.step).grid(target, self.regions, self.dates) == 0

    def __eq__(self, other: object) -> bool:
        """By what they hold, so that a worker's caches know the copy that comes with each round."""
        alike = attrgetter("fingerprint", "tallied", "headings", "group_columns")
        return isinstance(other, Archive) and alike(self) == alike(other) and self.blanks.equals(other.blanks)

    def __hash__(self) -> int:
        return hash(self.fingerprint)

    @cached_property
    def fingerprint(self) -> str:
        rows = pd.util.hash_pandas_object(self.rows.sort_index(axis=1), index=False)
        return hash_of(rows.to_numpy().tobytes() + bytes([self.step, self.days_to_end]))


def without_unused(values: pd.Categorical) -> pd.Categorical:
    """Much quicker on millions of rows than `remove_unused_categories`, which sorts them."""
    used = np.bincount(values.codes, minlength=len(values.categories)) > 0
    return values if used.all() else values.set_categories(values.categories[used])
