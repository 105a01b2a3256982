"""Tells this code from any other, so that a finished round or trial is reused only where it would come out the same."""

from functools import cache
from importlib.metadata import version
from pathlib import Path

from pipeline.storage.writes import hash_of

PACKAGES = ("features", "pipeline")
LIBRARIES = ("numpy", "pandas", "scipy", "scikit-learn", "lightgbm", "catboost")


@cache
def versions() -> dict[str, str]:
    return {name: version(name) for name in ("weekahead", *LIBRARIES)}


@cache
def code_fingerprint(root: Path = Path(__file__).parents[2]) -> str:
    """Of the source, the shipped trees and the numerical libraries' versions."""
    files = (file for name in PACKAGES for ending in ("py", "gz") for file in (root / name).rglob(f"*.{ending}"))
    return hash_of(b"".join([repr(versions()).encode(), *map(Path.read_bytes, sorted(files))]))


def key_of(*parts: object) -> str:
    """A name for a result that depends on `parts` and on the code."""
    return hash_of(repr((code_fingerprint(), parts)).encode())[:32]
