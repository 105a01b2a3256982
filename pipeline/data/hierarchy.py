"""Which series add up to which: over regions, their parents and groups.

Many files hold totals of their own, such as a national row or an "all ages" group. Those are recognised, so that
nothing is counted twice.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from features.windows import Array, carry_forward, shift
from pipeline.data.panel import Panel
from pipeline.data.reading.regions import series_ids

TOTAL = "Total"
NAMED_TOTAL = re.compile(
    r"(?i)(.*/)?((grand )?totale?s?|all( \w+)?|overall|national|statewide|(ins)?gesamt|tous( \w+)?|todos)(/.*)?"
)
AGREEMENT = 0.02
"""A total of the data's own is the sum of its parts if it is within this share of it."""
UNASSIGNED = 0.15
"""It is still a total if it is up to this share larger, as when some cases have no known age or county."""
MANY_PARTS = 5
"""Among fewer, one may well be a little larger than the rest together, as the old are among admissions."""
COMPARED_STEPS = 26


@dataclass(frozen=True)
class Hierarchy:
    sums: pd.DataFrame
    """Each sum's `region` and `group`, by its id. A total that the data has keeps its id."""
    members: sparse.csc_array
    """Sums by the panel's series: 1 where the series is a part of the sum."""
    series: pd.Index
    all_groups: str
    """The `group` of a sum over all groups."""
    unreconciled: list[str]
    """The data's own totals that differ from the sums of their parts."""

    @classmethod
    def of(cls, panel: Panel, target: str) -> "Hierarchy":
        values = panel.series[target].reported
        if panel.series[target].cumulative:
            values = values - shift(values, 1)
        values = values[:, -COMPARED_STEPS:]
        keys = pd.DataFrame({"region": panel.regions, "group": ""}, panel.regions)
        keys = keys if panel.known.groups is None else panel.known.groups.loc[panel.regions]

        total_groups = _own_totals(pd.DataFrame(values).groupby(keys["group"].to_numpy()).sum(min_count=1))
        all_groups = next(iter(total_groups), TOTAL if keys["group"].nunique() > 1 else keys["group"].iloc[0])
        # A total group is itself a part only in a region that has no others.
        is_total = keys["group"].isin(total_groups)
        is_part = ~is_total | ((keys["group"] == all_groups) & is_total.groupby(keys["region"]).transform("all"))
        by_region = pd.DataFrame(values[is_part]).groupby(keys["region"][is_part].to_numpy()).sum(min_count=1)
        ancestors = _ancestors(by_region, panel)

        pairs = {
            (wider, of_group, row)
            for row, (region, group) in enumerate(keys.itertuples(index=False))
            if is_part.iloc[row] and region in ancestors
            for wider in (region, *ancestors[region])
            for of_group in (group, all_groups)
            if (wider, of_group) != (region, group)
        }
        cells = pd.DataFrame(sorted(pairs), columns=["region", "group", "row"])
        codes, ids = pd.factorize(np.asarray(series_ids(cells["region"], cells["group"])))
        members = sparse.csr_array((np.ones(len(cells)), (codes, cells["row"].astype(int))), (len(ids), len(keys)))
        sums = cells.drop_duplicates(["region", "group"])[["region", "group"]].set_axis(pd.Index(ids, dtype=str))

        own = panel.regions.get_indexer(sums.index)
        summed = members @ np.nan_to_num(values)
        kept = np.array([at < 0 or _agrees(values[at], total) for at, total in zip(own, summed, strict=True)], bool)
        return cls(sums[kept], members[kept].tocsc(), panel.regions, all_groups, list(sums.index[~kept]))

    def summed(self, reported: Array, cumulative: bool) -> Array:
        """Sums by dates. A sum is missing where a part that has begun is, but a running total is carried over gaps."""
        begun = np.isfinite(reported).cumsum(axis=1) > 0
        return self.members @ np.where(begun, carry_forward(reported) if cumulative else reported, 0)

    def with_sums(self, quantiles: pd.DataFrame) -> pd.DataFrame:
        """Rows of a forecast table, and their sums level by level, as if all the parts ran high or low together.

        That suits late reports, whose causes regions share. For a forecast it would be too wide.
        """
        sums, parts = self.members.nonzero()
        rows = quantiles.merge(pd.DataFrame({"region": self.series[parts], "sum": self.sums.index[sums]}))
        keys = list(quantiles.columns.drop("value"))
        summed = rows.assign(region=rows["sum"]).groupby(keys, as_index=False)["value"].sum()
        return pd.concat([quantiles[~quantiles["region"].isin(self.sums.index)], summed], ignore_index=True)


