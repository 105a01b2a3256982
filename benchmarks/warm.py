"""Times `forecast` of FluSight's 53 regions in a Python process that has already made one forecast.

python benchmarks/warm.py HUB

Put another checkout first on PYTHONPATH to time that. Each call has other counts and dates, so no cache can serve it.
"""

import logging
import sys
import time
from pathlib import Path
from statistics import median

import pandas as pd

from pipeline import forecast

CALLS = 10
COLUMNS = {"as_of": "as_of", "target_end_date": "date", "location": "region", "observation": "admissions"}


def seconds(counts: pd.DataFrame) -> float:
    times = []
    for call in range(CALLS + 1):
        shown = counts.assign(admissions=counts["admissions"] + call)
        origin, start = counts["date"].max() - pd.Timedelta(weeks=4 * call), time.perf_counter()
        forecast(shown, 4, origin)
        times.append(time.perf_counter() - start)
    return median(times[1:])


def main() -> None:
    logging.disable(logging.WARNING)
    rows = pd.read_parquet(Path(sys.argv[1]) / "target-data/time-series.parquet").query("target == 'wk inc flu hosp'")
    rows = rows.rename(columns=COLUMNS)[list(COLUMNS.values())].astype({"as_of": "M8[us]", "date": "M8[us]"})
    newest = rows[rows["as_of"] == rows["as_of"].max()].drop(columns="as_of")
    print(f"{seconds(newest):.3f} s from one release, and {seconds(rows):.3f} s from all releases")


if __name__ == "__main__":
    main()
