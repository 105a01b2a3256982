"""What the page opens with: how a scored run did, or what a forecast expects. The templates escape it."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from pipeline.evaluation.ranking import gap_to_rival
from pipeline.evaluation.scores import summarise
from pipeline.forecasting.outlook import BEYOND, ENDED, MAYBE_BEYOND, TRENDS
from pipeline.forecasting.wording import (
    amount,
    capitalised,
    chance,
    day,
    ordinal,
    score,
    share,
    signed,
    spaced,
    week_words,
)
from pipeline.messages import counted
from pipeline.report.outlook import next_week_words
from pipeline.report.view import RunView, Scoreboard

HINDSIGHT = {
    "replay": ["A replay has hindsight that the real teams lacked: the method came after the outcome."],
    "submit": ["If this was made after the round closed, it had hindsight that the real teams lacked."],
}
Statistics = Iterator[tuple[str, str]]
"""Values, and what they mean."""


@dataclass(frozen=True)
class Verdict:
    subject: str
    """The model, or in an outlook the target."""
    sentence: str
    """What follows the subject."""
    statistics: Statistics
    caveats: list[str]
    board: Scoreboard | None = None


def verdicts(view: RunView, outlooks: list[pd.DataFrame]) -> list[Verdict]:
    """One for each leaderboard, or else for each target's outlook."""
    if view.boards or outlooks:
        return [_scored(view, board) for board in view.boards] or [_outlook(view, rows) for rows in outlooks]
    extent = _extent(view, view.names.index)
    sentence = f"forecasts {extent} up to {day(view.last_date, view.step)}, and has not been scored."
    return [Verdict(view.models()[0], sentence, _run_statistics(view), ["A backtest estimates how well it will do."])]


def _scored(view: RunView, board: Scoreboard) -> Verdict:
    row = board.standings.set_index("model").fillna({"note": ""}).loc[board.ours[0]]
    caveats = [f"{capitalised(part)}." for part in row["note"].split("; ") if part]
    caveats += HINDSIGHT.get(view.record["command"], [])
    if len(board.ours) > 1 + (board.baseline in board.ours):
        caveats.append("This is the best of the models compared, chosen on these same scores.")
    sentence = _against_baseline(board, row) + _place(board, row)
    return Verdict(board.ours[0], sentence, _score_statistics(view, board, row), caveats, board)


def _against_baseline(board: Scoreboard, row: pd.Series) -> str:
    relative, baseline = row[board.relative], board.baseline_name
    if row.name == board.baseline:
        return "is the baseline that other models are compared with"
    if pd.isna(relative):
        return f"forecast only {share(row['cells'])} of the scored cells"
    margin = f"{share(relative - 1)} more error" if relative < 10 else "over ten times the error"
    result = f"beats {baseline} by {share(1 - relative)}" if relative < 1 else f"loses to {baseline} with {margin}"
    result = f"ties with {baseline}" if np.isclose(relative, 1) else result
    return f"{result}, doing better in {share(row['regions_beating'])} of regions"


def _place(board: Scoreboard, row: pd.Series) -> str:
    placed = board.standings["place"].count()
    if pd.isna(row["place"]):
        return ", and takes no place."
    if len(board.rivals):
        return f", and would place {ordinal(row['place'])} of {placed:,}."
    return f", and comes {ordinal(row['place'])} of the {placed} models compared." if placed > 1 else "."


def _score_statistics(view: RunView, board: Scoreboard, row: pd.Series) -> Statistics:
    for rival, skill in board.rivals[["model", board.relative]].to_numpy()[: int(pd.notna(row[board.relative]))]:
        if rival == board.rival and (gap := gap_to_rival(board.scores, board.metric, row.name, rival)):
            interval = f"90% interval {signed(gap['gap_low'])} to {signed(gap['gap_high'])}"
            yield signed(gap["gap"]), f"error against {rival} ({interval})"
        elif skill > 0:
            yield signed(row[board.relative] / skill - 1), f"error against {rival}"
    scores = board.scores[board.scores["model"].isin([row.name, board.baseline])]
    # The standings hold a user's function over all cells, which the mean of its losses by round is not.
    errors = board.standings.set_index("model").get(board.loss, summarise(scores, board.loss, ["model"]))
    ours, theirs = (score(errors[model], errors[board.baseline]) for model in (row.name, board.baseline))
    yield ours, f"{board.loss_name}, against {board.baseline_name}'s {theirs}"
    for width in (50, 95):
        if pd.notna(held := row.get(f"cover_{width}")):
            yield share(held), f"of outcomes fell inside the {width}% interval"
    cells = scores[scores["model"] == row.name]
    regions, rounds = _extent(view, cells["region"].unique()), counted(cells["origin"].nunique(), "round")
    yield f"{len(cells):,}", f"values scored, in {regions}, over {rounds}"


