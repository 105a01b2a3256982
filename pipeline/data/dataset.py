"""Everything that was read for a run. Only `Panel` decides how much of it a model may see."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa

from pipeline.data.archive import Archive
from pipeline.data.cadence import CADENCE, DAILY, MONTHLY, WEEK_ENDS, WEEKLY
from pipeline.data.covariates import Covariates
from pipeline.data.headers import simplified
from pipeline.data.meaning import Meaning
from pipeline.data.reading.covariates import stacked, with_covariates
from pipeline.data.reading.observations import read_observations
from pipeline.data.reading.regions import comparable, respelt, series_ids
from pipeline.data.reading.table import Source, Table
from pipeline.data.spec import TargetSpec
from pipeline.messages import UserError, suggestion
from pipeline.settings import Settings
from pipeline.settings.reading import DeclaredKind, Kind

SPELLING = {"date_order", "decimal", "mark", "months"}
"""The settings that `history` shares with the data."""

Data: TypeAlias = Source | Sequence[Source]


@dataclass(frozen=True)
class Dataset:
    archive: Archive
    covariates: Covariates = field(default_factory=Covariates)
    history: tuple[Archive, ...] = ()
    kinds: dict[str, DeclaredKind] = field(default_factory=dict)
    """Declared kinds."""
    bounds: dict[str, tuple[float, float]] = field(default_factory=dict)
    """Declared bounds."""
    weekly: bool = False
    week_end: int = WEEK_ENDS["cdc"]
    totals: bool = False
    rates: bool = False
    """Whether the run gives these, and so must know what adds up."""
    total_row: str | None = None
    held_out: frozenset[str] = frozenset()
    """Regions that models forecast but do not learn from."""
    train_until: pd.Timestamp | None = None
    files: tuple[Path, ...] = ()
    incomplete: int = 0
    """How many of the newest periods are still being reported."""
    groups: pd.DataFrame | None = None
    """Each series' `region` and `group`, by its id. None if the data has no groups, and so ids are regions."""
    absent: str | None = None
    """What a date with no row means, if that was declared."""
    decided: dict[str, Any] = field(default_factory=dict)
    """The settings that say outright what was worked out from the files."""
    meaning: Meaning | None = None
    """What an origin made of its rows. None before `settled`."""

    @property
    def step(self) -> int:
        return WEEKLY if self.weekly else self.archive.step

    @property
    def places(self) -> pd.Series:
        """Each series' region, by its id."""
        return self.archive.regions.to_series() if self.groups is None else self.groups["region"]

    def split_groups(self, table: pd.DataFrame) -> pd.DataFrame:
        """A table whose `region` holds series' ids, with the `region` and `group` that users see."""
        if self.groups is None or "region" not in table or "group" in table:
            return table
        keys = self.groups.reindex(table["region"]).set_axis(table.index)
        split = table.assign(region=keys["region"].fillna(table["region"].astype(str)))
        split.insert(table.columns.get_loc("region") + 1, "group", keys["group"].fillna(""))
        return split

    def join_groups(self, table: pd.DataFrame) -> pd.DataFrame:
        """The inverse of `split_groups`, which forgives what `respelt` does."""
        if self.groups is None or "group" not in table:
            return table
        regions, groups = (
            respelt(table[key].astype(str).fillna(""), pd.Index(self.groups[key].unique())) for key in self.groups
        )
        return table.drop(columns="group").assign(region=series_ids(regions, groups).astype(str))

    def spec(self, target: str) -> TargetSpec:
        """As this origin settled it or, before any cut, as the newest would."""
        spec = (self.meaning or self._newest_meaning).specs[target]
        lower, upper = self.bounds.get(target, (spec.lower, spec.upper))
        return replace(spec, lower=lower, upper=min(upper, spec.upper))

    @cached_property
    def _newest_meaning(self) -> Meaning:
        return Meaning(self.archive, self.kinds, self.absent).settle(self.archive.next_origin)

    def declaring(self, target: str, kind: Kind, lower: float = 0.0, upper: float = np.inf) -> "Dataset":
        """With what a contest's own files say of a target. The user's `--kind` still stands."""
        return replace(self, kinds={target: kind} | self.kinds, bounds=self.bounds | {target: (lower, upper)})

    def settled(self, origin: pd.Timestamp) -> "Dataset":
        """What was known on that day, with its meaning settled from those rows alone."""
        known, groups = self.known_on(origin), None if self.groups is None else self.groups["group"]
        meaning = Meaning(known.archive, self.kinds, self.absent).settle(origin)
        meaning = meaning.for_run(
            self.week_end if self.weekly else None, self.totals or self.rates, groups, self.bounds
        )
        return replace(known, archive=meaning.archive, meaning=meaning)

    def known_on(self, origin: pd.Timestamp) -> "Dataset":
        dated = {name: covariate.known_on(origin) for name, covariate in self.covariates.dated.items()}
        history = (archive.known_on(origin) for archive in self.history)
        return replace(
            self,
            archive=self.archive.known_on(origin),
            covariates=replace(self.covariates, dated=dated),
            history=tuple(archive for archive in history if len(archive.rows)),
        )

    def held_out_of(self, history: Archive) -> frozenset[str]:
        """Other series fall under the same validation split. They may know a region by its id or its name."""
        if not self.held_out:
            return frozenset()
        facts = self.covariates.static.select_dtypes(exclude="number").reindex(sorted(self.held_out))
        aliases = comparable([*facts.index, *facts.stack().dropna()])
        return frozenset(history.regions[comparable(history.regions).isin(aliases)])

    def targets(self, wanted: Sequence[str] = ()) -> list[str]:
        """The targets with these names, or all of them."""
        return [target_named(name, self.archive.targets) for name in wanted] or self.archive.targets


