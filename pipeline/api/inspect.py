"""Shows how data is read, without forecasting it."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any

import pandas as pd

from pipeline.api.inputs import Inputs
from pipeline.api.options import Day, parse_day, takes
from pipeline.data.dataset import Data
from pipeline.data.panel import Panel
from pipeline.data.reading.table import Source, Table
from pipeline.forecasting.inspection import Finding, about_columns, about_panel
from pipeline.messages import UserError, log
from pipeline.settings import COVARIATES, READING, load_settings


@takes(COVARIATES, READING, "history")
def inspect(data: Data, as_of: Day = None, **options: Any) -> pd.DataFrame:
    """`subject, finding, option`: each decision that reading the data took, and the option that changes it.

    Where `forecast` would stop, the subject is `stops`. Only a file that cannot be opened is an error.

    >>> from pipeline import simulate_outbreak
    >>> inspect(simulate_outbreak(regions=2, days=30)).query("subject == 'regions'")["finding"].iloc[0][:9]
    '2 regions'
    """
    origin, settings = parse_day(as_of, "--as-of"), load_settings(**options)
    with _notices_kept() as notices:
        try:
            inputs = Inputs.read(inspect, data, options)
            panel = Panel.as_of(inputs.dataset, origin)
            findings = list(about_panel(panel, inputs.dataset.targets(settings.target)))
        except UserError as error:
            sources = [data] if isinstance(data, Source) else data
            files = [source for source in sources if isinstance(source, pd.DataFrame) or not Path(source).is_dir()]
            findings = [finding for file in files for finding in about_columns(Table.read(file, settings))]
            findings.append(Finding("stops", error.message))
    read = [Finding("reading", notice) for notice in dict.fromkeys(record.getMessage() for record in notices)]
    return pd.DataFrame([*read, *findings])


@contextmanager
def _notices_kept() -> Iterator[list[logging.LogRecord]]:
    """What the reader says goes into the list, and not to the log."""
    kept, before = BufferingHandler(capacity=10**6), (log.handlers, log.propagate, log.level)
    log.handlers, log.propagate = [kept], False
    log.setLevel(logging.INFO)
    try:
        yield kept.buffer
    finally:
        log.handlers, log.propagate, level = before
        log.setLevel(level)
