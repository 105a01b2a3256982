"""Blends the default with Chronos-2 on the archive boards, and prints each one's relative WIS on logs.

python benchmarks/blends.py DATA/archives
python benchmarks/blends.py DATA/archives --board mpox-new-york --run-chronos

Chronos-2's forecasts are each board's own entry, unless `--run-chronos` makes them here.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from pipeline import blend, leaderboard, open_run, replay


def scores(board: Path, run_chronos: bool, jobs: int | None) -> pd.Series:
    def forecasts(model: str) -> pd.DataFrame:
        with TemporaryDirectory() as folder:
            replay(board, model=model, out=folder, jobs=jobs)
            return open_run(folder).tables["forecasts"]

    entered = pd.read_parquet(board / "entries.parquet").query("model == 'Chronos-2'")
    members = [forecasts("ensemble"), forecasts("chronos") if run_chronos else entered]
    blends = [blend(board, members, method=method).assign(model=method) for method in ("mean", "geometric")]
    standings = leaderboard(board, [*(members if run_chronos else members[:1]), *blends])
    return standings.set_index("model")["relative_log"].drop(["AutoETS", "flat-baseline"]).rename(board.name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("archives", type=Path)
    parser.add_argument("--board", action="append")
    parser.add_argument("--run-chronos", action="store_true")
    parser.add_argument("--jobs", type=int)
    given = parser.parse_args()
    names = given.board or sorted(path.name for path in given.archives.iterdir() if path.is_dir())
    print(pd.DataFrame([scores(given.archives / name, given.run_chronos, given.jobs) for name in names]).round(3))


if __name__ == "__main__":
    main()
