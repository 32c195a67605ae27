"""/v1/datasets"""

import json

from fastapi import APIRouter, Request, Response
from pydantic import Field

from kernelwright.core.data.table import Table
from kernelwright.core.errors import InputError
from kernelwright.service.api import examples
from kernelwright.service.api.answering import Step, attended
from kernelwright.service.api.bodies import DatasetRequest
from kernelwright.service.api.documentation import IdPath, RetryKey, documented_body
from kernelwright.service.api.problems import problem_responses
from kernelwright.service.api.replies import Dataset, Page, Paged, reply
from kernelwright.service.api.requests import (
    Parts,
    Upload,
    adapter,
    header,
    parse_json,
    parse_options,
    read_upload,
    retry_of,
)
from kernelwright.service.api.stored import Stored, names_datasets
from kernelwright.service.api.streaming import dataset_pieces, in_pieces
from kernelwright.service.api.table_replies import ARROW, CSV, PARQUET, preferred_type
from kernelwright.service.api.tables import stored_table
from kernelwright.service.parts import Service
from kernelwright.service.pool import Lane
from kernelwright.service.store import datasets
from kernelwright.service.summary import SUMMARY, summarise
from kernelwright.service.tables.files import read_file
from kernelwright.service.tables.json_tables import JsonTable, table_texts
from kernelwright.service.tables.reading.options import Reading, ReadOptions

router = APIRouter(prefix="/v1/datasets", tags=["datasets"])

_FORMATS = CSV, ARROW, PARQUET


class DatasetPage(Page[Dataset]):
    """A page of datasets."""


class DatasetOptions(ReadOptions):
    expires_in: float | None = Field(None, gt=0, le=10**9, description="The seconds after which to delete it.")


def _described(dataset: datasets.Dataset) -> Dataset:
    described: Dataset = adapter(Dataset).validate_python(json.loads(dataset.summary) | vars(dataset))
    return described


def _add(service: Service, upload: Upload, key: str | None) -> datasets.Dataset:
    if (retry := retry_of(key, upload.content, upload.options)) and (first := service.store.datasets.find(retry)):
        return first
    settings, options = service.settings, parse_options(upload.options, DatasetOptions)
    if upload.is_json:
        if names_datasets(text := parse_json(upload.content, DatasetRequest, settings).data):
            raise InputError("data must be an object of columns or a list of rows. Send a file as the whole body.")
        table: Table = JsonTable(table_texts(text, "data", settings), "data", settings)
        notices = []
    else:
        read = read_file(upload.content, Reading(options, settings))
        table, notices = read.table, read.notices
    return service.store.datasets.add(
        table, SUMMARY.dump_json(summarise(table, notices)).decode(), retry, options.expires_in
    )


@router.post(
    "",
    status_code=201,
    response_model=Dataset,
    responses=problem_responses(400, 413, 429),
    openapi_extra=documented_body(DatasetRequest, examples.DATASET, DatasetOptions),
)
async def create_dataset(request: Request, service: Parts, key: RetryKey = None) -> Response:
    """Store a table, sent as JSON or as a file, to use in many requests."""
    upload = await read_upload(request)
    dataset = await service.pool.run(_add, service, upload, key, lane=Lane.for_body(upload.content, writes=True))
    return reply(_described(dataset), 201, {"Location": f"/v1/datasets/{dataset.id}"})


@router.get("", response_model=DatasetPage)
def list_datasets(query: Paged, service: Parts) -> Response:
    """The datasets, newest first."""
    found, cursor = query.cut(service.store.datasets.recent(query.cursor, query.limit + 1), lambda dataset: dataset.id)
    return reply(DatasetPage(items=[_described(dataset) for dataset in found], next_cursor=cursor))


@router.get("/{id}", response_model=Dataset, responses=problem_responses(404))
def get_dataset(dataset_id: IdPath, service: Parts) -> Response:
    """A dataset's columns and first rows."""
    return reply(_described(service.store.datasets.get(dataset_id)))


@router.get(
    "/{id}/rows",
    response_class=Response,
    responses={200: {"content": {name: {"schema": {"type": "string"}} if name == CSV else {} for name in _FORMATS}}}
    | problem_responses(404, 429),
)
async def get_dataset_rows(dataset_id: IdPath, request: Request, service: Parts) -> Response:
    """All of a dataset, as CSV unless `Accept` asks for Arrow or Parquet. It needs a full key."""
    media_type = preferred_type(header(request, b"accept") or CSV, _FORMATS)

    def work() -> Response:
        table = stored_table(service, Stored([service.store.datasets.get(dataset_id)]))
        return in_pieces(dataset_pieces(table, media_type), media_type, {"Vary": "Accept"})

    return await attended(request, [], Step(Lane.MEDIUM, work))


@router.delete("/{id}", status_code=204, responses=problem_responses(404, 409))
def delete_dataset(dataset_id: IdPath, service: Parts) -> None:
    """Delete a dataset that no unfinished fit or prediction needs. Models fitted on it keep working."""
    service.store.datasets.delete(dataset_id)
