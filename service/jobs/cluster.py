"""The core's `Cluster`, on Dask. Only a scheduler's address makes a worker import this."""

import logging
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from importlib.metadata import version
from itertools import takewhile
from typing import Any

from distributed import Client, Future

from kernelwright.core.errors import InputError
from kernelwright.core.runtime import Item, Result, Shared, current, serial_blas, threaded, using

log = logging.getLogger(__name__)

_PATIENCE = 3
"""Seconds to wait for the scheduler, or for a first worker."""
_TRIES = 3


@cache
def _release() -> str:
    return version("kernelwright")


@dataclass(frozen=True)
class _Parcel:
    """Pickled whole, where Dask would take a tuple apart. An array that many items hold then travels once."""

    content: Any


def _task(position: int, shared: _Parcel, calls: _Parcel) -> object:
    release, function, runtime, items = calls.content
    if release != _release():  # Functions travel by name, so another release would run other code.
        raise RuntimeError(f"A Dask worker has Kernelwright {_release()}, and the server has {release}.")
    with using(runtime), serial_blas:
        return function(shared.content, items[position])


class Dask:
    """Serves one fit. Whatever the cluster cannot do is done here, so its troubles cost only time.

    To cancel, the fit's process is killed: the scheduler then drops the tasks and data of the client that it has lost.
    """

    def __init__(self, address: str) -> None:
        self._address, self._failures = address, 0
        self._client: Any = None
        self._sent: deque[tuple[object, Future[Any]]] = deque(maxlen=2)
        """Holding the objects keeps their identities from being reused."""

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
            except Exception as error:  # Dask's faults have no common type. A task's own will recur here.
                log.warning("The Dask cluster failed a fit, which goes on: %r", error)
                self._failures += 1 if self._sent else _TRIES  # One that took no data is not worth another wait.
                self.close()
        yield from threaded(lambda item: function(shared, item), items[done:])

    def _map(
        self, function: Callable[[Shared, Item], Result], shared: Shared, items: Sequence[Item]
    ) -> Iterator[Result]:
        if self._client is None:
            self._client = Client(self._address, timeout=_PATIENCE, set_as_default=False)
        if not any(sent is shared for sent, _ in self._sent):
            self._sent.append((shared, self._scatter(shared)))
        data = next(future for sent, future in self._sent if sent is shared)
        # A task has one of a Dask worker's threads, and this fit's budgets, so that it plans as it would here.
        runtime = replace(current(), threads=1, share=None, progress=None, cluster=None)
        calls = self._scatter((_release(), function, runtime, items))
        futures = self._client.map(_task, range(len(items)), shared=data, calls=calls, pure=False)
        while futures:  # One round trip fetches all that are ready, or waits for the next.
            ready = list(takewhile(Future.done, futures)) or futures[:1]
            yield from self._client.gather(ready)
            del futures[: len(ready)]

    def _scatter(self, content: object) -> Any:
        return self._client.scatter(_Parcel(content), broadcast=True, hash=False, timeout=_PATIENCE)

    def close(self) -> None:
        self._sent.clear()
        if self._client is not None:
            self._client.close()
            self._client = None
