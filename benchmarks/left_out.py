"""Chooses each of the default's main constants again with one board left out, and scores the choice on that board.

python benchmarks/left_out.py ../shared/data weekly
"""

import argparse
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
from boards import BOARDS, boards_of

from pipeline.data.panel import Panel
from pipeline.models import Task
from pipeline.models.base import PointForecast
from pipeline.models.ensemble import Ensemble

RIVAL_VALUES = {
    "weekly": {"weekly.course.SHARED_DAMPING": (0.7, 0.9), "weekly.FULL_BOOSTER_SHARE": (0.3, 0.9)},
    "daily": {
        "daily.trend.DAMPING": (0.85, 0.94),
        "daily.trend.PERSISTENCE": (0.4, 1.0),
        "daily.BOOSTER_SHARE": (0.2, 0.6),
    },
}


def home_of(constant: str) -> tuple[object, str]:
    module, name = constant.rsplit(".", 1)
    return import_module(f"pipeline.models.ensemble.{module}"), name


class Varied(Ensemble):
    """Sets the constants in whichever worker process it finds itself."""

    def __init__(self, constants: dict[str, float]) -> None:
        super().__init__()
        self.constants = constants

    def identity(self) -> str:
        return f"ensemble with {self.constants}"

    def point_forecast(self, panel: Panel, task: Task) -> PointForecast:
        for constant, value in self.constants.items():
            setattr(*home_of(constant), value)
        return super().point_forecast(panel, task)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("cadence", choices=RIVAL_VALUES)
    given = parser.parse_args()
    shipped = {constant: getattr(*home_of(constant)) for constant in RIVAL_VALUES[given.cadence]}

    def scores(constants: dict[str, float]) -> dict[str, float]:
        return {name: BOARDS[name].score(given.data, model=Varied(constants)) for name in boards_of(given.cadence)}

    as_shipped = scores(shipped)
    for constant, values in RIVAL_VALUES[given.cadence].items():
        table = pd.DataFrame({shipped[constant]: as_shipped} | {v: scores(shipped | {constant: v}) for v in values})
        chosen = pd.Series({board: np.log(table.drop(board)).mean().idxmin() for board in table.index})
        left_out = [table.loc[board, value] for board, value in chosen.items()]
        print(constant, table.assign(chosen_without_it=chosen, then_scores=left_out).round(4), sep="\n", flush=True)


if __name__ == "__main__":
    main()
