"""How the pipeline speaks to its user: errors that they can fix, and notices."""

import logging
import re
import shlex
from collections.abc import Iterable
from difflib import get_close_matches

CHOICE = r"(?:total|new|level|rate|share|sum|mean|zero|missing|regions|targets)\b"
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
