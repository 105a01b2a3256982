"""How the pipeline speaks to its user: errors that they can fix, and notices."""

import logging
from collections.abc import Iterable
from difflib import get_close_matches

log = logging.getLogger("weekahead")


class UserError(Exception):
    """A mistake in the input. The message names the place and the fix."""

    exit_code = 1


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
