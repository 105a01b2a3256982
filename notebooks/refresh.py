"""Runs the notebooks from top to bottom on real data, in a scratch folder, and stores their outputs.

python notebooks/refresh.py DATA [NOTEBOOK...]
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import nbclient
import nbformat

data, *chosen = sys.argv[1:]
for path in chosen or sorted(Path(__file__).parent.glob("*.ipynb")):
    notebook = nbformat.read(path, as_version=4)
    with TemporaryDirectory() as scratch:
        (Path(scratch) / "data").symlink_to(Path(data).resolve())
        nbformat.write(nbclient.execute(notebook, cwd=scratch, record_timing=False, timeout=None), path)
    print(path)
