"""Calls a function in a process of its own, under a cap on memory, so that a library's crash costs one request."""

import atexit
import os
import pickle
import pkgutil
import resource
import signal
import socket
import subprocess
import sys
import time
import traceback
from collections import deque
from contextlib import suppress
from multiprocessing.connection import wait
from typing import Any

import psutil

from kernelwright.core.errors import InputError
from kernelwright.core.runtime import checkpoint, current
from kernelwright.service.errors import ServiceError
from kernelwright.service.settings import MIB

_ALLOCATORS = {"MALLOC_ARENA_MAX": "1", "ARROW_DEFAULT_MEMORY_POOL": "system"}
"""They would reserve 64 MB for each thread, and 1 GB at once."""
_SLACK, _THREAD = 256 * MIB, 32 * MIB
"""The cap is on address space, of which allocators and threads reserve more than they use."""
_MOST_KEPT = 256 * MIB
"""A process that has grown by more is not used again."""
_IDLE_SECONDS = 600
"""After these a process ends, and gives back its memory."""
_HUNG_UP = (EOFError, ConnectionError, pickle.UnpicklingError)


class ProcessDied(ServiceError):
    code = "worker_died"


def _send(channel: socket.socket, message: object) -> None:
    """Pickled straight to the socket: a `Connection` would copy large arrays twice more."""
    with channel.makefile("wb") as file:
        pickle.dump(message, file, protocol=5)


def _receive(channel: socket.socket) -> Any:
    with channel.makefile("rb") as file:
        return pickle.load(file)


class _Process:
    def __init__(self) -> None:
        threads = dict.fromkeys(["POLARS_MAX_THREADS", "OMP_NUM_THREADS"], str(current().threads))
        self.last_used = time.monotonic()
        self.channel, theirs = socket.socketpair()
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                env=os.environ | _ALLOCATORS | threads | {"OPENBLAS_NUM_THREADS": "1"},
            )

    def ask(self, function: str, memory: int, arguments: tuple[object, ...]) -> tuple[object, bool]:
        try:
            _send(self.channel, (function, memory + _SLACK + _THREAD * current().threads, arguments))
            while not wait([self.channel], 0.05):
                checkpoint()  # It raises when the request's time is up, or its client has left.
            outcome, reusable = _receive(self.channel)
        except _HUNG_UP:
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
        with self.process, self.channel:
            self.process.kill()


_idle: deque[_Process] = deque()


@atexit.register
def _end_idle() -> None:
    while _idle:
        _idle.pop().kill()


def _take() -> _Process:
    with suppress(IndexError):
        while not (found := _idle.pop()).ready:
            found.kill()
        return found
    return _Process()


def call_capped(function: str, memory: int, *arguments: object) -> Any:
    """`function` is "module:name", so that only the other process imports it. Past `memory`, raises MemoryError."""
    process, reusable = _take(), False
    try:
        outcome, reusable = process.ask(function, memory, arguments)
    finally:
        if reusable:
            _idle.append(process)
        else:
            process.kill()
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def _answer(name: str, memory: int, arguments: tuple[object, ...]) -> object:
    function = pkgutil.resolve_name(name)
    soft, hard = resource.getrlimit(resource.RLIMIT_AS)
    cap = psutil.Process().memory_info().vms + memory
    resource.setrlimit(resource.RLIMIT_AS, (cap if soft == resource.RLIM_INFINITY else min(cap, soft), hard))
    try:
        return function(*arguments)
    except InputError as error:
        return error.with_traceback(None)
    except MemoryError:
        return MemoryError()
    except Exception:
        return RuntimeError(traceback.format_exc())
    finally:
        resource.setrlimit(resource.RLIMIT_AS, (soft, hard))


def _serve(parent: socket.socket) -> None:
    usage = psutil.Process()
    most = usage.memory_info().rss + _MOST_KEPT
    while wait([parent], _IDLE_SECONDS):
        outcome = _answer(*_receive(parent))
        _send(parent, (outcome, not isinstance(outcome, MemoryError) and usage.memory_info().rss < most))
        del outcome


if __name__ == "__main__":
    for number in signal.SIGINT, signal.SIGTERM:  # They reach the whole group. This ends when the server has.
        signal.signal(number, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(*_HUNG_UP):
        _serve(socket.socket(fileno=int(sys.argv[1])))
