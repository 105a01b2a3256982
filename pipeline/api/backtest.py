"""Tests models on week-ahead splits of the data in hand."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from pipeline.api.arguments import (
    METRICS,
    Day,
    Place,
    check_metric,
    checked_horizon,
    data_or_contest,
    day_of,
    inputs_of,
    run_folder,
)
from pipeline.api.keeping import finish, run_of
from pipeline.contests.base import Contest
from pipeline.data.archive import DAY
from pipeline.data.dataset import Data, Dataset
from pipeline.data.panel import Panel
from pipeline.evaluation.backtest import (
    DEFAULT_SPLITS,
    rolling_origins,
    truth_from_data,
    with_regions_held_out,
    with_training_until,
)
from pipeline.evaluation.ranking import standings, summarise
from pipeline.evaluation.scores import QUANTILE_METRICS, score_cells
from pipeline.forecasting.driver import Forecasts, Models, Round, conditional, forecast_rounds
from pipeline.forecasting.notices import tell_about_data, tell_about_forecasts
from pipeline.messages import counted, log
from pipeline.settings import Config, Metric, Settings, load_settings
from pipeline.storage.runs import Run


@dataclass(frozen=True)
class Plan:
    """The splits to forecast, and how they are scored."""

    dataset: Dataset
    rounds: list[Round]
    truth: pd.DataFrame
    metric: Metric
    levels: tuple[float, ...]

    def score(self, forecasts: Forecasts) -> pd.DataFrame:
        """Scored cells for the models and the baseline."""
        reference = forecasts.baseline[: 0 if (forecasts.table["model"] == "baseline").any() else None]
        return score_cells(pd.concat([forecasts.table, reference]), self.truth, self.levels)


def plan_backtest(
    dataset: Dataset,
    contest: Contest | None,
    settings: Settings,
    horizon: int | None = None,
    start: pd.Timestamp | None = None,
    end: pd.Timestamp | None = None,
    splits: int | None = None,
) -> Plan:
    """A contest lends its horizon, targets, metric and weekday."""
    if contest is None:
        targets = tuple(dataset.targets(settings.target))
        pattern = Round(dataset.archive.next_origin, checked_horizon(horizon), targets, settings.quantiles)
    else:
        pattern = replace(contest.rounds()[-1], dates=None)
        pattern = pattern if horizon is None else replace(pattern, horizon=checked_horizon(horizon))
    # A template is forecast once, so only the splits nearest to that day resemble it.
    count = splits or (3 if contest and contest.kind == "template" else DEFAULT_SPLITS)
    anchor = pattern.origin if contest and contest.kind != "template" else None
    # A hub's data runs on between its seasons, when there is nothing to win.
    real = contest.rounds() if contest and contest.kind == "hub" else []
    real = contest.contested(real) if contest and not (start or end) else real
    origins = rolling_origins(dataset, pattern.horizon, start, end, anchor, count, [one.origin for one in real])
    rounds = [replace(pattern, origin=origin) for origin in origins]
    truth = truth_from_data(dataset, rounds, contest.first_horizon if contest else 1)
    truth = contest.scored(truth) if contest else truth
    truth = truth[truth["region"].isin(dataset.held_out)] if dataset.held_out else truth
    metric = contest.metric if contest else "wis"
    levels = contest.scored_levels if contest and metric in QUANTILE_METRICS else pattern.levels
    return Plan(dataset, rounds, truth, metric, levels)


def backtest(
    data: Data,
    horizon: int | None = None,
    start: Day = None,
    end: Day = None,
    *,
    out: Place | None = None,
    metric: Metric | None = None,
    hold_out: float | None = None,
    train_until: Day = None,
    config: Config = None,
    **options: Any,
) -> pd.DataFrame:
    """A row of scores for each model, and for the baseline. `data` may be a contest's folder.

    `hold_out` is a share of the regions to keep out of training and to score alone. With `train_until`,
    models learn only from outcomes up to that date, and are tested on the origins after it.
    """
    settings = load_settings(config, **options)
    check_metric(metric)
    dataset, contest = data_or_contest(data, settings)
    dataset = with_regions_held_out(dataset, hold_out, settings.seed) if hold_out is not None else dataset
    first = day_of(start, "--from")
    if (cut := day_of(train_until, "--train-until")) is not None:
        dataset, first = with_training_until(dataset, cut), max(first or cut, cut + DAY)
    plan = plan_backtest(dataset, contest, settings, horizon, first, day_of(end, "--to"))
    if dataset.held_out:
        log.info("Scoring only the %s held out of training.", counted(len(dataset.held_out), "region"))
    plan, lineup = replace(plan, metric=metric or plan.metric), Models.of(settings, dataset)
    with run_folder(out, inputs_of(dataset, contest, settings)) as folder:
        forecasts, run = forecast_all("backtest", dataset, plan.rounds, lineup, folder, contest)
        scores = plan.score(forecasts)
        board = standings(scores, plan.metric, "baseline", conditional(lineup.models))
        for name in METRICS:
            board[name] = board["model"].map(summarise(scores, name, ["model"]))
        board["note"] = board["model"].map(run.record["caveats"]).fillna("")
        run.record.update(metric=plan.metric, hold_out=hold_out, train_until=cut and str(cut.date()))
        run.tables.update(scores=scores, standings=board, truth=plan.truth)
        finish(run, folder, {})
    return board


def forecast_all(
    command: str, dataset: Dataset, rounds: list[Round], lineup: Models, folder: Path | None, contest: Contest | None
) -> tuple[Forecasts, Run]:
    repairs = tell_about_data(Panel.as_of(dataset, rounds[-1].origin), list(rounds[-1].targets))
    log.info("%s, %s to %s.", counted(len(rounds), "origin"), rounds[0].origin.date(), rounds[-1].origin.date())
    if lineup.settings.rt.scenario and "rt-mixed" in lineup.settings.model:
        log.warning("%s", lineup.settings.rt.scenario_notice)
    forecasts = forecast_rounds(dataset, rounds, lineup, folder and folder / "rounds")
    tell_about_forecasts(forecasts, lineup, dataset)
    return forecasts, run_of(command, dataset, contest, rounds, lineup, forecasts, repairs)
