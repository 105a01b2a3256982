"""Writes a commented starter config."""

import json
import re
import textwrap
from pathlib import Path
from typing import Any

from pipeline.api.arguments import Place
from pipeline.contests import open_contest
from pipeline.contests.hub.contest import HubContest
from pipeline.messages import UserError
from pipeline.settings import SHIPPED_CONFIGS
from pipeline.storage.writes import write_whole


def init(contest: Place | None = None, out: Place | None = None) -> str:
    """The config's text. For a hub it lists the team details that the hub asks for."""
    text = (SHIPPED_CONFIGS / "starter.toml").read_text(encoding="utf-8")
    if contest is not None and isinstance(opened := open_contest(contest), HubContest):
        text += _team_table(opened.config.metadata_schema)
    if out is not None:
        if Path(out).exists():
            raise UserError(f"{out} already exists. Remove it, or choose another --out.")
        write_whole({Path(out): text.encode()})
    return text


def _team_table(schema: dict[str, Any]) -> str:
    lines = ["", "## The hub's model metadata. Fill in every required line.", "[team]"]
    required = schema.get("required", [])
    for key, about in sorted(schema.get("properties", {}).items(), key=lambda item: item[0] not in required):
        choices = f" One of: {', '.join(map(str, about['enum']))}." if "enum" in about else ""
        comment = f"{'Required' if key in required else 'Optional'}. {about.get('description', '')}{choices}"
        lines += [f"## {line}" for line in textwrap.wrap(comment, 100)]
        lines.append(f"# {_key(key)} = {_example(about)}")
    return "\n".join(lines) + "\n"


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else json.dumps(name)


def _example(about: dict[str, Any]) -> str:
    match about.get("type"):
        case "boolean":
            return "false"
        case "array":
            return f"[{_example(about.get('items', {}))}]"
        case "object":
            return "{ " + ", ".join(f'{_key(key)} = ""' for key in about.get("required", [])) + " }"
    return '""'
