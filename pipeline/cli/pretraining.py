"""The command that trains the default's trees."""

from pathlib import Path
from typing import Annotated, Any

import typer

import pipeline
from pipeline.cli.app import AsOf, command
from pipeline.settings import READING


@command(READING, "seed")
def pretrain(
    data: Annotated[list[Path], typer.Argument(help="The folder from `fetch corpus`, or files of counts.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="The file of trees to write.")],
    as_of: AsOf = None,
    examples: Annotated[int | None, typer.Option(metavar="N", help="Panels to draw. Fewer are quicker.")] = None,
    **options: Any,
) -> None:
    """Train the default's trees on many weekly or monthly series."""
    pipeline.pretrain(data, out, as_of=as_of, examples=examples, **options)
    print(f"{out}: the trees. To forecast with them, set `pretrained` to this file in a config's [ensemble] table.")
