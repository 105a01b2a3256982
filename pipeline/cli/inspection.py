"""The command that shows how data is read."""

from pathlib import Path
from typing import Annotated, Any

import typer

import pipeline
from pipeline.cli.app import AsOf, DataOrContest, command
from pipeline.cli.printing import printable
from pipeline.settings import COVARIATES, READING


@command(COVARIATES, READING, "history", "totals")
def inspect(
    data: DataOrContest,
    as_of: AsOf = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Write it all as a commented .toml config.")] = None,
    **options: Any,
) -> None:
    """Show how data is read, without forecasting."""
    for subject, rows in pipeline.inspect(data, as_of, out=out, **options).groupby("subject", sort=False):
        print("forecast would stop" if subject == "stops" else subject)
        for row in rows.itertuples():
            finding = "\n  ".join(map(printable, row.finding.split("\n")))
            print(f"  {finding}  [{row.option}]" if row.option else f"  {finding}")
