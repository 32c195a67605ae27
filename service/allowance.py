"""A share of the memory, which the requests in hand draw on."""

import asyncio
import threading
from contextvars import ContextVar
from typing import Any

from pydantic import ByteSize

from kernelwright.core.errors import BudgetError
from kernelwright.service.errors import Busy
from kernelwright.service.settings import MIB, variable

Request = asyncio.Task[Any]

owner: ContextVar[Request] = ContextVar("owner")
"""In a thread of the pool: the request that it works for."""


def _shown(size: int) -> str:
    return ByteSize(size).human_readable()


class Allowance:
    def __init__(self, room: int, contents: str, most: int | None = None) -> None:
        """Requests together may hold `room`. One alone may pass that, up to `most`."""
        self._room, self._contents, self._most = room, contents, most
        self._held: dict[Request, int] = {}
        self._lock = threading.Lock()

    def enrol(self) -> Request:
        """On the event loop. Whatever the current request comes to hold is released at its end."""
        request = asyncio.current_task()
        assert request is not None
        with self._lock:
            if request not in self._held:
                self._held[request] = 0
                request.add_done_callback(self.release)
        return request

    def hold(self, size: int) -> None:
        """Count this size for the current request, in place of its last. Small ones are never refused."""
        if size <= MIB:
            return
        request, share = owner.get(None) or self.enrol(), f"a share of {variable('memory')}"
        if self._most is not None and size > self._most:
            raise BudgetError(
                f"This request needs about {_shown(size)} for its {self._contents}, and the limit is "
                f"{_shown(self._most)} ({share}). Send fewer rows at a time."
            )
        with self._lock:
            others = sum(held for other, held in self._held.items() if other is not request)
            refused = others > 0 and others + size > self._room
            if request in self._held:  # Else it has ended, and its thread is about to find out.
                self._held[request] = 0 if refused else size
        if refused:
            limit = f"{_shown(self._room)} of {self._contents} in hand ({share})"
            raise Busy(f"The server has its limit of {limit}. Try again shortly.")

    def release(self, request: Request | None = None) -> None:
        with self._lock:
            self._held.pop(request or asyncio.current_task(), None)  # type: ignore[arg-type]
