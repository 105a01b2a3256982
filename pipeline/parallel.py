"""Spreads independent pieces of work over cores or a cluster, with a progress bar."""

import os
import threading
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from importlib.util import find_spec
from types import ModuleType
from typing import Any, TypeVar
from uuid import uuid4

import psutil
from joblib import Parallel, cpu_count, delayed
from joblib.externals.loky import ProcessPoolExecutor
from rich.console import Console
from rich.progress import track

from pipeline.messages import UserError
from pipeline.settings import Settings

# A worker that had grown was replaced, with nothing lost; or an error, told already, left tasks unused.
JOBLIB_NOTICES = "A worker stopped while some jobs were given|.*adjusting the input task iterator"

ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}

Item = TypeVar("Item")
Result = TypeVar("Result")


def worker_count(settings: Settings) -> int:
    return settings.jobs or cpu_count()


def with_progress(items: Iterable[Item], total: int, label: str) -> Iterable[Item]:
    console = Console(stderr=True)
    return track(items, label, total, console=console, transient=True, disable=not console.is_terminal)


def in_parallel(
    work: Callable[[Item], Result], items: Iterable[Item], total: int, settings: Settings, label: str
) -> Iterator[Result]:
    """Results as they finish, in no fixed order. Items are drawn only as workers come free."""
    if settings.scheduler:
        results = _cluster().on_cluster(work, items, settings.scheduler)
    else:
        warnings.filterwarnings("ignore", JOBLIB_NOTICES, UserWarning)
        pool = Parallel(
            max(1, min(worker_count(settings), total)),
            return_as="generator_unordered",
            batch_size=1,
            initializer=_end_with_parent,
            initargs=(os.getpid(),),
        )
        results = pool(delayed(work)(item) for item in items)
    yield from with_progress(results, total, label)


@dataclass
class Pool:
    """Workers for many small tasks on the same data. A worker keeps the data, and all that it has cached on it."""

    shared: Any
    executor: Executor | None
    size: int
    key: str = field(default_factory=lambda: uuid4().hex)
    submitted: int = 0

    @property
    def is_inline(self) -> bool:
        return self.executor is None

    def submit(self, work: Callable[..., Result], *arguments: Any) -> Callable[[], Result]:
        """Begins `work(shared, *arguments)`. Call what it returns to wait for the result."""
        if self.executor is None:
            return partial(work, self.shared, *arguments)
        send = partial(self.executor.submit, partial(_on_worker, self.key, work, arguments))
        # The first tasks carry the data. A worker that they missed, or that joined later, asks for it.
        self.submitted += 1
        future = send(self.shared if self.submitted <= self.size else None)
        return lambda: (future.result() or send(self.shared).result())[0]


_held: dict[str, Any] = {}
"""On a worker, the data of the last pool that it served."""


def _on_worker(key: str, work: Callable[..., Result], arguments: tuple[Any, ...], sent: Any) -> list[Result]:
    """Empty if the worker lacks the data."""
    if (shared := _held.get(key)) is None:
        if sent is None:
            return []
        _held.clear()
        shared = _held[key] = sent
    return [work(shared, *arguments)]


@contextmanager
def pool_holding(shared: Any, settings: Settings, most: int) -> Iterator[Pool]:
    """On a cluster, or on at `most` that many of this machine's cores."""
    if settings.scheduler:
        with _cluster().executor_at(settings.scheduler) as (executor, threads):
            yield Pool(shared, executor, threads)
    elif (size := min(worker_count(settings), most)) == 1:
        yield Pool(shared, None, 1)
    else:
        executor = ProcessPoolExecutor(size, initializer=_end_with_parent, initargs=(os.getpid(),), env=ONE_THREAD)
        try:
            yield Pool(shared, executor, size)
        finally:
            executor.shutdown(kill_workers=True)


def _end_with_parent(parent: int) -> None:
    """Runs in each worker, since a parent that is terminated or killed has no chance to end them."""

    def watch() -> None:
        while (current := psutil.Process().parent()) and current.pid == parent:
            time.sleep(0.25)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _cluster() -> ModuleType:
    if find_spec("distributed") is None:
        raise UserError("--scheduler needs Dask. Install it with: pip install 'weekahead[dask]'")
    from pipeline import cluster

    return cluster


def with_spinner(label: str) -> AbstractContextManager[object]:
    console = Console(stderr=True)
    return console.status(label) if console.is_terminal else nullcontext()
