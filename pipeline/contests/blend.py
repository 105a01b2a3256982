"""Combines entries to a contest, cell by cell and level by level, into one forecast table."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from features.windows import Array
from pipeline.contests.base import Contest
from pipeline.contests.faults import named_tasks
from pipeline.contests.leaderboard import files_of_entries, read_entries
from pipeline.data.cadence import shifted
from pipeline.data.panel import Panel
from pipeline.data.reading.table import Source
from pipeline.evaluation.scores import CELL
from pipeline.forecasting.forecast import Forecast
from pipeline.forecasting.question import Question
from pipeline.forecasting.tables import conditional
from pipeline.forecasting.target import COLUMNS, forecast_target
from pipeline.messages import UserError, counted, log, some
from pipeline.models import Model, Prediction, Task
from pipeline.models.blend import blended
from pipeline.settings.blend import Method
from pipeline.uncertainty.quantiles import interpolated_quantiles

NAME = "blend"
DECIMALS = 9
GAPS_TOLD = 5


@dataclass(frozen=True)
class Member:
    name: str
    weight: float
    table: pd.DataFrame
    """Cells by the levels that it gives."""


def read_to_blend(contest: Contest, source: Source, day: pd.Timestamp | None) -> pd.DataFrame:
    """An entry as a forecast table. A hub's folder holds years of files, named by round, so only `day`'s are read."""
    dated = [file for file in files_of_entries([source]) if day and file.name.startswith(f"{day.date()}-")]
    return with_points(pd.concat(read_entries(contest, dated or [source])[0], ignore_index=True))


def with_points(entry: pd.DataFrame) -> pd.DataFrame:
    """A forecast for a metric such as RMSE has a `point`, which is what it hands in, in place of its median."""
    if "point" not in entry:
        return entry
    return entry.assign(value=entry["point"].where(entry["quantile"] == 0.5).fillna(entry["value"]))


def rounds_to_blend(contest: Contest, entries: Sequence[pd.DataFrame], day: pd.Timestamp | None) -> list[Question]:
    """That day's round, or else the newest that every entry has. A table contest takes all of them in one file."""
    if day is not None:
        return contest.questions(day)
    origins = [set(entry["origin"].unique()) for entry in entries]
    shared = [asked for asked in contest.rounds() if all(asked.origin in days for days in origins)]
    if not shared:
        newest = some((max(days).date() if days else "none" for days in origins), 10)
        raise UserError(
            f"The entries share no round of {contest.name}. Their newest origins, in order: {newest}. "
            "With backtests, also give each model's submission."
        )
    return shared if contest.takes_rounds_together else contest.questions(contest.date_of_round(shared[-1].origin))


def blend_entries(
    contest: Contest,
    rounds: list[Question],
    entries: Sequence[pd.DataFrame],
    weights: Sequence[float] | None,
    method: Method,
) -> pd.DataFrame:
    """Without `weights` every model counts the same. With them, an entry's models share its weight."""
    members = _members([_within(entry, rounds, contest.dataset.step) for entry in entries], weights)
    shares = np.array([member.weight for member in members]) / sum(member.weight for member in members)
    listed = (m.name if method == "median" else f"{m.name} ({s:.0%})" for m, s in zip(members, shares, strict=True))
    log.info("The %s of %s.", "geometric mean" if method == "geometric" else method, some(listed, 10))

    cells = members[0].table.index.append([member.table.index for member in members[1:]]).unique().sort_values()
    levels = _levels(contest, rounds, members)
    grids, gaps = zip(*(_at_levels(member, cells, levels) for member in members), strict=True)
    _tell_of_gaps([gap for own in gaps for gap in own])
    values = _impute_missing_quantiles(np.maximum(grids, floors(contest, cells, method)), shares, levels, method)
    known = np.isfinite(values.sum(axis=2)).any(axis=0)
    if not known.all():
        raise UserError(
            f"No entry gives quantiles for {named_tasks(cells[~known].to_frame())}, and {contest.name} needs them."
        )
    table = pd.DataFrame(np.sort(blended(values, shares, method)), cells, pd.Index(levels, name="quantile"))
    return table.round(DECIMALS).stack().rename("value").reset_index().assign(model=NAME)[COLUMNS]


