"""Reads files at pinned commits of public repositories, through partial clones that download nothing else."""

import io
import os
import re
import subprocess
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from pipeline.messages import UserError, log

HOST = "https://github.com/"
FILES_A_REQUEST = 100
NO_PROMPTS = {"GIT_TERMINAL_PROMPT": "0", "GIT_ASKPASS": "", "GCM_INTERACTIVE": "never"}
FETCH = ["fetch", "origin", "--filter=blob:none", "--no-tags", "--no-auto-gc", "--no-write-fetch-head", "--stdin"]

Files = Iterator[tuple[str, bytes | str | pd.DataFrame]]
"""What a recipe makes: each file's path in the board, and its content."""


@dataclass(frozen=True)
class Source:
    repository: str
    commit: str
    credit: str


@dataclass
class Git:
    """Bare clones under `folder`. Each git command may take `timeout` seconds."""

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
        return zip(paths, self.blobs(source, [ids[path] for path in paths]), strict=True)

    def read(self, source: Source, path: str) -> bytes:
        return dict(self.files(source, re.escape(path)))[path]

    def table(self, source: Source, path: str, **options: Any) -> pd.DataFrame:
        return pd.read_csv(io.BytesIO(self.read(source, path)), **options)

    def blobs(self, source: Source, ids: list[str]) -> Iterator[bytes]:
        for start in range(0, len(ids), FILES_A_REQUEST):
            if start and not start % (5 * FILES_A_REQUEST):
                log.info("%s: %d of %d files.", source.repository, start, len(ids))
            batch = ids[start : start + FILES_A_REQUEST]
            self.run(source, "-c", "fetch.negotiationAlgorithm=noop", *FETCH, given="\n".join(batch))
            stream = io.BytesIO(self.run(source, "cat-file", "--batch", given="\n".join(batch)))
            for header in stream:
                yield stream.read(int(header.split()[2]) + 1)[:-1]

    def clone(self, source: Source) -> Path:
        """Holds the commit and its history, at first without any file's content."""
        if source.repository not in {known.repository for known in self.sources}:
            log.info("Fetching from %s%s", HOST, source.repository)
            (self.folder / source.repository).mkdir(parents=True)
            self._run(source, "init", "--bare")
            self._run(source, "remote", "add", "origin", HOST + source.repository)
        if source not in self.sources:
            self._run(source, *FETCH, given=f"{source.commit}:refs/pinned/{source.commit}")
            self.sources.append(source)
        return self.folder / source.repository

    def run(self, source: Source, *arguments: str, given: str = "") -> bytes:
        self.clone(source)
        return self._run(source, *arguments, given=given)

    def _run(self, source: Source, *arguments: str, given: str = "") -> bytes:
        clone, url = self.folder / source.repository, HOST + source.repository
        # The timeout ends git but not its HTTP helper, which needs a limit of its own.
        limits = ["-c", "http.lowSpeedLimit=1", "-c", f"http.lowSpeedTime={self.timeout + 1:.0f}"]
        try:
            return subprocess.run(
                ["git", f"--git-dir={clone}", *limits, *arguments],
                input=f"{given}\n".encode(),
                capture_output=True,
                check=True,
                timeout=self.timeout,
                env=os.environ | NO_PROMPTS,
                start_new_session=True,  # without a terminal, ssh cannot prompt either
            ).stdout
        except FileNotFoundError:
            raise UserError("Fetching a board needs git 2.29 or newer, and git is not installed.") from None
        except subprocess.TimeoutExpired:
            raise UserError(f"{url} took over {self.timeout:g} seconds. Try again, or raise --timeout.") from None
        except subprocess.CalledProcessError as error:
            said = error.stderr.decode(errors="replace").strip()
            raise UserError(f"Could not fetch {url}. Is this machine offline? Git said:\n{said}") from None


Recipe = Callable[[Git], Files]
