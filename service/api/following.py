"""Following a job in the queue: what the routes of fits and of predictions share."""

import asyncio
from collections.abc import Callable

from fastapi import Request, Response
from pydantic import BaseModel, Field

from kernelwright.service.api.bodies import ModelName
from kernelwright.service.api.problems import problem
from kernelwright.service.api.replies import DOCUMENTED, PageQuery, reply
from kernelwright.service.api.requests import departure, service_of
from kernelwright.service.errors import Failure
from kernelwright.service.store.fits import FitRecord, Jobs, State


class WaitQuery(BaseModel):
    model_config = DOCUMENTED

    wait: float = Field(60, ge=0, le=86_400)
    """The seconds to wait for it to end."""


class FollowQuery(WaitQuery):
    wait: float = Field(0, ge=0, le=86_400)
    """The seconds to wait for it to end."""


class JobsQuery(PageQuery):
    state: State | None = None
    model: ModelName | None = None


async def awaited(request: Request, jobs: Jobs, job_id: str, seconds: float) -> FitRecord:
    """The wait is cut short if the client goes. The job goes on."""
    waiting = service_of(request).waiting
    ending = asyncio.create_task(waiting.record(jobs, job_id, seconds))
    try:
        with departure(request) as leaving:
            await asyncio.wait([ending, leaving], return_when=asyncio.FIRST_COMPLETED)
        return ending.result() if ending.done() else await waiting.record(jobs, job_id, 0)
    finally:
        ending.cancel()


async def accepted(
    request: Request, jobs: Jobs, job_id: str, seconds: float, describe: Callable[[FitRecord], object]
) -> Response:
    """The reply to the request that queued a job."""
    record = await awaited(request, jobs, job_id, seconds)
    if seconds and record.state in ("failed", "cancelled"):
        cancelled = Failure("cancelled", f"The {jobs.kind} was cancelled while this request waited for it.")
        return problem(record.error or cancelled, job={jobs.kind: job_id})
    status = 201 if seconds and record.state == "succeeded" else 202
    return reply(describe(record), status, {"Location": f"/v1/{jobs.kind}s/{job_id}"})
