"""/v1/models/{ref}/predict and /score"""

from functools import partial
from typing import Literal

from fastapi import APIRouter, Request, Response
from pydantic import Field

from kernelwright.core.data.table import Table
from kernelwright.core.errors import InputError
from kernelwright.core.model import Model, Prediction
from kernelwright.core.report import Notice
from kernelwright.core.spec import Interval
from kernelwright.service.access import Right
from kernelwright.service.api import examples
from kernelwright.service.api.answering import (
    INLINE_BYTES,
    Question,
    Step,
    Writer,
    at_once,
    attended,
    first_lane,
    loaded_for,
    prediction,
)
from kernelwright.service.api.bodies import PredictRequest, ScoreRequest
from kernelwright.service.api.documentation import RefPath, documented_body
from kernelwright.service.api.guard import key_of
from kernelwright.service.api.problems import problem_responses
from kernelwright.service.api.replies import ENCODER, Predictions, Score, reply
from kernelwright.service.api.requests import Upload, header, parse_json, parse_options, read_upload, service_of
from kernelwright.service.api.stored import names_datasets
from kernelwright.service.api.streaming import in_pieces, json_pieces, table_pieces
from kernelwright.service.api.table_replies import ARROW, CSV, JSON, Lines, preferred_type, table_headers
from kernelwright.service.api.tables import (
    kept_columns,
    model_table,
    rows_of,
    rows_to_predict,
    rows_to_score,
)
from kernelwright.service.batch import check_time
from kernelwright.service.parts import Service
from kernelwright.service.pool import Lane
from kernelwright.service.row_numbers import naming_rows
from kernelwright.service.serving import Loaded
from kernelwright.service.store.models import Version
from kernelwright.service.tables.json_matrix import plain_matrix
from kernelwright.service.tables.reading.options import LIST, ReadOptions, named

router = APIRouter(prefix="/v1/models", tags=["predictions"])

_SCORING_COPIES = 3
"""A score is not computed in chunks, and takes about this many times the memory of its encoded rows."""


class PredictOptions(ReadOptions):
    interval: Literal["confidence", "prediction"] | None = Field(None, description="`interval.kind`, for a file.")
    level: float | None = Field(None, gt=0, lt=1, description="`interval.level`, for a file.")
    slopes: bool = Field(False, description="`slopes`, for a file.")
    quantiles: str = Field(
        "", pattern=r"^(0?\.\d+(,0?\.\d+)*)?$", description="`quantiles`, such as `0.1,0.9`, for a file."
    )
    keep: str = Field(
        "", pattern=LIST, max_length=10_000, description="Columns to copy to a CSV or Arrow reply, or `*`."
    )

    @property
    def probabilities(self) -> list[float]:
        return [float(each) for each in self.quantiles.split(",") if each]


def wanted_interval(kind: Literal["confidence", "prediction"] | None, level: float | None) -> Interval | None:
    """Either of them asks for one."""
    if kind is None and level is None:
        return None
    return Interval(kind=kind or Interval.kind, level=Interval.level if level is None else level)


_NO_OPTIONS = PredictOptions()


def _json_question(request: Request, model: Model, body: PredictRequest, options: PredictOptions) -> Question:
    if (interval := wanted_interval(options.interval, options.level)) and body.interval:
        raise InputError("interval is in both the query and the body: give it once.")
    if names_datasets(body.data) and (key := key_of(request.scope)):  # With `keep`, the reply holds the dataset's rows.
        key.require(Right.WRITE if options.keep else Right.READ)
    service = service_of(request)
    table = model_table(service, model, body.data, body.X, None, lambda names: named(options.keep, names, "keep"))
    lines = Lines(kept_columns(service.settings, table, body.data, options.keep))
    return Question(
        table,
        body.interval or interval,
        body.slopes or options.slopes,
        None,
        lines,
        body.quantiles or options.probabilities,
    )


def _question(request: Request, model: Model, upload: Upload, options: PredictOptions) -> Question:
    settings = service_of(request).settings
    if upload.is_json:
        return _json_question(request, model, parse_json(upload.content, PredictRequest, settings), options)
    table, notices, lines = rows_to_predict(settings, model, upload.content, options, options.keep)
    return Question(
        table, wanted_interval(options.interval, options.level), options.slopes, notices, lines, options.probabilities
    )


