"""/v2: the Open Inference Protocol (KServe v2) over REST, with Triton's binary tensors."""

import asyncio
from contextlib import suppress
from functools import partial
from importlib.metadata import version as installed
from itertools import chain
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
from fastapi import APIRouter, Request, Response
from msgspec import Meta, Struct
from pydantic import BaseModel

from kernelwright.core.errors import InputError, unknown_name
from kernelwright.core.model import Prediction
from kernelwright.service.answer_columns import slope_columns
from kernelwright.service.api import examples
from kernelwright.service.api.answering import (
    INLINE_BYTES,
    Question,
    Step,
    at_once,
    attended,
    first_lane,
    loaded_for,
    prediction,
)
from kernelwright.service.api.documentation import NamePath, VersionPath, documented_body
from kernelwright.service.api.predictions import PredictOptions, wanted_interval
from kernelwright.service.api.replies import ENCODER
from kernelwright.service.api.requests import Parts, header, parse_options, read_body, service_of
from kernelwright.service.api.streaming import in_pieces, json_pieces
from kernelwright.service.api.tensors import InputTensor, input_table, output_tensor, raw_tensor
from kernelwright.service.errors import Malformed, Unavailable
from kernelwright.service.parts import Service
from kernelwright.service.pool import Lane
from kernelwright.service.serving import Loaded
from kernelwright.service.settings import MIB
from kernelwright.service.tables.json_text import split_fields

_JSON_LENGTH = "inference-header-content-length"
_FLAGS = ("extrapolated", "empty_window", "missing_input", "unseen_category", "filled_input", "far_from_data")
_MOST_VERSIONS = 1_000
_FEW_ROWS = 1_000
"""Their reply is quicker to write whole."""


class OutputParameters(Struct, frozen=True):
    binary_data: bool | None = None


class WantedOutput(Struct):
    name: str
    parameters: OutputParameters | None = None


class InferenceParameters(Struct, frozen=True):
    """`interval` or `level` adds the outputs `lower` and `upper`."""

    binary_data_output: bool = False
    interval: Literal["confidence", "prediction"] | None = None
    level: float | None = None
    quantiles: list[float] | str | None = None
    """A list, or text such as `0.1,0.9`, since the protocol's parameters are plain values. Each adds `quantile_0.1`."""
    slopes: bool = False
    """Adds `slope_x` for each numeric feature, and with an interval `lower_slope_x` and `upper_slope_x`."""


class InferenceRequest(Struct):
    inputs: Annotated[list[InputTensor], Meta(min_length=1)]
    outputs: list[WantedOutput] | None = None
    parameters: InferenceParameters | None = None
    id: Annotated[str, Meta(max_length=1_000)] | None = None


class TensorMetadata(BaseModel):
    name: str
    datatype: str
    shape: list[int]


class OutputTensor(TensorMetadata):
    data: list[float | bool | None] | None = None
    parameters: dict[str, int] | None = None


class InferenceResponse(BaseModel):
    model_name: str
    model_version: str
    id: str | None = None
    outputs: list[OutputTensor]


class ServerMetadata(BaseModel):
    name: str
    version: str
    extensions: list[str]


class ModelMetadata(BaseModel):
    name: str
    versions: list[str]
    platform: str
    inputs: list[TensorMetadata]
    outputs: list[TensorMetadata]


class ServerHealth(BaseModel):
    live: bool = True
    ready: bool = True


class ModelReadiness(BaseModel):
    name: str
    ready: bool


class InferenceError(BaseModel):
    error: str


router = APIRouter(
    prefix="/v2",
    tags=["open inference protocol"],
    responses={status: {"model": InferenceError, "description": "The cause."} for status in ("4XX", "5XX")},
)
_REQUEST = msgspec.json.Decoder(InferenceRequest)
_INFER: dict[str, Any] = {
    "response_model": InferenceResponse,
    "responses": {200: {"content": {"application/octet-stream": {}}}},
    "openapi_extra": documented_body(InferenceRequest, examples.INFER),
}


@router.get("")
@router.get("/", include_in_schema=False)  # The protocol's own OpenAPI document spells it so.
async def server_metadata() -> ServerMetadata:
    """The server's name, version and extensions."""
    return ServerMetadata(name="kernelwright", version=installed("kernelwright"), extensions=["binary_tensor_data"])


@router.get("/health/live")
async def server_live() -> ServerHealth:
    """As `/healthz`."""
    return ServerHealth()


@router.get("/health/ready")
async def server_ready() -> ServerHealth:
    """As `/readyz`."""
    return ServerHealth()


@router.get("/models/{name}")
async def model_metadata(name: NamePath, service: Parts) -> ModelMetadata:
    """The newest version's inputs and outputs."""
    loaded = await service.serving.get(name)
    name, features, versions = loaded.version.name, loaded.model.inputs, [loaded.version]
    with suppress(Unavailable):
        if service.serving.catalogue_up:
            versions = await asyncio.to_thread(service.store.models.versions, name, None, _MOST_VERSIONS)
    if loaded.numeric_names:
        inputs = [TensorMetadata(name="X", datatype="FP64", shape=[-1, len(features)])]
    else:
        datatypes = {feature.name: "FP64" if feature.type == "number" else "BYTES" for feature in features}
        inputs = [TensorMetadata(name=column, datatype=datatypes[column], shape=[-1]) for column in datatypes]
    probabilities = [f"probability_{label}" for label in loaded.model.target.classes or ()]
    outputs = dict.fromkeys(["predictions", *probabilities], "FP64") | dict.fromkeys(_FLAGS, "BOOL")
    outputs |= {f"{target}.predictions": "FP64" for target in loaded.model.targets}
    return ModelMetadata(
        name=name,
        versions=[str(version.number) for version in reversed(versions)],
        platform="kernelwright",
        inputs=inputs,
        outputs=[TensorMetadata(name=output, datatype=outputs[output], shape=[-1]) for output in outputs],
    )


