"""Scores forecasts that were made earlier, and compares them with each other and with the baseline."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any, cast

import pandas as pd

from pipeline.api.inputs import Inputs
from pipeline.api.options import takes
from pipeline.contests import outcomes
from pipeline.contests.entries import (
    Entry,
    expanded,
    forecast_table,
    named_apart,
    options_read_with,
    read_entries,
    shared_levels,
)
from pipeline.contests.workbook import sheets_of
from pipeline.data.cadence import DAILY, steps_between
from pipeline.data.dataset import Data
from pipeline.data.reading.table import Source
from pipeline.evaluation.ranking import comparison, differences, on_shared_cells, paired_by
from pipeline.evaluation.scores import QUANTILE_METRICS, Histories, ranked_on, score_cells
from pipeline.forecasting.driver import baseline_table
from pipeline.forecasting.notices import region_names
from pipeline.forecasting.outlook import Outlook
from pipeline.forecasting.question import Question, quantiles_of
from pipeline.messages import UserError, counted, log, some
from pipeline.report.verification import verified
from pipeline.settings import CONTEST, READING, load_settings
from pipeline.settings.contest import METRICS

BREAKDOWNS = ("horizon", "region", "target")


@takes(CONTEST, READING)
def score(data: Data, forecasts: Source | Sequence[Source], *, by: str | None = None, **options: Any) -> pd.DataFrame:
    """A row for each model and for the baseline, best first, on the cells that they all forecast and that have come.

    A forecast is a workbook, a forecast table (file or frame), a run folder, a backtest, a contest's submission, or a
    folder of those. `difference` is the score less the best model's, and `low` and `high` are its 90% interval.

    The frame's `attrs` hold the `differences` between every pair, the worst `misses` of the best model, how the
    workbooks' `outlook` came out, and in words what is `pending`.
    """
    sources = [forecasts] if isinstance(forecasts, Source) else list(forecasts)
    if not sources:
        raise UserError("Name the data, and then the forecasts to score: workbooks, forecast tables or run folders.")
    if by not in (None, *BREAKDOWNS):
        raise UserError(f"--by: choose from {', '.join(BREAKDOWNS)}.")
    inputs, named, table = _read(data, sources, options)
    dataset, truth = inputs.dataset, outcomes.truth_for(table, inputs.source)
    models = {*table["model"].unique(), "baseline"}
    table = table[table["target"].isin(dataset.targets())]  # without a hub's peaks, which `leaderboard` scores
    pending = outcomes.pending_dates(table, truth, dataset.step)
    if truth.empty:
        raise UserError(f"{pending} Check that the data is the newest, and has the forecasts' regions.")
    by_target = {target: shared_levels(rows) for target, rows in table.groupby("target")}
    levels = tuple(sorted(set(chain(*by_target.values()))))
    if "baseline" not in named:
        table = pd.concat([table, _baseline_for(truth, levels, inputs)], ignore_index=True)
    metric = inputs.settings.metric or _usual_metric(inputs, named, levels)
    if metric in QUANTILE_METRICS and levels == (0.5,):
        raise UserError(f"{metric} needs quantiles, and these forecasts share only the median. Give --metric mae.")

    past = Histories(dataset)
    parts = (score_cells(table, truth[truth["target"] == name], own, metric, past) for name, own in by_target.items())
    every = pd.concat(parts, ignore_index=True)
    scores = on_shared_cells(every, metric)
    if scores["model"].nunique() < len(models):
        raise UserError(f"{some(map(repr, named))} share no forecast that can be scored. Score them apart.")
    if left_out := len(truth) - len(scores) // scores["model"].nunique():
        log.info("Left out %s that some of the models did not forecast.", counted(left_out, "cell"))
    # Targets have units of their own, unless a contest adds them up.
    apart = scores["target"].nunique() > 1 and (not inputs.has_contest or inputs.contest.is_hub)
    keys = list(dict.fromkeys([*["target"] * apart, *filter(None, [by])]))
    pairs = differences(scores, metric, keys)
    board = comparison(scores, metric, keys, pairs)
    board["note"] = board["model"].map({name: entries[0].caveat for name, entries in named.items()}).fillna("")

    best = next(model for model in board["model"] if model != "baseline" or list(named) == ["baseline"])
    misses = outcomes.worst_misses(table[table["model"] == best], scores[scores["model"] == best])
    if (names := region_names(dataset)).ne(names.index).any():
        misses.insert(2, "name", misses["region"].map(names))
    if dataset.groups is not None:  # sums have a region and a group too
        dataset = replace(dataset, groups=dataset.groups.combine_first(inputs.panel_at().hierarchy.sums))
    board = dataset.split_groups(board)
    sent = [one for one in expanded(sources) if isinstance(one, Path) and "Summary" in sheets_of(one)]
    board.attrs.update(
        metric=str(ranked_on(metric)),
        paired_by=paired_by(scores),
        pending=pending,
        outlook=verified(sent, inputs.dataset).to_dict("records"),
        differences=dataset.split_groups(pairs).to_dict("records"),
        misses=dataset.split_groups(misses).to_dict("records"),
    )
    return board


def _read(
    data: Data, sources: list[Source], options: dict[str, Any]
) -> tuple[Inputs, dict[str, list[Entry]], pd.DataFrame]:
    """The data is read as it was for the forecasts, unless the user says otherwise."""
    given = load_settings(**options | {"round": None})
    inherited = {
        name: value for name, value in options_read_with(sources).items() if name not in given.model_fields_set
    }
    inputs = Inputs.read(score, data, options | inherited)
    named = named_apart(read_entries(sources, inputs.contest if inputs.has_contest else None))
    table = forecast_table(named, inputs.dataset)
    if not inputs.has_contest:
        if inputs.dataset.step == DAILY and outcomes.is_of_weeks(table):
            log.info("Every forecast is for a Saturday, so the data is read with --weekly.")
            inputs = Inputs.read(score, data, options | inherited | {"weekly": True})
        outcomes.refuse_other_cadence(table, inputs.dataset)
    if inputs.settings.target:
        table = table[table["target"].isin(inputs.dataset.targets(inputs.settings.target))]
        if table.empty:
            raise UserError(f"No forecast is of {some(inputs.settings.target)}. Check --target.")
    return inputs, named, table


def _baseline_for(truth: pd.DataFrame, levels: tuple[float, ...], inputs: Inputs) -> pd.DataFrame:
    """The baseline's forecast of these cells, from what the data says was known at each origin."""
    dataset, rounds = inputs.dataset, []
    outlook = Outlook(totals=not truth["region"].isin(dataset.archive.regions).all())
    for origin, cells in truth.groupby("origin"):
        horizon = steps_between(origin, cells["date"].max(), dataset.step) + 1
        rounds.append(Question(origin, int(horizon), tuple(cells["target"].unique()), levels, outlook=outlook))
    return baseline_table(dataset, rounds, inputs.settings, quantiles_of)


def _usual_metric(inputs: Inputs, named: dict[str, list[Entry]], levels: tuple[float, ...]) -> str:
    """The one that the backtests agree on, or else the contest's, or else WIS."""
    recorded = {entry.record.get("metric") for entries in named.values() for entry in entries}
    metric = recorded.pop() if len(recorded) == 1 else None
    if metric not in METRICS:
        metric = inputs.contest.metric() if inputs.has_contest else "wis"
    return "mae" if metric in QUANTILE_METRICS and levels == (0.5,) else cast(str, metric)