def _small_question(request: Request, loaded: Loaded, upload: Upload, options: PredictOptions) -> Question | Lane:
    """Or the lane in which to read it, if that is more than the event loop should do."""
    if not upload.is_json or len(upload.content) > INLINE_BYTES:
        return Lane.for_body(upload.content)
    settings = service_of(request).settings
    if not upload.options and (matrix := plain_matrix(upload.content, loaded.numeric_names)) is not None:
        settings.check_table(*matrix.shape)
        return Question(matrix)
    if names_datasets((body := parse_json(upload.content, PredictRequest, settings)).data):
        return Lane.MEDIUM
    return Lane.SMALL if options.keep else _json_question(request, loaded.model, body, options)


def _document(version: Version, found: Prediction, notices: list[Notice] | None) -> dict[str, object]:
    """`Predictions`, without pydantic, which would check each number."""
    targets = {name: _given(vars(own)) for name, own in (found.targets or {}).items()} or None
    return _given(
        {"model": version.name, "version": version.number, **vars(found), "targets": targets, "notices": notices}
    )


def _given(fields: dict[str, object]) -> dict[str, object]:
    return {name: value for name, value in fields.items() if value is not None}


def _writer(version: Version, question: Question, media_type: str) -> Writer:
    notices, lines = question.notices, question.lines
    if media_type == JSON:
        return lambda found: in_pieces(json_pieces(_document(version, found, notices)), JSON)
    headers = table_headers(f"{version.name}@{version.number}", notices)
    return lambda found: in_pieces(table_pieces(found, lines, media_type), media_type, headers)


@router.post(
    "/{ref}/predict",
    response_model=Predictions,
    responses={200: {"content": {CSV: {}, ARROW: {}}}} | problem_responses(400, 404, 413, 429),
    openapi_extra=documented_body(PredictRequest, examples.PREDICT, PredictOptions),
)
async def predict(ref: RefPath, request: Request) -> Response:
    """Predict rows sent as JSON or as a file. `Accept` may ask for CSV or Arrow."""
    media_type = preferred_type(header(request, b"accept") or JSON)
    upload = await read_upload(request)
    options = parse_options(upload.options, PredictOptions) if upload.options else _NO_OPTIONS
    if options.keep and media_type == JSON:
        raise InputError(f"keep is for a reply as a table: send Accept: {CSV}, or {ARROW}.")
    loaded = await loaded_for(request, ref)
    small = _small_question(request, loaded, upload, options)
    if isinstance(small, Question) and media_type == JSON and (found := at_once(request, loaded.model, small)):
        return Response(ENCODER.encode(_document(loaded.version, found, None)), media_type=JSON)

    def read() -> Step:
        question = small if isinstance(small, Question) else _question(request, loaded.model, upload, options)
        return prediction(request, loaded, question, _writer(loaded.version, question, media_type))

    lane = first_lane(loaded, small) if isinstance(small, Question) else small
    return await attended(request, [loaded], Step(lane, read))


def _scoring(service: Service, loaded: Loaded, table: Table, notices: list[Notice] | None) -> Step:
    model, version, rows = loaded.model, loaded.version, rows_of(table)
    check_time(service.pool, rows, seconds := model.seconds(rows), also="")
    service.pool.rows.hold(8 * rows * (len(table) + _SCORING_COPIES * (len(model.features) + 1)))

    def work() -> Response:
        with naming_rows(table):
            metrics = model.score(table)
        return reply(Score(model=version.name, version=version.number, notices=notices, **vars(metrics)))

    return Step(Lane.for_seconds(seconds), work)


def _read_for_scoring(service: Service, loaded: Loaded, upload: Upload) -> Step:
    options = parse_options(upload.options, ReadOptions)
    if not upload.is_json:
        return _scoring(service, loaded, *rows_to_score(service.settings, loaded.model, upload.content, options))
    body = parse_json(upload.content, ScoreRequest, service.settings)

    def read() -> Step:
        model = loaded.model
        table = model_table(service, model, body.data, body.X, body.y, lambda _: model.targets or [model.target.name])
        return _scoring(service, loaded, table, None)

    return Step(Lane.MEDIUM, read) if names_datasets(body.data) else read()


@router.post(
    "/{ref}/score",
    response_model=Score,
    responses=problem_responses(400, 404, 413, 429),
    openapi_extra=documented_body(ScoreRequest, examples.SCORE, ReadOptions),
)
async def score(ref: RefPath, request: Request) -> Response:
    """Measure a model's error on labelled rows, sent as JSON or as a file."""
    upload = await read_upload(request)
    loaded = await loaded_for(request, ref)
    read = partial(_read_for_scoring, service_of(request), loaded, upload)
    return await attended(request, [loaded], Step(Lane.for_body(upload.content), read))
