"""Do the forecasts that the review lists go worse than those of regions of the same size?

python benchmarks/review.py CONTEST [FROM TO]
"""

import sys

import numpy as np
import pandas as pd

from pipeline.contests import open_contest
from pipeline.contests.base import Contest
from pipeline.data.panel import Panel
from pipeline.forecasting.driver import Models, forecast_round
from pipeline.forecasting.question import Question

NEIGHBOURS = 2
"""A listed region is set against this many unlisted ones on either side of it in size."""


def pairs_of(contest: Contest, asked: Question) -> list[tuple[float, float]]:
    """The error of each listed forecast, and the mean of its neighbours'."""
    panel = Panel.as_of(contest.dataset, asked.origin)
    made = forecast_round(panel, asked, Models.of(contest.settings, contest.dataset), review=True)
    cells = made["forecasts"].query("quantile == 0.5").merge(contest.truth([asked]))
    pairs, review = [], made["review"]
    for target, rows in cells.groupby("target"):
        seen = panel.on(str(target))
        signals = seen.signals(str(target))
        known = pd.Series(signals.total[:, -1] * signals.cumulative, seen.regions)
        new = rows[["value", "truth"]].sub(rows["region"].map(known), axis=0).clip(lower=0)
        errors = np.abs(np.log1p(new["value"]) - np.log1p(new["truth"])).groupby(rows["region"]).mean()
        errors = errors[pd.Series(signals.level[:, -1], seen.regions)[errors.index].sort_values().index]
        listed = errors.index.isin(review.loc[review["target"] == target, "region"])
        for at in np.flatnonzero(listed):
            smaller, larger = errors[:at][~listed[:at]], errors[at:][~listed[at:]]
            pairs.append((errors.iloc[at], pd.concat([smaller[-NEIGHBOURS:], larger[:NEIGHBOURS]]).mean()))
    return pairs


def main(folder: str, start: str | None = None, end: str | None = None) -> None:
    contest = open_contest(folder)
    rounds = contest.rounds_between(*(pd.Timestamp(day) if day else None for day in (start, end)))
    pairs = np.array([pair for asked in rounds for pair in pairs_of(contest, asked)])
    listed, others = pairs.mean(axis=0)
    print(f"{contest.name}: {len(pairs)} listed in {len(rounds)} rounds")
    print(f"Mean absolute log error of new counts: {listed:.2f} listed, {others:.2f} unlisted of the same size")


if __name__ == "__main__":
    main(*sys.argv[1:])
