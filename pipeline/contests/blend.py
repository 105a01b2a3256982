"""Combines entries to a contest, cell by cell and level by level, with weights that are given or learnt."""

from collections.abc import Sequence
from operator import attrgetter

import numpy as np
import pandas as pd

from features.windows import Array
from pipeline.contests.base import Contest, Day
from pipeline.contests.entries import Entry, files_of_entries, forecast_table, read_entries, record_of, shared_levels
from pipeline.contests.faults import named_tasks
from pipeline.data.cadence import shifted
from pipeline.data.reading.table import Source
from pipeline.evaluation.backtest import truth_in
from pipeline.evaluation.quantiles import CELL, LEVEL_DECIMALS, Quantiles
from pipeline.evaluation.scores import OF_THE_MEDIAN, QUANTILE_METRICS
from pipeline.evaluation.stacking import OutOfFold
from pipeline.forecasting.question import Question
from pipeline.forecasting.tables import conditional
from pipeline.messages import UserError, counted, log, some
from pipeline.models.blend import blended
from pipeline.settings.models import Method
from pipeline.uncertainty.quantiles import interpolated_quantiles

NAME = "blend"
DECIMALS = 9
GAPS_TOLD = 5


def read_to_blend(contest: Contest, source: Source, day: Day) -> pd.DataFrame:
    """An entry as a forecast table. A hub's folder holds years of files, named by round, so only `day`'s are read."""
    dated = [file for file in files_of_entries([source]) if day and file.name.startswith(f"{day.date()}-")]
    return pd.concat([entry.rows for entry in read_entries(dated or [source], contest)], ignore_index=True)


def _with_points(entry: pd.DataFrame) -> pd.DataFrame:
    """A forecast for a metric such as RMSE has a `point`, which is what it hands in, in place of its median."""
    if saw_the_future := conditional(entry["model"].unique()):
        raise UserError(f"'{saw_the_future[0]}' saw the covariates that came true. It is no forecast, so leave it out.")
    points = entry.get("point", entry["value"]).where(entry["quantile"] == 0.5)
    return entry.assign(value=points.fillna(entry["value"]))


def _floors(contest: Contest, targets: pd.Series, method: Method) -> Array:
    """The least value that each can have."""
    specs = {name: contest.dataset.spec(name) for name in contest.dataset.targets() if name in targets.unique()}
    signed = {name: spec.lower for name, spec in specs.items() if spec.signed}
    if signed and method == "geometric":
        raise UserError(f"{some(signed)} can be negative, and so has no geometric mean. Drop --method.")
    return targets.map(signed).fillna(0).to_numpy(float)


def rounds_to_blend(contest: Contest, entries: Sequence[pd.DataFrame], day: Day) -> list[Question]:
    """That day's round, or else the newest that every entry has. A table contest takes all of them in one file."""
    if day is not None:
        return contest.questions(day)
    origins = [set(entry["origin"].unique()) for entry in entries]
    if not (shared := [asked for asked in contest.rounds() if all(asked.origin in days for days in origins)]):
        raise UserError(
            f"The entries share no round of {contest.name}. Their newest origins, in order: "
            f"{some((max(days).date() for days in origins), 10)}. With backtests, also give each model's submission."
        )
    return shared if contest.takes_rounds_together else contest.questions(contest.date_of_round(shared[-1].origin))


