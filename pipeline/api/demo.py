"""A first run that needs no download: a contest on a simulated outbreak."""

from pathlib import Path

import pandas as pd

from pipeline.api.arguments import Place
from pipeline.api.backtest import backtest
from pipeline.api.submit import submit
from pipeline.contests.simulate import write_simulated_tables
from pipeline.data.simulate import simulate_outbreak
from pipeline.messages import UserError, log
from pipeline.report import write_report

HORIZON = 14


def write_simulated_contest(folder: Place, regions: int = 24, days: int = 210, seed: int = 0) -> Path:
    """A template contest whose truth is the last two weeks of a simulated outbreak."""
    outbreak, folder = simulate_outbreak(regions, days, seed), Path(folder)
    counts = outbreak.drop(columns="population")
    future = counts["date"] > counts["date"].max() - pd.Timedelta(days=HORIZON)
    tables = {
        "train": counts[~future],
        "truth": counts[future],
        "sample_submission": counts[future].assign(cases=0, deaths=0),
        "regions": outbreak[["region", "population"]].drop_duplicates(),
    }
    write_simulated_tables(folder, tables)
    return folder


def demo(out: Place = "demo") -> pd.DataFrame:
    """Backtests the default model against the baseline, and returns the scores.

    It also writes `submission.csv` and `backtest/report.html` in `out`.
    """
    out = Path(out)
    log.info("This outbreak is simulated, so the scores say nothing about real data.")
    if (out / "submission.csv").exists() and not (out / "submission-run").exists():
        raise UserError(f"{out / 'submission.csv'} is not from an earlier demo. Choose another --out.")
    contest = write_simulated_contest(out / "contest")
    scores = backtest(contest, start="2021-05-23", end="2021-07-04", out=out / "backtest")
    submit(contest, out / "submission.csv", run=out / "submission-run")
    write_report(out / "backtest", subject="a simulated outbreak")
    return scores
