"""How the pipeline speaks to its user: errors that they can fix, and notices."""

import json
import logging
import re
import shlex
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from difflib import get_close_matches
from logging.handlers import BufferingHandler
from typing import TypeAlias

CHOICE = r"(?:total|new|level|rate|share|sum|mean|zero|missing|regions|targets|iso|cdc)\b"
QUOTED = r"""'[^']*'(?:"'"'[^']*')*"""
OPTION = re.compile(rf"(?<![\w'/-])--([a-z][a-z-]*)(?: ({CHOICE}(?!=)|{QUOTED}|[\w@%+:./-]+=[^\s,]*[^\s,.]))?")
KEYWORDS = {"from": "start", "to": "end"}

log = logging.getLogger("weekahead")


class UserError(Exception):
    """A mistake in the input. The message names the place and the fix."""

    exit_code = 1

    @property
    def message(self) -> str:
        """As written, with the command line's options. As text, the error names Python's keywords."""
        return self.args[0]

    def __str__(self) -> str:
        return in_python_terms(self.message)


Answer: TypeAlias = Mapping[str, str | bool | list[str]]
"""Settings by name, with their values as the command line takes them."""


@dataclass(frozen=True)
class OpenQuestion:
    """What the data leaves open, and the answers. While further questions are sought, the first is presumed."""

    text: str
    answers: Sequence[Answer] = ()

    def worded(self, spell: Callable[[Answer], str]) -> str:
        lead = "" if not self.answers else " Give:" if len(self.answers) == 1 else " Give one of:"
        return "\n    ".join([self.text + lead, *map(spell, self.answers)])


class Unsettled(UserError):
    """Questions that the run depends on. Each answer has a line of its own, to be pasted."""

    def __init__(self, *questions: OpenQuestion) -> None:
        super().__init__(*questions)
        self.questions = questions

    @property
    def message(self) -> str:
        return "\n".join(question.worded(as_options) for question in self.questions)

    def __str__(self) -> str:
        asked = (OpenQuestion(in_python_terms(one.text), one.answers) for one in self.questions)
        return "\n".join(question.worded(as_keywords) for question in asked)


def ask(text: str, *answers: Answer) -> Unsettled:
    return Unsettled(OpenQuestion(text, answers))


def either(setting: str, values: Iterable[str]) -> list[Answer]:
    return [{setting: value} for value in values]


def as_options(answer: Answer) -> str:
    """
    >>> print(as_options({"where": ["Case status=Confirmed", "sex=F"], "count_rows": True}))
    --where 'Case status=Confirmed' --where sex=F --count-rows
    """
    words: list[str] = []
    for name, given in answer.items():
        for value in given if isinstance(given, list) else [given]:
            words += [f"--{name.replace('_', '-')}", *([value] if isinstance(value, str) else [])]
    return shlex.join(words)


def as_keywords(answer: Answer) -> str:
    values = (value if value is True else json.dumps(value, ensure_ascii=False) for value in answer.values())
    return ", ".join(f"`{name}={value}`" for name, value in zip(answer, values, strict=True))


def in_python_terms(message: str) -> str:
    """
    >>> in_python_terms("Give --kind new, or check --from and --date-order.")
    'Give `kind="new"`, or check `start` and `date_order`.'
    >>> in_python_terms("Give --where 'Case status=Confirmed' --kind beds=level.")
    'Give `where="Case status=Confirmed"` `kind="beds=level"`.'
    """

    def keyword(option: re.Match[str]) -> str:
        name = KEYWORDS.get(option[1], option[1].replace("-", "_"))
        return f'`{name}="{shlex.split(option[2])[0]}"`' if option[2] else f"`{name}`"

    return OPTION.sub(keyword, message)


def name_keywords(notice: logging.LogRecord) -> bool:
    """The command line takes this filter off the log."""
    notice.msg, notice.args = in_python_terms(notice.getMessage()), None
    return True


log.addFilter(name_keywords)


@contextmanager
def notices_kept() -> Iterator[list[logging.LogRecord]]:
    """What is said goes into the list, and not to the log."""
    kept, before = BufferingHandler(capacity=10**6), (log.handlers, log.propagate, log.level)
    log.handlers, log.propagate = [kept], False
    log.setLevel(logging.INFO)
    try:
        yield kept.buffer
    finally:
        log.handlers, log.propagate, level = before
        log.setLevel(level)


def some(items: Iterable[object], most: int = 5) -> str:
    """The first few items, and how many more there are.

    >>> some(range(7), 3)
    '0, 1, 2 and 4 more'
    """
    names = [str(item) for item in items]
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def suggestion(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest choice, or else lists some."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    nearest = get_close_matches(word.lower(), by_lower_case, n=1)
    if nearest:
        return f"Did you mean '{by_lower_case[nearest[0]]}'?"
    return f"Choose from: {some(by_lower_case.values(), 12)}."
