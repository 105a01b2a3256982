"""Spreads independent pieces of work over cores or a cluster, with a progress bar."""

import os
import threading
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from importlib.util import find_spec
from types import ModuleType
from typing import TypeVar

import psutil
from joblib import Parallel, cpu_count, delayed
from rich.console import Console
from rich.progress import track

from pipeline.messages import UserError
from pipeline.settings import Settings

# A worker that had grown was replaced, with nothing lost; or an error, told already, left tasks unused.
JOBLIB_NOTICES = "A worker stopped while some jobs were given|.*adjusting the input task iterator"

Item = TypeVar("Item")
Result = TypeVar("Result")


def worker_count(settings: Settings) -> int:
    return settings.jobs or cpu_count()


def tasks_at_once(settings: Settings) -> int:
    """How many items `in_parallel` works on at a time."""
    return _cluster().thread_count(settings.scheduler) if settings.scheduler else worker_count(settings)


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
