"""Turns settings into what to read off the paths. What cannot be answered is said, or refused, before any work."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from pipeline.data.dataset import Dataset, target_named
from pipeline.data.names import SeriesNames
from pipeline.data.panel import Panel
from pipeline.data.reading.columns import is_measurement, place_columns, region_ids
from pipeline.data.reading.regions import comparable
from pipeline.data.reading.table import Source, Table
from pipeline.forecasting.joint import PATHS, history_of, population_of
from pipeline.forecasting.outlook import PEOPLE, Outlook
from pipeline.forecasting.question import Question
from pipeline.forecasting.usual import FEWEST_YEARS
from pipeline.limits import MAX_FORECAST_ROWS, refuse_past, refuse_past_memory
from pipeline.messages import UserError, log, some
from pipeline.settings import Settings
from pipeline.settings.outlook import SEASONAL

BYTES_A_PATH_ROW = 300
"""At the peak, while the table is written as CSV."""
BYTES_A_SUMMED_VALUE = 64

LIMIT_NAMES = ("limit", "threshold", "exceeds", "capacity", "value")


def outlook_for(question: Question, panel: Panel, settings: Settings, paths: int = 0) -> Outlook:
    """`panel` is what the question's origin sees."""
    exceeds, rate, totals = settings.exceeds, settings.exceeds_rate, settings.totals
    outlook = Outlook(
        totals=totals,
        seasonal=isinstance(exceeds, str) and exceeds == SEASONAL,
        percentile=settings.seasonal_percentile,
        unusual_years=tuple(settings.unusual_years),
        steady_percent=settings.steady_percent,
        per=settings.per or PEOPLE,
        paths=paths,
        nowcast=settings.nowcast,
    )
    if exceeds is not None and rate is not None:
        raise UserError("Give --exceeds or --exceeds-rate, not both.")
    if not (panels := {target: panel.on(target) for target in panel.published(question.targets)}):
        return outlook
    panel.require_settled(panels)
    _refuse_too_large(panels, outlook, question.horizon, len(settings.model))
    for target, one in panels.items() if totals else ():
        log.warning("'%s': %s", target, " ".join(one.hierarchy.describe()))
    if settings.per or rate is not None:
        _check_populations(panels, totals, "--per" if settings.per else "--exceeds-rate")
    if outlook.seasonal:
        _tell_about_few_years(panels, outlook, question.horizon)
    elif rate is not None:
        return replace(outlook, limits=tuple(_limits_at(rate / outlook.per, panels, totals)))
    elif exceeds is not None:
        if settings.per and isinstance(exceeds, float):
            log.warning("--exceeds is a count. For a rate per %s people, give --exceeds-rate.", f"{settings.per:,}")
        limits = read_limits(exceeds, panel.known, settings)
        return replace(outlook, limits=tuple(limits_by_series(limits, panels, totals)))
    return outlook


def _limits_at(rate: float, panels: Mapping[str, Panel], totals: bool) -> Iterator[tuple[str, str, float]]:
    for target, panel in panels.items():
        limits = (rate * population_of(panel, totals).dropna()).round(6)
        yield from ((target, one, limit) for one, limit in limits.items())


def _refuse_too_large(panels: Mapping[str, Panel], outlook: Outlook, horizon: int, models: int) -> None:
    sums = [len(panel.hierarchy.sums) if outlook.totals else 0 for panel in panels.values()]
    rows = (sum(sums) + sum(len(panel.regions) for panel in panels.values())) * horizon * outlook.paths * models
    fix = "Lower --paths or --horizon." if outlook.paths else "Lower --horizon, or drop --totals."
    needed = max(rows * BYTES_A_PATH_ROW, max(sums, default=0) * horizon * PATHS * BYTES_A_SUMMED_VALUE)
    refuse_past_memory(needed, f"A table of {rows:,} rows of paths" if rows else "Summing the paths", fix)
    refuse_past(MAX_FORECAST_ROWS, rows, "Rows of paths", fix)


def _check_populations(panels: Mapping[str, Panel], totals: bool, option: str) -> None:
    if not (counts := [panel for target, panel in panels.items() if panel.series[target].spec.adds_over_regions]):
        raise UserError(f"{option}: the data already holds rates or shares. Drop it, or correct the kind with --kind.")
    if (population := population_of(counts[0], totals)).isna().all():
        fix = "Give --covariates a table with the columns 'region' and 'population'."
        if len(counts[0].hierarchy.without_own_population):
            fix = "Give each group its own in a column 'population', or add --totals for the regions' rates."
        raise UserError(f"{option}: no populations are known. {fix}")
    if population.isna().any():
        log.warning("No population, and so no rate, for: %s.", some(population.index[population.isna()]))


def _tell_about_few_years(panels: Mapping[str, Panel], outlook: Outlook, horizon: int) -> None:
    for target, panel in panels.items():
        limits = outlook.seasonal_limits(history_of(panel, outlook.totals), panel, horizon)
        if (lacking := limits.isna().any(axis=1)).any():
            which = "" if lacking.all() else f" for {some(lacking.index[lacking])}"
            why = f"it takes the same time of year in {FEWEST_YEARS} past years"
            log.warning("'%s': too few years for a seasonal limit%s: %s.", target, which, why)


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
