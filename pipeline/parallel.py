"""Applies a function to many items, on this machine's cores or on a Dask cluster."""

import gc
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Future, wait
from contextlib import ExitStack, contextmanager
from functools import lru_cache, partial
from importlib import import_module
from importlib.util import find_spec
from itertools import islice
from typing import Any

import cloudpickle
import psutil
from joblib.externals.loky import ProcessPoolExecutor, cpu_count, process_executor

from pipeline.messages import UserError
from pipeline.settings import Settings

ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
LARGE_BLOCK = 32_000_000
IDLE_SECONDS = 300
POLL_SECONDS = 1
STARTED_EARLY = 8
PRELOADED = ("pipeline.forecasting.driver", "pipeline.models.ensemble")

Map = Callable[[Iterable[Any]], Iterator[Any]]


def worker_count(settings: Settings) -> int:
    return settings.jobs or cpu_count()


def start_workers(settings: Settings, warm_up: Callable[[], None]) -> None:
    """They `warm_up` while the caller reads its data. Too many might not all find work."""
    if not settings.scheduler and 1 < (size := worker_count(settings)) <= STARTED_EARLY:
        for _ in range(size):
            _processes(size).submit(warm_up)


def in_parallel(
    work: Callable[[Any], Any], items: Iterable[Any], total: int, settings: Settings, label: str
) -> Iterator[Any]:
    """`map(work, items)`, with a progress bar."""
    with workers(work, total, settings, queued=2) as mapped:
        yield from _with_progress(mapped(items), total, label) if total > 1 else mapped(items)


def _with_progress(results: Iterator[Any], total: int, label: str) -> Iterable[Any]:
    from rich.console import Console
    from rich.progress import track

    console = Console(stderr=True)
    return track(results, label, total, console=console, transient=True, disable=not console.is_terminal)


@contextmanager
def workers(work: Callable[[Any], Any], most: int, settings: Settings, queued: int = 1) -> Iterator[Map]:
    """A `map` of `work`, for up to `most` items at a time. A worker keeps `work` and all that it caches.

    Items are drawn only `queued` for each worker ahead of the results, so a caller who stops early wastes little.
    """
    if settings.scheduler:
        if find_spec("distributed") is None:
            raise UserError("--scheduler needs Dask. Install it with: pip install 'weekahead[dask]'")
        from pipeline.cluster import connected

        with connected(settings.scheduler) as cluster:
            yield partial(_mapped, cluster.submit, lambda: queued * cluster.threads(), cloudpickle.dumps(work))
    elif (size := min(worker_count(settings), most)) > 1:
        processes = _processes(size)
        try:
            yield partial(_mapped, processes.submit, lambda: queued * size, cloudpickle.dumps(work))
        except BaseException as error:
            _processes.cache_clear()
            processes.shutdown(kill_workers=True)
            if isinstance(error, BrokenExecutor):
                raise UserError("A worker was killed, most likely for want of memory. Lower --jobs.") from error
            raise
    else:
        yield partial(map, work)


def _mapped(
    submit: Callable[..., Future], width: Callable[[], int], work: bytes, items: Iterable[Any]
) -> Iterator[Any]:
    """All travels as bytes: Dask would look in it for tasks of its own, and send only the names of users' code."""
    waiting, running = iter(items), deque[Future]()
    while True:
        for item in islice(waiting, max(width() - len(running), not running)):
            running.append(submit(_apply, work, cloudpickle.dumps(item)))
        if not running:
            return
        if wait([running[0]], POLL_SECONDS).done:
            yield running.popleft().result()


def _apply(work: bytes, item: bytes) -> Any:
    return _loaded(work)(cloudpickle.loads(item))


_loaded = lru_cache(maxsize=1)(cloudpickle.loads)


@lru_cache(maxsize=1)
def _processes(size: int) -> ProcessPoolExecutor:
    """They serve later calls too. A process with one thread can fork them, which spares each loading its libraries."""
    hidden = {name: None for name, module in sys.modules.items() if module is None}
    can_fork = psutil.LINUX and psutil.Process().num_threads() == 1
    start = {"context": multiprocessing.get_context("fork")} if can_fork else {"timeout": IDLE_SECONDS}
    arguments = os.getpid(), hidden, gc.get_threshold()
    processes = ProcessPoolExecutor(size, initializer=_set_up, initargs=arguments, env=ONE_THREAD, **start)
    with _interrupts_ignored():  # workers inherit this, and so leave Ctrl-C to their parent even while they start
        processes.submit(int)
    return processes


@contextmanager
def _interrupts_ignored() -> Iterator[None]:
    with ExitStack() as undo:
        if threading.current_thread() is threading.main_thread():
            undo.callback(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, signal.SIG_IGN))
        yield


def _set_up(parent: int, hidden: dict[str, Any], collection: tuple[int, int, int]) -> None:
    """A worker is set up as its parent is. It ends itself, since a parent that is killed cannot end it."""

    def watch() -> None:
        while (current := psutil.Process().parent()) and current.pid == parent:
            time.sleep(0.25)
        os._exit(1)

    # loky would take a worker's caches for a leak, and replace it. It has no setting for that.
    process_executor._MAX_MEMORY_LEAK_SIZE = sys.maxsize
    # Once it has freed so large a block, glibc keeps a round's memory for the next, and need not fault it in again.
    bytes(LARGE_BLOCK)
    sys.modules.update(hidden)
    gc.set_threshold(*collection)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
    for name in PRELOADED:
        import_module(name)
