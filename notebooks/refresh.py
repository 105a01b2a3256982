"""Runs the notebooks from top to bottom in a scratch folder, and stores their outputs.

python notebooks/refresh.py [NOTEBOOK...]
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import nbclient
import nbformat

for path in sys.argv[1:] or sorted(Path(__file__).parent.glob("*.ipynb")):
    notebook = nbformat.read(path, as_version=4)
    with TemporaryDirectory() as scratch:
        nbformat.write(nbclient.execute(notebook, cwd=scratch, record_timing=False), path)
    print(path)
