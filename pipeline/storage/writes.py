"""Writes files whole or not at all, and loses nothing of the user's.

Our own unchanged output is replaced. Any other file in its place is set aside under a new name. To tell them apart,
a ledger in the user's state folder holds the hash of what was last written to each path. Losing the ledger costs one
needless copy of each file, and never a file.
"""

import errno
import hashlib
import io
import json
import os
import re
import shutil
import stat
import uuid
import zlib
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from gzip import compress
from itertools import chain, count
from pathlib import Path
from typing import TYPE_CHECKING

from platformdirs import user_state_path

from pipeline.messages import UserError, log

if TYPE_CHECKING:
    from pandas import DataFrame, Index, Series

TABLE_FORMATS = (".csv", ".csv.gz", ".parquet")
FORMULA_START = re.compile(r"^(?![+-]\d+(\.\d+)?\Z)(?=[=+\-@\t\r])")
"""A signed number, such as the id -99, is no formula."""
NEEDS_QUOTES = re.compile(r'[",\r\n]')


def write_outputs(
    files: Mapping[Path, bytes],
    *,
    remove: Iterable[Path] = (),
    run: Path | None = None,
    keep_in: Path | None = None,
    recorded: Mapping[Path, str] = {},
) -> None:
    """Writes `files`, and clears away those of `remove` that we once wrote.

    What is set aside stays in its folder, or moves to `keep_in`. `recorded` has the hashes of files that are ours
    though the ledger may lack them.

    A symbolic link is written through, except in a run's folder or a hub's, where someone else may have put it.
    """
    files = {
        Path(os.path.realpath(path)) if path.is_symlink() and not (keep_in or path.parent == run) else path: content
        for path, content in files.items()
    }

    def our_hashes(path: Path) -> set[str | None]:
        return {last_written(path).get("sha256"), recorded.get(path)} - {None}

    def keep_unless_ours(path: Path, *also: str) -> None:
        if path.is_file() and file_hash(path) not in [*(ours := our_hashes(path)), *also]:
            why = "may have been edited" if ours else "is not on record as weekahead's output"
            log.warning("%s %s, so it is kept as %s", path, why, _set_aside(path, keep_in or path.parent))

    def make_room(path: Path) -> None:
        keep_unless_ours(path, digest := hash_of(files[path]))
        with suppress(OSError):
            (entry := _ledger_entry(path)).parent.mkdir(parents=True, exist_ok=True)
            entry.write_text(json.dumps({"sha256": digest, "run": run and str(run.resolve())}))

    write_whole(files, make_room)
    for path in remove:
        if path not in files and our_hashes(path):
            keep_unless_ours(path)
            path.unlink(missing_ok=True)
            _ledger_entry(path).unlink(missing_ok=True)


def last_written(path: Path) -> dict[str, str]:
    """The ledger's entry, if it has one: the file's `sha256`, and the folder of any `run` that wrote it."""
    with suppress(OSError, ValueError, TypeError):
        return dict(json.loads(_ledger_entry(path).read_bytes()))
    return {}


def _ledger_entry(path: Path) -> Path:
    return user_state_path("weekahead") / "outputs" / hash_of(os.fsencode(path.parent.resolve() / path.name))[:32]


def _set_aside(path: Path, folder: Path) -> Path:
    """The ending is kept, so that the file still opens."""
    ending = "".join(path.suffixes[-2:]) if path.suffix == ".gz" else path.suffix
    names = (folder / f"{path.name.removesuffix(ending)}.kept-{number}{ending}" for number in count(1))
    kept = next(name for name in names if not os.path.lexists(name))
    folder.mkdir(parents=True, exist_ok=True)
    shutil.move(path, kept)
    return kept


