"""Commands that work on files of counts."""

from pathlib import Path
from typing import Annotated, Any

import typer

import pipeline
from pipeline.cli.app import (
    HORIZON_HELP,
    AsOf,
    Data,
    DataOrContest,
    End,
    Horizon,
    OutFolder,
    RunFolder,
    Start,
    command,
)
from pipeline.cli.printing import print_standings, print_table
from pipeline.settings import FORECASTING, OUTLOOK, READING
from pipeline.settings.outlook import BACKTESTED

LIKELIEST_SHOWN = 10


@command(OUTLOOK, FORECASTING, READING)
def forecast(
    data: Data,
    horizon: Annotated[int, typer.Option(help=HORIZON_HELP)],
    out: Annotated[Path, typer.Option(metavar="FILE", help="The forecast table: .csv or .parquet, or .xlsx to read.")],
    as_of: AsOf = None,
    run: RunFolder = None,
    paths: Annotated[int | None, typer.Option(metavar="N", help="Write N joint paths instead of quantiles.")] = None,
    **options: Any,
) -> None:
    """Forecast every region in files of counts."""
    from pipeline.storage.runs import new_run_folder

    run = run or new_run_folder("forecast")
    table = pipeline.forecast(data, horizon, as_of, out=out, run=run, paths=paths, **options)
    print(f"{out}: {len(table):,} rows, {table['date'].min().date()} to {table['date'].max().date()}")
    if "chance_by" in table:
        keys = [key for key in ("model", "region", "group", "target") if key in table]
        last = table.dropna(subset="limit").sort_values("date").groupby(keys, as_index=False).last()
        likeliest = last.sort_values("chance_by", ascending=False, kind="stable")[:LIKELIEST_SHOWN]
        print(f"\nThe series likeliest to pass their limit by {last['date'].max().date()}:")
        is_fixed = table.groupby(keys)["limit"].nunique().max() == 1
        print_table(likeliest[[*keys, "limit"] if is_fixed else keys].assign(chance=likeliest["chance_by"]))


@command(BACKTESTED, FORECASTING, READING, "round", "scheduler")
def backtest(
    data: DataOrContest,
    out: OutFolder,
    horizon: Horizon = None,
    start: Start = None,
    end: End = None,
    metric: Annotated[str | None, typer.Option(help="male, rmsle, mae, pinball or wis.")] = None,
    hold_out: Annotated[
        float | None, typer.Option(metavar="SHARE", help="Test on this share of regions, unseen in training.")
    ] = None,
    train_until: Annotated[
        str | None, typer.Option(metavar="DATE", help="Learn only from outcomes up to this day.")
    ] = None,
    **options: Any,
) -> None:
    """Score models against the baseline on week-ahead splits."""
    splits: dict[str, Any] = {"metric": metric, "hold_out": hold_out, "train_until": train_until}
    board = pipeline.backtest(data, horizon, start, end, out=out, **splits, **options)
    of_sums = board.filter(like="totals_")
    print_standings(board.drop(columns=of_sums.columns))
    if of_sums.shape[1]:
        print("\nThe totals:")
        print_table(board[["model"]].join(of_sums.rename(columns=lambda name: name.removeprefix("totals_"))))
    if (out / "reliability.parquet").exists():
        print("\nThe chances of passing the limit, against what happened:")
        print_table(pipeline.open_run(out).tables["reliability"])
