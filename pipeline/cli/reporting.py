"""Commands that end in a report."""

from pathlib import Path
from typing import Annotated

import typer

import pipeline
from pipeline.cli.app import OutFolder, command
from pipeline.cli.printing import print_standings


@command()
def demo(out: OutFolder = Path("demo")) -> None:
    """Backtest, submit and report on a simulated outbreak. Needs no download."""
    scores = pipeline.demo(out)
    print("Backtest on a simulated outbreak:")
    print_standings(scores)
    print(f"Submission: {out / 'submission.csv'}")
    print(f"Report: {out / 'backtest' / 'report.html'}")


@command()
def report(
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="The folder of a forecast, submit, backtest or replay run.")
    ],
    names: Annotated[Path | None, typer.Option(metavar="FILE", help="A table of region ids and their names.")] = None,
) -> None:
    """Write DIR/report.html: one page that opens offline."""
    print(pipeline.write_report(folder, names=names))
