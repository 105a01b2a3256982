"""The command line: options in, text out. Nothing slow is imported until a command runs."""

import atexit
import gc
import io
import logging
import os
import signal
import sys
from collections.abc import Sequence

import click

from pipeline import refuse_shadowed_features
from pipeline.cli.commands import app
from pipeline.messages import UserError, log, name_keywords

OPENMP = {"libomp": "brew install libomp", "libgomp": "apt install libgomp1"}
"""By the library that LightGBM fails to load, on macOS and on a bare Linux, how to get it."""
CHOOSING_MODELS = {"--model", "--config", "--overrides"}


def main() -> None:
    """Sets up the process, which is the command's own."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # redirected on Windows, it has a code page that lacks most letters
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    if CHOOSING_MODELS.isdisjoint(argument.partition("=")[0] for argument in sys.argv):
        # LightGBM loads scikit-learn if it can, which takes a second. The default model has no use for it.
        sys.modules["sklearn"] = None  # type: ignore[assignment]
    # Models use one thread for linear algebra, and idle ones would spin while the libraries load.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Arrow starts a thread for an allocator that it does not use, and workers could then not be forked.
    os.environ.setdefault("JE_ARROW_MALLOC_CONF", "background_thread:false")
    # Imports make many objects and no garbage, and the collector would walk them again and again, and at exit.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    log.addHandler(logging.StreamHandler(sys.stderr))
    log.setLevel(logging.INFO)
    log.removeFilter(name_keywords)
    log.propagate = False
    run(sys.argv[1:])


def run(arguments: Sequence[str]) -> None:
    """Runs one command and exits. A mistake gets a message, and no traceback."""
    try:
        refuse_shadowed_features()
        sys.exit(app(arguments, prog_name="weekahead", standalone_mode=False) or 0)
    except click.ClickException as error:
        error.show()
        sys.exit(error.exit_code)
    except click.Abort:
        _fail("interrupted.", 128 + signal.SIGINT)
    except UserError as error:
        _fail(error.message, error.exit_code)
    except MemoryError:
        _fail("out of memory. Use fewer regions, dates or --jobs, or a shorter --horizon.")
    except OSError as error:
        if error.filename:
            _fail(f"{error.filename}: {error.strerror}.")
        fix = next((fix for library, fix in OPENMP.items() if library in str(error)), None)
        _fail(f"LightGBM needs OpenMP. Install it with: {fix}" if fix else f"{error.strerror or error}.")


def _fail(message: str, status: int = 1) -> None:
    print(f"Error: {message}", file=sys.stderr)
    sys.exit(status)
