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


@command()
def chart(
    out: Annotated[Path, typer.Option(metavar="FILE", help="The picture: .png or .svg.")],
    run: Annotated[
        Path | None,
        typer.Argument(metavar="[RUN]", help="A run folder, or a file that a run wrote. Default: the newest in runs/."),
    ] = None,
    region: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="A region's id or name. Repeatable. Default: a grid of all.")
    ] = None,
    group: Annotated[str | None, typer.Option(metavar="NAME", help="Only this group, such as an age group.")] = None,
    target: Annotated[str | None, typer.Option(metavar="NAME", help="Default: the first.")] = None,
    origin: Annotated[str | None, typer.Option("--round", metavar="DATE", help="Default: the last.")] = None,
    log: Annotated[bool, typer.Option("--log", help="Use a log scale.")] = False,
    title: Annotated[str | None, typer.Option(metavar="TEXT", help="Default: the region and the target.")] = None,
) -> None:
    """Save a region's forecast, or a grid of regions, as a picture for a slide."""
    from pipeline.report import chart

    chart(run, out, region=region or (), group=group, target=target, origin=origin, log=log, title=title)
    print(out)