def are_counts(values: Array) -> bool:
    """Rates and proportions do not add up."""
    positive = values[values > 0]
    return bool(2 * np.sum(positive == positive.round()) >= len(positive))


def _ancestors(values: pd.DataFrame, panel: Panel) -> dict[str, list[str]]:
    """For each region that is not itself a total, the ids of the totals that it is in, narrowest first."""
    parent_of = _parents(panel)
    depth = {place: len(_lineage(place, parent_of)) for place in parent_of}
    rows, names = dict(zip(values.index, values.to_numpy(), strict=True)), {}
    parts, children = set(rows), pd.Series(parent_of).groupby(pd.Series(parent_of)).groups
    for parent in sorted(children, key=lambda place: -depth.get(place, -1)):
        # A row under the parent's own name is its total, or else one more part, as mainland France is in JHU's files.
        inside = {place: rows[place] for place in (parent, *children[parent]) if place in rows}
        totals = _own_totals(pd.DataFrame.from_dict(inside, orient="index"), among=parts, expected=parent)
        parts -= {*totals}
        parts_here = [row for place, row in inside.items() if place not in totals]
        if parent or len(parts_here) > 1:
            unused = f"{parent} ({TOTAL.lower()})" if parent in parts else parent or TOTAL
            names[parent] = next(iter(totals), unused)
        rows[parent] = np.nansum(parts_here, axis=0)
    return {place: [names[up] for up in (place, *_lineage(place, parent_of)) if up in names] for place in parts}


def _parents(panel: Panel) -> dict[str, str]:
    """Each place's parent, and each parent's. The widest places have the parent ""."""
    places = panel.known.places[panel.regions]
    given = panel.static.get("parent", pd.Series("", panel.regions)).fillna("").astype(str)
    parent_of = {place: parent for place, parent in zip(places, given, strict=True) if parent not in ("", place)}
    for place in [*places, *parent_of.values()]:
        while place and place not in parent_of:
            parent_of[place] = place[:2] if re.fullmatch(r"\d{5}", place) else place.rpartition("/")[0]
            place = parent_of[place]
    return parent_of


def _lineage(place: str, parent_of: Mapping[str, str]) -> list[str]:
    lineage: list[str] = []
    while place and (place := parent_of[place]) not in lineage:
        lineage.append(place)
    return lineage


def _own_totals(values: pd.DataFrame, among: set[str] | None = None, expected: str = "") -> list[str]:
    """The rows that are totals of the others, going by their names or else by their values. The largest is first."""
    sizes = values.sum(axis=1).sort_values(ascending=False, kind="stable")
    candidates = [name for name in sizes.index if among is None or name in among]
    named = [name for name in candidates if NAMED_TOTAL.fullmatch(name)]
    if named and len(named) < len(values):
        return named
    for name in candidates[:1] if expected not in candidates else [expected]:
        total, rest = values.loc[name].dropna(), values.drop(name).sum()
        rest = rest[total.index]
        # One large region among a few small ones may equal their sum on the whole, but it falls short half the time.
        never_short = (total >= (1 - AGREEMENT) * rest).mean() >= 0.9
        slack = UNASSIGNED if name == expected or len(values) > MANY_PARTS else AGREEMENT
        if (len(values) > 2 or name == expected) and never_short and 0 < total.sum() <= (1 + slack) * rest.sum():
            return [name]
    return []


def _agrees(total: Array, summed: Array) -> bool:
    return bool(np.nansum(np.abs(total - summed)) <= AGREEMENT * np.nansum(np.abs(total)))
