"""Writes a command's outputs, and loses nothing of the user's.

Our own unchanged output is replaced. Any other file in its place is set aside under a new name. To tell them apart,
a ledger in the user's state folder holds the hash of what was last written to each path. Losing the ledger costs one
needless copy of each file, and never a file.
"""

import json
import os
import shutil
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import count
from pathlib import Path

from platformdirs import user_state_path

from pipeline.messages import log
from pipeline.storage.writes import file_hash, hash_of, write_whole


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
