"""The limits that a user gives for `--exceeds`, and the series that each applies to."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from pipeline.data.dataset import Dataset, target_named
from pipeline.data.names import SeriesNames
from pipeline.data.panel import Panel
from pipeline.data.reading.columns import is_measurement, place_columns, region_ids
from pipeline.data.reading.regions import comparable
from pipeline.data.reading.table import Source, Table
from pipeline.messages import UserError
from pipeline.settings import Settings

LIMIT_NAMES = ("limit", "threshold", "exceeds", "capacity", "value")


@dataclass(frozen=True)
class Limit:
    """A blank region, group or target stands for all of them."""

    value: float
    region: str = ""
    group: str = ""
    target: str = ""
    place: str = "--exceeds"
    """Where it was written, for messages."""

    @property
    def narrowness(self) -> tuple[bool, bool, bool]:
        return bool(self.region), bool(self.group), bool(self.target)


def read_limits(source: float | Source, dataset: Dataset, settings: Settings) -> list[Limit]:
    """From one number, or a table with a limit for each region and, if they differ, each group or target."""
    if isinstance(source, float | int):
        return [Limit(float(source))]
    table = Table.read(source, settings)
    group, target = table.find("group", *settings.group_column), table.find("target")
    numeric = [column for column in table.columns if column != group and is_measurement(table, column)]
    value = table.find(*LIMIT_NAMES) or (numeric[0] if len(numeric) == 1 else table.require(*LIMIT_NAMES))
    labels = [column for column in table.columns if column not in (value, group, target)]
    if not (places := list(place_columns(table, labels)) or labels[:1]):
        raise UserError(f"{table.name}: no column names the region. Add one named 'region'.")
    if group is None and dataset.groups is not None:
        known = set(comparable(dataset.groups["group"].unique()))
        group = next((c for c in labels if c not in places and known & set(comparable(table.text(c).categories))), None)
    texts = [table.text(column) if column else [""] * len(table.cells) for column in (group, target)]
    rows = zip(table.numbers(value), region_ids(table, places), *texts, table.cells.index, strict=True)
    return [
        Limit(amount, region, of_group, name and target_named(name, dataset.archive.targets), f"{table.name}, row {at}")
        for amount, region, of_group, name, at in rows
        if np.isfinite(amount)
    ]


def limits_by_series(
    limits: list[Limit], panels: Mapping[str, Panel], totals: bool
) -> Iterator[tuple[str, str, float]]:
    """Targets, series and their limits. The narrowest row wins, and two that are as narrow must agree."""
    hierarchies = {target: panel.hierarchy for target, panel in panels.items()}
    names = SeriesNames.of(next(iter(panels.values())).known)
    names = names.with_sums(hierarchy.sums for hierarchy in hierarchies.values() if totals)
    group_of = names.table["group"].to_dict()
    chosen: dict[tuple[str, str], Limit] = {}
    for limit in sorted(limits, key=lambda limit: limit.narrowness):
        try:
            ids = names.find(limit.region, limit.group, limit.place)
        except UserError as error:
            raise UserError(error.message + ("" if totals else " A total needs --totals.")) from None
        for target, hierarchy in hierarchies.items():
            # A region's limit is for all its groups together, where that is forecast.
            is_whole = limit.region and not limit.group and len(ids) > 1
            together = [one for one in ids if group_of[one] == hierarchy.all_groups] if is_whole else []
            for one in (together or ids) if limit.target in ("", target) else ():
                other, chosen[target, one] = chosen.get((target, one), limit), limit
                if other.narrowness == limit.narrowness and other.value != limit.value:
                    earlier = f"the limit {other.value:,.10g}, in {other.place.rpartition(', ')[2]}"
                    raise UserError(f"{limit.place}: {names.labels[one]} already has {earlier}. Keep one.")
    return ((target, one, limit.value) for (target, one), limit in chosen.items())
