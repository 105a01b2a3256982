"""Commands that choose settings and examine features."""

from pathlib import Path
from typing import Annotated, Any

import typer

import pipeline
from pipeline.cli.app import AsOf, DataOrContest, End, Horizon, Start, command
from pipeline.cli.printing import print_table
from pipeline.settings import FORECASTING, MODELLING, READING
from pipeline.settings.contest import METRICS

Metric = Annotated[str | None, typer.Option(help=f"One of {', '.join(METRICS)}. Default: the contest's, or wis.")]
Storage = Annotated[
    str | None,
    typer.Option(metavar="FILE|URL", envvar="WEEKAHEAD_STORAGE", help="The study's place. Default: CONFIG.study.db."),
]

SEARCHED = "ensemble (default) or blend; or any of lightgbm, catboost and adaboost, repeated."
EXAMINED = "ensemble (default), lightgbm, catboost or adaboost."


@command(FORECASTING, READING, "round", "scheduler", model=SEARCHED)
def tune(
    data: DataOrContest,
    out: Annotated[Path, typer.Option(metavar="CONFIG.toml", help="The config to write.")],
    trials: Annotated[int | None, typer.Option(metavar="N", help="Trials in all. Default: 30.")] = None,
    minutes: Annotated[float | None, typer.Option(metavar="N", help="Search for this long instead.")] = None,
    horizon: Horizon = None,
    start: Start = None,
    end: End = None,
    splits: Annotated[int | None, typer.Option(metavar="N", help="Splits to search on.")] = None,
    held_out: Annotated[int | None, typer.Option(metavar="N", help="Last splits to keep out of the search.")] = None,
    metric: Metric = None,
    storage: Storage = None,
    **options: Any,
) -> None:
    """Search a model's settings, then test the best on held-out weeks."""
    weeks: dict[str, Any] = {"horizon": horizon, "start": start, "end": end, "splits": splits, "held_out": held_out}
    table = pipeline.tune(data, trials, out, minutes=minutes, metric=metric, storage=storage, **weeks, **options)
    summary = table.iloc[:, :5]  # each split's own column would make it too wide to read
    print_table(summary.assign(chosen=table["chosen"].map({True: "yes", False: ""})))
    print(table.attrs["verdict"])


@command(MODELLING, READING, "round", "scheduler", model=EXAMINED)
def stability(
    data: DataOrContest,
    horizon: Horizon = None,
    start: Start = None,
    end: End = None,
    splits: Annotated[int | None, typer.Option(metavar="N", help="Weekly splits. Default: the last 8.")] = None,
    metric: Metric = None,
    **options: Any,
) -> None:
    """Show each feature group's out-of-sample gain, week by week."""
    table = pipeline.stability(data, horizon, start, end, splits=splits, metric=metric, **options)
    print_table(table.assign(**{name: table[name].map("{:+6.1%}".format) for name in table.select_dtypes(float)}))


@command(MODELLING, READING, model=EXAMINED)
def contributions(
    data: DataOrContest,
    region: Annotated[str | None, typer.Option(metavar="ID", help="Default: the mean over all regions.")] = None,
    horizon: Horizon = None,
    as_of: AsOf = None,
    **options: Any,
) -> None:
    """Split a forecast into the trend, each corrector and each feature."""
    print_table(pipeline.contributions(data, region, horizon, as_of, **options))