def write_whole(files: Mapping[Path, bytes], make_room: Callable[[Path], None] = lambda path: None) -> None:
    """Every file is written in full beside its place before any is moved into it.

    This replaces any regular file that is not read-only, and keeps its permissions.
    For a file that a user may touch, call `write_outputs`.
    """
    drafts = {path: path.with_name(f"{_draft_prefix(path)}{uuid.uuid4().hex}.part") for path in files}
    try:
        for path, content in files.items():
            if obstacle := _obstacle(path):
                raise PermissionError(errno.EPERM, f"It is {obstacle}")
            path.parent.mkdir(parents=True, exist_ok=True)
            with drafts[path].open("wb") as file:
                if path.is_file():
                    drafts[path].chmod(path.stat().st_mode & 0o777)
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
        for path, draft in drafts.items():
            make_room(path)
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


def _obstacle(path: Path) -> str | None:
    """What is at the path, if it must not be replaced. The mode decides, since `os.access` allows root everything."""
    if not path.exists():
        return None
    if not path.is_file():
        return "a folder" if path.is_dir() else "a device, pipe or socket"
    return None if path.stat().st_mode & stat.S_IWUSR else "read-only"


def _draft_prefix(path: Path) -> str:
    return f".{zlib.crc32(os.fsencode(path.name)):08x}-"


def refuse_overwriting(path: Path, inputs: Iterable[Path]) -> None:
    if path.is_dir():
        raise UserError(f"{path} is a folder. Name a file to write.")
    if path.exists() and any(other.exists() and path.samefile(other) for other in inputs):
        raise UserError(f"{path} is an input, or someone's entry, and would be lost. Choose another --out.")
    if obstacle := _obstacle(path):
        raise UserError(f"{path} is {obstacle}. Choose another --out.")


def check_folder(folder: Path, names: Iterable[str], inputs: Iterable[Path] = ()) -> None:
    """Refuses, before any long work, a folder in which these files cannot be written, or would replace an input."""
    if folder.exists() and not folder.is_dir():
        raise UserError(f"{folder} is a file. Name a folder to write in.")
    inputs = list(inputs)
    for name in names:
        refuse_overwriting(folder / name, inputs)


def relative_path(path: Path, folder: Path) -> Path:
    """The whole path where there is no relative one, as between two drives on Windows."""
    try:
        return Path(os.path.relpath(path.resolve(), folder.resolve()))
    except ValueError:
        return path.resolve()


def hash_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def table_format(path: Path, endings: tuple[str, ...] = TABLE_FORMATS) -> str:
    for ending in endings:
        if path.name.lower().endswith(ending):
            return ending
    raise UserError(f"{path}: end the name with {' or '.join(endings)}.")


def table_bytes(frame: "DataFrame", ending: str) -> bytes:
    """For programs to read: text is left exactly as it is."""
    if ending == ".parquet":
        repeating = [name for name, dtype in frame.dtypes.items() if dtype.kind != "f"]
        return frame.to_parquet(index=False, compression="zstd", write_statistics=False, use_dictionary=repeating)
    return _zipped(frame.to_csv(index=False, lineterminator="\n").encode(), ending)


def spreadsheet_bytes(frame: "DataFrame", ending: str = ".csv") -> bytes:
    """For people to open: in a CSV, text that a spreadsheet would run as a formula gets a leading apostrophe."""
    if ending == ".parquet":
        return table_bytes(frame, ending)
    rows = chain([_cells(frame.columns)], zip(*(_cells(values) for _, values in frame.items()), strict=True))
    (text := io.BytesIO()).writelines(b",".join(row) + b"\n" for row in rows)
    return _zipped(text.getvalue(), ending)


def _cells(values: "Series | Index") -> Iterable[bytes]:
    """Each distinct value is made text once. `to_csv` does it for every cell, which is most of its time."""
    codes, distinct = values.factorize()
    texts = (distinct + 0.0 if values.dtype.kind == "f" else distinct).astype(str)  # -0.0 would stand for every zero
    if values.dtype.kind == "O":
        texts = [FORMULA_START.sub("'", text) for text in texts]
        texts = ['"{}"'.format(text.replace('"', '""')) if NEEDS_QUOTES.search(text) else text for text in texts]
    return map([*map(str.encode, texts), b""].__getitem__, memoryview(codes))  # a blank has the code -1


def _zipped(text: bytes, ending: str) -> bytes:
    return compress(text, mtime=0) if ending == ".csv.gz" else text
