"""Blends real teams' forecasts with learnt weights, and prints the scores on weeks that the weights didn't see.

python benchmarks/blends.py DATA/us-deaths-2020 DATA/world-deaths-2020 DATA/county-cases-2020

The members are the teams that forecast the most cells, whatever their skill. Their earlier entries serve as backtests.
"""

import argparse
from pathlib import Path

import pandas as pd

from pipeline import blend
from pipeline.evaluation.stacking import EQUAL, LEARNT


def scores(board: Path, teams: int) -> pd.Series:
    entries = pd.read_parquet(board / "entries.parquet").astype({"model": str})
    entries = entries[~entries["model"].str.contains("baseline|ensemble", case=False)]
    cells = entries.drop_duplicates(["model", "origin", "region", "date"])["model"].value_counts()
    members = [entries[entries["model"] == name] for name in cells.index[:teams]]
    last = max(set.intersection(*(set(member["origin"]) for member in members)))
    unseen = pd.DataFrame(blend(board, members, round=last, backtests=members).attrs["unseen"]).set_index("model")
    losses = unseen.iloc[:, 0]
    alone = losses.drop([LEARNT, EQUAL])
    shown = {"best member": alone.min(), "median member": alone.median(), **losses[[EQUAL, LEARNT]]}
    return pd.Series({"metric": losses.name, "origins": unseen["origins"].iloc[0], **shown}, name=board.name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("boards", type=Path, nargs="+")
    parser.add_argument("--teams", type=int, default=5)
    given = parser.parse_args()
    print(pd.DataFrame([scores(board, given.teams) for board in given.boards]).round(3).to_string())


if __name__ == "__main__":
    main()
