import os
import pickle
import signal
import sys
import time
from itertools import islice
from subprocess import PIPE

import psutil
import pytest

from pipeline import UserError, backtest, load_panel
from pipeline.parallel import in_parallel, workers
from pipeline.settings import Settings

TWO = Settings(jobs=2)


def worker_count(parent):
    """Forked or started afresh."""
    return sum("resource_tracker" not in " ".join(child.cmdline()) for child in parent.children())


def test_results_keep_their_order_and_items_are_drawn_only_as_workers_come_free():
    items = iter([0.2, 0, 0.1, 0, 0, 0])
    with workers(lambda seconds: time.sleep(seconds) or seconds, 6, TWO) as mapped:
        assert list(islice(mapped(items), 2)) == [0.2, 0]
        assert list(mapped(items)) == [0, 0, 0]


def test_a_worker_keeps_what_its_work_has_cached():
    with workers(lambda item, seen=[]: seen.append(item) or (os.getpid(), len(seen)), 6, TWO) as mapped:
        calls = dict([*mapped(range(3)), *mapped(range(3))])
    assert sum(calls.values()) == 6 and os.getpid() not in calls


def test_a_worker_that_has_grown_is_not_replaced():
    def grow(item, held=[]):  # noqa: B006  (the worker's cache)
        held.append(b"x" * 400_000_000 * (len(held) == 1))
        time.sleep(0.6)
        return os.getpid()

    assert len(set(in_parallel(grow, range(8), 8, TWO, ""))) <= 2


def test_a_workers_copies_of_the_history_share_their_work(outbreak):
    panel = load_panel(outbreak, history=outbreak[["date", "region", "deaths"]])
    first, second = (pickle.loads(pickle.dumps(panel)).borrowed[0] for _ in range(2))
    other = load_panel(outbreak, history=outbreak[["date", "region", "deaths"]][:-1]).borrowed[0]
    assert first is second and other is not first


def test_an_error_or_a_killed_worker_is_told_and_the_next_run_works():
    with pytest.raises(ZeroDivisionError):
        list(in_parallel(lambda number: 1 / number, [1, 0, 1], 3, TWO, ""))
    with pytest.raises(UserError, match="A worker was killed"):
        list(in_parallel(os._exit, [1, 1], 2, TWO, ""))
    assert list(in_parallel(abs, [-1, -2, -3], 3, TWO, "")) == [1, 2, 3]


@pytest.mark.skipif(sys.platform != "linux", reason="forks no workers")
def test_a_command_forks_its_workers_and_they_forecast_as_one_process_does(outbreak, tmp_path):
    outbreak.to_csv(tmp_path / "counts.csv", index=False)
    command = [sys.executable, "-m", "pipeline", "backtest", "counts.csv", "--horizon=7", "--jobs=2", "--out=out"]
    with psutil.Popen(command, cwd=tmp_path, stdout=PIPE, stderr=PIPE) as parent:
        while worker_count(parent) < 2:
            assert parent.poll() is None
            time.sleep(0.05)
        assert [child.cmdline() for child in parent.children()] == [command] * 2
        parent.communicate(timeout=90)
    backtest(tmp_path / "counts.csv", 7, jobs=1, out=tmp_path / "alone")
    assert (tmp_path / "out/forecasts.parquet").read_bytes() == (tmp_path / "alone/forecasts.parquet").read_bytes()


@pytest.mark.skipif(sys.platform == "win32", reason="has no SIGTERM")
def test_workers_end_when_their_command_is_terminated(outbreak, tmp_path):
    outbreak.to_csv(tmp_path / "counts.csv", index=False)
    options = ["counts.csv", "--horizon=7", "--jobs=2", "--out=out"]
    with psutil.Popen([sys.executable, "-m", "pipeline", "backtest", *options], cwd=tmp_path, stderr=PIPE) as parent:
        while worker_count(parent) < 2:
            assert parent.poll() is None
            time.sleep(0.05)
        parent.terminate()
        parent.communicate(timeout=45)  # times out while any worker lives, and so holds the pipe open
        assert parent.returncode == -signal.SIGTERM


@pytest.mark.skipif(sys.platform == "win32", reason="has no process groups")
def test_ctrl_c_while_workers_start_prints_no_traceback(outbreak, tmp_path):
    outbreak.to_csv(tmp_path / "counts.csv", index=False)
    command = [sys.executable, "-m", "pipeline", "backtest", "counts.csv", "--horizon=7", "--jobs=2", "--out=out"]
    with psutil.Popen(command, cwd=tmp_path, stderr=PIPE, text=True, process_group=0) as parent:
        while worker_count(parent) < 2:
            assert parent.poll() is None
            time.sleep(0.05)
        time.sleep(0.2)
        os.killpg(parent.pid, signal.SIGINT)
        printed = parent.communicate(timeout=45)[1]
    assert printed.endswith("Error: interrupted.\n") and "Traceback" not in printed
