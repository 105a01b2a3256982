"""Which series are parts of which, over places and groups. Pooling, paths, sums and limits all go by it."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from features.windows import Array, carry_forward, shift, steps_since
from pipeline.data.dataset import Dataset
from pipeline.data.headers import UNLIKE, says
from pipeline.data.nesting import lineage, overlapping_ranges, own_totals, possible_total
from pipeline.data.reading.regions import parents_of, series_ids
from pipeline.messages import OpenQuestion, counted, either, some

TOTAL = "Total"
AGREEMENT = 0.02
"""A total of the data's own is forecast as the sum of its parts if it has lately been within this share of it."""
RECENT_STEPS, COMPARED_STEPS = 26, 104
GROUPS_SEARCHED = 5  # the largest, since a rare disease's counts may add up by chance
ENDED_AFTER = {1: 28, 7: 6, 30: 3}
"""By step, how many a series may miss before it has ended, unless it has come back from a longer gap."""


@dataclass(frozen=True, eq=False)
class Hierarchy:
    """Of one target's series, from the rows that its origin sees. Each part is worked out when first asked for."""

    known: Dataset
    target: str
    static: pd.DataFrame
    reported: Array
    new: Array
    """These three have a row for each series."""

    @cached_property
    def keys(self) -> pd.DataFrame:
        """Each series' `region` and `group`, by its id."""
        ids, groups = self.static.index, self.known.groups
        return pd.DataFrame({"region": ids, "group": ""}, ids) if groups is None else groups.loc[ids]

    @cached_property
    def parent_of(self) -> dict[str, str]:
        """By place, from a `parent` covariate, which may give its name, or else from its id."""
        places, given = self.keys["region"].tolist(), {}
        if "parent" in self.static:
            ids = dict(zip([*self.static.get("name", places), *places], 2 * places, strict=True)) | {"": ""}
            parents = [ids.get(parent, parent) for parent in self.static["parent"].astype(str).fillna("")]
            given = {place: parent for place, parent in zip(places, parents, strict=True) if parent != place}
        return parents_of(list(dict.fromkeys(places)), given)

    @cached_property
    def parents(self) -> NDArray[np.intp]:
        """For pooling, a number for each series' parent, and 0 where it has none.

        Where there are groups, it is the place or the group, whichever's series move more alike.
        """
        if self.keys["group"].nunique() == 1:
            parents = [self.parent_of.get(region) or None for region in self.keys["region"].tolist()]
            return pd.factorize(np.array(parents, object))[0] + 1
        growth = pd.DataFrame(np.diff(np.log1p(self.new)))
        choices = [pd.factorize(self.keys[key])[0] + 1 for key in ("region", "group")]
        return min(choices, key=lambda codes: np.nan_to_num(growth.groupby(codes).var().stack().mean(), nan=np.inf))

    @cached_property
    def ended(self) -> NDArray[np.bool_]:
        """The series that have long been silent, or whose counts others took over, as after a change of name."""
        gaps = np.nan_to_num(steps_since(seen := np.isfinite(self.reported)))
        silence, longest = gaps[:, -1], (gaps[:, :-1] * seen[:, 1:]).max(axis=1, initial=0)
        stops, starts, rows = (seen.shape[1] - silence).astype(int), seen.argmax(axis=1), np.arange(len(seen))
        lost = np.bincount(stops, np.nan_to_num(self.reported[rows, stops - 1]), seen.shape[1] + 1)
        gained = np.bincount(starts, np.nan_to_num(self.reported[rows, starts]), seen.shape[1] + 1)
        has_successor = ((lost < 2 * gained) & (gained < 2 * lost))[stops]
        return (silence > longest) & ((silence > ENDED_AFTER[self.known.step]) | has_successor)

    @cached_property
    def all_groups(self) -> str | None:
        """The `group` of a sum over all groups, which may be the data's own. None if they are unlike quantities."""
        groups = set(self.keys["group"])
        if len(groups) > 1 and any(says(column, UNLIKE) for column in self.known.archive.group_columns):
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
        return self.keys[self.keys.index.isin([*self.sums.index, *self.keys.index[list(self._reconciled[1])]])]

    @cached_property
    def members(self) -> sparse.csr_array:
        """Sums by series: 1 where the series is a part of the sum, or was until it ended."""
        cells = np.array([(at, row) for at, rows in enumerate(self._reconciled[0].values()) for row in rows], int)
        return sparse.csr_array((np.ones(len(cells)), tuple(cells.reshape(-1, 2).T)), (len(self.sums), len(self.keys)))

    @cached_property
    def live_members(self) -> sparse.csr_array:
        return sparse.csr_array(self.members * ~self.ended)

    @cached_property
    def without_own_population(self) -> pd.Index:
        """The groups of people that only carry their region's. Diseases and variants do share all its people."""
        are_people = not all(says(column, UNLIKE, "(sub)?type|variant") for column in self.known.archive.group_columns)
        return self.keys.index[self._shares_population & are_people & (self.keys["group"] != self.all_groups)]

    @cached_property
    def population(self) -> pd.Series:
        """Of each series. NaN where it is unknown."""
        return self._people.mask(self.keys.index.isin(self.without_own_population))

    @cached_property
    def population_with_sums(self) -> pd.Series:
        """A sum has its own if the data gives one, and else its parts', if all of theirs are known."""
        sums, rows = self.live_members.nonzero()
        is_whole = self.sums["group"].to_numpy()[sums] == self.all_groups
        people = self.population.iloc[rows].mask(is_whole, self._people.to_numpy()[rows])
        is_again = self._shares_population.to_numpy()[rows] & self.keys.iloc[rows, :1].assign(sum=sums).duplicated()
        summed = people.mask(is_again.to_numpy(), 0).groupby(self.sums.index[sums]).sum(skipna=False)
        return self.population.combine_first(summed)

    @property
    def questions(self) -> list[OpenQuestion]:
        """Whether a region that is about as large as all the others together is their total."""
        if self.known.total_row or self.sums.empty or not (place := possible_total(*self._places)):
            return []
        text = f"'{place}' is about as large as all the other regions together. Is it their total?"
        return [OpenQuestion(text, either("total_row", [place, "none"]))]

    def summed(self, reported: pd.DataFrame) -> pd.DataFrame:
        """The sums of series by dates. A sum is missing where a part has a gap, which running totals bridge."""
        values = reported.reindex(self.keys.index).to_numpy()
        seen = np.isfinite(values)
        begun, to_come = seen.cumsum(axis=1) > 0, seen[:, ::-1].cumsum(axis=1)[:, ::-1] > 0
        active = begun & (to_come | ~self.ended[:, None])
        values = carry_forward(values) if self.known.spec(self.target).cumulative else values
        sums = np.where(self.members @ active, self.members @ np.where(active, values, 0), np.nan)
        return pd.DataFrame(sums, self.sums.index, reported.columns)

    def describe(self) -> Iterator[str]:
        """What `--totals` would do, in sentences."""
        if not (spec := self.known.spec(self.target)).adds_over_regions:
            yield f"There are no totals: {spec} do not add up over regions."
            return
        ids, groups, (sums, apart) = self.keys.index, self.keys["group"].unique(), self._reconciled
        sizes = pd.Series(self.live_members.sum(axis=1), self.sums.index).sort_values(ascending=False, kind="stable")
        named = np.array([f"{name} ({counted(int(size), 'part')})" for name, size in sizes.items()])
        is_own, unused = sizes.index.isin(ids), ids.delete(list(set(apart).union(*sums.values(), *apart.values())))
        lists = {
            "The data's own totals, forecast as the sums of their parts": named[is_own & (sizes > 1)],
            "The same as another series, and so counted once": sizes.index[is_own & (sizes == 1)],
            "The data's own totals that differ from the sums of their parts, and so are forecast alone": ids[[*apart]],
            "New totals": named[~is_own],
            "In no total, having ended": ids[self.ended],
            "In no total, as they overlap others": unused.difference([*sizes.index, *ids[self.ended]]) if sums else [],
            "Groups that are unlike quantities, and not added up": [] if self.all_groups is not None else groups,
        }
        yield from (f"{what}: {some(names)}." for what, names in lists.items() if len(names))
        if not (sums or apart):
            yield "There are no totals: no two series add up."

    @cached_property
    def _reconciled(self) -> tuple[dict[tuple[str, str], set[int]], dict[int, set[int]]]:
        """The rows of each sum, and by their own rows, those of the data's totals that differ from their sums."""
        row_of = {key: row for row, key in enumerate(self.keys.itertuples(index=False, name=None))}
        rows_of = self._rows_of_sums() if self.known.spec(self.target).adds_over_regions else {}
        sums: dict[tuple[str, str], set[int]] = {}
        apart: dict[int, set[int]] = {}
        for key, rows in sorted(rows_of.items(), key=lambda item: (len(item[1]), item[0])):
            # A total with cases of its own stands in for its parts in wider sums.
            for own, inside in apart.items():
                rows = rows - inside | {own} if inside <= rows else rows
            if (own := row_of.get(key, -1)) in rows or self.ended[list(rows)].all():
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
        if self.known.spec(self.target).cumulative:
            levels = carry_forward(self.reported[[own, *np.compress(~self.ended[rows], rows)]])
            last = np.flatnonzero(np.isfinite(self.reported[own]))[-1:]
            gap += np.abs(levels[0, last] - np.nansum(levels[1:, last], axis=0)).sum()
        return bool(gap <= AGREEMENT * np.abs(total).sum())

    @cached_property
    def _people(self) -> pd.Series:
        return self.static.reindex(columns=["population"])["population"].astype(float).where(lambda people: people > 0)

    @cached_property
    def _shares_population(self) -> pd.Series:
        by_region = self._people.groupby(self.keys["region"])
        return (by_region.transform("count") > 1) & (by_region.transform("nunique") == 1)

    @cached_property
    def _values(self) -> Array:
        """New counts or levels, lately."""
        values = self.reported
        return (values - shift(values, 1) if self.known.spec(self.target).cumulative else values)[:, -COMPARED_STEPS:]

    def _summed_by(self, key: str, rows: list[int]) -> pd.DataFrame:
        return pd.DataFrame(self._values[rows]).groupby(self.keys[key].to_numpy()[rows]).sum(min_count=1)

    @cached_property
    def _group_totals(self) -> dict[str, set[str]]:
        """Judged on the regions that have the most groups."""
        counts = self.keys.groupby("region")["group"].transform("size").to_numpy()
        return own_totals(self._summed_by("group", list(np.flatnonzero(counts == counts.max()))), {})

    @cached_property
    def _rows_by_group(self) -> dict[str, dict[str, set[int]]]:
        """For each region, the rows that make up each of its groups and all of them together."""
        totals, whole = self._group_totals, self.all_groups
        repeats = {group for group in totals if not totals[group]} - set(overlapping_ranges(set(self.keys["group"])))

        @cache
        def parts_among(groups: frozenset[str]) -> dict[str, set[str]]:
            # Regions may differ in their ages, and a total is itself a part where a region has none of its parts.
            ranges = overlapping_ranges(groups)
            finest = groups - set(ranges) - {whole}
            inside = {group: ranges.get(group) or totals.get(group, set()) & finest for group in groups}
            parts = {group for group in finest - repeats if not inside[group]}
            found = {group: inside[group] or {group} for group in groups}
            return found | {whole: parts} if parts and whole is not None else found

        row_of: dict[str, dict[str, int]] = defaultdict(dict)
        for row, (region, group) in enumerate(self.keys.itertuples(index=False)):
            row_of[region][group] = row
        return {
            region: {group: {rows[part] for part in parts} for group, parts in parts_among(frozenset(rows)).items()}
            for region, rows in row_of.items()
        }

    @cached_property
    def _places(self) -> tuple[pd.DataFrame, dict[str, set[str]]]:
        """The regions' values over all groups, and their totals. Of unlike groups, the first to show any decides."""
        sizes = pd.Series(np.nansum(self._values, axis=1)).groupby(self.keys["group"].to_numpy()).sum()
        for group in sizes.nlargest(GROUPS_SEARCHED).index if self.all_groups is None else [self.all_groups]:
            rows = sorted(row for own in self._rows_by_group.values() for row in own.get(group, ()))
            values = self._summed_by("region", rows)
            if totals := own_totals(values, self.parent_of, self.known.total_row, subtotals=self.known.totals):
                break
        return values, totals

    def _rows_of_sums(self) -> dict[tuple[str, str], set[int]]:
        by_group, totals = self._rows_by_group, self._places[1]
        places: dict[str, set[str]] = defaultdict(set)
        for place in by_group.keys() - totals.keys():
            for wider in lineage(place, self.parent_of):
                places[wider].add(place)
        parts_of = {place: totals.get(place) or {place} for place in by_group}
        for parent, parts in sorted(places.items(), reverse=True):
            if parent not in totals and parts != {parent} and parts not in (totals if parent else parts_of).values():
                parts_of[_unused(parent or TOTAL, set(by_group))] = parts
        sums: dict[tuple[str, str], set[int]] = defaultdict(set)
        for wider, parts in parts_of.items():
            for group, rows in (item for part in parts for item in by_group[part].items()):
                sums[wider, group] |= rows
        return sums


def _unused(name: str, taken: set[str]) -> str:
    return f"{name} ({TOTAL.lower()})" if name in taken else name
