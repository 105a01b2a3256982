"""Sets forecasts that were made earlier against the outcomes."""

from contextlib import suppress

import pandas as pd

from pipeline.contests.base import Contest
from pipeline.data.cadence import CADENCE, DAILY, DAY, MONTHLY, PERIOD
from pipeline.data.dataset import Dataset
from pipeline.data.panel import SATURDAY
from pipeline.evaluation.backtest import truth_in
from pipeline.evaluation.quantiles import CELL, Quantiles
from pipeline.messages import UserError, counted, log, some

MISSES_SHOWN = 5
SHORTEST_MONTH = 28 * DAY


def is_of_weeks(forecasts: pd.DataFrame) -> bool:
    """Whether every date is a Saturday. A single one that is its own origin could be either a day or a week."""
    dates = forecasts["date"]
    return bool((dates.dt.day_of_week == SATURDAY).all() and (dates > forecasts["origin"]).any())


def refuse_other_cadence(forecasts: pd.DataFrame, dataset: Dataset) -> None:
    """A day's forecast must not be set against a week's total of the same date, nor a week's against a day's."""
    for model, rows in forecasts.groupby("model", sort=False):
        dates = rows[["origin", "date"]].drop_duplicates().sort_values("date")
        gap = dates.groupby("origin")["date"].diff().min()
        too_close = gap < min(dataset.step * DAY, SHORTEST_MONTH)
        too_far = (dataset.step == DAILY and is_of_weeks(rows)) or (dataset.step != MONTHLY and gap >= SHORTEST_MONTH)
        if too_close or too_far:
            raise UserError(
                f"'{model}' is not a {CADENCE[dataset.step]} forecast, and the data as read is. "
                "Check --weekly, and score forecasts of days and of weeks apart."
            )


def truth_for(forecasts: pd.DataFrame, source: Dataset | Contest) -> pd.DataFrame:
    """The truth of the forecasts' cells. A contest's own comes before its data, and only what it scores counts."""
    if isinstance(source, Dataset):
        truth = truth_in(source, forecasts)
        unknown = [name for key in ("target", "region") for name in sorted(set(forecasts[key]) - set(truth[key]))]
        if unknown and len(truth):
            log.warning("Not scored, since the data has no value for them on these dates: %s.", some(unknown))
        return truth
    cells = forecasts[CELL].drop_duplicates()
    parts = [truth_in(source.dataset, cells, first=source.first_horizon)]
    with suppress(UserError):  # a contest that is still open has no truth
        rounds = source.rounds_between(*map(source.date_of_round, cells["origin"].agg(["min", "max"])))
        parts.insert(0, source.truth(rounds).merge(cells))
    return source.scored(pd.concat(parts).drop_duplicates(CELL))


def pending_dates(forecasts: pd.DataFrame, truth: pd.DataFrame, step: int) -> str:
    """In words, which of the dates forecast are not in yet. Empty if all are."""
    dates = pd.DatetimeIndex(forecasts["date"].unique()).sort_values()
    if (waiting := dates[dates > truth["date"].max()] if len(truth) else dates).empty:
        return ""
    span = " to ".join(dict.fromkeys(str(day.date()) for day in waiting[[0, -1]]))
    if truth.empty:
        return f"Nothing can be scored yet: the data has no complete {PERIOD[step]} of those forecast ({span})."
    of_all = f"{len(waiting)} of the {counted(len(dates), PERIOD[step])} forecast"
    are = "is" if len(waiting) == 1 else "are"
    return f"{of_all} {are} not in yet ({span}). Those are the hardest, so the scores will change."


def worst_misses(forecasts: pd.DataFrame, scores: pd.DataFrame) -> pd.DataFrame:
    """One model's worst cells in each target, one to a series. WIS counts both the median's miss and the ranges'."""
    worst = scores[scores["mae"] > 0].sort_values(["wis", "mae"], ascending=False)
    worst = worst.drop_duplicates(["region", "target"]).groupby("target").head(MISSES_SHOWN)
    misses = worst[["model", *CELL, "truth"]].sort_values("target", kind="stable", ignore_index=True)
    values = Quantiles.of(forecasts, misses, [0.5, 0.025, 0.975]).values[0]
    ranges = pd.DataFrame(values, columns=["median", "low_95", "high_95"]).dropna(axis=1, how="all")
    return misses.rename(columns={"truth": "observed"}).join(ranges)
