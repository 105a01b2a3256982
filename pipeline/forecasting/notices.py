"""Notices about the data and the forecast."""

import pandas as pd

from pipeline.data.archive import DAY
from pipeline.data.dataset import Dataset
from pipeline.data.panel import Panel
from pipeline.forecasting.driver import Forecasts, Models, Round, conditional
from pipeline.forecasting.overrides import refuse_unused
from pipeline.forecasting.review import repairs_made
from pipeline.messages import UserError, counted, log, some

REVIEWED_ALOUD = 10
REPAIRS_ALOUD = 3


def tell_about_data(panel: Panel, targets: list[str]) -> pd.DataFrame:
    """Says what was inferred and repaired, and returns the repairs."""
    targets = panel.published(targets)
    if not targets:
        raise UserError(f"None of the targets had been published by {panel.origin.date()}.")
    for target in targets:
        seen = panel.on(target)
        kind = "running totals" if seen.series[target].cumulative else "new counts"
        how = "" if target in panel.known.kinds else " (inferred; --kind sets it)"
        span = f"{'daily' if seen.step == 1 else 'weekly'}, {seen.dates[0].date()} to {seen.dates[-1].date()}"
        log.info("'%s': %s%s, %s, %s.", target, kind, how, span, counted(len(seen.regions), "region"))
        if seen.steps_missed:
            log.warning(
                "'%s' lacks its last %s.", target, counted(seen.steps_missed, "day" if seen.step == 1 else "week")
            )
        if len(blank := panel.regions.difference(seen.regions)):
            log.warning("'%s' has no values, and so no forecast, for %s.", target, some(blank))
    repairs = repairs_made(panel, targets)
    for (fault, remedy), rows in repairs.groupby(["fault", "remedy"], sort=False):
        places = (f"{row.region} {row.target} {row.date.date()}" for row in rows.itertuples())
        log.info("%s: %s. Repair: %s.", fault.capitalize(), some(places, REPAIRS_ALOUD), remedy)
    return repairs


def tell_about_forecasts(forecasts: Forecasts, lineup: Models, dataset: Dataset) -> None:
    for (model, reason), rows in forecasts.fallbacks.groupby(["model", "reason"]):
        log.warning("%s gave the baseline for %s: %s.", model, some(rows["region"].unique()), reason)
    if lineup.overrides:
        refuse_unused(lineup.overrides, forecasts.table)
        names = region_names(dataset)
        log.info("Edited by hand: %s.", some(dict.fromkeys(names[edit.region] for edit in lineup.overrides)))


def tell_about_review(review: pd.DataFrame, dataset: Dataset) -> None:
    names = region_names(dataset)
    log.info("To review: %s.", counted(len(review), "forecast") if len(review) else "nothing stands out")
    for row in largest_first(review).head(REVIEWED_ALOUD).itertuples():
        log.info("  %s, %s: %s", names[row.region], row.target, row.reason)
    if len(review) > REVIEWED_ALOUD:
        log.info("  The rest are in the run's review.csv and report.")


def caveats(lineup: Models, rounds: list[Round], step: int) -> dict[str, str]:
    """What standings must say beside each of our models."""
    last = rounds[-1].origin + (rounds[-1].horizon * step - 1) * DAY
    notes: dict[str, list[str]] = {name: [] for name in lineup.models}
    for name, own in notes.items():
        tuned = lineup.models[name].settings.tuned_on or lineup.settings.tuned_on
        if lineup.edits_of(name):
            own.append("edited by hand")
        if tuned and name != "baseline" and rounds[0].origin.date() <= tuned.end and last.date() >= tuned.start:
            own.append(f"tuned on {tuned.start} to {tuned.end}, which overlaps these rounds")
        if conditional([name]):
            own.append("saw future covariates, so not ranked")
    return {name: "; ".join(own) for name, own in notes.items()}


def largest_first(review: pd.DataFrame) -> pd.DataFrame:
    return review.sort_values("size", ascending=False, kind="stable") if len(review) else review


def region_names(dataset: Dataset) -> pd.Series:
    ids = dataset.archive.regions.to_series()
    names = dataset.covariates.static.get("name", ids).reindex(ids)
    return names.where(names.notna() & names.ne(""), ids)
