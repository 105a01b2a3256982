"""Chooses each of the default's main settings again with one board left out, and scores the choice on that board.

python benchmarks/left_out.py DATA weekly
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from boards import median_errors

RIVAL_VALUES = {
    "weekly": {"weekly_damping": (0.7, 0.9), "weekly_booster_share": (0.4, 0.8)},
    "daily": {"daily_damping": (0.85, 0.94), "daily_persistence": (0.4, 1.0), "daily_booster_share": (0.3, 0.7)},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("cadence", choices=RIVAL_VALUES)
    parser.add_argument("--rounds", type=int, default=6, help="how many of each board's rounds to forecast")
    given = parser.parse_args()
    rivals = RIVAL_VALUES[given.cadence]
    variants = {"shipped": {}} | {f"{name}={value}": {name: value} for name in rivals for value in rivals[name]}
    errors = median_errors(given.data, given.cadence, variants, given.rounds)
    for name, values in rivals.items():
        table = errors[["shipped", *(f"{name}={value}" for value in values)]]
        chosen = pd.Series({board: np.log(table.drop(board)).mean().idxmin() for board in table.index})
        loss = [f"{table.loc[board, value] / table.loc[board, 'shipped'] - 1:+.1%}" for board, value in chosen.items()]
        print(table.round(4).assign(chosen_without_it=chosen, against_shipped=loss).to_string(), end="\n\n")


if __name__ == "__main__":
    main()
