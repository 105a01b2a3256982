"""Sets forecasts that were made earlier against what came."""

from contextlib import suppress

import pandas as pd

from pipeline.contests.base import Contest
from pipeline.data.cadence import CADENCE, DAILY, DAY, MONTHLY, PERIOD, shifted
from pipeline.data.dataset import Dataset
from pipeline.data.panel import SATURDAY, Panel
from pipeline.evaluation.scores import CELL, with_horizon
from pipeline.forecasting.tables import observed, observed_sums
from pipeline.messages import UserError, counted, log, some

SHORTEST_MONTH = 28 * DAY


def is_of_weeks(forecasts: pd.DataFrame) -> bool:
    """Whether every date is a Saturday. A single one that is its own origin could be either a day or a week."""
    return bool(
        (forecasts["date"].dt.day_of_week == SATURDAY).all() and (forecasts["date"] > forecasts["origin"]).any()
    )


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


def shared_levels(forecasts: pd.DataFrame) -> tuple[float, ...]:
    levels = forecasts.groupby("model", sort=False)["quantile"].unique()
    if lacking := [model for model, own in levels.items() if 0.5 not in own]:
        raise UserError(f"{some(map(repr, lacking))}: no median (quantile 0.5) to score.")
    return tuple(sorted(set.intersection(*map(set, levels))))


def truth_in(dataset: Dataset, forecasts: pd.DataFrame, day: pd.Timestamp | None = None) -> pd.DataFrame:
    """What was known by that day of the forecasts' cells, sums included, less the periods still being reported."""
    cells, panel = forecasts[CELL].drop_duplicates(), Panel.as_of(dataset, day)
    if not (targets := [target for target in panel.targets if target in set(cells["target"])]):
        raise UserError(
            f"The forecasts are of {some(cells['target'].unique())}, and the data of {some(panel.targets)}."
        )
    cells = cells[cells["date"] <= shifted(panel.dates[-1], -dataset.incomplete, panel.step)]
    parts = [cells.merge(observed(panel, targets).astype({"region": str}))]
    for origin, sums in cells[~cells["region"].isin(panel.regions)].groupby("origin"):
        parts.append(sums.merge(observed_sums(panel, Panel.as_of(dataset, origin), targets)))
    truth = pd.concat(parts, ignore_index=True).rename(columns={"value": "truth"})
    return _with_signs(truth, dataset)


def _with_signs(truth: pd.DataFrame, dataset: Dataset) -> pd.DataFrame:
    signed = [target for target in dataset.archive.targets if dataset.spec(target).signed]
    return truth.assign(signed=truth["target"].isin(signed))


def what_came(forecasts: pd.DataFrame, source: Dataset | Contest) -> pd.DataFrame:
    """The truth of the forecasts' cells. A contest's own comes before its data, and only what it scores counts."""
    if isinstance(source, Dataset):
        return with_horizon(truth_in(source, forecasts), source.step)
    parts = [truth_in(source.dataset, forecasts)]
    origins = set(forecasts["origin"].unique())
    if rounds := [asked for asked in source.rounds() if asked.origin in origins]:
        with suppress(UserError):  # a contest that is still open has no truth
            own = source.scoring.truth(rounds)[[*CELL, "truth"]].astype({"region": str, "target": str})
            parts.insert(0, own.merge(forecasts[CELL].drop_duplicates()))
    truth = _with_signs(pd.concat(parts, ignore_index=True).drop_duplicates(CELL), source.dataset)
    return source.scoring.scored(with_horizon(truth, source.dataset.step, source.scoring.first_horizon))


def still_to_come(forecasts: pd.DataFrame, truth: pd.DataFrame, step: int) -> str:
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


def tell_of_unknown_series(forecasts: pd.DataFrame, truth: pd.DataFrame) -> None:
    if unknown := [name for key in ("target", "region") for name in sorted(set(forecasts[key]) - set(truth[key]))]:
        log.warning("Not scored, since the data has no value for them on these dates: %s.", some(unknown))
