"""The command that shows how data is read."""

from typing import Any

import pipeline
from pipeline.cli.app import AsOf, DataOrContest, command
from pipeline.cli.printing import printable
from pipeline.settings import COVARIATES, READING


@command(COVARIATES, READING, "history")
def inspect(data: DataOrContest, as_of: AsOf = None, **options: Any) -> None:
    """Show how data is read, without forecasting."""
    for subject, rows in pipeline.inspect(data, as_of, **options).groupby("subject", sort=False):
        print("forecast would stop" if subject == "stops" else subject)
        for row in rows.itertuples():
            finding = printable(row.finding)
            print(f"  {finding}  [{row.option}]" if row.option else f"  {finding}")
