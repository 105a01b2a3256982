"""The model's id and metadata, and the files that hold a submission under a hub's root."""

import io
import json
import re
import textwrap
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet
import yaml

from pipeline.contests.hub.config import HubConfig
from pipeline.messages import UserError, log, some, suggestion
from pipeline.storage.writes import table_bytes

NAME = r"[A-Za-z0-9_]+"
ARROW_TYPES = {"character": "string", "double": "float64", "integer": "int32", "Date": "date32"}
OUR_MARK = "# Written by weekahead from the [team] table of its config.\n"
FORMATS = {
    "uri": r"[A-Za-z][A-Za-z0-9+.-]*:([\w.~:/?#@!$&'()*+,;=\[\]-]|%[0-9A-Fa-f]{2})+",
    "email": r"[\w!#$%&'*+/=?^`{|}~-]+(\.[\w!#$%&'*+/=?^`{|}~-]+)*@(?!-)[A-Za-z0-9-]+(\.[A-Za-z0-9-]+)+",
}
"""The hubs' validator enforces these. jsonschema needs a slow extra for the first, and takes any `@` for the second."""


def model_id(team: dict[str, Any], model: str) -> str:
    if "model_id" in team:
        if not re.fullmatch(f"{NAME}-{NAME}", name := str(team["model_id"])):
            raise UserError(f"[team] model_id = '{name}' must be <team>-<model>, in letters, digits and underscores.")
        return name
    parts = {"team_abbr": "weekahead", "model_abbr": re.sub(r"[^A-Za-z0-9_]+", "_", model)}
    parts = {key: str(team.get(key) or default) for key, default in parts.items()}
    for key, part in parts.items():
        if not re.fullmatch(NAME, part):
            raise UserError(f"[team] {key} = '{part}' may hold only letters, digits and underscores.")
    return "-".join(parts.values())


def check_team(team: dict[str, Any], schema: dict[str, Any], root: Path) -> None:
    known = schema.get("properties", team)
    for key in team.keys() - known.keys():
        raise UserError(f"[team]: the hub's schema has no '{key}'. {suggestion(key, known)}")
    described = metadata_path(root, model_id(team, "model"))
    if not missing_details(team, schema):
        _metadata_file(described, team, schema)


def missing_details(team: dict[str, Any], schema: dict[str, Any]) -> list[str]:
    naming = [] if "model_id" in team else ["team_abbr", "model_abbr"]
    return [key for key in schema.get("required", naming) if team.get(key, "") == ""]


def schema_faults(metadata: Any, schema: dict[str, Any]) -> list[str]:
    # They are slow to import, and most commands check no metadata.
    from jsonschema import Draft202012Validator, FormatChecker
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    formats = FormatChecker()
    for name, pattern in FORMATS.items():
        formats.checks(name)(partial(_fits, pattern))
    # An empty registry keeps a schema from having us fetch anything.
    validator = Draft202012Validator(schema, format_checker=formats, registry=Registry())
    try:
        errors = list(validator.iter_errors(metadata))
    except Unresolvable as error:
        raise UserError(f"The hub's metadata schema refers to {error.ref}, which is outside it.") from None
    return [f"{'.'.join(map(str, error.path)) or 'metadata'}: {error.message}" for error in errors]


def _fits(pattern: str, value: object) -> bool:
    return not isinstance(value, str) or bool(re.fullmatch(pattern, value, re.ASCII))


def metadata_path(root: Path, model: str) -> Path:
    other_spelling = root / "model-metadata" / f"{model}.yaml"
    return other_spelling if other_spelling.exists() else other_spelling.with_suffix(".yml")


def is_ours(path: Path) -> bool:
    return path.is_file() and path.read_bytes().startswith(OUR_MARK.encode())


class _DatesAsText(yaml.SafeLoader):
    """As the hubs' reader has them."""


_DatesAsText.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)


def metadata_faults(path: Path, schema: dict[str, Any]) -> list[str]:
    try:
        metadata = yaml.load(path.read_bytes(), _DatesAsText)
    except yaml.YAMLError as error:
        return [f"{path.name} is not valid YAML: {error}"]
    if faults := schema_faults(metadata, {"type": "object"} | schema):
        return faults
    keys = ["model_id"] if "model_id" in metadata else ["team_abbr", "model_abbr"]
    is_named = "-".join(str(metadata.get(key)) for key in keys) == path.stem
    return [] if is_named else [f"{' and '.join(keys)} must spell {path.stem}"]


def submission_files(
    submission: pd.DataFrame, model: str, day: pd.Timestamp, root: Path, config: HubConfig, team: dict[str, Any]
) -> dict[Path, bytes]:
    name = model_id(team, model)
    formats = config.rounds[day].file_formats
    ending = "." + next((name for name in ("csv", "parquet") if name in formats), "arrow")
    path = root / config.output_folder / name / f"{day.date()}-{name}{ending}"
    described = metadata_path(root, name)
    ours = name.startswith("weekahead-") or is_ours(described)
    for existing in path.parent.glob(f"{path.stem}.*"):
        if not ours or existing != path:
            raise UserError(f"{existing} is someone's entry for this round. If it is yours, remove it first.")
    for destination in (path, described):
        if not destination.resolve().is_relative_to(root.resolve()):
            raise UserError(f"{destination} is a link that leads outside {root}. Remove the link.")
    return {path: _file_bytes(submission, ending, config)} | _metadata_file(described, team, config.metadata_schema)


def _file_bytes(submission: pd.DataFrame, ending: str, config: HubConfig) -> bytes:
    if ending == ".csv":
        return table_bytes(submission.assign(value=[f"{value:.12g}" for value in submission["value"]]), ending)
    table = pa.Table.from_pandas(submission.replace({"output_type_id": {"": None}}), preserve_index=False)
    schema = pa.schema((name, ARROW_TYPES[config.column_types[name]]) for name in table.column_names)
    write = pyarrow.parquet.write_table if ending == ".parquet" else pyarrow.feather.write_feather
    write(table.cast(schema), buffer := io.BytesIO())
    return buffer.getvalue()


def _metadata_file(path: Path, team: dict[str, Any], schema: dict[str, Any]) -> dict[Path, bytes]:
    if path.exists() and not is_ours(path):
        return {}
    if missing := missing_details(team, schema):
        log.warning(
            "No model metadata was written, and the hub needs it. The config's [team] lacks %s. "
            "`weekahead init HUB` lists them.",
            some(missing, 20),
        )
        return {}
    team = json.loads(json.dumps(team, default=str))  # TOML's dates are text to a hub
    if faults := schema_faults(team, schema):
        raise UserError(f"[team] does not fit the hub's schema. {'; '.join(faults)}.")
    return {path: (OUR_MARK + yaml.safe_dump(team, sort_keys=False, allow_unicode=True)).encode()}


def team_table(schema: dict[str, Any]) -> str:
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
