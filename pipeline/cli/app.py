"""The Typer app, and the options that its commands share."""

import inspect
from collections.abc import Callable, Sequence
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import typer
from pydantic.fields import FieldInfo

from pipeline.settings import Settings, settings_in
from pipeline.settings.section import Metavar, Section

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

CONFIG_HELP = "A TOML file of settings, or the name of a shipped one (kramarenko). A later one is laid over an earlier."
Configs = Annotated[list[Path] | None, typer.Option(metavar="FILE", help=CONFIG_HELP)]

Command = Callable[..., None]


def command(*groups: str | Sequence[str], **helps: str) -> Callable[[Command], Command]:
    """Adds a command whose `**options` are these settings, with any help of its own. Those not given are None."""
    fields = {name: Settings.model_fields[name] for name in settings_in(groups)}
    options = {name: _option(name, field, helps.get(name)) for name, field in fields.items()}

    def add(function: Command) -> Command:
        signature = inspect.signature(function)
        parameters = [p for p in signature.parameters.values() if p.kind is not p.VAR_KEYWORD]
        parameters += [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
            for name, annotation in ({"config": Configs} | options if groups else {}).items()
            if annotation and name not in signature.parameters
        ]
        function.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
        function.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return app.command()(function)

    return add


def _option(name: str, field: FieldInfo, text: str | None) -> Any:
    """A setting as Typer takes it. None for one that only a config can hold, such as a table."""
    annotation: Any = field.annotation
    declared = get_args(annotation)[0] if get_origin(annotation) in (Union, UnionType) else annotation
    origin: Any = get_origin(declared) or declared
    metavar = next((note.text for note in field.metadata if isinstance(note, Metavar)), None)
    if not metavar and (origin in (dict, tuple) or isinstance(field.default, Section)):
        return None
    kind = list[str] if origin in (list, dict) else origin if origin in (bool, int, float) else str
    usual = "|".join(get_args(declared)) if origin is Literal else {bool: None, int: "N", float: "N"}.get(kind, "NAME")
    text = text or (field.description or "").partition("\n\n")[0] + " Repeatable." * (origin in (list, dict))
    return Annotated[kind | None, typer.Option(f"--{name.replace('_', '-')}", metavar=metavar or usual, help=text)]
