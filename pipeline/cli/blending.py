"""The command that blends entries."""

from pathlib import Path
from typing import Annotated, Any

import typer

import pipeline
from pipeline.cli.app import ContestFolder, command
from pipeline.cli.printing import print_table
from pipeline.messages import UserError
from pipeline.settings import READING


@command("samples", "metric", READING)
def blend(
    contest: ContestFolder,
    entries: Annotated[
        list[Path],
        typer.Argument(help="Submissions, forecast tables, run folders or folders of files; and any backtests."),
    ],
    out: Annotated[Path, typer.Option(help="A file; for a hub, the folder to hold model-output/.")],
    round: Annotated[
        str | None, typer.Option(metavar="DATE", help="Default: the newest that all entries have.")
    ] = None,
    weights: Annotated[str | None, typer.Option(metavar="N,N,...", help="One for each entry. Default: equal.")] = None,
    backtest: Annotated[
        list[Path] | None, typer.Option(metavar="DIR", help="Learn the weights from this backtest. Repeatable.")
    ] = None,
    method: Annotated[str, typer.Option(metavar="mean|geometric|median", help="Default: mean.")] = "mean",
    replace: Annotated[bool, typer.Option("--replace", help="Replace the file of a round that has closed.")] = False,
    **options: Any,
) -> None:
    """Combine entries into one checked submission."""
    try:
        numbers = None if weights is None else [float(weight) for weight in weights.split(",")]
    except ValueError:
        raise UserError(f"--weights: '{weights}' is not a list of numbers. Write it as 0.7,0.3.") from None
    weighing: dict[str, Any] = {"weights": numbers, "backtests": backtest or (), "method": method}
    rows = pipeline.blend(contest, entries, out, round, replace=replace, **weighing, **options)
    if "weights" in rows.attrs:
        import pandas as pd

        shares = {name: f"{weight:.0%}" for name, weight in rows.attrs["weights"].items()}
        table = pd.DataFrame(rows.attrs["unseen"] or {"model": list(shares)})
        print_table(table.assign(weight=table["model"].map(shares)))
        print(rows.attrs["verdict"])
    print(f"{out}: {len(rows):,} rows, checked")
