import time

from joblib import parallel_config

from pipeline.parallel import in_parallel
from pipeline.settings import Settings


def test_work_that_an_error_cuts_short_is_dropped_quietly(recwarn):
    with parallel_config("threading"):
        results = in_parallel(time.sleep, [0.01] * 20, 20, Settings(jobs=2), "")
        next(results)
        results.close()
    assert not recwarn.list
