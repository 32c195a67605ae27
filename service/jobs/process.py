"""The server's handle on one worker process."""

import math
import os
import signal
import subprocess
import sys
from contextlib import suppress
from multiprocessing import Pipe

import psutil

from kernelwright.service.jobs.orders import Message, Order
from kernelwright.service.settings import Settings


class WorkerDied(Exception):
    """The message says how."""


class WorkerProcess:
    """A fresh interpreter, so that it shares no lock or thread with the server and can be killed at any moment."""

    def __init__(self, settings: Settings) -> None:
        self._connection, theirs = Pipe()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "kernelwright.service.jobs.worker", str(theirs.fileno())],
                stdin=subprocess.PIPE,
                pass_fds=[theirs.fileno()],
                # OpenBLAS would start a thread for each core of the machine, whatever the cgroup allows.
                env=os.environ | {"OPENBLAS_NUM_THREADS": str(settings.cores)},
            )
        self._usage = psutil.Process(self._process.pid)
        self._threads = 0
        self._send(settings)

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    @property
    def memory(self) -> int:
        """Resident bytes."""
        try:
            return self._usage.memory_info().rss if self.alive else 0
        except psutil.NoSuchProcess:
            return 0

    def send(self, order: Order) -> None:
        self._threads = order.threads
        self._send(order)

    def share(self, threads: int) -> None:
        """Change the threads that the running fit may use."""
        if threads != self._threads:
            self._threads = threads
            self._send(threads)

    def _send(self, message: Settings | Order | int) -> None:
        with suppress(ConnectionError):  # `receive` tells of the death.
            self._connection.send(message)

    def receive(self, timeout: float) -> Message | None:
        try:
            return self._connection.recv() if self._connection.poll(timeout) else None
        except (EOFError, OSError):
            status = self._process.wait()
            raise WorkerDied(signal.strsignal(-status) if status < 0 else f"exit status {status}") from None

    def kill(self) -> None:
        with self._process, self._connection:
            self._process.kill()


def start_workers(settings: Settings) -> list[WorkerProcess]:
    """Server processes on one data folder share `fit_workers` between them."""
    return [WorkerProcess(settings) for _ in range(math.ceil(settings.fit_workers / settings.workers))]
