"""Writes the config that a search chose, with the user's other settings carried over."""

import hashlib
import os
import textwrap
from pathlib import Path
from typing import Any

import tomli_w

from pipeline.messages import UserError, log
from pipeline.settings import Settings
from pipeline.storage.writes import refuse_overwriting

FILES = ("covariates", "history", "overrides")
OF_THIS_MACHINE = ("jobs", "scheduler")


def config_bytes(settings: Settings, remarks: list[str], out: Path) -> bytes:
    given = {*settings.model_fields_set, "format", "model", "booster"} - {*FILES, *OF_THIS_MACHINE}
    values = settings.model_dump(include=given, exclude_none=True) | {"model": settings.model[0]}
    for name in ("covariates", "history"):
        if files := _named_from(out, getattr(settings, name), name):
            values[name] = files
    if settings.overrides is not None:
        for file in _named_from(out, [settings.overrides], "overrides"):
            values["overrides"] = file
    comment = "".join(f"# {line}\n" for remark in remarks for line in textwrap.wrap(remark, 100))
    body = (comment + tomli_w.dumps(values)).encode()
    return _signature(body) + b"\n" + body


def refuse_losing(out: Path, inputs: list[Path]) -> None:
    """Only a config that `tune` wrote, and that nobody has edited since, may be replaced."""
    refuse_overwriting(out, inputs)
    if out.exists():
        first_line, _, body = out.read_bytes().partition(b"\n")
        if first_line != _signature(body):
            raise UserError(f"{out} was edited, or not written by `tune`, and would be lost. Choose another --out.")


def _signature(body: bytes) -> bytes:
    return f"# Written by `weekahead tune` ({hashlib.sha256(body).hexdigest()[:8]}).".encode()


def _named_from(config: Path, sources: list[Any], setting: str) -> list[str]:
    files = [Path(source) for source in sources if isinstance(source, str | Path)]
    if len(files) < len(sources):
        log.warning("A config cannot hold a frame. Pass `%s=` again wherever you use %s.", setting, config)
    return [Path(os.path.relpath(file.resolve(), config.parent.resolve())).as_posix() for file in files]