def blend_entries(
    contest: Contest,
    rounds: list[Question],
    entries: list[pd.DataFrame],
    weights: Sequence[float] | None,
    method: Method,
) -> pd.DataFrame:
    """Without `weights` every model counts the same. With them, an entry's models share its weight."""
    given, shares = _members([_with_points(_within(one, rounds, contest.dataset.step)) for one in entries], weights)
    listed = given.models if method == "median" else map("{} ({:.0%})".format, given.models, shares)
    log.info("The %s of %s.", "geometric mean" if method == "geometric" else method, some(listed, 10))

    # The levels are those that are scored, and any others that are both wanted and given.
    scored, wanted = (set(np.round(levels, LEVEL_DECIMALS)) for levels in (contest.levels, rounds[-1].levels))
    levels = (0.5,) if scored == {0.5} else tuple(sorted({0.5, *scored, *wanted.intersection(given.levels)}))
    values, gaps = _at_levels(given, levels)
    for gap in gaps[:GAPS_TOLD]:
        log.warning("%s", gap)
    if len(gaps) > GAPS_TOLD:
        log.warning("%s in other entries got the same treatment.", counted(len(gaps) - GAPS_TOLD, "more gap"))
    values = np.maximum(values, _floors(contest, given.cells["target"], method)[:, None])
    values = _impute_missing_quantiles(values, shares, levels.index(0.5), method)
    if len(unknown := given.cells[np.isnan(values.sum(axis=2)).all(axis=0)]):
        raise UserError(f"No entry gives quantiles for {named_tasks(unknown)}, and {contest.name} needs them.")
    values = np.sort(blended(values, shares, method)).round(DECIMALS)
    return Quantiles([NAME], given.cells, np.array(levels), values[None]).table()


def _within(entry: pd.DataFrame, rounds: list[Question], step: int) -> pd.DataFrame:
    """The rows that these rounds ask for."""
    keep = pd.Series(False, entry.index)
    for asked in rounds:
        inside = entry["date"].between(asked.origin, shifted(asked.origin, asked.horizon, step), inclusive="left")
        inside &= (entry["origin"] == asked.origin) & entry["target"].isin(asked.targets)
        inside &= asked.regions is None or entry["region"].isin(asked.regions)
        keep |= inside & (asked.dates is None or entry["date"].isin(asked.dates))
    rows = entry[keep & np.isfinite(entry["value"]) & entry["quantile"].notna()]
    return rows.astype({"model": str, "region": str, "target": str})


def _members(entries: list[pd.DataFrame], weights: Sequence[float] | None) -> tuple[Quantiles, Array]:
    """Each model that has a weight, at every level that any gives, and their shares."""
    shares, parts = dict[str, float](), []
    for number, entry in enumerate(entries, 1):
        if entry.empty:
            raise UserError(f"Entry {number} has no forecast for this round. Check --round, its regions and targets.")
        for name, rows in (models := entry.groupby("model", sort=False)):
            if not rows["quantile"].between(0, 1, inclusive="neither").all():
                raise UserError(f"'{name}' has quantile levels that are not between 0 and 1. For 95%, write 0.95.")
            label = f"{name} of entry {number}" if name in shares else name
            shares[label] = 1 if weights is None else weights[number - 1] / models.ngroups
            parts += [rows.assign(model=label)] if shares[label] else []
    if len(shares) < 2:
        raise UserError(f"A blend needs two forecasts or more, and '{some(shares)}' is the only one given.")
    rows = pd.concat(parts)
    given = Quantiles.of(rows, rows[CELL].drop_duplicates().sort_values(CELL), np.unique(rows["quantile"]).tolist())
    return given, np.array([shares[name] for name in given.models]) / sum(shares.values())


def _at_levels(given: Quantiles, levels: tuple[float, ...]) -> tuple[Array, list[str]]:
    """Members by cells by levels, in order, and what each lacked. A lone median stays alone."""
    values, gaps = np.full((*given.values.shape[:2], len(levels)), np.nan), []
    for name, own, filled in zip(given.models, given.values, values, strict=True):
        patterns, pattern_of = np.unique(np.isfinite(own), axis=0, return_inverse=True)
        interpolated = set[float]()
        for number, has in enumerate(patterns):
            rows, theirs = pattern_of == number, tuple(given.levels[has])
            if len(theirs) > 1 and (len(levels) > 1 or 0.5 not in theirs):
                filled[rows] = interpolated_quantiles(np.sort(own[rows][:, has]), theirs, levels)
                interpolated |= set(levels) - set(theirs)
            elif 0.5 in theirs:
                filled[rows, levels.index(0.5)] = own[rows, list(given.levels).index(0.5)]
        counts = np.isfinite(filled).sum(axis=1)
        if len(absent := given.cells[counts == 0]):
            lacks = f"lacks {counted(len(absent), 'cell')}, such as {named_tasks(absent[:1])}"
            gaps.append(f"'{name}' {lacks}. There the others share its weight.")
        if interpolated:
            gaps.append(f"'{name}' lacks the levels {some(sorted(interpolated))}, so they were read off its others.")
        if len(levels) > 1 and (points := (counts == 1).sum()):
            gaps.append(f"'{name}' has only a median in {counted(points, 'cell')}. It gets the others' spread.")
    return values, gaps


