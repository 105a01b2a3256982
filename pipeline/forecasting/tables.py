"""The tables that pass between the driver, contests and runs."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from features.windows import Array
from pipeline.data.panel import Panel

COLUMNS = ["model", "origin", "region", "target", "date", "quantile", "value"]
CONDITIONAL = " (conditional)"

Tables = dict[str, pd.DataFrame]
"""By the names that they have in a run."""


def product_table(keys: Mapping[str, Any], columns: Mapping[str, Array]) -> pd.DataFrame:
    """A row for each combination of the keys, in the order of the arrays' cells.

    >>> product_table({"region": ["a", "b"], "path": [1, 2]}, {"value": np.eye(2)}).to_numpy().tolist()
    [['a', 1, 1.0], ['a', 2, 0.0], ['b', 1, 0.0], ['b', 2, 1.0]]
    """
    shape = [len(values) for values in keys.values()]
    axes = zip(keys.items(), np.indices(shape, sparse=True), strict=True)
    table = {name: pd.Index(values).take(np.broadcast_to(at, shape).ravel()) for (name, values), at in axes}
    return pd.DataFrame(table | {name: values.ravel() for name, values in columns.items()}, copy=False)


def joined(parts: Iterable[tuple[str, pd.DataFrame]]) -> Tables:
    """One table of all the parts that share a name."""
    by_name = defaultdict(list)
    for name, part in parts:
        by_name[name].append(part)
    return {name: pd.concat(same, ignore_index=True) if same[1:] else same[0] for name, same in by_name.items()}


def conditional(models: Iterable[str]) -> list[str]:
    """The models that saw the covariates that came true. They are never ranked as forecasts."""
    return [name for name in models if name.endswith(CONDITIONAL)]


def observed(
    panel: Panel, targets: Iterable[str], regions: Collection[str] | None = None, since: pd.Timestamp | None = None
) -> pd.DataFrame:
    """`region, target, date, value`: the values that the panel holds, as reported."""
    wanted = np.outer(
        panel.regions.isin(panel.regions if regions is None else regions), panel.dates >= (since or panel.dates[0])
    )
    parts = []
    for target in targets:
        values = panel.series[target].reported
        rows, dates = np.nonzero(np.isfinite(values) & wanted)
        cells = {"region": panel.regions[rows], "target": target, "date": panel.dates[dates]}
        parts.append(pd.DataFrame(cells | {"value": values[rows, dates]}))
    return pd.concat(parts, ignore_index=True)


def observed_sums(newest: Panel, at_origin: Panel, targets: Iterable[str]) -> pd.DataFrame:
    """`observed` for the sums that the data lacks. Each has the parts that it had at the origin."""
    parts = {}
    for target in at_origin.published(targets):
        sums = newest.on(target).sums(at_origin.on(target).hierarchy)
        sums = sums.drop(newest.on(target).regions, errors="ignore").rename_axis(index="region", columns="date")
        parts[target] = sums.stack().dropna()
    return pd.concat(parts, names=["target"]).reset_index(name="value")[["region", "target", "date", "value"]]


def run_tables(entry: pd.DataFrame) -> Tables:
    """An entry as a run keeps it. Its rows that have an `output_type` were read off paths."""
    if "output_type" not in entry:
        return {"forecasts": entry}
    is_derived = entry["output_type"].notna()
    return {"forecasts": entry.loc[~is_derived, COLUMNS].reset_index(drop=True), "derived": entry[is_derived]}


def entry_of(tables: Tables) -> pd.DataFrame:
    """The inverse of `run_tables`."""
    return pd.concat([tables["forecasts"], tables.get("derived")], ignore_index=True)
