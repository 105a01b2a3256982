"""Commands that work on a contest."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

import pipeline
from pipeline.cli.app import (
    ContestFolder,
    End,
    OutFolder,
    RunFolder,
    Start,
    command,
)
from pipeline.cli.printing import print_standings, print_table
from pipeline.messages import counted, some
from pipeline.settings import CONTEST, FORECASTING, READING
from pipeline.storage.paths import relative_path

ROUND_HELP = "A hub's round, or a template contest's origin. Default: the one after the newest data."
LIVE_HELP = "Enter the open round's targets whose data is out. Exit 3 if there are none, and 4 if no round is open."


@command()
def init(
    out: Annotated[Path, typer.Option(metavar="CONFIG.toml", help="The config to write.")],
    contest: Annotated[Path | None, typer.Argument(help="For a hub, adds the team details that it asks for.")] = None,
) -> None:
    """Write a commented starter config."""
    pipeline.init(contest, out)
    print(out)


@command("samples", CONTEST, FORECASTING, READING)
def submit(
    contest: ContestFolder,
    out: Annotated[Path, typer.Option(help="A file; for a hub, the folder to hold model-output/.")],
    round: Annotated[str | None, typer.Option(metavar="DATE", help=ROUND_HELP)] = None,
    run: RunFolder = None,
    replace: Annotated[bool, typer.Option("--replace", help="Replace the file of a round that has closed.")] = False,
    live: Annotated[bool, typer.Option("--live", help=LIVE_HELP)] = False,
    **options: Any,
) -> None:
    """Write a checked submission."""
    from pipeline.storage.runs import RECORD, new_run_folder

    run = run or new_run_folder("submit")
    rows = pipeline.submit(contest, out, round, run=run, replace=replace, live=live, **options)
    written = json.loads((run / RECORD).read_bytes())["outputs"][0]
    print(f"{relative_path(run / written, Path()) if out.is_dir() else out}: {len(rows):,} rows, checked")


@command("metric", READING)
def check(
    contest: ContestFolder,
    file: Annotated[Path, typer.Argument(help="Anyone's submission, or a hub model's metadata.")],
    **options: Any,
) -> None:
    """Exit 0 only if the contest would accept the file."""
    faults = pipeline.check(contest, file, **options)
    for fault in faults.itertuples():
        print(f"{fault.rule}: {fault.message}" + (f" (rows {some(fault.rows)})" if fault.rows else ""))
    print(f"{file}: {counted(len(faults), 'fault') if len(faults) else 'accepted'}")
    raise typer.Exit(1 if len(faults) else 0)


@command(CONTEST, FORECASTING, READING, "scheduler")
def replay(contest: ContestFolder, out: OutFolder, start: Start = None, end: End = None, **options: Any) -> None:
    """Enter every past round with the data of its day, then rank."""
    print_standings(pipeline.replay(contest, start, end, out=out, **options))


@command(CONTEST, READING)
def leaderboard(
    contest: ContestFolder,
    entries: Annotated[list[Path] | None, typer.Argument(help="Submissions, forecast tables or run folders.")] = None,
    start: Start = None,
    end: End = None,
    by: Annotated[str | None, typer.Option(metavar="horizon|region|round", help="Break the scores down.")] = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write the whole table as CSV.")] = None,
    **options: Any,
) -> None:
    """Rank the real teams, and any entries given."""
    table = pipeline.leaderboard(contest, entries or [], start, end, by=by, out=out, **options)
    (print_table if by else print_standings)(table)
