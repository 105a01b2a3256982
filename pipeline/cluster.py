"""Runs pieces of work on a Dask scheduler's workers. Needs the `dask` extra."""

import logging
import time
import uuid
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from itertools import islice
from typing import Any

import dask
from distributed import Client, Future, KilledWorker, wait
from distributed.comm import CommClosedError, get_address_host_port
from distributed.utils import silence_logging_cmgr

from pipeline.messages import UserError, log
from pipeline.storage.cache import code_fingerprint

CONNECT_SECONDS = 3
FIRST_WORKER_SECONDS = 10
POLL_SECONDS = 1
FETCH_SECONDS = 60
DRAWN_PER_THREAD = 4
SAME_INSTALL = "Install the same weekahead, libraries and modules of your own on the scheduler and every worker."
# Data travels inside each task, however large: scattered data would be lost with the worker that held it.
DASK_SETTINGS = {"distributed.admin.large-graph-warning-threshold": "100GB"}


class _Parcel:
    """One task. As a plain object, it keeps Dask from looking inside the item for tasks of its own."""

    def __init__(self, work: Callable[[Any], Any], item: Any, worker: str | None) -> None:
        self.work, self.item, self.worker, self.code = work, item, worker, code_fingerprint()

    def __call__(self) -> Any:
        if self.code != code_fingerprint():
            raise UserError(f"A worker runs other code than this machine, so forecasts could differ. {SAME_INSTALL}")
        return self.work(self.item)

    def sent(self, client: Client) -> Future:
        preference = {"workers": self.worker, "allow_other_workers": True} if self.worker else {}
        return client.submit(self, key=f"weekahead-{uuid.uuid4().hex}", **preference)


def thread_count(address: str) -> int:
    with _connected(address) as client:
        return len(_threads(client))


def on_cluster(work: Callable[[Any], Any], items: Iterable[Any], address: str) -> Iterator[Any]:
    """Results as they finish.

    Items are dealt out in turn, so that a worker meets the weeks that are in its own cache. Each is held back
    until a worker is free, so one that has run out of its own takes another's.
    """
    waiting = enumerate(items)
    drawn: dict[int, Any] = {}
    running: dict[Future, _Parcel] = {}
    with _connected(address) as client:
        while True:
            threads = _threads(client) or _after_waiting(client)
            # Dask would not offer a lost worker's tasks to one that joins later.
            for future in [future for future, parcel in running.items() if parcel.worker not in (None, *threads)]:
                future.cancel()
                parcel = _Parcel(work, running.pop(future).item, None)
                running[parcel.sent(client)] = parcel
            drawn.update(islice(waiting, max(DRAWN_PER_THREAD * len(threads) - len(drawn), 0)))
            free = Counter[str | None](threads) - Counter(parcel.worker for parcel in running.values())
            for worker in islice(free.elements(), len(drawn)):
                turn = min(drawn, key=lambda turn: threads[turn % len(threads)] != worker)
                parcel = _Parcel(work, drawn.pop(turn), worker)
                running[parcel.sent(client)] = parcel
            if not running:
                return
            with client.as_current(), suppress(TimeoutError):
                wait(list(running), POLL_SECONDS, "FIRST_COMPLETED")
            for future in [future for future in running if future.done()]:
                # A result dies with the worker that holds it, and the task is then sent again.
                with suppress(TimeoutError):
                    result = future.result(FETCH_SECONDS)
                    del running[future]
                    yield result


def _threads(client: Client) -> list[str]:
    """Each thread's worker."""
    if client.status != "running":
        raise ConnectionError
    return [worker for worker, count in sorted(client.nthreads().items()) for _ in range(count)]


def _after_waiting(client: Client) -> list[str]:
    log.warning("The cluster has lost all its workers. Waiting for one to join.")
    while not (threads := _threads(client)):
        time.sleep(POLL_SECONDS)
    return threads


@contextmanager
def _connected(address: str) -> Iterator[Client]:
    # Dask logs a traceback for each fault that is put into words below.
    with dask.config.set(DASK_SETTINGS), silence_logging_cmgr(logging.CRITICAL), _client(address) as client:
        try:
            if not _threads(client):
                log.info("Waiting for a worker to join %s.", address)
                with suppress(TimeoutError):
                    client.wait_for_workers(1, FIRST_WORKER_SECONDS)
            if not _threads(client):
                raise UserError(f"The scheduler at {address} has no workers. Start one: dask worker {address}")
            yield client
        except KilledWorker:
            raise UserError("One task killed several workers in turn. Give each worker more memory.") from None
        except ModuleNotFoundError as error:
            raise UserError(f"The cluster cannot import '{error.name}'. {SAME_INSTALL}") from None
        except (ConnectionError, CommClosedError, CancelledError):
            raise UserError(f"Lost the scheduler at {address}. Restart it and run again to resume.") from None


def _client(address: str) -> Client:
    try:
        get_address_host_port(address)  # a Client that fails on a mistyped address is slow to close
        return Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (ValueError, TypeError):
        raise UserError(f"--scheduler: '{address}' is not an address. Write it as tcp://HOST:8786.") from None
    except OSError:
        raise UserError(
            f"No Dask scheduler answers at {address}. Start one with `dask scheduler`, or drop --scheduler."
        ) from None
