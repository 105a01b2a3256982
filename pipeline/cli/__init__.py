"""The command line: options in, text out. Nothing slow is imported until a command runs."""

import logging
import sys
from importlib import import_module
from pkgutil import iter_modules

from pipeline import refuse_shadowed_features
from pipeline.cli.app import app
from pipeline.messages import UserError, log, name_keywords

for module in iter_modules(__path__):  # importing each adds its commands
    import_module(f"{__name__}.{module.name}")


def main() -> None:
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
        sys.exit(f"Error: {error.filename or 'a file'}: {error.strerror or error}.")
