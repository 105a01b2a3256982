"""The Typer app, and the options that its commands share."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from pipeline.cli.reading import COLUMNS

app = typer.Typer(
    help="Epidemic forecasts for contests and forecast hubs, ranked against the real teams.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Data = Annotated[list[Path], typer.Argument(help="Files of counts: CSV, gzipped CSV, Excel or Parquet.")]
DataOrContest = Annotated[list[Path], typer.Argument(help="Files of counts, or a contest's folder.")]
ContestFolder = Annotated[Path, typer.Argument(help="A contest's folder or a hub clone.")]
HORIZON_HELP = "Days to forecast, or weeks or months if the data is weekly or monthly."
Horizon = Annotated[int | None, typer.Option(help=HORIZON_HELP)]
AsOf = Annotated[str | None, typer.Option(metavar="DATE", help="Use only what was published by this day.")]
Start = Annotated[str | None, typer.Option("--from", metavar="DATE", help="The first origin.")]
End = Annotated[str | None, typer.Option("--to", metavar="DATE", help="The last origin.")]
OutFolder = Annotated[Path, typer.Option(metavar="DIR", help="The folder to write.")]
RunFolder = Annotated[Path | None, typer.Option(metavar="DIR", help="The run folder. Default: a new one in runs/.")]

Options = dict[str, tuple[Any, str, str]]
"""By setting: its type, what stands for its value in the help, and the help."""

READING: Options = {
    "config": (Path, "FILE", "A TOML file of settings, or the name of a shipped one (kramarenko)."),
    "target": (list[str], "NAME", "Only this target. Repeatable."),
    **COLUMNS,
    "jobs": (int, "N", "Cores to use. Default: all."),
}
MODELLING: Options = {
    "model": (
        list[str],
        "NAME",
        "ensemble (default), baseline, lightgbm, catboost, adaboost, diem, rt-mixed, seir, arima, chronos or blend.",
    ),
    "covariates": (list[Path], "FILE", "Static or dated covariates. Repeatable."),
    "known_ahead": (list[str], "NAME", "A dated covariate whose future values are known."),
    "future_covariates": (str, "held|normals|observed", "What covariates do past the origin."),
    "history": (list[Path], "FILE", "Other series, as extra training rows. Repeatable."),
    "overrides": (Path, "FILE", "Manual edits to the forecast."),
    "seed": (int, "N", "The random seed."),
}
CLUSTER: Options = {"scheduler": (str, "ADDRESS", "Run on this Dask scheduler's workers.")}

Command = Callable[..., None]


def command(*groups: Options) -> Callable[[Command], Command]:
    """Adds a command whose `**options` are these groups of settings. Those not given are None."""

    def add(function: Command) -> Command:
        signature = inspect.signature(function)
        parameters = [p for p in signature.parameters.values() if p.kind is not p.VAR_KEYWORD]
        for name, (kind, metavar, text) in (option for group in groups for option in group.items()):
            option = typer.Option(f"--{name.replace('_', '-')}", metavar=metavar or None, help=text)
            annotation = Annotated[kind | None, option]  # type: ignore[valid-type]
            parameters.append(
                inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
            )
        function.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
        function.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return app.command()(function)

    return add
