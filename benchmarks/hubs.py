"""Enters the other hubs' boards with the default model, and prints its place among the real teams.

python benchmarks/hubs.py DATA
python benchmarks/hubs.py DATA --board metrocast --board peaks --out runs/hubs

A board that DATA lacks is fetched into it.
"""

import argparse
from pathlib import Path

import pandas as pd
from boards import BOARDS as ALL_BOARDS
from boards import ILINET, Board

PEAK_TARGETS = ("peak inc flu hosp", "peak week inc flu hosp", "wk flu hosp rate change")
BOARDS = {
    **{name: ALL_BOARDS[name] for name in ("metrocast", "respicast", "respicast-covid")},
    "peaks": Board("hubs/flusight-peaks", "relative_log", "2024-11-23", "2025-05-31", PEAK_TARGETS, ILINET),
}


def placing(board: pd.DataFrame, measure: str) -> str:
    ranked = board[board["place"].notna()].set_index("model")
    ours, rivals = ranked.loc[ranked["ours"], measure].item(), ranked.loc[~ranked["ours"], measure]
    place = f"place {(rivals < ours).sum() + 1} of {len(ranked)}"
    return f"{measure} {ours:.3f}, {place} (best team {rivals.idxmin()} {rivals.min():.3f})"


def summary(board: pd.DataFrame) -> str:
    ours = board[board["ours"]].iloc[0]
    parts = [placing(board, measure) for measure in ("relative_log", "relative") if pd.notna(ours.get(measure))]
    covers = [f"covers {ours['cover_50']:.0%} and {ours['cover_95']:.0%}"] if pd.notna(ours.get("cover_50")) else []
    return "; ".join([*parts, *covers])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--board", action="append", choices=BOARDS)
    parser.add_argument("--jobs", type=int)
    parser.add_argument("--out", type=Path, help="keep the runs here, for their reports and to resume")
    given = parser.parse_args()
    for name in given.board or BOARDS:
        standings = BOARDS[name].standings(given.data, out=given.out and given.out / name, jobs=given.jobs)
        for target, rows in standings.groupby("target"):
            print(f"{name}, {target}: {summary(rows)}", flush=True)


if __name__ == "__main__":
    main()
