"""Calls a function in a process of its own, under a cap on memory, so that a library's crash costs one request."""

import os
import pkgutil
import resource
import signal
import subprocess
import sys
import time
import traceback
from collections import deque
from contextlib import suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from typing import Any

import psutil

from kernelwright.core.errors import InputError
from kernelwright.core.runtime import checkpoint, current
from kernelwright.service.errors import ServiceError
from kernelwright.service.settings import MIB

_SLACK, _THREAD = 256 * MIB, 32 * MIB
"""The cap is on address space, of which allocators and threads reserve more than they use."""
_MOST_KEPT = 256 * MIB
"""A process that has grown by more is not used again."""
_IDLE_SECONDS = 600
"""After these a process ends, and gives back its memory."""


class ProcessDied(ServiceError):
    code = "worker_died"


class _Process:
    def __init__(self) -> None:
        threads = str(current().threads)
        self.last_used = time.monotonic()
        self.connection, theirs = Pipe()
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                env=os.environ
                | {"POLARS_MAX_THREADS": threads, "OMP_NUM_THREADS": threads, "OPENBLAS_NUM_THREADS": "1"}
                # These allocators would reserve 64 MB for each thread, and 1 GB at once.
                | {"MALLOC_ARENA_MAX": "1", "ARROW_DEFAULT_MEMORY_POOL": "system"},
            )

    def ask(self, function: str, memory: int, content: bytes, arguments: tuple[object, ...]) -> tuple[object, bool]:
        try:
            self.connection.send((function, memory + _SLACK + _THREAD * current().threads, arguments))
            self.connection.send_bytes(content)
            while not self.connection.poll(0.05):
                checkpoint()  # It raises when the request's time is up, or its client has left.
            outcome, reusable = self.connection.recv()
        except (EOFError, ConnectionError):
            if (status := self.process.wait()) == -signal.SIGABRT:  # How Rust meets a refused allocation.
                raise MemoryError from None
            cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
            raise ProcessDied(f"The process that was reading the file died ({cause}). Try again.") from None
        self.last_used = time.monotonic()
        return outcome, reusable

    @property
    def ready(self) -> bool:
        """Alive, and not about to end."""
        return self.process.poll() is None and time.monotonic() < self.last_used + 0.9 * _IDLE_SECONDS

    def kill(self) -> None:
        with self.process, self.connection:
            self.process.kill()


_idle: deque[_Process] = deque()


def _take() -> _Process:
    with suppress(IndexError):
        while not (found := _idle.pop()).ready:
            found.kill()
        return found
    return _Process()


def call_capped(function: str, memory: int, content: bytes, *arguments: object) -> Any:
    """`function` is "module:name", so that only the other process imports it. Past `memory`, raises MemoryError."""
    process, reusable = _take(), False
    try:
        outcome, reusable = process.ask(function, memory, content, arguments)
    finally:
        if reusable:
            _idle.append(process)
        else:
            process.kill()
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def _answer(parent: Connection, name: str, memory: int, arguments: tuple[object, ...]) -> object:
    content, function = parent.recv_bytes(), pkgutil.resolve_name(name)
    soft, hard = resource.getrlimit(resource.RLIMIT_AS)
    cap = psutil.Process().memory_info().vms + memory
    resource.setrlimit(resource.RLIMIT_AS, (cap if soft == resource.RLIM_INFINITY else min(cap, soft), hard))
    try:
        return function(content, *arguments)
    except InputError as error:
        return error.with_traceback(None)
    except MemoryError:
        return MemoryError()
    except Exception:
        return RuntimeError(traceback.format_exc())
    finally:
        resource.setrlimit(resource.RLIMIT_AS, (soft, hard))


def _serve(parent: Connection) -> None:
    usage = psutil.Process()
    most = usage.memory_info().rss + _MOST_KEPT
    while parent.poll(_IDLE_SECONDS):
        outcome = _answer(parent, *parent.recv())
        parent.send((outcome, not isinstance(outcome, MemoryError) and usage.memory_info().rss < most))
        del outcome


if __name__ == "__main__":
    for number in signal.SIGINT, signal.SIGTERM:  # They reach the whole group. This ends when the server has.
        signal.signal(number, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(EOFError, ConnectionError):
        _serve(Connection(int(sys.argv[1])))