def floors(contest: Contest, cells: pd.MultiIndex, method: Method) -> Array:
    """A column of the least value that each cell can have."""
    targets, dataset = cells.get_level_values("target"), contest.dataset
    specs = {name: dataset.spec(name) for name in targets.unique() if name in dataset.archive.targets}
    signed = {name: spec.lower for name, spec in specs.items() if spec.signed}
    if signed and method == "geometric":
        raise UserError(f"{some(signed)} can be negative, and so has no geometric mean. Drop --method.")
    return targets.map(signed).fillna(0).to_numpy(float)[:, None]


def as_forecast(blend: pd.DataFrame, asked: Question, contest: Contest) -> Forecast:
    """One round of a blend, with paths through its quantiles for whatever is read off those, such as samples."""
    rows, targets = blend[blend["origin"] == asked.origin], {}
    for target, _ in asked.path_horizons:
        if len(own := rows[rows["target"] == target]):
            panel = Panel.as_of(contest.dataset, asked.origin)
            targets[target] = forecast_target(_Entered(own), panel, target, asked.horizon, asked.levels, 1)
    return Forecast(NAME, asked, rows, targets, seed=contest.settings.seed)


class _Entered(Model):
    """One target's finished quantiles as a model. Dates that it lacks take the nearest, and regions get zeros."""

    name = NAME

    def __init__(self, rows: pd.DataFrame) -> None:
        super().__init__()
        self.table = rows.pivot(index=["region", "date"], columns="quantile", values="value")

    def predict(self, panel: Panel, task: Task) -> Prediction:
        series = panel.series[task.target]
        table = self.table.reindex(pd.MultiIndex.from_product([panel.regions, panel.dates_ahead(task.horizon)]))
        table = table.groupby(level=0).bfill().groupby(level=0).ffill().fillna(0)
        values = table.to_numpy().reshape(len(panel.regions), task.horizon, -1)
        values = series.spec.transform(values)
        if series.cumulative:
            steps = np.arange(1, task.horizon + 1) + panel.staleness(task.target)[:, None]
            values = (values - series.repaired.total[:, -1, None, None]) / steps[..., None]
        return Prediction(interpolated_quantiles(values, tuple(table.columns), task.levels))


def _within(entry: pd.DataFrame, rounds: list[Question], step: int) -> pd.DataFrame:
    """The rows that these rounds ask for."""
    keep = pd.Series(False, entry.index)
    for asked in rounds:
        inside = entry["date"].between(asked.origin, shifted(asked.origin, asked.horizon, step), inclusive="left")
        inside &= (entry["origin"] == asked.origin) & entry["target"].isin(asked.targets)
        inside &= asked.regions is None or entry["region"].isin(asked.regions)
        keep |= inside & (asked.dates is None or entry["date"].isin(asked.dates))
    keep &= np.isfinite(entry["value"]) & entry["quantile"].notna()
    rows = entry[keep].astype({"model": str, "region": str, "target": str})
    return rows.assign(quantile=rows["quantile"].round(6))