def _impute_missing_quantiles(values: Array, weights: Array, middle: int, method: Method) -> Array:
    """Around a lone median go the other members' intervals: as ratios to their median, or differences if signed."""
    whole = np.isfinite(values.sum(axis=2))
    lone = whole.any(axis=0) & (np.isfinite(values[..., middle]) & ~whole).any(axis=0)
    if lone.any():
        theirs = blended(np.where(whole[..., None], values, np.nan)[:, lone], weights, method)
        own, their_median = values[:, lone, middle, None], theirs[:, middle, None]
        if (values < 0).any():
            moved = own + theirs - their_median
        else:
            moved = np.maximum((1 + own) * (1 + theirs) / (1 + their_median) - 1, 0)
        values[:, lone] = np.where(whole[:, lone, None], values[:, lone], moved)
    return values


# Learning the weights


def learn_weights(
    contest: Contest, named: dict[str, list[Entry]], origin: pd.Timestamp, method: Method
) -> tuple[dict[str, float], pd.DataFrame]:
    """From the backtests' outcomes that were out by `origin`, on the contest's metric. Also a test on unseen weeks."""
    if method == "median":
        raise UserError("A median takes no weights, so there are none to learn. Drop --method, or the backtests.")
    if len(named) < 2:
        raise UserError(f"Weights need backtests of two models or more, and these have only {some(named)}.")
    for name, (entry, *_) in named.items():
        if entry.caveat:
            log.warning("'%s' was %s. That may flatter it, and the blend's score.", name, entry.caveat)
    forecasts, metric = _with_points(forecast_table(named, contest.dataset)), contest.metric()
    levels: tuple[float, ...] = (0.5,)
    if metric in QUANTILE_METRICS:
        scored = {0.5, *np.round(contest.levels, LEVEL_DECIMALS)}
        levels = tuple(level for level in shared_levels(forecasts) if level in scored)
        metric = OF_THE_MEDIAN[metric] if levels == (0.5,) else metric
    if forecasts.duplicated(["model", *CELL, "quantile"]).any():
        raise UserError("A backtest forecasts the same cell and level twice. Keep one row of each.")
    forecasts["value"] = forecasts["value"].clip(lower=_floors(contest, forecasts["target"], method))
    folds, cells = OutOfFold.of(forecasts, levels, metric, method, contest.past), forecasts[CELL].drop_duplicates()

    def known_on(day: pd.Timestamp) -> pd.DataFrame:
        return contest.scored(truth_in(contest.dataset, cells, day))

    if (truth := folds.shared(known_on(origin))).empty:
        raise UserError(
            f"The backtests share no forecast whose outcome was known on {origin.date()}, so there is nothing to "
            "learn from. Backtest the models on the same, earlier origins."
        )
    weights = dict(zip(folds.members.models, folds.weights(truth).tolist(), strict=True))
    return weights, folds.on_unseen_weeks(truth, known_on)


def backtests_of(sources: Sequence[Source], tables: Sequence[pd.DataFrame], named: dict[str, list[Entry]]) -> list[str]:
    """For each entry, the backtest that ran the same settings, or else has its model's name, or else its place."""
    if len(sources) != len(names := list(named)) or any(table["model"].nunique() > 1 for table in tables):
        raise UserError(f"Give one entry of one model for each backtested model, in this order: {some(names, 20)}.")
    ours = [
        Entry(record["models"][0], (), table, record)
        if len(record.get("models", ())) == 1
        else Entry(table["model"].iloc[0], (), table)
        for record, table in zip(map(record_of, sources), tables, strict=True)
    ]
    for key in map(attrgetter, ("settings", "model")):
        wanted, given = list(map(key, ours)), [key(entries[0]) for entries in named.values()]
        if all(one is not None and wanted.count(one) == given.count(one) == 1 for one in wanted):
            return [names[given.index(one)] for one in wanted]
    log.info("The entries are taken to be of these backtests, in order: %s.", some(names, 20))
    return names
