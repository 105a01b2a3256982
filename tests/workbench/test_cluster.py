"""A real scheduler and two worker processes, on loopback."""

import os
import signal
import subprocess
import sys
import time

import pandas as pd
import pytest

from pipeline import UserError, backtest, open_run, parallel, tune
from pipeline.models.baseline import Baseline
from pipeline.settings import Settings

distributed = pytest.importorskip("distributed")
PATIENCE_SECONDS = 120


@pytest.fixture(scope="module")
def start(tmp_path_factory):
    """Starts a scheduler or a worker, and returns the file by which they find each other."""
    folder, started = tmp_path_factory.mktemp("cluster"), []
    roles = {"scheduler": ["--port", "0"], "worker": ["--nthreads", "1", "--no-nanny", "--local-directory", folder]}

    def run(role):
        command = [sys.executable, "-m", "dask", role, *roles[role], "--scheduler-file", folder / "scheduler.json"]
        command += ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        started.append(subprocess.Popen(command, cwd=folder))
        return folder / "scheduler.json"

    yield run
    for process in started:
        process.kill()
        process.wait()


@pytest.fixture(scope="module")
def scheduler(start):
    card, *_ = map(start, ["scheduler", "worker", "worker"])
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not card.exists() and time.monotonic() < deadline:
        time.sleep(0.1)
    assert card.exists()
    with distributed.Client(scheduler_file=str(card), set_as_default=False) as client:
        client.wait_for_workers(2, PATIENCE_SECONDS)
        return client.scheduler.address


def forecasts(data, folder, **options):
    backtest(data, 7, "2021-02-28", out=folder, target="cases", jobs=1, **options)
    return open_run(folder).tables["forecasts"]


def test_both_workers_share_the_work(scheduler):
    def meet(_):
        time.sleep(0.05)
        return os.getpid()

    workers = set(parallel.in_parallel(meet, range(8), 8, Settings(scheduler=scheduler), ""))
    assert len(workers) == 2 and os.getpid() not in workers


def test_forecasts_equal_the_local_runs(scheduler, outbreak, tmp_path):
    early = outbreak[outbreak["date"] < "2021-03-14"]
    there = forecasts(early, tmp_path / "there", scheduler=scheduler)
    assert there["origin"].nunique() == 2
    pd.testing.assert_frame_equal(there, forecasts(early, tmp_path / "here"), check_exact=True)


def test_a_search_equals_the_local_one(scheduler, outbreak, tmp_path):
    options = {"horizon": 7, "model": "lightgbm", "metric": "male", "splits": 2, "held_out": 1, "target": "cases"}
    there = tune(outbreak, 3, tmp_path / "tuned.toml", scheduler=scheduler, **options)
    assert there.attrs["trials"] == tune(outbreak, 3, jobs=1, **options).attrs["trials"]
    assert "127.0.0.1" not in (tmp_path / "tuned.toml").read_text()


def test_a_users_module_need_not_be_on_the_workers(scheduler, outbreak, own_code):
    early, model = outbreak[outbreak["date"] < "2021-03-07"], "mine:Scaled"
    there = forecasts(early, own_code / "there", model=model, scheduler=scheduler)
    assert set(there["model"]) == {"Scaled"}
    pd.testing.assert_frame_equal(there, forecasts(early, own_code / "here", model=model), check_exact=True)


def test_a_worker_with_other_code_is_refused(scheduler, outbreak, monkeypatch):
    monkeypatch.setattr("pipeline.cluster.code_fingerprint", lambda: "another release")
    with pytest.raises(UserError, match="runs other code"):
        backtest(outbreak, 7, "2021-03-21", model="baseline", scheduler=scheduler)


def test_a_killed_worker_loses_nothing(scheduler, outbreak, tmp_path):
    """Late in the file, since it leaves one worker."""
    died, this_process = tmp_path / "died", os.getpid()

    class Doomed(Baseline):
        def predict(self, panel, task):
            if str(panel.origin.date()) == "2021-03-14" and os.getpid() != this_process and not died.exists():
                died.touch()
                os.kill(os.getpid(), signal.SIGKILL)
            return super().predict(panel, task)

    there = forecasts(outbreak, tmp_path / "there", model=Doomed(), scheduler=scheduler)
    with distributed.Client(scheduler) as client:
        assert died.exists() and len(client.nthreads()) == 1
    pd.testing.assert_frame_equal(there, forecasts(outbreak, tmp_path / "here", model="baseline"), check_exact=True)


def test_work_waits_for_a_new_worker_when_all_are_lost(scheduler, start):
    def slowly(number):
        time.sleep(0.2)
        return number

    results = parallel.in_parallel(slowly, range(6), 6, Settings(scheduler=scheduler), "")
    first = next(results)
    with distributed.Client(scheduler, set_as_default=False) as client:
        for process in client.run(os.getpid).values():
            os.kill(process, signal.SIGKILL)
    start("worker")
    assert sorted([first, *results]) == list(range(6))


def test_a_scheduler_that_stops_answering_before_the_client_notices_is_named(scheduler, monkeypatch):
    def time_out(client):
        raise OSError("Timed out trying to connect")  # as Dask raises it: no ConnectionError

    monkeypatch.setattr(distributed.Client, "nthreads", time_out)
    with pytest.raises(UserError, match="Lost the scheduler"):
        list(parallel.in_parallel(abs, range(20), 20, Settings(scheduler=scheduler), ""))


def test_a_lost_scheduler_is_named(scheduler):
    """The last to use the cluster."""
    with distributed.Client(scheduler, set_as_default=False) as client:
        process = client.run_on_scheduler(os.getpid)
    results = parallel.in_parallel(abs, range(20), 20, Settings(scheduler=scheduler), "")
    next(results)
    os.kill(process, signal.SIGKILL)
    with pytest.raises(UserError, match="Lost the scheduler"):
        list(results)


def test_a_mistyped_address_is_named(outbreak):
    with pytest.raises(UserError, match="is not an address"):
        backtest(outbreak, 7, model="baseline", scheduler="tcp://127.0.0.1:port")


def test_an_unreachable_scheduler_is_named(outbreak, closed_port):
    with pytest.raises(UserError, match=rf"No Dask scheduler answers at tcp://127\.0\.0\.1:{closed_port}"):
        backtest(outbreak, 7, model="baseline", scheduler=f"tcp://127.0.0.1:{closed_port}")


def test_a_missing_extra_is_named(outbreak, closed_port, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(UserError, match=r"weekahead\[dask\]"):
        backtest(outbreak, 7, model="baseline", scheduler=f"tcp://127.0.0.1:{closed_port}")