def _members(entries: list[pd.DataFrame], weights: Sequence[float] | None) -> list[Member]:
    members: list[Member] = []
    for number, entry in enumerate(entries, 1):
        if entry.empty:
            raise UserError(f"Entry {number} has no forecast for this round. Check --round, its regions and targets.")
        for name, rows in (models := entry.groupby("model", sort=False)):
            if conditional([name]):
                raise UserError(f"'{name}' saw the covariates that came true. It is not a forecast, so leave it out.")
            if rows.duplicated([*CELL, "quantile"]).any():
                raise UserError(f"'{name}' forecasts the same cell and level twice. Keep one row of each.")
            if not rows["quantile"].between(0, 1, inclusive="neither").all():
                raise UserError(f"'{name}' has quantile levels that are not between 0 and 1. For 95%, write 0.95.")
            weight = 1 if weights is None else weights[number - 1] / models.ngroups
            label = f"{name} of entry {number}" if any(member.name == name for member in members) else name
            members.append(Member(label, weight, rows.pivot(index=CELL, columns="quantile", values="value")))
    if len(members) < 2:
        raise UserError(f"A blend needs two forecasts or more, and '{members[0].name}' is the only one given.")
    return [member for member in members if member.weight]


def _levels(contest: Contest, rounds: list[Question], members: list[Member]) -> tuple[float, ...]:
    """Those that are scored, and any others that are both wanted and given."""
    if contest.scoring.levels == (0.5,):
        return (0.5,)
    wanted = {round(level, 6) for asked in rounds for level in asked.levels}
    given = {level for member in members for level in member.table.columns}
    return tuple(sorted({0.5, *(round(level, 6) for level in contest.scoring.levels), *(wanted & given)}))


def _at_levels(member: Member, cells: pd.MultiIndex, levels: tuple[float, ...]) -> tuple[Array, list[str]]:
    """Cells by levels, in order, and what the member lacked. A lone median stays alone."""
    given, theirs = member.table.reindex(cells).to_numpy(), member.table.columns.to_numpy()
    values = np.full((len(cells), len(levels)), np.nan)
    patterns, pattern_of = np.unique(np.isfinite(given), axis=0, return_inverse=True)
    interpolated: set[float] = set()
    for number, has in enumerate(patterns):
        rows = pattern_of == number
        if has.sum() > 1 and (len(levels) > 1 or 0.5 not in theirs[has]):
            values[rows] = interpolated_quantiles(np.sort(given[rows][:, has]), tuple(theirs[has]), levels)
            interpolated |= set(levels) - set(theirs[has])
        elif 0.5 in theirs[has]:
            values[rows, levels.index(0.5)] = given[rows, list(theirs).index(0.5)]

    filled, gaps = np.isfinite(values).sum(axis=1), []
    if len(absent := cells[filled == 0]):
        example = named_tasks(absent[:1].to_frame())
        gaps.append(f"lacks {counted(len(absent), 'cell')}, such as {example}. There the others share its weight.")
    if interpolated:
        gaps.append(f"lacks the levels {some(sorted(interpolated))}, so they were read off its others.")
    if len(levels) > 1 and (points := (filled == 1).sum()):
        gaps.append(f"has only a median in {counted(points, 'cell')}. It gets the others' spread.")
    return values, [f"'{member.name}' {gap}" for gap in gaps]


def _tell_of_gaps(gaps: list[str]) -> None:
    for gap in gaps[:GAPS_TOLD]:
        log.warning("%s", gap)
    if len(gaps) > GAPS_TOLD:
        log.warning("%s in other entries got the same treatment.", counted(len(gaps) - GAPS_TOLD, "more gap"))


def _impute_missing_quantiles(values: Array, weights: Array, levels: tuple[float, ...], method: Method) -> Array:
    """Around a lone median go the other members' intervals: as ratios to their median, or differences if signed."""
    whole, middle = np.isfinite(values.sum(axis=2)), levels.index(0.5)
    lent = whole.any(axis=0) & (np.isfinite(values[..., middle]) & ~whole).any(axis=0)
    if lent.any():
        theirs = blended(np.where(whole[..., None], values, np.nan)[:, lent], weights, method)
        own, their_median = values[:, lent, middle, None], theirs[:, middle, None]
        if (values < 0).any():
            moved = own + theirs - their_median
        else:
            moved = np.maximum((1 + own) * (1 + theirs) / (1 + their_median) - 1, 0)
        values[:, lent] = np.where(whole[:, lent, None], values[:, lent], moved)
    return values
