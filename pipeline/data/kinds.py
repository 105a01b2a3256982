"""Tells running totals from new counts, and counts from rates."""

import numpy as np

from features.windows import Array, carry_forward, rolling_max
from pipeline.data.reading.table import words_of
from pipeline.settings.reading import Kind

TYPICAL_COUNT = 100
FEWEST_WEEKLY_RISES = 8


def infer_kind(name: str, values: Array, step: int) -> Kind:
    """By the target's name if it says, and otherwise by whether the values hardly ever fall."""
    words = set(words_of(name))
    if words & {"cum", "cumulative"}:
        return "total"
    if words & {"new", "inc", "incident", "incidence", "daily", "day", "increase"}:
        return "new"
    held = carry_forward(values)
    moves = np.diff(held, axis=1)
    rises, falls = moves[moves > 0], -moves[moves < 0]
    # A few rising weeks are what the start of any wave looks like.
    if len(rises) < (FEWEST_WEEKLY_RISES if step == 7 else 1):
        return "new"
    # A total soon makes good a large fall, unless it is a blank written as zero. A wave past its peak does not.
    soon = rolling_max(held[:, ::-1], 7 // step + 1)[:, ::-1][:, 1:]
    lasting = np.maximum(held[:, :-1] - soon, 0)[(moves < 0) & (soon > 0)]
    hardly_falls = len(falls) < 0.12 * len(rises) or (len(falls) == 1 and falls.sum() < 0.2 * rises.sum())
    return "total" if hardly_falls and lasting.sum() < 0.2 * rises.sum() else "new"


def unit_of(values: Array) -> float:
    """What stands for one count. Rates and proportions are rescaled, so that models see count-like sizes."""
    positive = values[values > 0]
    if np.array_equal(positive, positive.round()):
        return 1.0
    return min(1.0, float(np.median(positive)) / TYPICAL_COUNT)
