"""The command line: options in, text out. Nothing slow is imported until a command runs."""

import logging
import sys

from pipeline import refuse_shadowed_features
from pipeline.cli import blending, contests, data, epidemiology, reporting, tuning  # noqa: F401  (importing them adds their commands)
from pipeline.cli.app import app
from pipeline.messages import UserError, log, name_keywords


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
