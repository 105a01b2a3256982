"""Times the same work on one Dask worker and on two.

python benchmarks/workers.py tune DATA/sberbank-2020 --trials 30
python benchmarks/workers.py replay DATA/us-deaths-2020
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from importlib import import_module

import numpy as np
import pandas as pd
from distributed import LocalCluster, get_task_stream

import pipeline


def load_libraries() -> None:
    for name in ("lightgbm", "pipeline.api.tune", "pipeline.api.leaderboard"):
        import_module(name)


def timed(work: Callable[..., pd.DataFrame], workers: int) -> tuple[float, pd.DataFrame]:
    """Starting the cluster and loading libraries are not counted. Reading and scoring are."""
    cluster = LocalCluster(n_workers=workers, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0")
    with cluster, cluster.get_client() as client:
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
    given = parser.parse_args()
    work = partial(pipeline.tune, trials=given.trials) if given.command == "tune" else pipeline.replay
    work = partial(work, given.contest, model=given.model)
    (one, alone), (two, paired) = (timed(work, workers) for workers in (1, 2))
    pd.testing.assert_frame_equal(alone, paired, check_exact=True)
    print(f"Two are {one / two:.2f} times as fast, with equal results.")


if __name__ == "__main__":
    main()
