"""Notices about the settings, the data and the forecasts."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping

import pandas as pd

from pipeline.data.cadence import CADENCE, PERIOD
from pipeline.data.dataset import Dataset
from pipeline.data.names import SeriesNames
from pipeline.data.panel import Panel
from pipeline.forecasting.overrides import Override
from pipeline.forecasting.review import needing_a_look, recent, repairs_made
from pipeline.messages import UserError, counted, log, some
from pipeline.settings import Settings

REVIEWED_ALOUD = 10
REPAIRS_ALOUD = 3


def tell_about_unused(settings: Collection[str], user: str) -> None:
    if settings:
        log.warning("Not used by %s, and so ignored: %s.", user, ", ".join(sorted(settings)))


def tell_about_scenario(settings: Settings) -> None:
    if settings.rt.scenario:
        log.warning("%s", settings.rt.scenario_notice)


def tell_about_data(panel: Panel, targets: Iterable[str], all_regions: bool = True) -> pd.DataFrame:
    """Says what was inferred and repaired, and returns the repairs."""
    repairs = repairs_made(panel, describe_data(panel, targets, all_regions))
    for repair in repairs_in_words(recent(repairs, panel.dates[-1])):
        log.info("%s", repair)
    return repairs


def describe_data(panel: Panel, targets: Iterable[str], all_regions: bool = True) -> list[str]:
    """Says how the targets were read, and returns those that have values. A contest may not want `all_regions`."""
    if not (targets := panel.published(targets)):
        raise UserError(f"None of the targets had been published by {panel.origin.date()}.")
    panel.require_settled(targets)
    for notice in panel.known.meaning.notices if panel.known.meaning else []:
        log.warning("%s", notice)
    views, described = {target: panel.on(target) for target in targets}, defaultdict(list)
    for target, seen in views.items():
        how = "" if target in seen.known.kinds else " (inferred; --kind sets it)"
        described[f"{seen.series[target].spec}{how}, {span_of(seen, target)}, {extent_of(seen)}"].append(repr(target))
    for description, alike in described.items():
        log.info("%s: %s.", some(alike), description)
    for target, seen in views.items():
        if seen.steps_overdue:
            log.warning("'%s' lacks its last %s.", target, counted(seen.steps_overdue, PERIOD[seen.step]))
        if all_regions and len(blank := panel.regions.difference(seen.regions)):
            log.warning("'%s' has no values, and so no forecast, for %s.", target, some(blank))
    return targets


def repairs_in_words(repairs: pd.DataFrame) -> Iterator[str]:
    for (fault, remedy), rows in repairs.groupby(["fault", "remedy"], sort=False):
        places = (f"{row.region} {row.target} {row.date.date()}" for row in rows.itertuples())
        yield f"{fault.capitalize()}: {some(places, REPAIRS_ALOUD)}. Repair: {remedy}."


def span_of(panel: Panel, target: str) -> str:
    archive, spec, cadence = panel.known.archive, panel.series[target].spec, CADENCE[panel.step]
    if panel.step != archive.step:
        cadence = f"weekly {'sums' if spec.adds_over_time else 'means' if spec.is_averaged else 'closing values'}"
    elif archive.days_to_end:
        cadence = "weeks dated by their first day"
    return f"{cadence}, {panel.dates[0].date()} to {panel.dates[-1].date()}"


def extent_of(panel: Panel) -> str:
    places = counted(panel.known.places[panel.regions].nunique(), "region")
    groups = panel.known.groups
    return places if groups is None else f"{places} in {counted(groups['group'].nunique(), 'group')}"


def tell_about_fallbacks(fallbacks: pd.DataFrame) -> None:
    for (model, reason), rows in fallbacks.groupby(["model", "reason"]):
        log.warning("%s gave the baseline for %s: %s.", model, some(rows["region"].unique()), reason)


def tell_about_forecasts(
    tables: Mapping[str, pd.DataFrame], overrides: list[Override], dataset: Dataset, aloud: bool
) -> None:
    """The review is read `aloud` only for a single round, which someone is about to act on."""
    names = region_names(dataset)
    tell_about_fallbacks(tables["fallbacks"])
    if overrides:
        log.info("Edited by hand: %s.", some(dict.fromkeys(names[edit.region] for edit in overrides)))
    if not aloud:
        return
    flagged = needing_a_look(tables)
    for tag, heading, file in (("unusual", "Unusual", "outlook"), ("review", "To review", "review")):
        if len(rows := flagged[flagged["tag"] == tag]):
            log.info("%s: %s.", heading, counted(len(rows), "forecast"))
        for row in rows.head(REVIEWED_ALOUD).itertuples():
            log.info("  %s, %s: %s", names.get(row.region, row.region), row.target, row.words)
        if len(rows) > REVIEWED_ALOUD:
            log.info("  The rest are in the run's %s.csv and report.", file)
    if flagged.empty:
        log.info("To review: nothing stands out.")


def region_names(dataset: Dataset) -> pd.Series:
    return SeriesNames.of(dataset).labels
