"""Run folders: tables, and a record of what made them. Nothing in one is ever unpickled or executed."""

import io
import json
import math
import zipfile
from collections.abc import Collection, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property, partial
from numbers import Number
from pathlib import Path
from typing import Any

import pandas as pd
from filelock import FileLock, Timeout

from pipeline.messages import UserError, log, some
from pipeline.settings import MODEL_TABLES, Settings
from pipeline.settings.models import ModelSettings
from pipeline.settings.reading import ReadingSettings
from pipeline.storage.writes import (
    check_folder,
    file_hash,
    hash_of,
    last_written,
    relative_path,
    spreadsheet_bytes,
    table_bytes,
    write_outputs,
    write_whole,
)

RUN_FORMAT = 2
RECORD = "run.json"
REPORT = "report.html"
TABLES = (
    "forecasts",
    "members",
    "means",
    "derived",
    "nowcast",
    "exceedance",
    "trends",
    "outlook",
    "reliability",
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
ALSO_AS_CSV = ("exceedance", "outlook", "reliability", "standings", "review", "repairs", "fallbacks", "overrides")
FILES = (RECORD, *(f"{name}.parquet" for name in TABLES), *(f"{name}.csv" for name in ALSO_AS_CSV), REPORT)

Record = dict[str, Any]
"""`run.json`. `Inputs.build_run` fills it, and `save_run` adds the hashes of the tables and other outputs."""


@dataclass(frozen=True)
class Run:
    record: Record
    tables: dict[str, pd.DataFrame]
    """By the names in `TABLES`. One with no rows is not saved."""

    @cached_property
    def files(self) -> dict[str, bytes]:
        """The tables as they are saved."""
        tables = {name: self.tables[name] for name in TABLES if len(self.tables.get(name, ()))}
        with ThreadPoolExecutor(2) as threads:  # Arrow writes without holding Python's lock
            contents = threads.map(partial(table_bytes, ending=".parquet"), tables.values())
        files = {f"{name}.parquet": content for name, content in zip(tables, contents, strict=True)}
        return files | {f"{name}.csv": spreadsheet_bytes(tables[name]) for name in ALSO_AS_CSV if name in tables}


def stored_settings(settings: Settings, models: Collection[Any] = ()) -> dict[str, Any]:
    """The run's settings. A model object brings its own, which stand here if the models agree on them."""
    # A scheduler's address and a team's contact details say nothing of the forecast.
    stored = settings.model_dump(mode="json", exclude={"scheduler", "team"}, fallback=_named)
    for name in ModelSettings.model_fields:
        used = [own[name] for own in map(model_settings, models) if name in own]
        if any(value != used[0] for value in used):
            del stored[name]
        elif used:
            stored[name] = used[0]
    return stored


def model_settings(model: Any) -> dict[str, Any]:
    """All that a model ran with: its class, the settings that it reads, and any members, regressor or features."""
    unread = MODEL_TABLES - ({"blend"} if "blend" in model.uses else set(model.uses))
    own = model.settings.model_dump(mode="json", include=ModelSettings.model_fields.keys() - unread)
    held = {name: _described(value) for name, value in vars(model).items() if name not in ("settings", "uses", "name")}
    arguments = {name: value for name, value in held.items() if value not in (None, []) and not name.startswith("_")}
    return {"class": type(model).__name__} | own | ({"arguments": arguments} if arguments else {})


def _described(value: Any) -> Any:
    if isinstance(getattr(value, "settings", None), Settings):
        return model_settings(value)
    if hasattr(value, "get_params"):
        parameters = {name: _described(one) for name, one in value.get_params(False).items()}
        return {"class": type(value).__name__} | parameters
    if isinstance(value, list | tuple):
        return [_described(one) for one in value]
    is_plain = isinstance(value, str | int | None) or (isinstance(value, float) and math.isfinite(value))
    return value if is_plain else _named(value)


def _named(value: object) -> str:
    if isinstance(value, Path | Number):
        return str(value)
    return str(getattr(value, "__name__", None) or getattr(value, "name", type(value).__name__))


def reading_options(record: Record) -> dict[str, Any]:
    """The options with which a run read its data."""
    usual = ReadingSettings().model_dump(mode="json")
    return {name: value for name, value in record["settings"].items() if value != usual.get(name, value)}


@contextmanager
def locked_folder(folder: Path, inputs: Iterable[Path] = ()) -> Iterator[Path]:
    """Holds the folder against other runs, having made sure that writing there replaces no input."""
    check_folder(folder, FILES, inputs)
    try:
        lock = FileLock(folder / ".lock", timeout=0).acquire()
    except Timeout:
        raise UserError(f"{folder} is in use by another run. Wait for it, or choose another folder.") from None
    with lock:
        yield folder


def save_run(
    folder: Path | None, run: Run, beside: dict[Path, bytes] | None = None, keep_in: Path | None = None
) -> None:
    """Replaces the folder's run, if there is a folder. Files `beside` it are written in the same move."""
    beside = beside or {}
    if folder is None:
        return write_outputs(beside, keep_in=keep_in)
    contents = {
        "tables": {name: hash_of(run.files[file]) for name in TABLES if (file := f"{name}.parquet") in run.files},
        "outputs": [str(relative_path(path, folder)) for path in beside],
        "output_hashes": [hash_of(content) for content in beside.values()],
    }
    files = run.files | {RECORD: json.dumps(run.record | contents, indent=2, ensure_ascii=False).encode()}
    write_outputs(
        {folder / name: content for name, content in files.items()} | beside,
        remove=[folder / name for name in FILES],
        run=folder,
        keep_in=keep_in,
        recorded=_recorded_hashes(folder),
    )
    log.info("Run folder: %s", folder)


def save_report(folder: str | Path, page: bytes) -> Path:
    write_outputs({Path(folder) / REPORT: page}, run=Path(folder))
    return Path(folder) / REPORT


def runs_newest_first() -> list[Path]:
    records = Path("runs").glob(f"*/{RECORD}")
    return [record.parent for record in sorted(records, key=lambda path: (path.stat().st_mtime, path), reverse=True)]


def run_that_wrote(file: Path) -> Path | None:
    """The folder of a run whose output had exactly this file's contents, under whatever name."""
    digest = file_hash(file)
    for folder in map(Path, filter(None, [last_written(file).get("run"), *runs_newest_first()])):
        with suppress(OSError, ValueError, KeyError, TypeError):  # a deleted run, or another program's record
            if digest in json.loads((folder / RECORD).read_bytes())["output_hashes"]:
                return folder
    return None


def open_record(folder: Path) -> Record:
    try:
        record = json.loads((folder / RECORD).read_bytes())
        version, record["tables"] = record["format"], dict(record["tables"])
    except (FileNotFoundError, NotADirectoryError):
        inside = sorted((path.parent for path in folder.glob(f"*/{RECORD}")), reverse=True)
        hint = f"It holds these runs: {some(inside, 3)}." if inside else "Name the folder that a run wrote."
        raise UserError(f"{folder} is not a finished run: it has no {RECORD}. {hint}") from None
    except (ValueError, KeyError, TypeError):
        raise UserError(f"{folder / RECORD} is damaged. Run the command again, into a new folder.") from None
    if version not in range(1, RUN_FORMAT + 1):
        raise UserError(f"{folder} has format {version}, and this release reads up to {RUN_FORMAT}. Upgrade weekahead.")
    record.setdefault("model_settings", {})
    return record


def open_run(folder: str | Path) -> Run:
    """A run of an earlier release is brought up to date in memory. Its folder stays as it is."""
    run = _as_stored(Path(folder))
    return run if run.record["format"] == RUN_FORMAT else _migrated(run)


def _as_stored(folder: Path) -> Run:
    record, tables = open_record(folder), {}
    for name in (name for name in TABLES if name in record["tables"]):
        path = folder / f"{name}.parquet"
        content = path.read_bytes() if path.is_file() else b""
        if hash_of(content) != record["tables"][name]:
            raise UserError(f"{path} is missing or has changed since the run. Run the command again.")
        tables[name] = pd.read_parquet(io.BytesIO(content))
    return Run(record, tables)


def _migrated(run: Run) -> Run:
    """Fills in what format 1 did not record."""
    record, tables, seen = run.record, run.tables, run.tables["observations"].query("value > 0")
    record["settings"].setdefault("unusual_years", [])
    record["targets"] = {}
    for target, cumulative in record["cumulative"].items():
        values, old = seen.loc[seen["target"] == target, "value"], record.get("specs", {}).get(target, {})
        spec = record["targets"][target] = {
            "kind": old.get("kind", "total" if cumulative else "new"),
            "is_count": old.get("is_count", bool(values.empty or (values % 1 == 0).mean() >= 0.5)),
            "is_rolling": "rolling" in old.get("description", ""),
        }
        if "percentages" in old.get("description", ""):
            spec["upper"] = 100
        if len(values) and not spec["is_count"]:
            spec["unit"] = float(values.median()) / 100
    blanks: dict[str, dict[str, Any]] = {
        "regions": {"is_sum": tables["regions"].filter(["region", "group"]).eq("Total").any(axis=1)},
        "outlook": {"unusual": "", "years_left_out": "", "times_usual": 0, "peak_so_far": math.nan},
        "trends": {"usual": math.nan},
    }
    for name in blanks.keys() & tables.keys():
        for column in [column for column in blanks[name] if column not in tables[name]]:
            tables[name][column] = blanks[name][column]
    return run


def _recorded_hashes(folder: Path) -> dict[Path, str]:
    """The hashes of a run's files, for a folder that was moved, or written on another machine."""
    written = last_written(record := folder / RECORD)
    if not record.is_file() or written.get("sha256") == file_hash(record):
        return {}
    try:
        run = _as_stored(folder)
    except UserError:
        return {}
    hashes = {name: hash_of(content) for name, content in run.files.items()}
    hashes |= {f"{name}.parquet": run.record["tables"][name] for name in run.tables}
    if run.tables and not written:
        hashes[RECORD] = file_hash(record)
        hashes[REPORT] = ""  # it is the old run's, and nothing tells whether it was edited
    return {folder / name: digest for name, digest in hashes.items()}


def round_path(folder: Path, origin: pd.Timestamp, key: str) -> Path:
    return folder / "rounds" / f"{origin.date()}-{key}.round"


def save_round(path: Path, tables: Mapping[str, pd.DataFrame]) -> None:
    """Keeps a finished round, in place of any earlier one from the same origin."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as bundle:
        for name, table in tables.items():
            bundle.writestr(name, table_bytes(table, ".parquet"))
    write_whole({path: buffer.getvalue()})
    for outdated in set(path.parent.glob(f"{path.name[:10]}-*.round")) - {path}:
        if read_round(outdated):
            outdated.unlink()


def read_round(path: Path) -> dict[str, pd.DataFrame] | None:
    """None if it is missing, or fails the archive's checksums."""
    with suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(path) as bundle:
        return {name: pd.read_parquet(io.BytesIO(bundle.read(name))) for name in bundle.namelist()}
    return None
