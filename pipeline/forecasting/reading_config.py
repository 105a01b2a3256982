"""How data was read, as a config that reads later files in the same way."""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from pipeline.data.dataset import Dataset
from pipeline.data.panel import Panel
from pipeline.messages import Answer, OpenQuestion
from pipeline.settings import CONFIG_FORMAT, Settings
from pipeline.settings.reading import ReadingSettings

HEADING = "How weekahead reads this data. Pass this file as --config, and later files are read in the same way."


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
