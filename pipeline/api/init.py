"""Writes a starter config from the settings' own defaults and descriptions."""

import json
from collections.abc import Iterator
from pathlib import Path

from pydantic.fields import FieldInfo

from pipeline.messages import UserError
from pipeline.settings import CONFIG_FORMAT, settings_by_heading
from pipeline.settings.section import Form, summary
from pipeline.storage.writes import write_outputs

HEADING = f"""\
## Remove the # before a setting to change it. It shows its default, or else in <> what to put there.
## Text goes in quotes. Files are named relative to this one. Options on the command line win.
format = {CONFIG_FORMAT}
"""


def init(contest: str | Path | None = None, out: str | Path | None = None) -> str:
    """A commented starter config. For a hub it lists the team details that the hub asks for."""
    text = "\n".join([HEADING, *_lines()])
    if contest is not None:
        from pipeline.contests import open_contest  # slow to load

        text += open_contest(contest).starter_config()
    if out is not None:
        if Path(out).exists():
            raise UserError(f"{out} already exists. Remove it, or choose another --out.")
        write_outputs({Path(out): text.encode()})
    return text


def _lines() -> Iterator[str]:
    for heading, fields in settings_by_heading().items():
        yield heading if heading.startswith("[") else f"## {heading}"
        for name, field in fields.items():
            yield f"# {name} = {_value(field):<{max(34 - len(name), 0)}} # {summary(field)}".rstrip("# ")
        yield ""


def _value(field: FieldInfo) -> str:
    if field.default not in (None, {}):
        return json.dumps(field.default)
    placeholder = Form.of(field.rebuild_annotation()).placeholder
    return f"<{{ {placeholder} }}>" if "=" in placeholder else f"<{placeholder}>"
