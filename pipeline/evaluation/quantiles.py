"""Forecast tables as one array of models by cells by levels, on which they are scored and blended."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from features.windows import Array, Positions
from pipeline.messages import UserError

CELL = ["origin", "region", "target", "date"]
LEVEL_DECIMALS = 6


class RepeatedCell(UserError):
    """A model forecasts a cell and level twice."""


def positions(rows: pd.DataFrame, among: pd.DataFrame, keys: Sequence[str] = CELL) -> Positions:
    """Where each row's keys are in `among`, or -1. On millions of rows it is far quicker than a MultiIndex.

    >>> positions(pd.DataFrame({"region": list("bcb")}), pd.DataFrame({"region": list("ab")}), ["region"]).tolist()
    [1, -1, 1]
    """
    # A cell's levels usually stand together, so only the first row of each such run is looked up.
    starts = np.arange(len(rows)) == 0
    for key in keys:
        starts[1:] |= rows[key].array[1:] != rows[key].array[:-1]
    own, theirs = np.zeros(starts.sum(), np.int64), np.zeros(len(among), np.int64)
    for key in keys:
        (codes, values), (known_codes, known) = pd.factorize(rows[key].array[starts]), pd.factorize(among[key].array)
        found = np.append(pd.Index(np.asarray(known)).get_indexer(np.asarray(values)), -1)
        own, theirs = own * (len(known) + 1) + (found + 1)[codes], theirs * (len(known) + 1) + known_codes + 1
    return pd.Index(theirs).get_indexer(own)[starts.cumsum() - 1]


@dataclass(frozen=True)
class Quantiles:
    models: list[str]
    cells: pd.DataFrame
    levels: Array
    values: Array
    """Models by cells by levels. NaN where nothing was forecast."""

    @classmethod
    def of(cls, forecasts: pd.DataFrame, cells: pd.DataFrame, levels: Sequence[float]) -> "Quantiles":
        """Rows of other cells and levels are left out."""
        (model, models), (level, given) = pd.factorize(forecasts["model"]), pd.factorize(forecasts["quantile"])
        wanted, cell = np.round(levels, LEVEL_DECIMALS), positions(forecasts, cells)
        level = np.append(pd.Index(wanted).get_indexer(np.round(given, LEVEL_DECIMALS)), -1)[level]
        values, kept = np.full((len(models), len(cells), len(wanted)), np.nan), (cell >= 0) & (level >= 0)
        places = ((model * len(cells) + cell) * len(wanted) + level)[kept]
        if (counts := np.bincount(places)).max(initial=0) > 1:
            twice = models[counts.argmax() // values[0].size]
            raise RepeatedCell(f"'{twice}' forecasts the same cell and level twice. Keep one row of each.")
        values.reshape(-1)[places] = forecasts["value"].to_numpy()[kept]
        return cls(list(models), cells, wanted, values)

    def table(self) -> pd.DataFrame:
        """The forecast table again."""
        model, cell, level = np.nonzero(np.isfinite(self.values))
        rows = self.cells[CELL].iloc[cell].reset_index(drop=True)
        rows.insert(0, "model", np.array(self.models)[model])
        return rows.assign(quantile=self.levels[level], value=self.values[model, cell, level])
