import signal
import sys
import time
from subprocess import PIPE

import psutil
import pytest
from joblib import parallel_config

from pipeline.parallel import in_parallel
from pipeline.settings import Settings


def test_work_that_an_error_cuts_short_is_dropped_quietly(recwarn):
    with parallel_config("threading"):
        results = in_parallel(time.sleep, [0.01] * 20, 20, Settings(jobs=2), "")
        next(results)
        results.close()
    assert not recwarn.list


@pytest.mark.skipif(sys.platform == "win32", reason="has no SIGTERM")
@pytest.mark.parametrize("command", ["backtest", "tune"])
def test_workers_end_when_their_command_is_terminated(command, outbreak, tmp_path):
    outbreak.to_csv(tmp_path / "counts.csv", index=False)
    options = ["counts.csv", "--horizon=7", "--jobs=2", "--out=out"]
    with psutil.Popen([sys.executable, "-m", "pipeline", command, *options], cwd=tmp_path, stderr=PIPE) as parent:
        while sum("popen_loky" in " ".join(child.cmdline()) for child in parent.children()) < 2:
            assert parent.poll() is None
            time.sleep(0.05)
        parent.terminate()
        parent.communicate(timeout=45)  # times out while any worker lives, and so holds the pipe open
        assert parent.returncode == -signal.SIGTERM
