"""The core's `Cluster`, on Dask. Only a scheduler's address makes a worker import this."""

import logging
import pickle
import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from importlib.metadata import version
from itertools import takewhile
from typing import Any

from distributed import Client, Future
from distributed.protocol.pickle import dumps

from kernelwright.core.errors import InputError
from kernelwright.core.linalg.tiles import runs
from kernelwright.core.report import Notice
from kernelwright.core.runtime import Item, Result, Shared, current, serial_blas, threaded, using

log = logging.getLogger(__name__)

_PATIENCE = 3
"""Seconds to wait for the scheduler, or for a first worker."""
_TRIES = 3
_TASKS_A_THREAD = 16
"""More items share a task, so that handing them out stays a small part of the work on any cluster."""
_FETCHED_BYTES = 2**25
"""Of results, at once."""


@cache
def _release() -> str:
    return version("kernelwright")


def _size(content: object) -> int:
    buffers: list[pickle.PickleBuffer] = []
    size = len(dumps(content, protocol=5, buffer_callback=buffers.append))
    return size + sum(buffer.raw().nbytes for buffer in buffers)


class _Parcel:
    """Pickled whole, where Dask would take a tuple apart. An array that many items hold then travels once."""

    def __init__(self, content: Any) -> None:
        self.content = content

    def __sizeof__(self) -> int:
        """Dask plans its transfers, and its workers' memory, by this."""
        return _size(self.content)


def _task(run: slice, shared: _Parcel, calls: _Parcel) -> _Parcel:
    release, function, runtime, items = calls.content
    if release != _release():  # Functions travel by name, so another release would run other code.
        raise RuntimeError(f"A Dask worker has Kernelwright {_release()}, and the server has {release}.")
    with using(runtime), serial_blas:
        return _Parcel([function(shared.content, item) for item in items[run]])


def _hold(*_: object) -> None:
    """Never runs."""


class Dask:
    """Serves one fit. Whatever the cluster cannot do is done here, so its troubles cost only time.

    To cancel, the fit's process is killed: the scheduler then drops the tasks and data of the client that it has lost.
    """

    def __init__(self, address: str) -> None:
        self._address, self._failures, self._tasks, self._most_threads = address, 0, 0, 0
        self._client: Any = None
        self._sent: deque[tuple[object, Future[Any], list[Future[Any]]]] = deque(maxlen=2)
        """Holding the objects keeps their identities from being reused."""

    def _connected(self) -> Any:
        if self._client is None:
            self._client = Client(self._address, timeout=_PATIENCE, set_as_default=False)
        return self._client

    def _failed(self, error: Exception) -> None:
        log.warning("The Dask cluster failed a fit, which goes on: %r", error)
        self._failures += 1 if self._sent else _TRIES  # One that took no data is not worth another wait.
        self.close()

    def threads(self) -> int:
        try:
            return sum(self._connected().nthreads().values()) if self._failures < _TRIES else 0
        except Exception as error:  # Dask's faults have no common type.
            self._failed(error)
            return 0

    def notices(self) -> list[Notice]:
        detail = f"{self._tasks:,} tasks ran on the Dask cluster, which had {self._most_threads:,} thread(s)."
        if self._failures >= _TRIES:
            detail = f"The Dask cluster failed after {self._tasks:,} tasks, and the server did the rest: see its log."
        return [Notice("cluster", detail)] * bool(self._tasks or self._failures >= _TRIES)

    def __call__(
        self, function: Callable[[Shared, Item], Result], shared: Shared, items: Sequence[Item], /
    ) -> Iterator[Result]:
        done = 0
        while done < len(items) and self._failures < _TRIES:
            try:
                for result in self._map(function, shared, items[done:]):
                    done += 1
                    yield result
            except InputError:
                raise
            except Exception as error:  # A task's own fault will recur here.
                self._failed(error)
        for run in runs(len(items) - done, current().threads):
            yield from threaded(lambda item: function(shared, item), items[done:][run])

    def _map(
        self, function: Callable[[Shared, Item], Result], shared: Shared, items: Sequence[Item]
    ) -> Iterator[Result]:
        client = self._connected()
        data = next((future for sent, future, _ in self._sent if sent is shared), None) or self._send(shared)
        self._most_threads = max(self._most_threads, threads := sum(client.nthreads().values()))
        # A task has one of a Dask worker's threads, and this fit's budgets, so that it plans as it would here.
        runtime = replace(current(), threads=1, share=None, progress=None, cluster=None)
        calls = self._scatter((_release(), function, runtime, items))
        tasks = runs(len(items), -(-len(items) // (_TASKS_A_THREAD * threads)))
        futures, most = client.map(_task, tasks, shared=data, calls=calls, pure=False), 1
        while futures:  # One round trip fetches those that are ready, or waits for the next.
            ready = list(takewhile(Future.done, futures[:most])) or futures[:1]
            results = client.gather(ready)
            most, self._tasks = max(_FETCHED_BYTES // sys.getsizeof(results[0]), 1), self._tasks + len(ready)
            del futures[: len(ready)], ready
            while results:
                yield from results.pop(0).content

    def _send(self, shared: object) -> Any:
        """To every worker. Dask's ReduceReplicas keeps a copy for each task that waits for it, and drops the others
        within seconds. So for each worker a task waits, behind one that no worker may run."""
        client, data = self._client, self._scatter(shared)
        gate = client.submit(_hold, workers=["nobody"], pure=False)
        holders = [client.submit(_hold, data, gate, pure=False) for _ in client.nthreads()]
        self._sent.append((shared, data, holders))
        return data

    def _scatter(self, content: object) -> Any:
        return self._client.scatter(_Parcel(content), broadcast=True, hash=False, timeout=_PATIENCE)

    def close(self) -> None:
        self._sent.clear()
        if self._client is not None:
            self._client.close()
            self._client = None
