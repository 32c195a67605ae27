"""What passes between the server and a worker process."""

from dataclasses import dataclass

from pydantic import ByteSize

from kernelwright.core.runtime import Runtime
from kernelwright.service.errors import Failure
from kernelwright.service.settings import MIB, Settings, variable
from kernelwright.service.store.job import Job, JobKind, PredictionJob, Success


@dataclass(frozen=True)
class Order:
    job: Job | PredictionJob
    file_key: str | None
    """Where to put the model, if it is to be kept, or a prediction's answers."""
    threads: int
    """Its share of the cores, until the server sends another number."""


Outcome = Success | Failure
Message = float | Outcome
"""A number is the share done. A worker says 0 when it is warm."""

_INTERPRETER = 128 * MIB
LESS_WORK: dict[JobKind, str] = {
    "fit": "Use fewer rows, features or candidates, or set `max_rank`.",
    "prediction": "Predict fewer rows at a time.",
}


def out_of_memory(settings: Settings, kind: JobKind) -> Failure:
    limit = f"{ByteSize(settings.fit_memory).human_readable()} ({variable('fit_memory')})"
    return Failure("memory_limit", f"The {kind} was stopped at the memory limit of {limit}. {LESS_WORK[kind]}")


def fit_runtime(settings: Settings) -> Runtime:
    """The planner gets less than the limit at which a worker is stopped: the tables and Python need room too."""
    planned = (settings.fit_memory - _INTERPRETER) * 2 // 3
    return Runtime(
        threads=settings.cores,
        memory=max(planned, 16 * MIB),
        time_budget=min(settings.fit_time_budget, settings.fit_time_limit),
        time_limit=settings.fit_time_limit,
        max_candidates=settings.max_candidates,
    )
