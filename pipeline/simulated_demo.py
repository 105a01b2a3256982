"""A first run that needs no download: a contest on a simulated outbreak."""

from pathlib import Path

import pandas as pd

from pipeline.api.backtest import backtest
from pipeline.api.submit import submit
from pipeline.contests.simulate import write_simulated_contest
from pipeline.messages import log
from pipeline.report import write_report


def demo(out: str | Path = "demo") -> pd.DataFrame:
    """Backtests the default model against the baseline, and returns the scores.

    It also writes `submission.csv` and `backtest/report.html` in `out`.
    """
    out = Path(out)
    log.info("This outbreak is simulated, so the scores say nothing about real data.")
    contest = write_simulated_contest(out / "contest")
    scores = backtest(contest, start="2021-05-23", end="2021-07-04", out=out / "backtest")
    submit(contest, out / "submission.csv", run=out / "submission-run")
    write_report(out / "backtest", subject="a simulated outbreak")
    return scores
