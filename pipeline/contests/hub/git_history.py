"""Earlier versions of a clone's files, read with git and never over the network."""

import io
import os
import re
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import pandas as pd

OFFLINE = {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": ""}
"""A partial clone would download what it lacks. Older versions of git know only the second setting."""
CHANGE = re.compile(r"@(\d+)|:\d+ 100\d+ \w+ (\w+) [AMT]\0([^\0]+)|:[^\0]+\0[^\0]+")


class Version(NamedTuple):
    day: pd.Timestamp
    path: str
    blob: str


def daily_versions(clone: Path, pathspec: str, timezone: str | None, head: str = "HEAD") -> list[Version]:
    """Each matching file as the main line of history had it at the end of each day on which it changed, oldest first.

    A folder that is not the root of a repository has none.
    """
    options = "--first-parent -m --root --reverse --raw -z --no-abbrev --no-renames --no-show-signature --format=@%ct"
    changes = os.fsdecode(_git(clone, "log", *options.split(), head, "--", pathspec))
    versions, day = {}, pd.Timestamp.min
    for seconds, blob, path in CHANGE.findall(changes):
        if seconds:
            # A commit can be dated before its parent, but was not published before it.
            day = max(day, pd.Timestamp(pd.Timestamp(int(seconds), unit="s", tz=timezone or "UTC").date()))
        elif blob:
            versions[day, path] = Version(day, path, blob)
    return list(versions.values())


def with_contents(clone: Path, versions: Sequence[Version]) -> Iterator[tuple[Version, bytes]]:
    """Without the versions that a partial clone lacks."""
    asked = "".join(f"{version.blob}\n" for version in versions)
    held = _git(clone, "rev-list", "--objects", "--missing=allow-any", "--ignore-missing", "--stdin", stdin=asked)
    versions = [version for version in versions if version.blob.encode() in held]
    replies = io.BytesIO(_git(clone, "cat-file", "--batch", stdin="".join(f"{one.blob}\n" for one in versions)))
    for version, header in zip(versions, replies, strict=False):
        yield version, replies.read(int(header.split()[-1]) + 1)[:-1]


def _git(clone: Path, *arguments: str, stdin: str = "") -> bytes:
    """Nothing, if git is not installed or cannot read the repository."""
    # Naming the git directory keeps git from finding the repository of a folder further up.
    command = ["git", "--git-dir=.git" if (clone / ".git").exists() else "--git-dir=.", *arguments]
    try:
        done = subprocess.run(command, cwd=clone, env=os.environ | OFFLINE, input=stdin.encode(), capture_output=True)
    except OSError:
        return b""
    return b"" if done.returncode else done.stdout
