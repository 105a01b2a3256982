"""The page's opening: one sentence, the figures behind it, and what a reader should bear in mind."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from pipeline.evaluation.ranking import summarise
from pipeline.messages import counted
from pipeline.report.style import METRIC_NAMES, day, score
from pipeline.report.view import RunView, Scoreboard


@dataclass(frozen=True)
class Figure:
    value: str
    meaning: str


@dataclass(frozen=True)
class Verdict:
    target: str | None
    model: str
    sentence: str
    """What follows the model's name."""
    figures: list[Figure]
    caveats: list[str]


def verdicts(view: RunView) -> list[Verdict]:
    return [_scored(view, board) for board in view.boards] or [_unscored(view)]


def ordinal(place: int) -> str:
    """
    >>> [ordinal(place) for place in (1, 2, 3, 11, 22, 113)]
    ['1st', '2nd', '3rd', '11th', '22nd', '113th']
    """
    return f"{place}{'th' if place % 100 in (11, 12, 13) else {1: 'st', 2: 'nd', 3: 'rd'}.get(place % 10, 'th')}"


def _share(share: float) -> str:
    """With a decimal where rounding would claim all, or nothing."""
    return f"{share:.1%}" if 0 < share < 0.01 or 0.99 < share < 1 else f"{share:.0%}"


def _signed(change: float) -> str:
    return f"{change:+.1%}".replace("-", "−")


def _scored(view: RunView, board: Scoreboard) -> Verdict:
    row = board.standings.set_index("model").loc[board.ours[0]]
    note = row["note"] if isinstance(row.get("note"), str) else ""
    caveats = [f"{part[0].upper()}{part[1:]}." for part in note.split("; ") if part]
    if view.run.record["command"] == "replay":
        caveats.append("A replay has hindsight that the real teams lacked: the method came after the outcome.")
    if view.run.record["command"] == "submit":
        caveats.append("If this was made after the round closed, it had hindsight that the real teams lacked.")
    if len(board.ours) > 1 + (board.baseline in board.ours):
        caveats.append("This is the best of the models compared, chosen on these same scores.")
    sentence = _against_baseline(board, row) + _place(board, row)
    return Verdict(board.target, board.ours[0], sentence, list(_figures(board, row)), caveats)


def _against_baseline(board: Scoreboard, row: pd.Series) -> str:
    relative, regions = row[board.relative], f"{_share(row['regions_beating'])} of regions"
    if row.name == board.baseline:
        return "is the yardstick itself"
    if pd.isna(relative):
        return f"forecast only {_share(row['cells'])} of the scored cells"
    if np.isclose(relative, 1):
        return f"ties with the baseline, doing better in {regions}"
    if relative < 1:
        return f"beats the baseline by {_share(1 - relative)}, doing better in {regions}"
    margin = f"{_share(relative - 1)} more error" if relative < 10 else "over ten times the error"
    return f"loses to the baseline with {margin}, doing better in {regions}"


def _place(board: Scoreboard, row: pd.Series) -> str:
    placed = board.standings["place"].count()
    if pd.isna(row["place"]):
        return ", and takes no place."
    if board.has_rivals:
        return f", and would place {ordinal(row['place'])} of {placed:,}."
    return f", and comes {ordinal(row['place'])} of the {placed} models compared." if placed > 1 else "."


def _figures(board: Scoreboard, row: pd.Series) -> Iterator[Figure]:
    scores = board.scores[board.scores["model"].isin([row.name, board.baseline])]
    errors = summarise(scores, board.loss, ["model"])
    typical = errors[board.baseline]
    meaning = f"{METRIC_NAMES[board.loss]}, against the baseline's {score(typical, typical)}"
    yield Figure(score(errors[row.name], typical), meaning)
    if pd.notna(row.get("gap")):
        interval = f"90% interval {_signed(row['gap_low'])} to {_signed(row['gap_high'])}"
        yield Figure(_signed(row["gap"]), f"error against the best rival ({interval})")
    elif board.has_rivals and pd.notna(row[board.relative]) and (best := board.teams[board.relative].min()) > 0:
        yield Figure(_signed(row[board.relative] / best - 1), "error against the best rival")
    for width in (50, 95):
        if pd.notna(held := row.get(f"cover_{width}")):
            yield Figure(_share(held), f"of outcomes fell inside the {width}% interval")
    ours = scores[scores["model"] == row.name]
    spread = f"{counted(ours['region'].nunique(), 'region')} and {counted(ours['origin'].nunique(), 'round')}"
    yield Figure(f"{len(ours):,}", f"values scored, in {spread}")


def _unscored(view: RunView) -> Verdict:
    model, tables = view.models(view.targets[0])[0], view.run.tables
    regions, last = counted(len(view.names), "region"), day(tables["forecasts"]["date"].max())
    sentence = f"forecasts {regions} up to {last}, and has not been scored."
    nouns = {"review": "forecast{} to review", "overrides": "manual edit{}", "repairs": "fault{} found in the data"}
    counts = {noun: len(tables.get(name, ())) for name, noun in nouns.items()}
    figures = [Figure(f"{count:,}", noun.format("" if count == 1 else "s")) for noun, count in counts.items()]
    caveat = "Whether it beats the baseline is not known until the outcome is. A backtest gives an estimate."
    return Verdict(None, model, sentence, figures, [caveat])
