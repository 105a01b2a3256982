"""Writes files whole or not at all, and never over an input."""

import errno
import io
import os
import uuid
import zlib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from gzip import compress
from pathlib import Path

import pandas as pd

from pipeline.messages import UserError

TABLE_FORMATS = (".csv", ".csv.gz", ".parquet")
FORMULA_START = r"^([=+\-@\t\r])"


def write_whole(files: Mapping[Path, bytes]) -> None:
    """Every file is written in full beside its place before any is moved into it."""
    drafts = {path: path.with_name(f"{_draft_prefix(path)}{uuid.uuid4().hex}.part") for path in files}
    try:
        for path, content in files.items():
            if path.is_dir():
                raise IsADirectoryError(errno.EISDIR, "It is a folder")
            path.parent.mkdir(parents=True, exist_ok=True)
            with drafts[path].open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
        for path, draft in drafts.items():
            draft.replace(path)
        for path in files:
            for left_by_a_kill in path.parent.glob(f"{_draft_prefix(path)}*.part"):
                left_by_a_kill.unlink(missing_ok=True)
    except OSError as error:
        raise UserError(f"{path}: could not be written: {error.strerror}.") from None
    finally:
        for draft in drafts.values():
            with suppress(OSError):
                draft.unlink()


def _draft_prefix(path: Path) -> str:
    return f".{zlib.crc32(os.fsencode(path.name)):08x}-"


def refuse_overwriting(path: Path, inputs: Iterable[Path]) -> None:
    if path.is_dir():
        raise UserError(f"{path} is a folder. Name a file to write.")
    if path.exists() and any(other.exists() and path.samefile(other) for other in inputs):
        raise UserError(f"{path} is an input, or someone's entry, and would be lost. Choose another --out.")


def table_format(path: Path, endings: tuple[str, ...] = TABLE_FORMATS) -> str:
    for ending in endings:
        if path.name.lower().endswith(ending):
            return ending
    raise UserError(f"{path}: end the name with {' or '.join(endings)}.")


def table_bytes(frame: pd.DataFrame, ending: str) -> bytes:
    """For programs to read: text is left exactly as it is."""
    if ending == ".parquet":
        buffer = io.BytesIO()
        frame.to_parquet(buffer, index=False, compression="zstd")
        return buffer.getvalue()
    text = frame.to_csv(index=False, lineterminator="\n").encode()
    return compress(text, mtime=0) if ending == ".csv.gz" else text


def spreadsheet_bytes(frame: pd.DataFrame) -> bytes:
    """CSV for people to open: text that a spreadsheet would run as a formula gets a leading apostrophe."""
    text = frame.select_dtypes(["object", "str", "category"])
    safe = {name: text[name].astype(str).str.replace(FORMULA_START, r"'\1", regex=True) for name in text}
    return table_bytes(frame.assign(**safe), ".csv")
