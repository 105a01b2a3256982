"""The error of the boosters' medians on every board, over the baseline's, on evenly spaced rounds.

python benchmarks/boosters.py DATA
python benchmarks/boosters.py DATA --ablation --board kaggle-4 --board us-deaths
"""

import argparse
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from boards import BOARDS, Board, fetched
from joblib import Parallel, delayed

from pipeline import load_settings
from pipeline.contests import open_contest
from pipeline.data.panel import Panel
from pipeline.evaluation.scores import score_cells, summarise
from pipeline.forecasting.target import forecast_target
from pipeline.models import Model, make_model

USUAL = load_settings()
ABLATIONS = {
    "mean_ratio": {"target": "mean_ratio"},
    "regime_weeks = 0": {"regime_weeks": 0},
    "recency = 0": {"recency": 0},
    "no relative, shape": {"features": [name for name in USUAL.booster.features if name not in ("relative", "shape")]},
    "no trees": {"trees": 1, "learning_rate": 1e-9},
}
FEWEST_ROUNDS, ROUNDS_OF_ONE_REGION = 3, 48
"""A round of many regions costs more and is less noisy, so the second is divided by the cube root of their number."""


def errors(board: Board, data: Path, models: dict[str, Model]) -> pd.Series:
    """By the board's own metric or, where that needs quantiles, the mean absolute log error."""
    folder, options = board.inputs(data)
    contest = open_contest(folder, load_settings(**options))
    every = contest.rounds_between(*(day and pd.Timestamp(day) for day in (board.start, board.end)))
    count = max(round(ROUNDS_OF_ONE_REGION / len(contest.dataset.archive.regions) ** (1 / 3)), FEWEST_ROUNDS)
    chosen = [every[at] for at in np.unique(((np.arange(count) + 0.5) / count * len(every)).astype(int))]
    truth, tables = contest.truth(chosen), []
    for asked in chosen:
        panel = Panel.as_of(contest.dataset, asked.origin)
        for target, (name, model) in product(truth["target"].unique(), models.items()):
            tables.append(forecast_target(model, panel, target, asked.horizon, (0.5,), 1).table(name))
    metric = "male" if contest.metric() == "wis" else contest.metric()
    scores = summarise(score_cells(pd.concat(tables), truth, (0.5,)), metric, ["model"])[list(models)]
    return pd.Series({"rounds": len(chosen), **scores / scores["baseline"], "baseline": scores["baseline"]})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--board", action="append", choices=BOARDS)
    parser.add_argument("--ablation", action="store_true", help="change one of lightgbm's settings at a time")
    given = parser.parse_args()
    models = {name: make_model(name, USUAL) for name in ("baseline", "lightgbm")}
    if given.ablation:
        models |= {name: make_model("lightgbm", load_settings(booster=table)) for name, table in ABLATIONS.items()}
    else:
        models["catboost"] = make_model("catboost", USUAL)
    names = given.board or list(BOARDS)
    for name in names:  # before the workers start, as some boards share a folder
        fetched(given.data, BOARDS[name].folder)
    rows = Parallel(-1, return_as="generator")(delayed(errors)(BOARDS[name], given.data, models) for name in names)
    for name, row in zip(names, rows, strict=True):
        print(f"{name}:", ", ".join(f"{column} {value:.4g}" for column, value in row.items()), flush=True)


if __name__ == "__main__":
    main()
