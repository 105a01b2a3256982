"""Earlier versions of a repository's files, read with git."""

import io
import os
import re
import subprocess
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

OFFLINE = {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": ""}
"""A partial clone would download what it lacks. Older versions of git know only the second setting."""
CHANGE = re.compile(r"@(\d+)|:\d+ 100\d+ \w+ (\w+) [AMT]\0([^\0]+)|:[^\0]+\0[^\0]+")
FILES_A_READ = 100

Run = Callable[..., bytes]
"""Runs git in one repository, with its arguments and the lines `given` to it, and returns its output."""


class Version(NamedTuple):
    day: pd.Timestamp
    path: str
    blob: str


def run_offline(clone: Path, *arguments: str, given: Sequence[str] = ()) -> bytes:
    """Nothing, if git is not installed or the folder is not the root of a repository that it can read."""
    command = ["git", "--git-dir=.git" if (clone / ".git").exists() else "--git-dir=.", *arguments]
    lines, environment = "".join(f"{line}\n" for line in given).encode(), os.environ | OFFLINE
    try:
        return subprocess.check_output(command, cwd=clone, env=environment, input=lines, stderr=subprocess.PIPE)
    except (OSError, subprocess.CalledProcessError):
        return b""


def daily_versions(git: Run, pathspec: str, timezone: str | None, head: str = "HEAD") -> list[Version]:
    """Each matching file as the main line of history had it at the end of each day of change, oldest first."""
    options = "--first-parent -m --root --reverse --raw -z --no-abbrev --no-renames --no-show-signature --format=@%ct"
    versions, day = {}, pd.Timestamp.min
    for seconds, blob, path in CHANGE.findall(os.fsdecode(git("log", *options.split(), head, "--", pathspec))):
        if seconds:
            # A commit can be dated before its parent, but was not published before it.
            day = max(day, pd.Timestamp(pd.Timestamp(int(seconds), unit="s", tz=timezone or "UTC").date()))
        elif blob:
            versions[day, path] = Version(day, path, blob)
    return list(versions.values())


def held(git: Run, ids: list[str], kind: str = "--objects") -> set[str]:
    """Those of the objects that a partial clone has."""
    return set(git("rev-list", kind, "--missing=allow-any", "--ignore-missing", "--stdin", given=ids).decode().split())


def contents(git: Run, ids: list[str]) -> Iterator[bytes]:
    for start in range(0, len(ids), FILES_A_READ):
        for header in (stream := io.BytesIO(git("cat-file", "--batch", given=ids[start : start + FILES_A_READ]))):
            yield stream.read(int(header.split()[2]) + 1)[:-1]


def parsed(path: str, content: bytes, **csv_options: Any) -> pd.DataFrame:
    stream = io.BytesIO(content)
    return pd.read_parquet(stream) if path.endswith(".parquet") else pd.read_csv(stream, **csv_options)


def with_contents(git: Run, versions: list[Version]) -> Iterator[tuple[Version, bytes]]:
    """Without the versions that a partial clone lacks."""
    present = held(git, [version.blob for version in versions])
    versions = [version for version in versions if version.blob in present]
    return zip(versions, contents(git, [version.blob for version in versions]), strict=False)
