"""Scores the default on each board with one of its parts switched off, as a Markdown table.

python benchmarks/ablation.py ../shared/data weekly
"""

import argparse
from pathlib import Path

from boards import BOARDS, boards_of

from pipeline.models.ensemble import Ensemble

PARTS = {
    "weekly": ["revisions", "smoothing", "leader", "analogue", "booster", "borrowing", "calendar"],
    "daily": ["parents", "leader", "booster"],
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("cadence", choices=PARTS)
    given = parser.parse_args()
    boards = boards_of(given.cadence)
    print(f"| Without | {' | '.join(boards)} |\n{'|---' * (len(boards) + 1)}|")
    for without in [[], *([part] for part in PARTS[given.cadence])]:
        scores = (f"{BOARDS[board].score(given.data, model=Ensemble(without=without)):#.3g}" for board in boards)
        print(f"| {''.join(without) or 'nothing'} | {' | '.join(scores)} |", flush=True)


if __name__ == "__main__":
    main()
