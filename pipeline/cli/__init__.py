"""The command line: options in, text out. Nothing slow is imported until a command runs."""

import io
import logging
import sys
from importlib import import_module
from pkgutil import iter_modules

from pipeline import refuse_shadowed_features
from pipeline.cli.app import app
from pipeline.cli.help import GroupedHelp
from pipeline.messages import UserError, log, name_keywords

for module in iter_modules(__path__):  # importing each adds its commands
    import_module(f"{__name__}.{module.name}")
for registered in app.registered_commands:
    registered.cls = GroupedHelp

OPENMP = {"libomp": "brew install libomp", "libgomp": "apt install libgomp1"}
"""By the library that LightGBM fails to load, on macOS and on a bare Linux, how to get it."""


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # redirected on Windows, it has a code page that lacks most letters
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    log.addHandler(logging.StreamHandler(sys.stderr))
    log.setLevel(logging.INFO)
    log.removeFilter(name_keywords)
    log.propagate = False
    try:
        refuse_shadowed_features()
        app(prog_name="weekahead")
    except UserError as error:
        print(f"Error: {error.message}", file=sys.stderr)
        sys.exit(error.exit_code)
    except MemoryError:
        sys.exit("Error: out of memory. Use fewer regions, dates or --jobs, or a shorter --horizon.")
    except OSError as error:
        if error.filename:
            sys.exit(f"Error: {error.filename}: {error.strerror}.")
        fix = next((fix for library, fix in OPENMP.items() if library in str(error)), None)
        sys.exit(
            f"Error: LightGBM needs OpenMP. Install it with: {fix}" if fix else f"Error: {error.strerror or error}."
        )
