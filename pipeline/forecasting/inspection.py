"""The findings that `inspect` lists."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pipeline.data.cadence import PERIOD, WEEKLY
from pipeline.data.panel import Panel
from pipeline.data.reading.parsing import is_missing, read_dates
from pipeline.data.reading.table import Table
from pipeline.forecasting.notices import extent_of, repairs_in_words, span_of
from pipeline.forecasting.review import repairs_made
from pipeline.messages import as_options, counted, some

COLUMNS_SHOWN = 40


class Finding(NamedTuple):
    subject: str
    finding: str
    option: str = ""


def about_panel(panel: Panel, targets: list[str]) -> Iterator[Finding]:
    known, targets = panel.known, panel.published(targets)
    assert known.meaning, "a panel's meaning is settled"
    yield from (Finding("reading", notice) for notice in known.meaning.notices)
    weekday = f" Each date is a {panel.dates[-1].day_name()}." if panel.step == WEEKLY else ""
    first = panel.dates_ahead(panel.steps_missed + 1)[-1].date()
    when = f"From the origin {panel.origin.date()}, the first {PERIOD[panel.step]} forecast is {first}.{weekday}"
    yield Finding("dates", when, "--as-of, --date-column, --date-order, --weekly")
    if (releases := known.archive.rows["as_of"]).nunique() > 1:
        span = f"{releases.min().date()} to {releases.max().date()}"
        yield Finding("dates", f"{counted(releases.nunique(), 'release')}, {span}.", "--report-column")
    places = some(known.places[panel.regions].unique())
    groups = "" if known.groups is None else f" Groups: {some(known.groups['group'].unique(), 12)}."
    yield Finding("regions", f"{extent_of(panel)}: {places}.{groups}", "--region-column, --group-column, --where")
    for target in targets:
        yield from _about_target(panel.on(target), target)
    covariates = known.covariates
    if names := [*covariates.static.select_dtypes("number"), *covariates.dated, *covariates.monthly]:
        yield Finding("covariates", f"{some(names, 12)}.", "--covariates, --known-ahead")
    yield from (Finding("stops", one.worded(as_options)) for one in known.meaning.open_questions(targets))


def _about_target(panel: Panel, target: str) -> Iterator[Finding]:
    values, spec, subject = panel.series[target].reported, panel.series[target].spec, f"target '{target}'"
    kind = f"Unclear, and could be {', '.join(spec.could_be)}" if spec.could_be else str(spec).capitalize()
    yield Finding(subject, f"{kind}: {spec.evidence or 'as declared'}.", "--kind")
    seen = values[np.isfinite(values)]
    sizes = f"Values from {seen.min():,.6g} to {seen.max():,.6g}" if len(seen) else "No values"
    missing = f"{values.size - len(seen):,} of {values.size:,} missing"
    yield Finding(subject, f"{span_of(panel, target).capitalize()}. {sizes}, with {missing}.", "--absent")
    if "total" in spec.could_be or not len(seen):
        return
    bounds = f"Forecasts lie between {spec.lower:g} and {spec.upper:g}. " * bool(spec.upper < np.inf)
    with_totals = replace(panel.hierarchy, known=replace(panel.known, totals=True))
    yield Finding(subject, bounds + " ".join(with_totals.describe()), "--totals")
    yield from (Finding(subject, repair) for repair in repairs_in_words(repairs_made(panel, [target])))


def about_columns(table: Table) -> Iterator[Finding]:
    """What can be said of a table that could not be read."""
    yield Finding(
        "columns", f"{table.name}: {counted(len(table.cells), 'row')}, {counted(len(table.columns), 'column')}."
    )
    for column in table.columns[:COLUMNS_SHOWN]:
        spellings = table.spellings(column)
        filled = spellings[~is_missing(spellings)]
        if table.holds_dates(column):
            dates = min((read_dates(filled, order) for order in ("dmy", "mdy")), key=lambda read: read.isna().sum())
            holds = f"{counted(len(filled), 'date')}, {dates.min().date()} to {dates.max().date()}"
        elif table.holds_numbers(column) and np.isfinite(numbers := table.lenient_numbers(column)).any():
            holds = f"numbers from {np.nanmin(numbers):,.6g} to {np.nanmax(numbers):,.6g}"
        else:
            holds = f"{counted(len(filled), 'label')}: {some(filled)}" if len(filled) else "blank"
        yield Finding("columns", f"'{column}': {holds}.")
