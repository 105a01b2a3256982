"""Times our ARIMA beside statsmodels'.

python benchmarks/libraries.py DATA/archives/chickenpox-hungary
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
from statsmodels.tsa.arima.model import ARIMA

from pipeline import load_panel
from pipeline.models.arima import LONGEST_SERIES, OFFSET, ORDERS, best_fit

HORIZON = 4


def with_statsmodels(values: np.ndarray) -> np.ndarray:
    with warnings.catch_warnings(action="ignore"):
        fits = (ARIMA(values, order=order).fit(cov_type="none") for order in ORDERS)
        return min(fits, key=lambda fit: fit.aicc).forecast(HORIZON)


def arima(contest: Path) -> None:
    """Each region's order is chosen and its last four weeks are forecast, from the two years before them."""
    panel = load_panel(contest)
    logs = np.log(panel.signals(panel.targets[0]).level + OFFSET)[:, -LONGEST_SERIES - HORIZON :]
    for name, forecast in {
        "ours": lambda past: best_fit(past).forecast(HORIZON),
        "statsmodels": with_statsmodels,
    }.items():
        start = time.process_time()
        error = np.mean([np.abs(forecast(row[:-HORIZON]) - row[-HORIZON:]) for row in logs])
        print(f"{name}: {(time.process_time() - start) / len(logs):.4f} s of CPU a series, mean log error {error:.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("contest", type=Path)
    arima(parser.parse_args().contest)
