"""Tests models on week-ahead splits of the data in hand, and looks into their errors."""

from pathlib import Path
from typing import Any

import pandas as pd

from pipeline.api.inputs import Inputs
from pipeline.api.options import Day, FilePath, Metric, parse_day, takes
from pipeline.contests import contest_files_near
from pipeline.data.cadence import DAY, PERIOD
from pipeline.data.dataset import Data
from pipeline.evaluation.backtest import check_training_cut, reliability
from pipeline.evaluation.ranking import standings
from pipeline.evaluation.residuals import residual_table
from pipeline.evaluation.scores import as_scored, summarise
from pipeline.forecasting.asking import outlook_for
from pipeline.forecasting.driver import forecast_rounds
from pipeline.forecasting.tables import conditional
from pipeline.messages import UserError, counted, log
from pipeline.settings import FORECASTING, READING
from pipeline.settings.outlook import BACKTESTED
from pipeline.storage.runs import FILES, Run, open_run, save_run
from pipeline.storage.writes import refuse_overwriting, spreadsheet_bytes, table_format, write_outputs

ALWAYS_SHOWN = ("male", "rmsle", "mae", "pinball", "wis")
SHOWN_FOR_TOTALS = ("relative", "relative_log", "cover_50", "cover_95", "mae", "wis")


@takes(FORECASTING, READING, "round", BACKTESTED, "scheduler")
def backtest(
    data: Data,
    horizon: int | None = None,
    start: Day = None,
    end: Day = None,
    *,
    out: FilePath | None = None,
    metric: Metric = None,
    hold_out: float | None = None,
    train_until: Day = None,
    **options: Any,
) -> pd.DataFrame:
    """A row of scores for each model, and for the baseline. `data` may be a contest's folder.

    `hold_out` is a share of the regions to keep out of training and to score alone. With `train_until`,
    models learn only from outcomes up to that date, and are tested on the origins after it. With `exceeds`, the
    run's table `reliability` sets the chances of passing the limits against what happened. With `totals`, the sums are
    scored apart from their parts, in columns such as `totals_wis`.
    """
    inputs = Inputs.read(backtest, data, options)
    if cut := parse_day(train_until, "--train-until"):
        start = max(parse_day(start, "--from") or cut, cut + DAY)
        check_training_cut(inputs.dataset, cut)
    plan = inputs.plan_backtest(horizon, start, end, metric=metric).holding_out(hold_out, cut, inputs.settings.seed)
    if inputs.settings.totals and hold_out:
        raise UserError("--totals adds up all the regions, so it cannot go with --hold-out. Drop one.")
    last, models = plan.rounds[-1], inputs.models
    plan = plan.asking(outlook_for(last, inputs.panel_at(last.origin), inputs.settings))
    if (shortest := plan.truth.groupby("origin")["horizon"].nunique().min()) < plan.rounds[-1].horizon:
        reach = counted(plan.rounds[-1].horizon, PERIOD[plan.dataset.step])
        log.info("The data ends within the last horizons: as few as %d of %s ahead are scored.", shortest, reach)
    with inputs.run_folder(out) as folder:
        tables = forecast_rounds(plan.dataset, plan.rounds, models, folder)
        scores = plan.score(tables)
        is_sum = scores["region"].isin(tables["sums"]["id"] if "sums" in tables else [])
        board = _board(scores if is_sum.all() else scores[~is_sum], plan.metric, conditional(models.by_name))
        if is_sum.any():
            of_sums = _board(scores[is_sum], plan.metric, conditional(models.by_name)).set_index("model")
            board = board.join(of_sums.filter(SHOWN_FOR_TOTALS).add_prefix("totals_"), on="model")
        caveats = models.caveats(as_scored(plan.rounds, plan.metric), plan.dataset.step)
        board["note"] = board["model"].map(caveats).fillna("")
        tables |= {"scores": scores, "standings": board, "truth": plan.truth}
        if len(tables.get("exceedance", ())):
            tables["exceedance"] = plan.with_outcomes(tables["exceedance"])
            tables["reliability"] = reliability(tables["exceedance"])
        split = {"hold_out": hold_out, "train_until": cut and str(cut.date())}
        save_run(folder, inputs.build_run(plan.rounds, tables, metric=plan.metric, caveats=caveats, **split))
    return board


def _board(scores: pd.DataFrame, metric: str, unplaced: list[str]) -> pd.DataFrame:
    board = standings(scores, metric, "baseline", unplaced)
    return board.assign(**{name: board["model"].map(summarise(scores, name, ["model"])) for name in ALWAYS_SHOWN})


def residuals(run: FilePath | Run, *, out: FilePath | None = None) -> pd.DataFrame:
    """A row a series and a column a model. The outliers come first, and the biggest regions first among them.

    A residual is the log of the new counts forecast over those that came, across the whole horizon, averaged
    over the origins: 0.69 is twice too many. `count` is the mean that came. A series is an outlier if any
    model but the baseline is out by a factor of two.
    """
    opened = run if isinstance(run, Run) else open_run(run)
    table = residual_table(opened)
    if out:
        own = [] if isinstance(run, Run) else [Path(run) / name for name in FILES]
        refuse_overwriting(Path(out), [*own, *map(Path, opened.record["inputs"]), *contest_files_near(Path(out))])
        write_outputs({Path(out): spreadsheet_bytes(table, table_format(Path(out), (".csv",)))})
    return table
