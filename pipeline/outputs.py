"""Writes files whole or not at all, and never over an input."""

import io
import os
import uuid
from collections.abc import Iterable, Mapping
from gzip import compress
from pathlib import Path

import pandas as pd

from pipeline.messages import UserError

FORMULA_START = r"^([=+\-@\t\r])"


def write_whole(files: Mapping[Path, bytes]) -> None:
    """Every file is written in full beside its place before any is moved into it."""
    drafts = {path: path.with_name(f".{uuid.uuid4().hex}.part") for path in files}
    try:
        for path, content in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            with drafts[path].open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
        for path, draft in drafts.items():
            draft.replace(path)
    except OSError as error:
        raise UserError(f"{path}: could not be written: {error.strerror}.") from None
    finally:
        for draft in drafts.values():
            if draft.exists():
                draft.unlink()


def refuse_overwriting(path: Path, inputs: Iterable[Path]) -> None:
    if path.is_dir():
        raise UserError(f"{path} is a folder. Name a file to write.")
    if path.exists() and any(other.exists() and path.samefile(other) for other in inputs):
        raise UserError(f"{path} is an input, or someone's entry, and would be lost. Choose another --out.")


def table_format(path: Path) -> str:
    for ending in (".csv", ".csv.gz", ".parquet"):
        if path.name.lower().endswith(ending):
            return ending
    raise UserError(f"{path}: end the name with .csv, .csv.gz or .parquet.")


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
