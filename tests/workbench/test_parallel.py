import subprocess
import sys
import time

import pytest
from joblib import parallel_config

from pipeline.parallel import in_parallel
from pipeline.settings import Settings

BUSY = """
import os, time
from pipeline.parallel import in_parallel
from pipeline.settings import Settings

def work(seconds):
    os.write(1, b"%d\\n" % os.getpid())
    time.sleep(seconds)

list(in_parallel(work, [60, 60], 2, Settings(jobs=2), ""))
"""


def test_work_that_an_error_cuts_short_is_dropped_quietly(recwarn):
    with parallel_config("threading"):
        results = in_parallel(time.sleep, [0.01] * 20, 20, Settings(jobs=2), "")
        next(results)
        results.close()
    assert not recwarn.list


@pytest.mark.skipif(sys.platform == "win32", reason="has no SIGTERM")
def test_workers_end_when_their_parent_is_terminated():
    with subprocess.Popen([sys.executable, "-c", BUSY], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as parent:
        assert parent.pid not in {int(parent.stdout.readline()) for _ in range(2)}
        parent.terminate()
        parent.communicate(timeout=30)  # times out while any worker lives, and so holds the pipe open
