"""Weights for a blend of entries, learnt from their models' backtests."""

from collections.abc import Sequence
from dataclasses import dataclass
from operator import attrgetter

import numpy as np
import pandas as pd

from pipeline.contests.base import Contest
from pipeline.contests.blend import floors, with_points
from pipeline.contests.entries import Entry, forecast_table, named_apart, read_entries, record_of, shared_levels
from pipeline.data.reading.table import Source
from pipeline.evaluation.quantiles import LEVEL_DECIMALS
from pipeline.evaluation.scores import CELL, OF_THE_MEDIAN, QUANTILE_METRICS
from pipeline.evaluation.stacking import OutOfFold
from pipeline.evaluation.truth import truth_in
from pipeline.messages import UserError, log, some
from pipeline.settings.blend import Method


@dataclass(frozen=True)
class Learnt:
    weights: dict[str, float]
    backtests: dict[str, list[Entry]]
    unseen: pd.DataFrame

    def for_entries(self, sources: Sequence[Source], tables: Sequence[pd.DataFrame]) -> list[float]:
        """Each entry gets the weight of the backtest that ran the same settings, or has its name, or its place."""
        names, theirs = list(self.weights), [self.backtests[name][0] for name in self.weights]
        if len(sources) != len(names) or any(table["model"].nunique() > 1 for table in tables):
            raise UserError(f"Give one entry of one model for each backtested model, in this order: {some(names, 20)}.")
        ours = list(map(_as_made, sources, tables))
        ways = [[list(map(attrgetter(key), side)) for side in (ours, theirs)] for key in ("settings", "model")]
        for wanted, given in ways:
            if all(one is not None and wanted.count(one) == given.count(one) == 1 for one in wanted):
                return [self.weights[names[given.index(one)]] for one in wanted]
        log.info("The entries are taken to be of these backtests, in order: %s.", some(names, 20))
        return list(self.weights.values())


def _as_made(source: Source, table: pd.DataFrame) -> Entry:
    """Under the name of the model that made it, if its run is on record."""
    models = (record := record_of(source)).get("models", ())
    return Entry(models[0], (), table, record) if len(models) == 1 else Entry(table["model"].iloc[0], (), table)


def learn_weights(contest: Contest, backtests: Sequence[Source], origin: pd.Timestamp, method: Method) -> Learnt:
    """From the outcomes that had been published by `origin`, on the contest's metric."""
    named = named_apart(read_entries(backtests, contest))
    if method == "median":
        raise UserError("A median takes no weights, so there are none to learn. Drop --method, or the backtests.")
    if len(named) < 2:
        raise UserError(f"Weights need backtests of two models or more, and these have only {some(named)}.")
    for name, (entry, *_) in named.items():
        if entry.caveat:
            log.warning("'%s' was %s. That may flatter it, and the blend's score.", name, entry.caveat)
    forecasts, metric = with_points(forecast_table(named, contest.dataset)), contest.metric()
    levels: tuple[float, ...] = (0.5,)
    if metric in QUANTILE_METRICS:
        scored = {0.5, *np.round(contest.levels, LEVEL_DECIMALS)}
        levels = tuple(level for level in shared_levels(forecasts) if level in scored)
        metric = OF_THE_MEDIAN[metric] if levels == (0.5,) else metric
    if forecasts.duplicated(["model", *CELL, "quantile"]).any():
        raise UserError("A backtest forecasts the same cell and level twice. Keep one row of each.")
    forecasts["value"] = forecasts["value"].clip(lower=floors(contest, forecasts["target"], method))
    folds, cells = OutOfFold.of(forecasts, levels, metric, method, contest.past), forecasts[CELL].drop_duplicates()

    def known_on(day: pd.Timestamp) -> pd.DataFrame:
        return contest.scored(truth_in(contest.dataset, cells, day))

    if (truth := folds.shared(known_on(origin))).empty:
        raise UserError(
            f"The backtests share no forecast whose outcome was known on {origin.date()}, so there is nothing to "
            "learn from. Backtest the models on the same, earlier origins."
        )
    weights = dict(zip(folds.members.models, folds.weights(truth).tolist(), strict=True))
    return Learnt(weights, named, folds.on_unseen_weeks(truth, known_on))
