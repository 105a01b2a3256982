"""Where a submission and its metadata go under a hub's root, without replacing anyone else's."""

from pathlib import Path
from typing import Any

import pandas as pd

from pipeline.contests.hub import metadata
from pipeline.contests.hub.config import HubConfig
from pipeline.messages import UserError, log, some
from pipeline.outputs import table_bytes


def placed(
    submission: pd.DataFrame, model: str, origin: pd.Timestamp, root: Path, config: HubConfig, team: dict[str, Any]
) -> dict[Path, bytes]:
    metadata.refuse_unknown_keys(team, config.metadata_schema)
    name = metadata.model_id(team, model)
    ending = ".csv" if "csv" in config.file_formats else ".parquet"
    path = root / "model-output" / name / f"{origin.date()}-{name}{ending}"
    described = metadata.metadata_path(root, name)
    ours = name.startswith("weekahead-") or metadata.is_ours(described)
    for existing in path.parent.glob(f"{path.stem}.*"):
        if not ours or existing != path:
            raise UserError(f"{existing} is someone's entry for this round. If it is yours, remove it first.")
    for destination in (path, described):
        if not destination.resolve().is_relative_to(root.resolve()):
            raise UserError(f"{destination} is a link that leads outside {root}. Remove the link.")
    if ending == ".csv":
        submission = submission.assign(value=[f"{value:.12g}" for value in submission["value"]])
    return {path: table_bytes(submission, ending)} | _metadata_file(described, team, config.metadata_schema)


def _metadata_file(path: Path, team: dict[str, Any], schema: dict[str, Any]) -> dict[Path, bytes]:
    if path.exists() and not metadata.is_ours(path):
        log.info("Kept the existing %s.", path)
        return {}
    if missing := metadata.missing_details(team, schema):
        log.warning(
            "No model metadata was written, and the hub needs it. The config's [team] lacks %s. "
            "`weekahead init HUB` lists them.",
            some(missing, 20),
        )
        return {}
    return {path: metadata.metadata_bytes(team, schema)}
