"""The command that gets public data."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

import pipeline
from pipeline.cli.app import command


@command()
def fetch(
    source: Annotated[
        str,
        typer.Argument(metavar="BOARD|corpus|ilinet|nhsn|nssp", help="A past contest, the corpus, or a CDC series."),
    ],
    out: Annotated[Path, typer.Option(metavar="PATH", help="A new folder, or for a series a .csv or .parquet file.")],
    target: Annotated[list[str] | None, typer.Option(metavar="flu|covid|rsv", help="Only this. Repeatable.")] = None,
    url: Annotated[str | None, typer.Option("--url", metavar="URL", help="A mirror of Delphi's Epidata V5.")] = None,
    timeout: Annotated[float, typer.Option(metavar="SECONDS", help="How long to wait for each request.")] = 120,
) -> None:
    """Build a past contest, such as kaggle-week-4, or the training corpus, or download CDC's weekly series."""
    rows = pipeline.fetch(source, out, target=target, url=url, timeout=timeout)
    folder = shlex.quote(str(out))
    if source == "corpus":
        print(f"{out}: the training corpus. Train on it with: weekahead pretrain {folder} --out FILE")
    elif isinstance(rows, Path):
        print(f"{out}: the board {source}. Enter it with: weekahead replay {folder} --out runs/replay")
    else:
        print(f"{out}: {len(rows):,} rows, {rows['date'].min().date()} to {rows['date'].max().date()}")
