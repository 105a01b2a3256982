"""Scores the default on each board with one of its parts switched off, as a Markdown table.

python benchmarks/ablation.py ../shared/data weekly
"""

import argparse
from pathlib import Path

from boards import BOARDS, boards_of

PARTS = {
    "weekly": ["revisions", "smoothing", "leader", "analogue", "booster", "borrowing", "season"],
    "daily": ["parents", "leader", "booster"],
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("cadence", choices=PARTS)
    given = parser.parse_args()
    boards = boards_of(given.cadence)
    print(f"| Without | {' | '.join(boards)} |\n{'|---' * (len(boards) + 1)}|")
    for part in ["nothing", *PARTS[given.cadence]]:
        off = {"nothing": {}, "booster": {f"{given.cadence}_booster_share": 0}}.get(part, {part: False})
        scores = (f"{BOARDS[board].score(given.data, ensemble=off):#.3g}" for board in boards)
        print(f"| {part} | {' | '.join(scores)} |", flush=True)


if __name__ == "__main__":
    main()
