"""Chooses each of the default's main constants again with one board left out, and scores the choice on that board.

python benchmarks/left_out.py ../shared/data weekly
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from boards import BOARDS, boards_of

from pipeline.settings.models import EnsembleSettings

RIVAL_VALUES = {
    "weekly": {"weekly_damping": (0.7, 0.9), "weekly_booster_share": (0.3, 0.9)},
    "daily": {"daily_damping": (0.85, 0.94), "daily_persistence": (0.4, 1.0), "daily_booster_share": (0.2, 0.6)},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("cadence", choices=RIVAL_VALUES)
    given = parser.parse_args()
    shipped = {constant: getattr(EnsembleSettings(), constant) for constant in RIVAL_VALUES[given.cadence]}

    def scores(constants: dict[str, float]) -> dict[str, float]:
        return {name: BOARDS[name].score(given.data, ensemble=constants) for name in boards_of(given.cadence)}

    as_shipped = scores(shipped)
    for constant, values in RIVAL_VALUES[given.cadence].items():
        table = pd.DataFrame({shipped[constant]: as_shipped} | {v: scores(shipped | {constant: v}) for v in values})
        chosen = pd.Series({board: np.log(table.drop(board)).mean().idxmin() for board in table.index})
        left_out = [table.loc[board, value] for board, value in chosen.items()]
        print(constant, table.assign(chosen_without_it=chosen, then_scores=left_out).round(4), sep="\n", flush=True)


if __name__ == "__main__":
    main()
