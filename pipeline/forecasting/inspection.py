"""How data was read: as the findings that `inspect` lists, and as a config that reads later files in the same way."""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from pipeline.data.cadence import PERIOD, WEEKLY
from pipeline.data.dataset import Dataset
from pipeline.data.panel import Panel
from pipeline.data.reading.parsing import is_missing, read_dates
from pipeline.data.reading.table import Table
from pipeline.forecasting.notices import extent_of, repairs_in_words, span_of
from pipeline.forecasting.review import repairs_made
from pipeline.messages import Answer, OpenQuestion, as_options, counted, some
from pipeline.settings import CONFIG_FORMAT, Settings
from pipeline.settings.reading import ReadingSettings

COLUMNS_SHOWN = 40

HEADING = "How weekahead reads this data. Pass this file as --config, and later files are read in the same way."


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


def settled_at_origin(dataset: Dataset, panel: Panel) -> dict[str, Any]:
    """The kinds that are clear, and the one `absent` that reads every series' gaps as they were read, if one does."""
    meaning = panel.known.meaning
    assert meaning, "a panel's meaning is settled"
    specs = {
        name: spec for name, spec in meaning.specs.items() if not spec.could_be and name not in dataset.archive.tallied
    }
    kinds: dict[str, Any] = {n: "rolling" if s.is_rolling and s.kind == "level" else s.kind for n, s in specs.items()}
    for absent in ("missing", "zero") if not dataset.archive.tallied else ():
        declared = replace(dataset, kinds=kinds, absent=absent).settled(panel.origin)
        if declared.archive.fingerprint == panel.known.archive.fingerprint:
            return {"kind": kinds, "absent": absent}
    return {"kind": kinds}


def config_text(settings: Settings, decided: Mapping[str, Any], questions: Iterable[OpenQuestion]) -> str:
    """What the user gave, what was worked out, and each open question with its answers as comments."""
    questions = list(questions)
    asked = {name for one in questions for answer in one.answers for name in answer} - {"kind"}
    given = {name: getattr(settings, name) for name in settings.changed}
    chosen = {name: value for name, value in decided.items() if value and name not in asked} | given
    if isinstance(given.get("kind"), dict):
        chosen["kind"] = decided.get("kind", {}) | given["kind"]
    lines = [f"# {HEADING}", f"format = {CONFIG_FORMAT}"]
    for name in ("target", *ReadingSettings.model_fields):
        if name in chosen:
            lines += ["", f"# {Settings.model_fields[name].description}", *_assignments(name, chosen[name])]
    for question in questions:
        lines += ["", *(f"## {_printable(line)}" for line in f"Open question: {question.text}".splitlines())]
        lines += ["## Remove the # from one answer."] if question.answers else []
        for at, answer in enumerate(question.answers):
            lines += ["## or"] if at and any(len(list(_answer_lines(one))) > 1 for one in question.answers) else []
            lines += [f"# {line}" for line in _answer_lines(answer)]
    return "\n".join([*lines, ""])


def _answer_lines(answer: Answer) -> Iterator[str]:
    parsed = Settings.model_validate(answer)
    for name in answer:
        yield from _assignments(name, getattr(parsed, name))


def _assignments(name: str, value: Any) -> list[str]:
    """A table has a line for each key, so that an answer can add to it."""
    if isinstance(value, dict):
        return [f"{name}.{_toml(key)} = {_toml(item)}" for key, item in value.items()]
    return [f"{name} = {_toml(value)}"]


def _toml(value: Any) -> str:
    return _printable(json.dumps(value, ensure_ascii=False))


def _printable(text: str) -> str:
    return "".join(letter if letter.isprintable() else f"\\U{ord(letter):08x}" for letter in text)
