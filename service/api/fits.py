"""/v1/fits"""

import asyncio
import json
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from kernelwright.core.report import CvReport
from kernelwright.service.api import examples
from kernelwright.service.api.bodies import FitRequest
from kernelwright.service.api.documentation import IdPath, RetryKey, documented_body
from kernelwright.service.api.following import FollowQuery, JobsQuery, WaitQuery, accepted, awaited
from kernelwright.service.api.problems import problem_responses
from kernelwright.service.api.replies import Fit, Page, reply
from kernelwright.service.api.requests import Parts, adapter, read_body
from kernelwright.service.api.submission import submit
from kernelwright.service.errors import Conflict
from kernelwright.service.parts import Service
from kernelwright.service.pool import Lane
from kernelwright.service.store.fits import FitRecord

router = APIRouter(prefix="/v1/fits", tags=["fits"])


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
    return await accepted(request, service.store.fits, fit_id, query.wait, partial(_described, service))


@router.get("", response_model=FitPage)
async def list_fits(query: Annotated[JobsQuery, Query()], service: Parts) -> Response:
    """The fits, newest first."""
    found = await asyncio.to_thread(service.store.fits.recent, query.cursor, query.limit + 1, query.state, query.model)
    records, cursor = query.cut(found, lambda record: record.id)
    return reply(FitPage(items=[_described(service, record) for record in records], next_cursor=cursor))


@router.get("/{id}", response_model=Fit, responses=problem_responses(404))
async def get_fit(fit_id: IdPath, request: Request, query: Annotated[FollowQuery, Query()], service: Parts) -> Response:
    """A fit's state and progress, and its result or error."""
    return reply(_described(service, await awaited(request, service.store.fits, fit_id, query.wait)))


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
