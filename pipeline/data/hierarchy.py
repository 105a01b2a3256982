"""Which series are parts of which, over places and groups. Pooling, paths, sums and limits all go by it."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from features.windows import Array, carry_forward, shift, steps_since
from pipeline.data.headers import UNLIKE, says
from pipeline.data.nesting import lineage, overlapping_ranges, own_totals, parents_of
from pipeline.data.reading.regions import series_ids
from pipeline.messages import counted, some

if TYPE_CHECKING:
    from pipeline.data.panel import Panel

TOTAL = "Total"
AGREEMENT = 0.02
"""A total of the data's own is forecast as the sum of its parts if it has lately been within this share of it."""
RECENT_STEPS, COMPARED_STEPS = 26, 104
GROUPS_SEARCHED = 5
"""Only the largest, since the counts of a rare disease may add up by chance."""
ENDED_AFTER = {1: 28, 7: 6, 30: 3}
"""By step, how many a series may miss before it has ended, unless it has come back from a longer gap."""


@dataclass(frozen=True)
class Hierarchy:
    """Of one target's series, from the rows that its origin sees. Each part is worked out when first asked for."""

    panel: "Panel"
    target: str

    @cached_property
    def keys(self) -> pd.DataFrame:
        """Each of the panel's series' `region` and `group`, by its id."""
        ids, groups = self.panel.regions, self.panel.known.groups
        return pd.DataFrame({"region": ids, "group": ""}, ids) if groups is None else groups.loc[ids]

    @cached_property
    def parent_of(self) -> dict[str, str]:
        """By place, from a `parent` covariate or else from its id."""
        places, static = self.keys["region"], self.panel.static
        given = static.get("parent", pd.Series("", places.index)).astype(str).fillna("")
        if "name" in static:
            ids = {name: place for name, place in zip(static["name"], places, strict=True) if name}
            given = given.where(given.isin(places), given.map(ids).fillna(given))
        pairs = zip(places, given, strict=True)
        return parents_of(list(places.unique()), {place: parent for place, parent in pairs if parent != place})

    @cached_property
    def parents(self) -> NDArray[np.intp]:
        """For pooling, a number for each series' parent, and 0 where it has none.

        Where there are groups, it is the place or the group, whichever's series move more alike.
        """
        if self.keys["group"].nunique() == 1:
            return pd.factorize(self.keys["region"].map(self.parent_of).replace("", None))[0] + 1
        growth = pd.DataFrame(np.diff(np.log1p(self.panel.series[self.target].repaired.new)))
        choices = [pd.factorize(self.keys[key])[0] + 1 for key in ("region", "group")]
        return min(choices, key=lambda codes: np.nan_to_num(growth.groupby(codes).var().stack().mean(), nan=np.inf))

    @cached_property
    def ended(self) -> NDArray[np.bool_]:
        """The series that have long been silent, or whose counts others took over, as after a change of name."""
        reported = self.panel.series[self.target].reported
        gaps = np.nan_to_num(steps_since(seen := np.isfinite(reported)))
        silence, longest = gaps[:, -1], (gaps[:, :-1] * seen[:, 1:]).max(axis=1, initial=0)
        stops, starts, rows = (seen.shape[1] - silence).astype(int), seen.argmax(axis=1), np.arange(len(seen))
        lost = np.bincount(stops, np.nan_to_num(reported[rows, stops - 1]), seen.shape[1] + 1)
        gained = np.bincount(starts, np.nan_to_num(reported[rows, starts]), seen.shape[1] + 1)
        has_successor = ((lost < 2 * gained) & (gained < 2 * lost))[stops]
        return (silence > longest) & ((silence > ENDED_AFTER[self.panel.step]) | has_successor)

    @cached_property
    def all_groups(self) -> str | None:
        """The `group` of a sum over all groups, which may be the data's own. None if they are unlike quantities."""
        groups = set(self.keys["group"])
        if len(groups) > 1 and any(says(column, UNLIKE) for column in self.panel.known.archive.group_columns):
            return None
        parts = groups - set(self._group_totals)
        widest = [group for group, inside in self._group_totals.items() if inside == parts]
        return min(widest) if widest else min(parts) if len(parts) == 1 else _unused(TOTAL, groups)

    @cached_property
    def sums(self) -> pd.DataFrame:
        """Each sum's `region` and `group`, by its id, which may be that of a total in the data. Rates have none."""
        keys = pd.DataFrame(list(self._reconciled[0]), columns=["region", "group"], dtype=str)
        return keys.set_axis(pd.Index(series_ids(keys["region"], keys["group"]) if len(keys) else [], dtype=str))

    @cached_property
    def own_totals(self) -> pd.DataFrame:
        """The keys of the data's own totals, whether or not they agree with the sums of their parts."""
        is_apart = np.isin(np.arange(len(self.keys)), list(self._reconciled[1]))
        return self.keys[self.keys.index.isin(self.sums.index) | is_apart]

    @cached_property
    def members(self) -> sparse.csr_array:
        """Sums by the panel's series: 1 where the series is a part of the sum, or was until it ended."""
        cells = np.array([(at, row) for at, rows in enumerate(self._reconciled[0].values()) for row in rows], int)
        return sparse.csr_array((np.ones(len(cells)), tuple(cells.reshape(-1, 2).T)), (len(self.sums), len(self.keys)))

    @cached_property
    def live_members(self) -> sparse.csr_array:
        """`members`, less the series that have ended."""
        return sparse.csr_array(self.members * ~self.ended)

    @cached_property
    def _given_population(self) -> pd.Series:
        people = self.panel.static.reindex(columns=["population"])["population"].astype(float)
        return people.where(people > 0)

    @cached_property
    def without_own_population(self) -> pd.Index:
        """The groups of people that only carry their region's. Diseases and variants do share all its people."""
        by_region = self._given_population.groupby(self.keys["region"])
        is_shared = (by_region.transform("count") > 1) & (by_region.transform("nunique") == 1)
        columns = self.panel.known.archive.group_columns
        if not is_shared.any() or all(says(column, f"{UNLIKE}|(sub)?type|variant") for column in columns):
            return self.keys.index[:0]
        return self.keys.index[is_shared & (self.keys["group"] != (self.all_groups or TOTAL))]

    @cached_property
    def population(self) -> pd.Series:
        """Of each of the panel's series. NaN where it is unknown."""
        return self._given_population.mask(self.keys.index.isin(self.without_own_population))

    @cached_property
    def population_with_sums(self) -> pd.Series:
        """A sum has its own if the data gives one, and else its parts', if all of theirs are known."""
        sums, rows = self.live_members.nonzero()
        parts = self.keys.assign(people=self._given_population).iloc[rows].assign(sum=self.sums.index[sums])
        is_alike = parts.groupby(["sum", "region"])["people"].transform("nunique") == 1
        is_partial = parts.index.isin(self.without_own_population) & (
            self.sums["group"].to_numpy()[sums] != self.all_groups
        )
        parts = parts.assign(people=parts["people"].mask(is_partial))[~(is_alike & parts.duplicated(["sum", "region"]))]
        return self.population.combine_first(parts.groupby("sum")["people"].sum(skipna=False))

    @cached_property
    def _reconciled(self) -> tuple[dict[tuple[str, str], set[int]], dict[int, set[int]]]:
        """The rows of each sum, and by their own rows, those of the data's totals that differ from their sums."""
        row_of = {key: row for row, key in enumerate(self.keys.itertuples(index=False, name=None))}
        rows_of = self._rows_of_sums() if self.panel.series[self.target].spec.adds_over_regions else {}
        sums: dict[tuple[str, str], set[int]] = {}
        apart: dict[int, set[int]] = {}
        for key, rows in sorted(rows_of.items(), key=lambda item: (len(item[1]), item[0])):
            # A total with cases of its own stands in for its parts in wider sums.
            for own, inside in apart.items():
                if inside <= rows:
                    rows = rows - inside | {own}
            own = row_of.get(key, -1)
            if own in rows or self.ended[list(rows)].all():
                continue
            if own < 0 or self._agrees(own, list(rows)):
                sums[key] = rows
            else:
                apart[own] = rows
        return dict(sorted(sums.items())), apart

    def _agrees(self, own: int, rows: list[int]) -> bool:
        """On its last dates with a value. A running total must also stand where the parts that go on do."""
        dates = np.flatnonzero(np.isfinite(self._values[own]))[-RECENT_STEPS:]
        total = self._values[own, dates]
        gap = np.abs(total - np.nansum(self._values[rows][:, dates], axis=0)).sum()
        if (series := self.panel.series[self.target]).spec.cumulative:
            levels = carry_forward(series.reported[[own, *np.compress(~self.ended[rows], rows)]])
            last = np.flatnonzero(np.isfinite(series.reported[own]))[-1:]
            gap += np.abs(levels[0, last] - np.nansum(levels[1:, last], axis=0)).sum()
        return bool(gap <= AGREEMENT * np.abs(total).sum())

    def summed(self, panel: "Panel") -> pd.DataFrame:
        """The sums by a panel's dates, from its values of their parts. It may be a later one than the hierarchy's.

        A sum is missing where a part has a gap, which running totals bridge.
        """
        series = panel.series[self.target]
        reported = pd.DataFrame(series.reported, panel.regions).reindex(self.keys.index).to_numpy()
        seen = np.isfinite(reported)
        begun, to_come = seen.cumsum(axis=1) > 0, seen[:, ::-1].cumsum(axis=1)[:, ::-1] > 0
        active = begun & (to_come | ~self.ended[:, None])
        values = carry_forward(reported) if series.spec.cumulative else reported
        sums = np.where(self.members @ active, self.members @ np.where(active, values, 0), np.nan)
        return pd.DataFrame(series.spec.round(sums), self.sums.index, panel.dates)

    def describe(self) -> Iterator[str]:
        """What `--totals` would do, in sentences."""
        spec, sums, members = self.panel.series[self.target].spec, self.sums, self.members
        unreconciled = self.keys.index[list(self._reconciled[1])]
        if not spec.adds_over_regions:
            yield f"There are no totals: {spec} do not add up over regions."
            return
        sizes = pd.Series((members @ ~self.ended).astype(int), sums.index).sort_values(ascending=False, kind="stable")
        described = pd.Series([f"{name} ({counted(size, 'part')})" for name, size in sizes.items()], sizes.index, str)
        is_own = sizes.index.isin(self.keys.index)
        used = (members.sum(axis=0) > 0) | self.keys.index.isin([*sums.index, *unreconciled]) | self.ended
        used[[row for rows in self._reconciled[1].values() for row in rows]] = True
        lists = {
            "The data's own totals, forecast as the sums of their parts": described[is_own & (sizes > 1)],
            "The same as another series, and so counted once": sizes.index[is_own & (sizes == 1)],
            "The data's own totals that differ from the sums of their parts, and so are forecast alone": unreconciled,
            "New totals": described[~is_own],
            "In no total, having ended": self.keys.index[self.ended],
            "In no total, as they overlap others": self.keys.index[~used] if len(sums) else [],
            "Groups that are unlike quantities, and not added up": [] if self.all_groups is not None else self._groups,
        }
        yield from (f"{what}: {some(ids)}." for what, ids in lists.items() if len(ids))
        if sums.empty and unreconciled.empty:
            yield "There are no totals: no two series add up."

    @property
    def _groups(self) -> list[str]:
        return list(self.keys["group"].unique())

    @cached_property
    def _values(self) -> Array:
        """New counts or levels, lately."""
        series = self.panel.series[self.target]
        values = series.reported - shift(series.reported, 1) if series.spec.cumulative else series.reported
        return values[:, -COMPARED_STEPS:]

    def _summed_by(self, key: str, rows: list[int]) -> pd.DataFrame:
        return pd.DataFrame(self._values[rows]).groupby(self.keys[key].to_numpy()[rows]).sum(min_count=1)

    @cached_property
    def _group_totals(self) -> dict[str, set[str]]:
        """Judged on the regions that have the most groups."""
        counts = self.keys.groupby("region")["group"].transform("size").to_numpy()
        return own_totals(self._summed_by("group", list(np.flatnonzero(counts == counts.max()))), {})

    def _rows_by_group(self) -> dict[str, dict[str, set[int]]]:
        """For each region, the rows that make up each of its groups and all of them together."""
        totals, whole = self._group_totals, self.all_groups

        @cache
        def parts_among(groups: frozenset[str]) -> dict[str, set[str]]:
            # Regions may differ in their ages, and a total is itself a part where a region has none of its parts.
            ranges = overlapping_ranges(groups)
            finest = groups - set(ranges) - {whole}
            inside = {group: ranges.get(group) or totals.get(group, set()) & finest for group in groups}
            repeats = {group for group in finest - set(all_ranges) if totals.get(group) == set()}
            parts = {group for group in finest - repeats if not inside[group]}
            found = {group: inside[group] or {group} for group in groups}
            return found | {whole: parts} if parts and whole is not None else found

        all_ranges = overlapping_ranges(self._groups)
        row_of: dict[str, dict[str, int]] = defaultdict(dict)
        for row, (region, group) in enumerate(self.keys.itertuples(index=False)):
            row_of[region][group] = row
        return {
            region: {group: {rows[part] for part in parts} for group, parts in parts_among(frozenset(rows)).items()}
            for region, rows in row_of.items()
        }

    def _place_totals(self, by_group: dict[str, dict[str, set[int]]]) -> dict[str, set[str]]:
        """Judged on all groups together. Unlike quantities have no sum, so the first of them to show totals decides."""
        groups = [self.all_groups]
        if self.all_groups is None:
            sizes = pd.Series(np.nansum(self._values, axis=1)).groupby(self.keys["group"].to_numpy()).sum()
            groups = list(sizes.nlargest(GROUPS_SEARCHED).index)
        for group in groups:
            rows = sorted(row for own in by_group.values() for row in own.get(group or "", ()))
            if totals := own_totals(self._summed_by("region", rows), self.parent_of):
                return totals
        return {}

    def _rows_of_sums(self) -> dict[tuple[str, str], set[int]]:
        totals = self._place_totals(by_group := self._rows_by_group())
        places: dict[str, set[str]] = defaultdict(set)
        for place in by_group.keys() - totals.keys():
            for wider in lineage(place, self.parent_of)[1:]:
                places[wider].add(place)
        wider_places = {place: {place} for place in by_group} | {
            total: parts for total, parts in totals.items() if parts
        }
        for parent in sorted(places, reverse=True):
            parts = places[parent] | ({parent} & by_group.keys() - totals.keys())
            others = totals.values() if parent else wider_places.values()
            if parent not in totals and parts not in others:
                wider_places[_unused(parent or TOTAL, set(by_group))] = parts
        sums: dict[tuple[str, str], set[int]] = defaultdict(set)
        for wider, parts in wider_places.items():
            for part in parts:
                for group, rows in by_group[part].items():
                    sums[wider, group] |= rows
        return sums


def _unused(name: str, taken: set[str]) -> str:
    return f"{name} ({TOTAL.lower()})" if name in taken else name
