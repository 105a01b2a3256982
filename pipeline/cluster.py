"""Connects to a Dask scheduler, and puts its faults into words. Needs the `dask` extra."""

import logging
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager
from typing import Any

import dask
from distributed import Client, KilledWorker
from distributed.comm import CommClosedError, get_address_host_port
from distributed.utils import silence_logging_cmgr

from pipeline.messages import UserError, log
from pipeline.storage.fingerprint import code_fingerprint

CONNECT_SECONDS = 3
FIRST_WORKER_SECONDS = 10
SAME_INSTALL = "Install the same weekahead and libraries on the scheduler and every worker."
# Data travels inside each task, however large: scattered data would be lost with the worker that held it.
DASK_SETTINGS = {"distributed.admin.large-graph-warning-threshold": "100GB"}


class Cluster:
    def __init__(self, client: Client) -> None:
        self.client, self.executor, self.has_workers = client, client.get_executor(pure=False), True

    def submit(self, work: Callable[..., Any], *arguments: Any) -> Future:
        return self.executor.submit(_if_same_code, code_fingerprint(), work, *arguments)

    def threads(self) -> int:
        if self.client.status != "running":
            raise ConnectionError
        try:
            threads = sum(self.client.nthreads().values())
        except OSError as error:  # the scheduler went before the client noticed
            raise ConnectionError from error
        if not threads and self.has_workers:
            log.warning("The cluster has lost all its workers. Waiting for one to join.")
        self.has_workers = threads > 0
        return threads


def _if_same_code(fingerprint: str, work: Callable[..., Any], *arguments: Any) -> Any:
    if fingerprint != code_fingerprint():
        raise UserError(f"A worker runs other code than this machine, so forecasts could differ. {SAME_INSTALL}")
    return work(*arguments)


@contextmanager
def connected(address: str) -> Iterator[Cluster]:
    # Dask logs a traceback for each fault that is put into words below.
    with dask.config.set(DASK_SETTINGS), silence_logging_cmgr(logging.CRITICAL), _client(address) as client:
        try:
            client.wait_for_workers(1, FIRST_WORKER_SECONDS)
        except TimeoutError:
            raise UserError(f"The scheduler at {address} has no workers. Start one: dask worker {address}") from None
        try:
            yield Cluster(client)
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
        fix = "Start one with `dask scheduler`, or drop --scheduler."
        raise UserError(f"No Dask scheduler answers at {address}. {fix}") from None
