"""/v1/models/{ref}/predict and /score"""

from typing import Literal, NamedTuple

import numpy as np
from fastapi import APIRouter, Request, Response
from pydantic import Field

from kernelwright.core.arrays import Array
from kernelwright.core.data.table import Table
from kernelwright.core.errors import BudgetError, InputError
from kernelwright.core.model import Model, Prediction
from kernelwright.core.report import Notice
from kernelwright.core.spec import Interval
from kernelwright.service.api import examples
from kernelwright.service.api.bodies import PredictRequest, ScoreRequest
from kernelwright.service.api.documentation import RefPath, documented_body
from kernelwright.service.api.problems import problem_responses
from kernelwright.service.api.replies import ENCODER, Predictions, Score, reply
from kernelwright.service.api.requests import Upload, header, parse_json, parse_options, read_upload, service_of
from kernelwright.service.api.table_replies import ARROW, CSV, JSON, Lines, preferred_type, table_headers
from kernelwright.service.api.tables import (
    is_dataset_id,
    kept_columns,
    model_table,
    rows_of,
    rows_to_predict,
    rows_to_score,
)
from kernelwright.service.metrics import PREDICTED_ROWS
from kernelwright.service.parts import Service
from kernelwright.service.row_numbers import naming_rows
from kernelwright.service.serving import Loaded
from kernelwright.service.settings import variable
from kernelwright.service.tables.files import LIST, ReadOptions
from kernelwright.service.tables.json_matrix import plain_matrix

router = APIRouter(prefix="/v1/models", tags=["predictions"])

INLINE_BYTES, _INLINE_SECONDS = 16_384, 0.001
"""A request within both is answered on the event loop: a thread would cost more than it does."""


class PredictOptions(ReadOptions):
    interval: Literal["confidence", "prediction"] | None = Field(None, description="`interval.kind`, for a file.")
    level: float | None = Field(None, gt=0, lt=1, description="`interval.level`, for a file.")
    slopes: bool = Field(False, description="`slopes`, for a file.")
    keep: str = Field(
        "", pattern=LIST, max_length=10_000, description="Columns to copy to a CSV or Arrow reply, or `*`."
    )


def wanted_interval(kind: Literal["confidence", "prediction"] | None, level: float | None) -> Interval | None:
    """Either of them asks for one."""
    if kind is None and level is None:
        return None
    return Interval(kind=kind or Interval.kind, level=Interval.level if level is None else level)


_NO_OPTIONS = PredictOptions()


class Question(NamedTuple):
    table: Table | Array
    """Columns by name, or a matrix of numbers in the order of the model's features."""
    interval: Interval | None = None
    slopes: bool = False
    notices: list[Notice] | None = None
    lines: Lines = Lines()

    @property
    def rows(self) -> int:
        return len(self.table) if isinstance(self.table, np.ndarray) else rows_of(self.table)


def _json_question(service: Service, model: Model, body: PredictRequest, options: PredictOptions) -> Question:
    if (interval := wanted_interval(options.interval, options.level)) and body.interval:
        raise InputError("interval is in both the query and the body: give it once.")
    table = model_table(service, model, body.data, body.X, None)
    lines = Lines(kept_columns(service.settings, table, body.data, options.keep))
    return Question(table, body.interval or interval, body.slopes or options.slopes, None, lines)


def _question(service: Service, model: Model, upload: Upload, options: PredictOptions) -> Question:
    if upload.is_json:
        return _json_question(service, model, parse_json(upload.content, PredictRequest, service.settings), options)
    table, notices, lines = rows_to_predict(service.settings, model, upload.content, options, options.keep)
    return Question(table, wanted_interval(options.interval, options.level), options.slopes, notices, lines)


def _small_question(service: Service, loaded: Loaded, upload: Upload, options: PredictOptions) -> Question | None:
    """None if reading it is more than the event loop should do."""
    if not upload.is_json or len(upload.content) > INLINE_BYTES or options.keep:
        return None
    if not upload.options and (matrix := plain_matrix(upload.content, loaded.numeric_names)) is not None:
        service.settings.check_table(*matrix.shape)
        return Question(matrix)
    body = parse_json(upload.content, PredictRequest, service.settings)
    return None if is_dataset_id(body.data) else _json_question(service, loaded.model, body, options)


