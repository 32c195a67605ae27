"""/v1/predictions"""

import asyncio
import json
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from kernelwright.core.data.features import find_name
from kernelwright.core.errors import InputError
from kernelwright.service.api.bodies import BackgroundRequest
from kernelwright.service.api.documentation import IdPath, RetryKey, documented_body
from kernelwright.service.api.following import FollowQuery, JobsQuery, WaitQuery, accepted, awaited
from kernelwright.service.api.problems import problem_responses
from kernelwright.service.api.replies import BackgroundPrediction, Page, reply
from kernelwright.service.api.requests import Parts, adapter, parse_json, read_body, retry_of
from kernelwright.service.api.stored import find_stored, names_datasets
from kernelwright.service.names import Ref
from kernelwright.service.parts import Service
from kernelwright.service.pool import Lane
from kernelwright.service.store.fits import FitRecord
from kernelwright.service.store.job import PredictionJob
from kernelwright.service.store.model_files import SIGNATURE
from kernelwright.service.tables.reading.options import named

router = APIRouter(prefix="/v1/predictions", tags=["predictions"])


class PredictionPage(Page[BackgroundPrediction]):
    """A page of predictions in the background."""


def _described(record: FitRecord) -> BackgroundPrediction:
    result = record.report and json.loads(record.report) | {"model": record.model, "version": record.version}
    described: BackgroundPrediction = adapter(BackgroundPrediction).validate_python(vars(record) | {"result": result})
    return described


def _kept(keep: str | list[str], names: list[str]) -> list[str]:
    if isinstance(keep, str):
        return named(keep, names, "keep")
    return names if keep == ["*"] else [find_name(dict.fromkeys(names, ()), name, "keep") for name in keep]


def _submit(service: Service, body: bytes, key: str | None) -> str:
    store = service.store
    if (retry := retry_of(key, body, {"kind": "prediction"})) and (first := store.predictions.find(retry)):
        return first
    asked = parse_json(body, BackgroundRequest, service.settings)
    if not names_datasets(asked.data):
        raise InputError("data must be a dataset's id, or a list of them. Store the rows with POST /v1/datasets.")
    version, stored = (
        store.models.resolve(Ref.parse(asked.model)),
        find_stored(service, asked.data, "data", whole=False),
    )
    keep = list(dict.fromkeys(_kept(asked.keep, stored.names)))
    stored.check([*(each.name for each in SIGNATURE.validate_json(version.signature).inputs), *keep])
    parts, quantiles = [part.blob for part in stored.parts], asked.quantiles or []
    job = PredictionJob(
        version.blob, parts, stored.rows, asked.interval, asked.slopes, quantiles, keep, asked.expires_in
    )
    job_id = store.predictions.submit(job, retry)
    service.runner.wake()
    return job_id


@router.post(
    "",
    status_code=201,
    response_model=BackgroundPrediction,
    response_description="The prediction has succeeded.",
    responses={202: {"model": BackgroundPrediction, "description": "The prediction goes on, at `Location`."}}
    | problem_responses(400, 404, 409, 413, 429),
    openapi_extra=documented_body(BackgroundRequest, {}),
)
async def create_prediction(
    request: Request, query: Annotated[WaitQuery, Query()], service: Parts, key: RetryKey = None
) -> Response:
    """Predict stored rows in the background, as a fit runs, and store the answers as a dataset."""
    body = await read_body(request)
    job_id = await service.pool.run(_submit, service, body, key, lane=Lane.for_body(body, writes=True))
    return await accepted(request, service.store.predictions, job_id, query.wait, _described)


@router.get("", response_model=PredictionPage)
def list_predictions(query: Annotated[JobsQuery, Query()], service: Parts) -> Response:
    """The predictions in the background, newest first."""
    found = service.store.predictions.recent(query.cursor, query.limit + 1, query.state, query.model)
    records, cursor = query.cut(found, lambda record: record.id)
    return reply(PredictionPage(items=[_described(record) for record in records], next_cursor=cursor))


@router.get("/{id}", response_model=BackgroundPrediction, responses=problem_responses(404))
async def get_prediction(
    job_id: IdPath, request: Request, query: Annotated[FollowQuery, Query()], service: Parts
) -> Response:
    """A prediction's state and progress, and its result or error."""
    return reply(_described(await awaited(request, service.store.predictions, job_id, query.wait)))


@router.post("/{id}/cancel", response_model=BackgroundPrediction, responses=problem_responses(404, 409))
async def cancel_prediction(job_id: IdPath, service: Parts) -> Response:
    """Stop a queued or running prediction. It stores no answers."""
    record = await asyncio.to_thread(service.store.predictions.cancel, job_id)
    service.waiting.notify(job_id)
    return reply(_described(record))
