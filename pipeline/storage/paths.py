"""Names one file from another's folder."""

import os
from pathlib import Path


def relative_path(path: Path, folder: Path) -> Path:
    """The whole path where there is no relative one, as between two drives on Windows."""
    try:
        return Path(os.path.relpath(path.resolve(), folder.resolve()))
    except ValueError:
        return path.resolve()