def _extent(view: RunView, series: pd.Index) -> str:
    """Such as `52 regions and 1 total`."""
    places = view.series["region"][view.series.index.isin(series)]
    regions = places.drop(view.sums, errors="ignore").nunique()
    totals = places.nunique() - regions
    return counted(regions, "region") + f" and {counted(totals, 'total')}" * bool(totals)


def _run_statistics(view: RunView) -> Statistics:
    rows = view.rows("exceedance", view.models()[0])
    if len(parts := rows[~rows["region"].isin(view.sums)]):
        chances = parts.groupby(["region", "target"])["chance_by"].max()
        yield _count_likely(chances), f"forecasts are more likely than not to pass {view.limit_words}"
    for table, noun in {"overrides": "manual edit{}", "repairs": "repair{} to the data"}.items():
        if count := len(view.rows(table)):
            yield f"{count:,}", noun.format("s" * (count > 1))


def _outlook(view: RunView, rows: pd.DataFrame) -> Verdict:
    parts, first = rows[~rows["is_sum"]], rows.iloc[0]
    noun, counts = "series" if view.series["group"].any() else "regions", parts["trend"].value_counts()
    if len(parts) == 1:
        trend = parts["trend"].item()
        trends = f"{trend}, with a chance of {chance(parts[trend].item())}" if trend in TRENDS else "no clear trend"
    else:
        commonest = sorted(counts.index, key=lambda one: (one == ENDED, -counts[one], (*TRENDS, one).index(one)))
        each = [f"{trend} in {counts[trend]:,}" for trend in commonest] or ["no trend"]
        trends = ", ".join([f"{each[0]} of {len(parts):,} {noun}", *each[1:]])
    caveats = [f"The model is {first['model']}, and this forecast has not been scored."]
    if edits := len(view.rows("overrides")):
        caveats.append(f"It has {counted(edits, 'manual edit')}.")
    subject = capitalised("new " * view.specs[first["target"]].cumulative + spaced(first["target"]))
    sentence = f"to {day(first['trend_date'], view.step)}: {trends}."
    return Verdict(subject, sentence, _outlook_statistics(view, rows, noun), caveats)


def _outlook_statistics(view: RunView, rows: pd.DataFrame, noun: str) -> Statistics:
    parts, last = rows[~rows["is_sum"]], day(view.last_date, view.step)
    for row in rows[rows["is_sum"] | (len(rows) == 1)].nlargest(1, "week").itertuples():
        name, is_count = f"{view.names[row.region]}, " * (len(rows) > 1), view.specs[row.target].is_count
        week, low, high = (amount(one, is_count) for one in (row.week, row.week_low, row.week_high))
        yield week, f"{name}{next_week_words(view, row)}: {low} to {high}"
        if pd.notna(row.peak_so_far):
            words, _, size = row.peak_words.rpartition(" at ")
            yield size, name + words[0].lower() + words[1:]
    events = {
        "above_usual": f"be above what is usual in the next {week_words(view.step)}",
        "chance_by": f"pass {view.limit_words} by {last}",
    }
    for column, event in events.items():
        if len(chances := parts[column].dropna()) and len(parts) == 1:
            yield chance(chances.item()), f"chance that it will {event}"
        elif len(chances):
            yield _count_likely(chances), f"{noun} are more likely than not to {event}"
    if len(parts) > 1 and (later := parts["peak_timing"].isin([BEYOND, MAYBE_BEYOND])).any():
        yield _count_likely(later), f"{noun} may still be rising by {last}"


def _count_likely(chances: pd.Series) -> str:
    return f"{(chances > 0.5).sum():,} of {len(chances):,}"
