"""Commands that end in a report."""

from pathlib import Path

import pipeline
from pipeline.cli.app import OutFolder, command
from pipeline.cli.printing import print_standings


@command()
def demo(out: OutFolder = Path("demo")) -> None:
    """Backtest and submit on a simulated outbreak. Needs no download."""
    scores = pipeline.demo(out)
    print("Backtest on a simulated outbreak:")
    print_standings(scores)
    print(f"Submission: {out / 'submission.csv'}")
