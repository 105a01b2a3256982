"""Reads files at pinned commits of public repositories, through partial clones that download nothing else."""

import os
import re
import subprocess
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from time import sleep
from typing import Any

import pandas as pd

from pipeline.contests.hub.git_history import FILES_A_READ, contents, daily_versions, held, parsed
from pipeline.messages import UserError, log

HOST = "https://github.com/"
FILES_A_REQUEST = 1000
WAITS = (15, 60, 180)
"""Seconds before each further try."""
THROTTLED = "limiting some unauthenticated|returned error: 429|HTTP 429|could not read Username"
OFFLINE = "Could not resolve|Failed to connect"
GONE = "not our ref|not found|does not appear to be a git repository"
"""What git says. GitHub may also turn an anonymous request away by asking for a password."""
NO_PROMPTS = {"GIT_TERMINAL_PROMPT": "0", "GIT_ASKPASS": "", "GCM_INTERACTIVE": "never", "LC_ALL": "C"}
FETCH = ["fetch", "origin", "--filter=blob:none", "--no-tags", "--no-auto-gc", "--no-write-fetch-head", "--stdin"]

Files = Iterator[tuple[str, bytes | str | pd.DataFrame]]
"""What a recipe makes: each file's path in the board, and its content."""


class Interrupted(UserError):
    """A download that may well go on later."""


@dataclass(frozen=True)
class Source:
    repository: str
    commit: str
    credit: str


@dataclass
class Git:
    """Bare clones under `folder`. Only what they lack is asked for, with `timeout` seconds for each hundred files."""

    folder: Path
    timeout: float
    sources: list[Source] = field(default_factory=list)
    """Those fetched so far."""

    def files(self, source: Source, pattern: str) -> Iterator[tuple[str, bytes]]:
        """The path and content of each file whose whole path matches the regular expression."""
        listing = self.run(source, "ls-tree", "-r", "-z", source.commit).decode().split("\0")[:-1]
        ids = {path: about.split()[2] for about, path in (line.split("\t", 1) for line in listing)}
        if not (paths := [path for path in ids if re.fullmatch(pattern, path)]):
            raise UserError(f"{source.repository} has no file like {pattern} at commit {source.commit[:8]}.")
        return zip(paths, self._blobs(source, [ids[path] for path in paths]), strict=True)

    def read(self, source: Source, path: str) -> bytes:
        return dict(self.files(source, re.escape(path)))[path]

    def table(self, source: Source, path: str, **options: Any) -> pd.DataFrame:
        return parsed(path, self.read(source, path), **options)

    def tables(self, source: Source, pattern: str, **options: Any) -> Iterator[tuple[str, pd.DataFrame]]:
        return ((path, parsed(path, content, **options)) for path, content in self.files(source, pattern))

    def history(self, source: Source, path: str, timezone: str, **options: Any) -> Iterator[tuple[Any, pd.DataFrame]]:
        """A table as it stood at the end of each day on which it changed, after that day."""
        versions = daily_versions(partial(self.run, source), path, timezone, source.commit)
        for version, content in zip(versions, self._blobs(source, [one.blob for one in versions]), strict=True):
            yield version.day, parsed(path, content, **options)

    def _blobs(self, source: Source, ids: list[str]) -> Iterator[bytes]:
        lacking = sorted(set(ids) - held(partial(self.run, source), ids))
        for start in range(0, len(lacking), FILES_A_REQUEST):
            if start:
                log.info("%s: %d of %d files.", source.repository, start, len(lacking))
            self._fetch(source, lacking[start : start + FILES_A_REQUEST], "-c", "fetch.negotiationAlgorithm=noop")
        return contents(partial(self.run, source), ids)

    def clone(self, source: Source) -> Path:
        """Holds the commit and its history, at first without any file's content."""
        if source not in self.sources:
            self.sources.append(source)
            (self.folder / source.repository).mkdir(parents=True, exist_ok=True)
            self.run(source, "init", "--bare")
            self.run(source, "config", "remote.origin.url", HOST + source.repository)
            if not held(partial(self.run, source), [source.commit], "--no-walk"):
                log.info("Fetching from %s%s", HOST, source.repository)
                self._fetch(source, [f"{source.commit}:refs/pinned/{source.commit}"])
        return self.folder / source.repository

    def run(self, source: Source, *arguments: str, given: Sequence[str] = ()) -> bytes:
        if (done := self._attempt(source, arguments, given)).returncode:
            raise UserError(f"Could not read {source.repository}. Git said:\n{done.stderr.decode(errors='replace')}")
        return done.stdout

    def _fetch(self, source: Source, wanted: list[str], *options: str) -> None:
        url = HOST + source.repository
        for wait in (*WAITS, None):
            if not (done := self._attempt(source, [*options, *FETCH], wanted)).returncode:
                return
            if re.search(GONE, said := done.stderr.decode(errors="replace").strip()):
                raise UserError(f"Could not fetch {url}, which is gone or lacks what was asked for. Git said:\n{said}")
            if re.search(OFFLINE, said):
                raise Interrupted(f"Could not reach {url}. Is this machine offline? Git said:\n{said}")
            cause = "GitHub is limiting anonymous downloads" if re.search(THROTTLED, said) else "The download failed"
            if wait is None:
                raise Interrupted(f"{cause}, so {url} could not be fetched. Git said:\n{said}")
            log.warning("%s. Trying again in %d seconds.", cause, wait)
            sleep(wait)

    def _attempt(self, source: Source, arguments: Sequence[str], given: Sequence[str]) -> subprocess.CompletedProcess:
        # The timeout ends git but not its HTTP helper, which needs a limit of its own.
        limits = ["-c", "http.lowSpeedLimit=1", "-c", f"http.lowSpeedTime={self.timeout + 1:.0f}"]
        try:
            return subprocess.run(
                ["git", f"--git-dir={self.clone(source)}", *limits, *arguments],
                input="".join(f"{line}\n" for line in given).encode(),
                capture_output=True,
                timeout=self.timeout * max(len(given) / FILES_A_READ, 1),
                env=os.environ | NO_PROMPTS,
                start_new_session=True,  # without a terminal, ssh cannot prompt either
            )
        except FileNotFoundError:
            raise UserError("Fetching a board needs git 2.29 or newer, and git is not installed.") from None
        except subprocess.TimeoutExpired as error:
            url = HOST + source.repository
            raise Interrupted(f"{url} took over {error.timeout:g} seconds. You can raise --timeout.") from None


Recipe = Callable[[Git], Files]
