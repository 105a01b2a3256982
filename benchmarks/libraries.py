"""Measures the two places where weekahead does not simply call a library.

python benchmarks/libraries.py arima DATA/archives/chickenpox-hungary
python benchmarks/libraries.py dask DATA/archives/dengue-iquitos
"""

import argparse
import os
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import numpy as np
from distributed import Client, LocalCluster, Worker, as_completed
from statsmodels.tsa.arima.model import ARIMA

from pipeline import backtest, cluster, load_panel
from pipeline.models.arima import LONGEST_SERIES, OFFSET, ORDERS, best_fit

HORIZON, WORKERS, ROUNDS = 4, 4, 48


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


def plain_map(work: Callable[[Any], Any], items: Iterable[Any], address: str) -> Iterator[Any]:
    with Client(address) as client:
        yield from (future.result() for future in as_completed(client.map(work, list(items), pure=False)))


def use_own_cache(folder: str, dask_worker: Worker) -> None:
    os.environ["WEEKAHEAD_CACHE"] = f"{folder}/{dask_worker.name}"


def dask(contest: Path) -> None:
    """Counts the fits in a backtest on workers that share no disk.

    Each fit leaves one file in a cache, and a round's own fit leaves a second.
    """
    start = load_panel(contest).dates[-ROUNDS]
    for name, hand_out in {"ours": cluster.on_cluster, "Client.map": plain_map}.items():
        workers = LocalCluster(n_workers=WORKERS, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
        with TemporaryDirectory() as folder, workers, workers.get_client() as client:
            client.run(use_own_cache, folder)
            with patch.object(cluster, "on_cluster", hand_out):
                backtest(contest, start=start, model="baseline", scheduler=workers.scheduler_address)
            fits = len(list(Path(folder).rglob("*.arrays"))) - ROUNDS
            print(f"{name}: {fits} fits for {ROUNDS} rounds on {WORKERS} workers")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("subject", choices=["arima", "dask"])
    parser.add_argument("contest", type=Path)
    given = parser.parse_args()
    {"arima": arima, "dask": dask}[given.subject](given.contest)
