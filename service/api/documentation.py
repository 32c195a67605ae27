"""The OpenAPI document. Routes read their own bodies, so FastAPI has to be told about those."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any

import msgspec
from fastapi import FastAPI, Header, Path
from fastapi.openapi.utils import get_openapi
from pydantic import BaseModel, TypeAdapter

from kernelwright.service.api import examples
from kernelwright.service.api.bodies import BODIES
from kernelwright.service.api.guard import PROBES
from kernelwright.service.api.problems import Problem, problem_responses
from kernelwright.service.api.requests import adapter

Json = dict[str, Any]

_REF = "#/components/schemas/{model}"
_FILE = {"type": "string", "format": "binary"}
_REF_MEANS = "`ozone` (the newest version), `ozone@3` or `ozone@production`."
_EXAMPLE = {"example": {"value": examples.MODEL}}

RefPath = Annotated[str, Path(description=_REF_MEANS, openapi_examples=_EXAMPLE)]
NamePath = Annotated[str, Path(description="A model's name.", openapi_examples=_EXAMPLE)]
VersionPath = Annotated[str, Path(description="A number or an alias.", openapi_examples={"example": {"value": "1"}})]
IdPath = Annotated[str, Path(alias="id", pattern="^[0-9A-Za-z_-]+$")]
_RETRY_MEANS = "A name of your own for this request. Sent again with it, the request gets what it made the first time."
RetryKey = Annotated[str | None, Header(alias="Idempotency-Key", max_length=255, description=_RETRY_MEANS)]


def documented_body(schema: type, samples: Mapping[str, object], file_options: type[BaseModel] | None = None) -> Json:
    """A route's `openapi_extra`. With `file_options`, it takes a file too, and those as query parameters."""
    described = {"schema": {"$ref": _REF.format(model=schema.__name__)}}
    shown = {"examples": {name: {"value": sample} for name, sample in samples.items()}}
    content: Json = {"application/json": described | shown}
    extra: Json = {"requestBody": {"required": True, "content": content}}
    if file_options is not None:
        content["application/octet-stream"] = {"schema": _FILE}
        form = {"type": "object", "properties": {"file": _FILE}, "required": ["file"]}
        content["multipart/form-data"] = {"schema": form}
        extra["parameters"] = [
            {"name": name, "in": "query", "required": False, "description": part.pop("description", ""), "schema": part}
            for name, part in file_options.model_json_schema()["properties"].items()
        ]
    return extra


def openapi(app: FastAPI, structs: Iterable[type]) -> Json:
    """`structs` are the bodies that msgspec reads."""
    document = get_openapi(
        title=app.title,
        version=app.version,
        description=app.description,
        routes=app.routes,
        separate_input_output_schemas=False,
    )
    inputs = [(schema, "validation", adapter(schema)) for schema in (*BODIES, Problem)]
    _, bodies = TypeAdapter.json_schemas(inputs, ref_template=_REF)  # type: ignore[arg-type]
    components = document["components"]
    schemas = (
        components["schemas"]
        | bodies["$defs"]
        | msgspec.json.schema_components(structs, ref_template=_REF.format(model="{name}"))[1]
    )
    components["schemas"] = {name: schemas[name] for name in sorted(schemas) if "ValidationError" not in name}
    components["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    for path, operations in document["paths"].items():
        for operation in operations.values():
            if path.startswith("/v1/"):
                common = {str(status): entry for status, entry in problem_responses(401, 403, 422, 500, 503).items()}
                operation["responses"] = dict(sorted((operation["responses"] | common).items()))
            if "image/png" in (content := operation["responses"].get("200", {}).get("content", {})):
                content["application/octet-stream"] = {"schema": _FILE}  # The one binary type that generators know.
            if path not in PROBES:
                operation["security"] = [{"key": []}, {}]
    return document
