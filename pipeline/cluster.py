"""Runs pieces of work on a Dask scheduler's workers. Needs the `dask` extra."""

import logging
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Executor
from contextlib import contextmanager, suppress
from functools import partial
from itertools import islice
from typing import Any

import cloudpickle
import dask
from distributed import Client, Future, KilledWorker, wait
from distributed.comm import CommClosedError, get_address_host_port
from distributed.utils import silence_logging_cmgr

from pipeline.messages import UserError, log
from pipeline.storage.fingerprint import code_fingerprint

CONNECT_SECONDS = 3
FIRST_WORKER_SECONDS = 10
POLL_SECONDS = 1
FETCH_SECONDS = 60
SAME_INSTALL = "Install the same weekahead and libraries on the scheduler and every worker."
# Data travels inside each task, however large: scattered data would be lost with the worker that held it.
DASK_SETTINGS = {"distributed.admin.large-graph-warning-threshold": "100GB"}


class _Task:
    """Holds the work as bytes: Dask would look in it for tasks of its own, and send only the names of a user's code."""

    def __init__(self, work: Callable[[], Any]) -> None:
        self.work, self.code = cloudpickle.dumps(work), code_fingerprint()

    def __call__(self) -> Any:
        if self.code != code_fingerprint():
            raise UserError(f"A worker runs other code than this machine, so forecasts could differ. {SAME_INSTALL}")
        return cloudpickle.loads(self.work)()


class _Executor(Executor):
    def __init__(self, client: Client) -> None:
        self.executor = client.get_executor(pure=False)

    def submit(self, work: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
        return self.executor.submit(_Task(partial(work, *arguments, **keywords)))


@contextmanager
def executor_at(address: str) -> Iterator[tuple[Executor, int]]:
    """With the number of threads that its workers have."""
    with _connected(address) as client:
        yield _Executor(client), _threads(client)


def on_cluster(work: Callable[[Any], Any], items: Iterable[Any], address: str) -> Iterator[Any]:
    """Results as they finish. Dask places the tasks, and runs a lost worker's again."""
    waiting, running = iter(items), list[Future]()
    with _connected(address) as client:
        threads = _threads(client)
        while True:
            # Each item holds a round's data, so they are drawn only as threads come free.
            drawn = islice(waiting, max(max(threads, 1) - len(running), 0))
            running += [client.submit(_Task(partial(work, item)), pure=False) for item in drawn]
            if not running:
                return
            with client.as_current(), suppress(TimeoutError):
                wait(running, POLL_SECONDS, "FIRST_COMPLETED")
            for future in [future for future in running if future.done()]:
                # A result dies with the worker that holds it, and Dask then runs the task again.
                with suppress(TimeoutError):
                    result = future.result(FETCH_SECONDS)
                    running.remove(future)
                    yield result
            had, threads = threads, _threads(client)
            if had and not threads:
                log.warning("The cluster has lost all its workers. Waiting for one to join.")


def _threads(client: Client) -> int:
    if client.status != "running":
        raise ConnectionError
    return sum(client.nthreads().values())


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
