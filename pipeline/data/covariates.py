"""Covariates, and their values on a grid of regions and dates."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from features.windows import Array, carry_forward, rolling_mean
from pipeline.data.archive import Archive
from pipeline.data.cadence import DAY, MONTHLY
from pipeline.data.missing import decoded


@dataclass(frozen=True)
class Dated:
    """A covariate that changes with time, filed under its own file's keys."""

    archive: Archive
    key_of_region: pd.Series
    known_ahead: bool = False

    def known_on(self, origin: pd.Timestamp) -> "Dated":
        if self.known_ahead:
            return replace(self, archive=self.archive.where(self.archive.rows["as_of"] <= origin))
        return replace(self, archive=self.archive.known_on(origin))

    def values(self, regions: pd.Index, dates: pd.DatetimeIndex, step: int) -> Array:
        """The mean of each step that ends on these dates, by region. A gap takes the last value before it."""
        if self.archive.rows.empty:
            return np.full((len(regions), len(dates)), np.nan)
        days = pd.date_range(min(self.archive.rows["date"].min(), dates[0] - (step + 1) * DAY), dates[-1])
        daily = decoded(self.archive.grid(self.archive.targets[0], dates=days))
        if step == MONTHLY:
            stepped = pd.DataFrame(daily.T, days).resample("ME").mean().ffill().reindex(dates).to_numpy().T
        else:
            stepped = carry_forward(rolling_mean(daily, step))[:, days.get_indexer(dates)]
        keys = self.key_of_region.reindex(regions)
        return pd.DataFrame(stepped, self.archive.regions).reindex(keys).to_numpy(copy=True)


@dataclass(frozen=True)
class Covariates:
    static: pd.DataFrame = field(default_factory=pd.DataFrame)
    """Numbers and labels, indexed by region. `name` is the name to show."""
    dated: dict[str, Dated] = field(default_factory=dict)
    monthly: dict[str, pd.DataFrame] = field(default_factory=dict)
    """Normals: regions by the months 1 to 12."""
    given_static: tuple[str, ...] = ()
    """The static columns that came from the user's covariate files."""

    def known_ahead(self, names: Iterable[str]) -> "Covariates":
        return replace(self, dated=self.dated | {name: replace(self.dated[name], known_ahead=True) for name in names})

    def spread(self, places: pd.Series) -> "Covariates":
        """The places' covariates for each of their series, which index `places`."""
        dated = {name: replace(c, key_of_region=for_each(c.key_of_region, places)) for name, c in self.dated.items()}
        monthly = {name: for_each(frame, places) for name, frame in self.monthly.items()}
        return replace(self, static=for_each(self.static, places), dated=dated, monthly=monthly)

    def contents(self, regions: pd.Index) -> object:
        """All that a model of these regions could see, to tell two panels apart by."""
        own = self.spread(regions.to_series())
        dated = [(name, c.archive.fingerprint, [*c.key_of_region], c.known_ahead) for name, c in own.dated.items()]
        frames = {name: frame.to_json(double_precision=15) for name, frame in {"": own.static, **own.monthly}.items()}
        return dated, frames, self.given_static


def for_each(table: Any, keys: pd.Series) -> Any:
    """The row of each key, under the keys' own index."""
    return table.reindex(keys).set_axis(keys.index)