def _check_time(service: Service, model: Model, rows: int) -> None:
    if (seconds := model.seconds(rows) / service.pool.cores) > (limit := service.settings.predict_time_limit):
        raise BudgetError(
            f"Predicting {rows:,} rows would take about {seconds:,.3g} s, and the limit is {limit:g} s "
            f"({variable('predict_time_limit')}). Send them in smaller batches."
        )


def predicted(service: Service, model: Model, question: Question) -> Prediction:
    _check_time(service, model, rows := question.rows)
    with naming_rows(question.table):
        x = question.table if isinstance(question.table, np.ndarray) else model.encode(question.table)
    found = question.lines.blanked(model.predict_matrix(x, question.interval, question.slopes))
    PREDICTED_ROWS.inc(rows)
    return found


def is_quick(model: Model, question: Question) -> bool:
    passes = 1 + question.slopes * len(model.features)
    return question.interval is None and passes * model.seconds(question.rows) <= _INLINE_SECONDS


def _answer(service: Service, loaded: Loaded, question: Question, media_type: str) -> Response:
    found, version = predicted(service, loaded.model, question), loaded.version
    if media_type == JSON:
        # `Predictions`, written without pydantic, which would check each number. NaN is written as null.
        fields = {"model": version.name, "version": version.number, **vars(found), "notices": question.notices}
        given = {name: value for name, value in fields.items() if value is not None}
        return Response(ENCODER.encode(given), media_type=JSON)
    from kernelwright.service.tables.writing import write_arrow, write_csv  # polars is slow to import.

    content = (write_csv if media_type == CSV else write_arrow)(question.lines.columns(found))
    return Response(content, 200, table_headers(f"{version.name}@{version.number}", question.notices), media_type)


@router.post(
    "/{ref}/predict",
    response_model=Predictions,
    responses={200: {"content": {CSV: {}, ARROW: {}}}} | problem_responses(400, 404, 413, 429),
    openapi_extra=documented_body(PredictRequest, examples.PREDICT, PredictOptions),
)
async def predict(ref: RefPath, request: Request) -> Response:
    """Predict rows sent as JSON or as a file. `Accept` may ask for CSV or Arrow."""
    service = service_of(request)
    media_type = preferred_type(header(request, b"accept") or JSON)
    upload = await read_upload(request)
    options = parse_options(upload.options, PredictOptions) if upload.options else _NO_OPTIONS
    if options.keep and media_type == JSON:
        raise InputError(f"keep is for a reply as a table: send Accept: {CSV}, or {ARROW}.")
    loaded = await service.serving.get(ref)
    model, question = loaded.model, _small_question(service, loaded, upload, options)
    if question and media_type == JSON and is_quick(model, question):
        return _answer(service, loaded, question, media_type)
    return await service.pool.run(
        lambda: _answer(service, loaded, question or _question(service, model, upload, options), media_type)
    )


def _score(service: Service, loaded: Loaded, upload: Upload) -> Score:
    options, notices = parse_options(upload.options, ReadOptions), None
    if upload.is_json:
        body = parse_json(upload.content, ScoreRequest, service.settings)
        table = model_table(service, loaded.model, body.data, body.X, body.y)
    else:
        table, notices = rows_to_score(service.settings, loaded.model, upload.content, options)
    _check_time(service, loaded.model, rows_of(table))
    with naming_rows(table):
        metrics = loaded.model.score(table)
    return Score(model=loaded.version.name, version=loaded.version.number, notices=notices, **vars(metrics))


@router.post(
    "/{ref}/score",
    response_model=Score,
    responses=problem_responses(400, 404, 413, 429),
    openapi_extra=documented_body(ScoreRequest, examples.SCORE, ReadOptions),
)
async def score(ref: RefPath, request: Request) -> Response:
    """Measure a model's error on labelled rows, sent as JSON or as a file."""
    service = service_of(request)
    upload = await read_upload(request)
    return reply(await service.pool.run(_score, service, await service.serving.get(ref), upload))
