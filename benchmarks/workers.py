"""Times the same work on one Dask worker and on two, each from an empty cache.

python benchmarks/workers.py tune DATA/sberbank-2020 --trials 30
python benchmarks/workers.py replay DATA/us-deaths-2020
"""

import argparse
import os
import time
from collections.abc import Callable
from functools import partial
from importlib import import_module
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from distributed import LocalCluster, Worker, get_task_stream

import pipeline


def load_libraries() -> None:
    for name in ("lightgbm", "pipeline.api.tune", "pipeline.api.leaderboard"):
        import_module(name)


def use_cache(folder: str, private: bool, dask_worker: Worker) -> None:
    os.environ["WEEKAHEAD_CACHE"] = f"{folder}/{dask_worker.name}" if private else folder


def timed(work: Callable[..., pd.DataFrame], workers: int, private_caches: bool) -> tuple[float, pd.DataFrame]:
    """Starting the cluster and loading libraries are not counted. Reading and scoring are."""
    cluster = LocalCluster(n_workers=workers, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0")
    with TemporaryDirectory() as folder, cluster, cluster.get_client() as client:
        client.run(use_cache, folder, private_caches)
        client.run(load_libraries)
        load_libraries()

        def clocks() -> np.ndarray:
            return np.array([time.perf_counter(), time.process_time(), sum(client.run(time.process_time).values())])

        start = clocks()
        with get_task_stream(client) as stream:
            table = work(scheduler=cluster.scheduler_address)
        wall, own, theirs = clocks() - start
    busy = sum(span["stop"] - span["start"] for task in stream.data for span in task["startstops"])
    print(
        f"{workers} worker(s): {wall:.1f} s, with a task in hand {busy / wall / workers:.0%} of the time. "
        f"CPU seconds: {theirs:.1f} on workers, {own:.1f} in the command and the scheduler."
    )
    return wall, table


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", choices=["tune", "replay"])
    parser.add_argument("contest")
    parser.add_argument("--trials", type=int, default=30)
    parser.add_argument("--model", action="append")
    parser.add_argument("--private-caches", action="store_true", help="as on machines that share no disk")
    given = parser.parse_args()
    work = partial(pipeline.tune, trials=given.trials) if given.command == "tune" else pipeline.replay
    work = partial(work, given.contest, model=given.model)
    (one, alone), (two, paired) = (timed(work, workers, given.private_caches) for workers in (1, 2))
    pd.testing.assert_frame_equal(alone, paired, check_exact=True)
    print(f"Two are {one / two:.2f} times as fast, with equal results.")


if __name__ == "__main__":
    main()