@router.get("/models/{name}/versions/{version}")
async def version_metadata(name: NamePath, version: VersionPath, service: Parts) -> ModelMetadata:
    """A version's inputs and outputs."""
    return await model_metadata(f"{name}@{version}", service)


@router.get("/models/{name}/ready")
async def model_ready(name: NamePath, service: Parts) -> ModelReadiness:
    """Loads the newest version."""
    return ModelReadiness(name=(await service.serving.get(name)).version.name, ready=True)


@router.get("/models/{name}/versions/{version}/ready")
async def version_ready(name: NamePath, version: VersionPath, service: Parts) -> ModelReadiness:
    """Loads a version."""
    return await model_ready(f"{name}@{version}", service)


def _parsed(service: Service, loaded: Loaded, body: bytes, length: str) -> tuple[InferenceRequest, Question]:
    if not (length.isdecimal() and len(length) < 20 and (end := int(length)) <= len(body)):
        raise Malformed(f"{_JSON_LENGTH} must be the length of the JSON at the start of the body, in bytes.")
    if body and not end:
        asked = InferenceRequest(
            [raw_tensor(len(body), len(loaded.numeric_names))], parameters=InferenceParameters(binary_data_output=True)
        )
        return asked, Question(input_table(asked.inputs, memoryview(body), loaded.model.inputs, service.settings))
    split_fields(text := body[:end], service.settings, flat_tables=True)
    try:
        asked = _REQUEST.decode(text)
    except msgspec.DecodeError as error:
        raise InputError(f"This is not an inference request: {str(error)[-300:]}.") from None
    table = input_table(asked.inputs, memoryview(body)[end:], loaded.model.inputs, service.settings)
    wishes = asked.parameters
    if wishes is None:
        return asked, Question(table)
    listed = wishes.quantiles
    quantiles = (
        parse_options({"quantiles": listed}, PredictOptions).probabilities if isinstance(listed, str) else listed
    )
    return asked, Question(
        table, wanted_interval(wishes.interval, wishes.level), wishes.slopes, quantiles=quantiles or ()
    )


def _answers(found: Prediction) -> dict[str, Any]:
    outputs: dict[str, Any] = {"predictions": found.predictions}
    if found.lower is not None:
        outputs |= {"lower": found.lower, "upper": found.upper}
    outputs |= {f"quantile_{name}": values for name, values in (found.quantiles or {}).items()}
    outputs |= {f"probability_{label}": values for label, values in (found.probabilities or {}).items()}
    return outputs | slope_columns(found)


def _response(loaded: Loaded, asked: InferenceRequest, found: Prediction) -> Response:
    outputs = _answers(found)
    for flag in _FLAGS:
        outputs[flag] = np.zeros(len(found.predictions), dtype=bool)
        if flag in found.flags:
            outputs[flag][found.flags[flag]] = True
    for target, answers in (found.targets or {}).items():
        outputs |= {f"{target}.{name}": values for name, values in _answers(answers).items()}
    by_default = asked.parameters is not None and asked.parameters.binary_data_output
    named = {
        output.name: output.parameters.binary_data if output.parameters else None for output in asked.outputs or ()
    }
    wanted = named or dict.fromkeys(outputs)
    if unknown := wanted.keys() - outputs.keys():
        raise unknown_name("The output", min(unknown), outputs)
    tensors = [output_tensor(name, outputs[name], by_default if own is None else own) for name, own in wanted.items()]
    identity = {"model_name": loaded.version.name, "model_version": str(loaded.version.number)}
    if asked.id is not None:
        identity["id"] = asked.id
    document = {**identity, "outputs": [entry for entry, _ in tensors]}
    if not any(payload for _, payload in tensors):
        if len(found.predictions) <= _FEW_ROWS:
            return Response(ENCODER.encode(document), media_type="application/json")
        return in_pieces(json_pieces(document), "application/json")
    length = sum(map(len, json_pieces(document)))
    binary = (bytes(payload[at : at + MIB]) for _, payload in tensors for at in range(0, len(payload), MIB))
    headers = {_JSON_LENGTH: str(length), "content-length": str(length + sum(len(payload) for _, payload in tensors))}
    return in_pieces(chain(json_pieces(document), binary), "application/octet-stream", headers)


@router.post("/models/{name}/infer", **_INFER)
async def infer(name: NamePath, request: Request) -> Response:
    """Predict from the newest version: one matrix with a column for each feature, or a tensor for each column."""
    service, body = service_of(request), await read_body(request)
    loaded, length = await loaded_for(request, name), header(request, _JSON_LENGTH.encode()) or str(len(body))
    small = _parsed(service, loaded, body, length) if len(body) <= INLINE_BYTES else None
    if small and (found := at_once(request, loaded.model, small[1])):
        return _response(loaded, small[0], found)

    def read() -> Step:
        asked, question = small or _parsed(service, loaded, body, length)
        return prediction(request, loaded, question, partial(_response, loaded, asked))

    return await attended(request, [loaded], Step(first_lane(loaded, small[1]) if small else Lane.for_body(body), read))


@router.post("/models/{name}/versions/{version}/infer", **_INFER)
async def infer_version(name: NamePath, version: VersionPath, request: Request) -> Response:
    """Predict from a version."""
    return await infer(f"{name}@{version}", request)
