"""Everything that was read for a run. Only `Panel` decides how much of it a model may see."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from pipeline.data.archive import Archive
from pipeline.data.covariates import Covariates
from pipeline.data.reading.covariates import with_covariates
from pipeline.data.reading.observations import read_observations
from pipeline.data.reading.regions import comparable, respelt, series_ids
from pipeline.data.reading.table import Source, Table, simplified
from pipeline.messages import UserError, suggestion
from pipeline.settings import Settings
from pipeline.settings.reading import Kind

Data: TypeAlias = Source | Sequence[Source]


@dataclass(frozen=True)
class Dataset:
    archive: Archive
    covariates: Covariates = field(default_factory=Covariates)
    history: tuple[Archive, ...] = ()
    kinds: dict[str, Kind] = field(default_factory=dict)
    """Declared kinds. The others are inferred at each origin."""
    weekly: bool = False
    held_out: frozenset[str] = frozenset()
    """Regions that models forecast but do not learn from."""
    train_until: pd.Timestamp | None = None
    files: tuple[Path, ...] = ()
    incomplete: int = 0
    """How many of the newest periods are still being reported."""
    groups: pd.DataFrame | None = None
    """Each series' `region` and `group`, by its id. None if the data has no groups, and so ids are regions."""

    @property
    def step(self) -> int:
        return 7 if self.weekly else self.archive.step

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

    def known_on(self, origin: pd.Timestamp) -> "Dataset":
        dated = {name: covariate.known_on(origin) for name, covariate in self.covariates.dated.items()}
        history = (archive.known_on(origin) for archive in self.history)
        return replace(
            self,
            archive=self.archive.known_on(origin),
            covariates=replace(self.covariates, dated=dated),
            history=tuple(archive for archive in history if len(archive.rows)),
        )

    def borrowing(self, history: Archive) -> "Dataset":
        """Other series under the same validation split. They may know a held-out region by its id or its name."""
        facts = self.covariates.static.select_dtypes(exclude="number").reindex(sorted(self.held_out))
        aliases = comparable([*facts.index, *facts.stack().dropna()])
        held_out = frozenset(history.regions[comparable(history.regions).isin(aliases)])
        return Dataset(history, weekly=self.step == 7, held_out=held_out, train_until=self.train_until)

    def targets(self, wanted: Sequence[str] = ()) -> list[str]:
        """The targets with these names, or all of them."""
        return [target_named(name, self.archive.targets) for name in wanted] or self.archive.targets


def target_named(name: str, targets: Sequence[str]) -> str:
    alike = [target for target in targets if simplified(target) == simplified(name)]
    if not alike:
        raise UserError(f"The data has no target '{name}'. {suggestion(name, targets)}")
    return name if name in alike else alike[0]


def load_dataset(data: Data | Table, settings: Settings, region_facts: Path | None = None) -> Dataset:
    """Reads the observations, and the covariates and history that the settings name."""
    sources = [data] if isinstance(data, Source | Table) else list(data)
    tables = [source if isinstance(source, Table) else Table.read(source, settings) for source in sources]
    archive, facts = read_observations(tables, settings)
    extras = [region_facts] if region_facts else []
    groups = facts.reindex(archive.regions)[["region", "group"]] if "group" in facts else None
    places = archive.regions if groups is None else pd.Index(groups["region"].unique())
    covariates = Covariates(facts if groups is None else facts.drop(columns="group").groupby("region").first())
    for source in extras:
        covariates = with_covariates(covariates, Table.read(source, settings), places, settings.known_ahead)
    covariates = replace(covariates, given_static=())
    for source in settings.covariates:
        covariates = with_covariates(covariates, Table.read(source, settings), places, settings.known_ahead)
    if groups is not None:
        covariates = covariates.spread(groups["region"])
    for name in settings.known_ahead:
        if name not in covariates.dated:
            raise UserError(f"--known-ahead: no dated covariate '{name}'. {suggestion(name, covariates.dated)}")
    if settings.future_covariates == "observed":
        revealed = {name: replace(dated, known_ahead=True) for name, dated in covariates.dated.items()}
        covariates = replace(covariates, dated=revealed)
    spelling = Settings(date_order=settings.date_order, decimal=settings.decimal)
    history = tuple(read_observations([Table.read(file, spelling)], spelling)[0] for file in settings.history)
    if archive.step == 1 and not settings.weekly and any(borrowed.step == 7 for borrowed in history):
        raise UserError("--history is weekly but the data is daily. Add --weekly, or give daily history.")
    everything = (*sources, *extras, *settings.covariates, *settings.history, settings.overrides)
    files = tuple(Path(source) for source in everything if isinstance(source, str | Path))
    kinds = _declared_kinds(archive, settings)
    return Dataset(
        archive, covariates, history, kinds, settings.weekly, files=files, incomplete=settings.incomplete, groups=groups
    )


def _declared_kinds(archive: Archive, settings: Settings) -> dict[str, Kind]:
    if isinstance(settings.kind, dict):
        return {target_named(name, archive.targets): kind for name, kind in settings.kind.items()}
    return dict.fromkeys(archive.targets, settings.kind) if settings.kind else {}