def target_named(name: str, targets: Sequence[str]) -> str:
    alike = [target for target in targets if simplified(target) == simplified(name)]
    if not alike:
        raise UserError(f"The data has no target '{name}'. {suggestion(name, targets)}")
    return name if name in alike else alike[0]


def load_dataset(
    data: Data | Table | Sequence[Source | Table],
    settings: Settings,
    region_facts: Source | None = None,
    *,
    quiet: bool = False,
) -> Dataset:
    """Reads the observations, and the covariates and history that the settings name.

    A contest's files are read with `quiet`, since their layout is not the user's to check or change.
    """
    sources = [data] if isinstance(data, Source | Table) else list(data)
    archive, facts, decided, files, unread = read_observations(sources, settings, quiet=quiet)
    pa.default_memory_pool().release_unused()  # Arrow would keep a large file's memory for the rest of the run
    if settings.weekly and archive.step == MONTHLY:
        raise UserError("The data is monthly, and cannot be made weekly. Drop --weekly.")
    blank = {"region": archive.regions.to_series(), "group": ""}
    groups = facts.reindex(archive.regions)[list(blank)].fillna(blank) if "group" in facts else None
    covariates = _covariates(archive, facts, groups, region_facts, settings.model_copy(update={"encoding": None}))
    spelling = Settings(**settings.model_dump(include=SPELLING), value_column=settings.history_column)
    targets = settings.target or archive.targets
    history = [read_observations([source], spelling, quiet=True, history_of=targets) for source in settings.history]
    files += [file for one in history for file in one.files]
    files += [Path(f) for f in (region_facts, *settings.covariates, settings.overrides) if isinstance(f, str | Path)]
    kinds = settings.kind if isinstance(settings.kind, dict) else dict.fromkeys(archive.targets, settings.kind)
    dataset = Dataset(
        archive,
        covariates,
        tuple(one.archive for one in history),
        {
            target_named(name, archive.targets): kind
            for name, kind in kinds.items()
            if kind and simplified(name) not in unread
        },
        weekly=settings.weekly,
        week_end=WEEK_ENDS[settings.week_system or "cdc"],
        totals=settings.totals and len(archive.regions) > 1,
        rates=bool(settings.per or settings.exceeds_rate),
        total_row=settings.total_row,
        files=tuple(files),
        incomplete=settings.incomplete,
        groups=groups,
        absent=settings.absent,
        decided=decided,
    )
    for step in {one.step for one in dataset.history} - {dataset.step}:
        if (step, dataset.step) != (DAILY, WEEKLY):
            own, fix = CADENCE[dataset.step], "Add --weekly, or give" if step == WEEKLY > dataset.step else "Give"
            raise UserError(f"--history is {CADENCE[step]} but the data is {own}. {fix} {own} history.")
    if (row := settings.total_row) and row not in (places := [*dataset.places, "none"]):
        raise UserError(f"--total-row: no region '{row}'. {suggestion(row, places)}")
    return dataset


def _covariates(
    archive: Archive, facts: pd.DataFrame, groups: pd.DataFrame | None, region_facts: Source | None, settings: Settings
) -> Covariates:
    """They are matched to places, and every group of a place shares them."""
    places = archive.regions if groups is None else pd.Index(groups["region"].unique())
    covariates = Covariates(facts if groups is None else facts.drop(columns="group").groupby("region").first())
    if region_facts is not None:
        covariates = with_covariates(covariates, Table.read(region_facts, settings), places, settings.known_ahead)
    covariates = replace(covariates, given_static=())
    for table in stacked([Table.read(source, settings) for source in settings.covariates]):
        covariates = with_covariates(covariates, table, places, settings.known_ahead)
    for name in settings.known_ahead:
        if name not in covariates.dated:
            raise UserError(f"--known-ahead: no dated covariate '{name}'. {suggestion(name, covariates.dated)}")
    if settings.future_covariates == "observed":
        covariates = covariates.known_ahead(covariates.dated)
    if groups is None:
        return covariates
    covariates = covariates.spread(groups["region"])
    covariates.static.update(facts.filter(["population"]))  # a group's own stands
    return covariates
