"""Run folders: tables, and a record of what made them. Nothing in one is ever unpickled or executed."""

import hashlib
import io
import json
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

import pandas as pd
from filelock import FileLock, Timeout

from pipeline.messages import UserError, some
from pipeline.settings import Settings
from pipeline.storage.cache import versions
from pipeline.storage.writes import spreadsheet_bytes, table_bytes, write_whole

RUN_FORMAT = 1
RECORD = "run.json"
REPORT = "report.html"
MARKER = ".weekahead-run"
TABLES = (
    "forecasts",
    "rivals",
    "unedited",
    "observations",
    "known",
    "truth",
    "regions",
    "scores",
    "standings",
    "review",
    "repairs",
    "fallbacks",
    "overrides",
)
ALSO_AS_CSV = ("standings", "review", "repairs", "fallbacks", "overrides")
FILES = (RECORD, *(f"{name}.parquet" for name in TABLES), *(f"{name}.csv" for name in ALSO_AS_CSV), REPORT)


@dataclass(frozen=True)
class Run:
    record: dict[str, Any]
    tables: dict[str, pd.DataFrame]
    """By the names in `TABLES`. One with no rows is left out."""


def new_run_folder(command: str) -> Path:
    return Path("runs") / f"{datetime.now():%Y%m%d-%H%M%S}-{command}-{uuid.uuid4().hex[:4]}"


@contextmanager
def claimed(folder: Path, inputs: Iterable[Path] = ()) -> Iterator[Path]:
    """Holds the folder against other runs, having made sure that writing there loses nothing."""
    if folder.exists() and not folder.is_dir():
        raise UserError(f"{folder} is a file. Name a folder for the run.")
    present = [folder / name for name in FILES if (folder / name).exists()]
    is_run = (folder / MARKER).exists() or (folder / RECORD).exists()
    for path in present:
        if not is_run or any(path.samefile(other) for other in inputs if other.exists()):
            raise UserError(
                f"{path} is an input, or not from an earlier run, and would be lost. Choose another folder."
            )
    if not (folder / MARKER).exists():
        write_whole({folder / MARKER: b""})
    try:
        lock = FileLock(folder / ".lock", timeout=0).acquire()
    except Timeout:
        raise UserError(f"{folder} is in use by another run. Wait for it, or choose another folder.") from None
    with lock:
        yield folder


def describe(command: str, settings: Settings, inputs: Iterable[Path], **details: Any) -> dict[str, Any]:
    """The start of a run's record."""

    def named(value: object) -> str:
        return str(value) if isinstance(value, Path) else getattr(value, "name", type(value).__name__)

    hashes = {}
    for path in inputs:
        with path.open("rb") as file:
            hashes[str(path)] = hashlib.file_digest(file, "sha256").hexdigest()
    # A scheduler's address and a team's contact details say nothing of the forecast.
    stored = settings.model_dump(mode="json", exclude={"scheduler", "team"}, fallback=named)
    return {
        "format": RUN_FORMAT,
        "command": command,
        **details,
        "settings": stored,
        "versions": versions(),
        "inputs": hashes,
    }


def save_run(folder: Path, run: Run, beside: dict[Path, bytes] | None = None) -> None:
    """Replaces the folder's run. Files `beside` it, such as a submission, are written in the same move."""
    tables = {name: table for name, table in run.tables.items() if len(table)}
    files = {folder / f"{name}.parquet": table_bytes(table, ".parquet") for name, table in tables.items()}
    hashes = {path.stem: hashlib.sha256(content).hexdigest() for path, content in files.items()}
    files |= {folder / f"{name}.csv": spreadsheet_bytes(tables[name]) for name in ALSO_AS_CSV if name in tables}
    files[folder / RECORD] = json.dumps(run.record | {"tables": hashes}, indent=2, ensure_ascii=False).encode()
    write_whole(files | (beside or {}))
    for left_over in {folder / name for name in FILES} - {*files, *(beside or {})}:
        left_over.unlink(missing_ok=True)


def open_run(folder: str | Path) -> Run:
    folder = Path(folder)
    try:
        record = json.loads((folder / RECORD).read_bytes())
        version, hashes = record["format"], dict(record["tables"])
    except (FileNotFoundError, NotADirectoryError):
        inside = sorted((path.parent for path in folder.glob(f"*/{RECORD}")), reverse=True)
        hint = f"It holds these runs: {some(inside, 3)}." if inside else "Name the folder that a run wrote."
        raise UserError(f"{folder} is not a finished run: it has no {RECORD}. {hint}") from None
    except (ValueError, KeyError, TypeError):
        raise UserError(f"{folder / RECORD} is damaged. Run the command again.") from None
    if version != RUN_FORMAT:
        raise UserError(f"{folder} has format {version}, and this release reads {RUN_FORMAT}. Upgrade weekahead.")
    tables = {}
    for name in (name for name in TABLES if name in hashes):
        path = folder / f"{name}.parquet"
        content = path.read_bytes() if path.is_file() else b""
        if hashlib.sha256(content).hexdigest() != hashes[name]:
            raise UserError(f"{path} is missing or has changed since the run. Run the command again.")
        tables[name] = pd.read_parquet(io.BytesIO(content))
    return Run(record, tables)
