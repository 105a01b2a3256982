"""The command that gets public data."""

from pathlib import Path
from typing import Annotated

import typer

import pipeline
from pipeline.cli.app import command


@command()
def fetch(
    source: Annotated[str, typer.Argument(metavar="ilinet|nhsn|nssp", help="Flu-like illness, admissions or visits.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="The .csv or .parquet file to write.")],
    target: Annotated[list[str] | None, typer.Option(metavar="flu|covid|rsv", help="Only this. Repeatable.")] = None,
    url: Annotated[str | None, typer.Option("--url", metavar="URL", help="A mirror of Delphi's Epidata V5.")] = None,
    timeout: Annotated[float, typer.Option(metavar="SECONDS", help="How long the service may be silent.")] = 120,
) -> None:
    """Download CDC's weekly series, with their releases."""
    rows = pipeline.fetch(source, out, target=target, url=url, timeout=timeout)
    print(f"{out}: {len(rows):,} rows, {rows['date'].min().date()} to {rows['date'].max().date()}")
