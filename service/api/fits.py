"""/v1/fits"""

import asyncio
import json
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, Field

from kernelwright.core.report import CvReport
from kernelwright.service.api import examples
from kernelwright.service.api.bodies import FitRequest, ModelName
from kernelwright.service.api.documentation import IdPath, RetryKey, documented_body
from kernelwright.service.api.problems import problem, problem_responses
from kernelwright.service.api.replies import DOCUMENTED, Fit, Page, PageQuery, reply
from kernelwright.service.api.requests import Parts, adapter, departure, read_body
from kernelwright.service.api.submission import submit
from kernelwright.service.errors import Conflict, Failure
from kernelwright.service.parts import Service
from kernelwright.service.pool import Lane
from kernelwright.service.store.fits import FitRecord, State

router = APIRouter(prefix="/v1/fits", tags=["fits"])

_CANCELLED = Failure("cancelled", "The fit was cancelled while this request waited for it.")


class WaitQuery(BaseModel):
    model_config = DOCUMENTED

    wait: float = Field(60, ge=0, le=86_400)
    """The seconds to wait for the fit to end."""


class FollowQuery(WaitQuery):
    wait: float = Field(0, ge=0, le=86_400)
    """The seconds to wait for the fit to end."""


class FitsQuery(PageQuery):
    state: State | None = None
    model: ModelName | None = None


class FitPage(Page[Fit]):
    """A page of fits."""


def _described(service: Service, record: FitRecord) -> Fit:
    result = None
    if record.report is not None:
        result = {"notices": [], **json.loads(record.report), "model": record.model, "version": record.version}
    if record.version is not None:
        service.serving.changed()  # Whoever hears of a version can predict from it at once, wherever it was made.
    fit: Fit = adapter(Fit).validate_python(vars(record) | {"result": result})
    return fit


async def _awaited(request: Request, service: Service, fit_id: str, seconds: float) -> FitRecord:
    """The wait is cut short if the client goes. The fit goes on."""
    ending = asyncio.create_task(service.waiting.record(fit_id, seconds))
    try:
        with departure(request) as leaving:
            await asyncio.wait([ending, leaving], return_when=asyncio.FIRST_COMPLETED)
        return ending.result() if ending.done() else await service.waiting.record(fit_id, 0)
    finally:
        ending.cancel()


@router.post(
    "",
    status_code=201,
    response_model=Fit,
    response_description="The fit has succeeded.",
    responses={202: {"model": Fit, "description": "The fit goes on, at `Location`."}}
    | problem_responses(400, 404, 409, 413, 429),
    openapi_extra=documented_body(FitRequest, examples.FIT),
)
async def create_fit(
    request: Request, query: Annotated[WaitQuery, Query()], service: Parts, key: RetryKey = None
) -> Response:
    """Fit, tune and cross-validate a model, and store it as the next version of `model`."""
    body = await read_body(request)
    fit_id = await service.pool.run(submit, service, body, key, lane=Lane.for_body(body, writes=True))
    del body  # It may be large, and the wait long.
    service.pool.bodies.release()
    record = await _awaited(request, service, fit_id, query.wait)
    if query.wait and record.state in ("failed", "cancelled"):
        return problem(record.error or _CANCELLED, fit=fit_id)
    status = 201 if query.wait and record.state == "succeeded" else 202
    return reply(_described(service, record), status, {"Location": f"/v1/fits/{fit_id}"})


@router.get("", response_model=FitPage)
async def list_fits(query: Annotated[FitsQuery, Query()], service: Parts) -> Response:
    """The fits, newest first."""
    found = await asyncio.to_thread(service.store.fits.recent, query.cursor, query.limit + 1, query.state, query.model)
    records, cursor = query.cut(found, lambda record: record.id)
    return reply(FitPage(items=[_described(service, record) for record in records], next_cursor=cursor))


@router.get("/{id}", response_model=Fit, responses=problem_responses(404))
async def get_fit(fit_id: IdPath, request: Request, query: Annotated[FollowQuery, Query()], service: Parts) -> Response:
    """A fit's state and progress, and its result or error."""
    return reply(_described(service, await _awaited(request, service, fit_id, query.wait)))


@router.get("/{id}/cv", response_model=CvReport, responses=problem_responses(404, 409))
def get_fit_cv(fit_id: IdPath, service: Parts) -> Response:
    """Every candidate that the fit tried, with its held-out error."""
    if (state := service.store.fits.get(fit_id).state) != "succeeded":
        raise Conflict(f"Only a fit that has succeeded has results, and this one's state is {state}.")
    return Response(service.store.results.cv(fit_id), media_type="application/json")


@router.post("/{id}/cancel", response_model=Fit, responses=problem_responses(404, 409))
async def cancel_fit(fit_id: IdPath, service: Parts) -> Response:
    """Stop a queued or running fit. It stores no model."""
    record = await asyncio.to_thread(service.store.fits.cancel, fit_id)
    service.waiting.notify(fit_id)
    return reply(_described(service, record))
