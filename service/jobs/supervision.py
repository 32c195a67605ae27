"""Watches a running fit: its limits, its lease, and its share of the cores."""

import threading
import time
from contextlib import suppress
from dataclasses import dataclass

from kernelwright.service.errors import Failure, Unavailable
from kernelwright.service.jobs.orders import LESS_WORK, Order, Outcome, out_of_memory
from kernelwright.service.jobs.presence import Presence
from kernelwright.service.jobs.process import WorkerDied, WorkerProcess
from kernelwright.service.settings import Settings, variable
from kernelwright.service.store.job import JobKind
from kernelwright.service.store.queue import Claim, Queue

_WATCH_EVERY = 0.05
"""Seconds between looks at a running fit's memory and time."""
_RENEW_EVERY = 0.2
"""Seconds between writes of its progress, which also find out about a cancel."""


@dataclass(frozen=True)
class Supervision:
    queue: Queue
    settings: Settings
    presence: Presence
    stopping: threading.Event

    def run(self, claim: Claim, worker: WorkerProcess) -> Outcome | None:
        """None if the fit is no longer this process's to finish. A worker that has not answered is killed."""
        answer = None
        try:
            worker.send(Order(claim.job, claim.file_key, self._threads(claim.alongside)))
            started = renewed = time.monotonic()
            progress = 0.0
            while not self.stopping.is_set():
                message = worker.receive(_WATCH_EVERY)
                if isinstance(message, Outcome):
                    return (answer := message)
                progress, now = message or progress, time.monotonic()
                if failure := self._past_limits(claim.job.kind, now - started, worker.memory):
                    return failure
                if now - renewed >= _RENEW_EVERY:
                    if not self._renew(claim, worker, progress):
                        break
                    renewed = time.monotonic()
        except WorkerDied as death:
            return Failure(
                "worker_died", f"The {claim.job.kind}'s process died ({death}). The system may have run out of memory."
            )
        finally:
            if answer is None:
                worker.kill()
        return None

    def _threads(self, others: int) -> int:
        return max(1, self.settings.cores // (1 + max(others, 0)))

    def _renew(self, claim: Claim, worker: WorkerProcess, progress: float) -> bool:
        with suppress(Unavailable):  # The fit goes on: the catalogue may be back before it ends.
            if not self.queue.renew(claim, progress):
                return False
            worker.share(self._threads(self.queue.running({claim.owner, *self.presence.neighbours}) - 1))
        return True

    def _past_limits(self, kind: JobKind, seconds: float, memory: int) -> Failure | None:
        if seconds > self.settings.fit_time_limit:
            limit = f"{self.settings.fit_time_limit:g} s ({variable('fit_time_limit')})"
            return Failure("time_limit", f"The {kind} was stopped at the time limit of {limit}. {LESS_WORK[kind]}")
        if memory > self.settings.fit_memory:
            return out_of_memory(self.settings, kind)
        return None
