"""Tunes the default on each archive board's earlier weeks, and scores the config that it writes on later ones.

python benchmarks/tuning.py DATA/archives --out tuning
python benchmarks/tuning.py DATA/archives --out tuning --board polio-us --trials 60

The later weeks are the board's rounds. An outbreak that starts with its board is tuned on the first half of them.
"""

import argparse
from pathlib import Path

import pandas as pd

from pipeline import replay, tune
from pipeline.contests import open_contest

YEAR = pd.Timedelta(weeks=52)


def compare(board: Path, out: Path, trials: int | None, jobs: int | None) -> str:
    contest = open_contest(board)
    rounds = contest.rounds()
    if rounds[0].origin - contest.dataset.archive.rows["date"].min() < YEAR:
        rounds = rounds[len(rounds) // 2 :]
    first, config = rounds[0].origin, out / f"{board.name}.toml"
    # The last split's horizon ends before the first round.
    table = tune(board, trials, config, end=first - pd.Timedelta(weeks=rounds[0].horizon), jobs=jobs)
    assert table.attrs["settings"].tuned_on.end < first.date()
    changes = table.attrs["settings"].ensemble.model_dump(exclude_defaults=True)
    report = f"{board.name}: {table.attrs['verdict']}"
    if not changes:
        return report

    def score(config: Path | None) -> float:
        return replay(board, first, config=config, jobs=jobs).query("ours")["relative_log"].iloc[0]

    tuned, untuned = score(config), score(None)
    later = f"On {len(rounds)} later rounds: {tuned:.4f} against {untuned:.4f}, {tuned / untuned - 1:+.1%}."
    return f"{report}\n  {changes}\n  {later}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("archives", type=Path)
    parser.add_argument("--out", type=Path, required=True, help="keeps the configs, and the studies to resume from")
    parser.add_argument("--board", action="append")
    parser.add_argument("--trials", type=int)
    parser.add_argument("--jobs", type=int)
    given = parser.parse_args()
    for name in given.board or sorted(path.name for path in given.archives.iterdir() if path.is_dir()):
        print(compare(given.archives / name, given.out, given.trials, given.jobs), flush=True)


if __name__ == "__main__":
    main()
