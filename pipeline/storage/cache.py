"""Keeps models' past forecasts between runs. Losing it costs time and changes no result."""

import hashlib
import io
import os
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path

import numpy as np
from platformdirs import user_cache_path

import features
import pipeline
from pipeline.messages import UserError
from pipeline.storage.writes import write_whole

LIBRARIES = ("numpy", "pandas", "scipy", "scikit-learn", "lightgbm", "catboost")
KEPT_FOR_SECONDS = 30 * 24 * 3600

Arrays = dict[str, np.ndarray]


@cache
def versions() -> dict[str, str]:
    return {name: version(name) for name in ("weekahead", *LIBRARIES)}


@cache
def code_fingerprint() -> str:
    digest = hashlib.sha256(repr(versions()).encode())
    for source in source_files():
        digest.update(source.read_bytes())
    return digest.hexdigest()


def source_files() -> list[Path]:
    return [file for package in (features, pipeline) for file in sorted(Path(package.__path__[0]).rglob("*.py"))]


def key_of(*parts: object) -> str:
    """A name for a result that depends on `parts` and on the code."""
    return hashlib.sha256(repr((code_fingerprint(), parts)).encode()).hexdigest()[:32]


def cache_folder() -> Path:
    return Path(os.environ.get("WEEKAHEAD_CACHE") or user_cache_path("weekahead")) / "forecasts"


def sealed(content: bytes) -> bytes:
    return content + hashlib.sha256(content).digest()


def read_sealed(path: Path) -> bytes | None:
    """None if the file is missing or no longer matches the checksum that it ends with."""
    with suppress(OSError):
        stored = path.read_bytes()
        if stored == sealed(stored[:-32]):
            return stored[:-32]
    return None


def cached(key: str, compute: Callable[[], Arrays]) -> Arrays:
    path = cache_folder() / f"{key}.arrays"
    if (content := read_sealed(path)) is not None:
        return dict(np.load(io.BytesIO(content), allow_pickle=False))
    arrays, buffer = compute(), io.BytesIO()
    np.savez(buffer, allow_pickle=False, **arrays)
    with suppress(UserError):
        write_whole({path: sealed(buffer.getvalue())})
        _drop_old_files(path.parent)
    return arrays


@cache
def _drop_old_files(folder: Path) -> None:
    for path in folder.glob("*.arrays"):
        with suppress(OSError):
            if time.time() - path.stat().st_mtime > KEPT_FOR_SECONDS:
                path.unlink()
