"""Finds series by what users call them, for limits, edits, contributions and charts alike."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from pipeline.data.dataset import Dataset
from pipeline.data.reading.regions import comparable
from pipeline.messages import UserError, some, suggestion

ALIAS_MARK = "; "


@dataclass(frozen=True)
class SeriesNames:
    table: pd.DataFrame
    """By series id: the `region`, its `name` and `aliases`, and the `group`, which may be blank."""

    @classmethod
    def of(cls, dataset: Dataset) -> "SeriesNames":
        """Aliases are the labels in the static covariates, such as `TX`."""
        ids = dataset.archive.regions
        keys = dataset.split_groups(ids.to_frame(name="region"))
        labels = dataset.covariates.static.select_dtypes(exclude="number").reindex(ids).fillna("").astype(str)
        names = labels.pop("name") if "name" in labels else ""
        aliases = [ALIAS_MARK.join(filter(None, row)) for row in labels.to_numpy()]
        return cls.from_keys(keys.assign(name=names, aliases=aliases))

    @classmethod
    def from_keys(cls, keys: pd.DataFrame) -> "SeriesNames":
        """Only `region` is needed. A series with no name takes its region's, or else the region's id."""
        table = keys.reindex(columns=["region", "name", "aliases", "group"]).astype(str)
        labels = table[["name", "aliases"]].replace("", None).groupby(table["region"]).transform("first")
        table = table.assign(name=labels["name"].fillna(table["region"]), aliases=labels["aliases"])
        return cls(table.fillna(""))

    @cached_property
    def labels(self) -> pd.Series:
        """By series id, as messages name it: `Bayern, 60+`."""
        name, group = self.table["name"], self.table["group"]
        return name.where(group == "", name + ", " + group)

    def with_sums(self, sums: Iterable[pd.DataFrame]) -> "SeriesNames":
        """Each table of `sums` has their `region` and `group`, by id."""
        keys = pd.concat([self.table, *sums])
        return self.from_keys(keys[~keys.index.duplicated()])

    def find(self, region: str = "", group: str = "", place: str = "") -> pd.Index:
        """The ids of a region's series in a group. A blank stands for all. `place` begins the message of an error.

        A region goes by its id, its name, the last part of its id or an alias, whichever first matches.

        >>> keys = pd.DataFrame({"region": ["US/Ohio", "US/Utah"]}, ["US/Ohio", "US/Utah"])
        >>> list(SeriesNames.from_keys(keys).find("ohio"))
        ['US/Ohio']
        """
        prefix = place and f"{place}: "
        found = self.table.iloc[self._rows_of(region, prefix)] if region else self.table
        if not group:
            return found.index
        if not self.table["group"].any():
            raise UserError(f"{prefix}'{group}' is named as a group, but the data has no groups.")
        same = found["group"] == group
        same = same if same.any() else comparable(found["group"]) == comparable([group])[0]
        if not same.any():
            choices = suggestion(group, found["group"])
            raise UserError(f"{prefix}{region or 'The data'} has no group '{group}'. {choices}")
        return found.index[same]

    def _rows_of(self, region: str, prefix: str) -> list[int]:
        if not (rows := self._spellings.get(region) or self._spellings.get(comparable([region])[0])):
            known = [*self.table["region"], *self.table["name"]]
            raise UserError(f"{prefix}{'no' if prefix else 'No'} region '{region}'. {suggestion(region, known)}")
        if len(places := self.table["region"].iloc[rows].unique()) > 1:
            raise UserError(f"{prefix}'{region}' could be any of {some(places)}. Use the id.")
        return rows

    @cached_property
    def _spellings(self) -> dict[str, list[int]]:
        """The rows that each spelling stands for. Ids take precedence over names, and names over aliases."""
        table = self.table.assign(label=self.labels).reset_index(names="id")
        ids, aliases = table["region"], table["aliases"].str.split(ALIAS_MARK).explode()
        loose = (aliases, table["label"], ids.str.replace(".*/", "", regex=True), table["name"], ids)
        keys = [*(pd.Series(comparable(one), one.index) for one in loose), table["id"], ids]
        return {key: one.index[at].tolist() for one in keys for key, at in one.groupby(one.array).indices.items()}
