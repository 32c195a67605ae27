"""RFC 9457 problem documents, and the only map from errors to statuses."""

import logging
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from fastapi.exceptions import RequestValidationError
from fastapi.routing import iter_route_contexts
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response

from kernelwright.core.errors import quoted
from kernelwright.service.api.prefix import route_path
from kernelwright.service.api.validation import FieldError, InvalidFields, parameter_errors
from kernelwright.service.errors import INTERNAL, Failure, failure_of
from kernelwright.service.store.job import JobKind

log = logging.getLogger(__name__)

MEDIA_TYPE = "application/problem+json"
STATUSES = {
    "malformed": 400,
    "unauthorised": 401,
    "forbidden": 403,
    "not_found": 404,
    "method_not_allowed": 405,
    "timed_out": 408,
    "conflict": 409,
    "cancelled": 409,
    "body_too_large": 413,
    "invalid_input": 422,
    "over_limit": 422,
    "not_converged": 422,
    "time_limit": 422,
    "memory_limit": 422,
    "busy": 429,
    "abandoned": 499,  # nginx's. Only the log and the metrics see it.
    "damaged_file": 500,
    "worker_died": 500,
    "internal": 500,
    "interrupted": 503,
    "unavailable": 503,
}
# Fixed here, since Python's own phrases for 413 and 422 depend on its version.
TITLES = {status.value: status.phrase for status in HTTPStatus} | {
    413: "Content Too Large",
    422: "Unprocessable Content",
    499: "Client Closed Request",
}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}, 503: {"Retry-After": "5"}}
_LONGEST_DETAIL = 1500


class Problem(BaseModel):
    """An RFC 9457 problem document."""

    model_config = {"use_attribute_docstrings": True}

    type: str
    title: str
    status: int
    code: str
    """The kind of problem, for a program to act on."""
    detail: str
    """The cause, and what would be accepted."""
    errors: list[FieldError] | None = None
    """The fields at fault."""
    fit: str | None = None
    """The id of the fit that did not succeed."""
    prediction: str | None = None
    """Likewise, of a prediction in the background."""


def problem(
    failure: Failure,
    errors: list[FieldError] | None = None,
    job: Mapping[JobKind, str] | None = None,
    headers: Mapping[str, str] | None = None,
) -> Response:
    status = STATUSES.get(failure.code, 500)
    document = Problem(
        type="about:blank",
        title=TITLES[status],
        status=status,
        code=failure.code,
        detail=failure.detail[:_LONGEST_DETAIL],
        errors=errors,
        fit=job.get("fit") if job else None,
        prediction=job.get("prediction") if job else None,
    )
    return Response(document.model_dump_json(exclude_none=True), status, headers or _HEADERS.get(status), MEDIA_TYPE)


def problem_responses(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """For a route's entry in the OpenAPI document."""
    content = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
    codes = {status: ", ".join(f"`{code}`" for code in STATUSES if STATUSES[code] == status) for status in statuses}
    return {status: {"description": f"{TITLES[status]}: {codes[status]}", "content": content} for status in statuses}


def _allowed(request: Request) -> str:
    """Starlette names the methods of only the first route that has the path."""
    path = route_path(request.scope)
    routes = [route for route in iter_route_contexts(request.app.routes) if route.path_regex.match(path)]
    methods = {method for route in routes for method in route.methods or ["GET"]}
    return ", ".join(sorted(methods | {"HEAD"} if "GET" in methods else methods))


def _failure(request: Request, error: Exception) -> Failure:
    if isinstance(error, HTTPException):
        path = quoted(route_path(request.scope))
        if error.status_code == 405:
            return Failure("method_not_allowed", f"{path} takes {_allowed(request)}, not {request.method}.")
        hint = " Leave out the last slash." if route_path(request.scope).endswith("/") else ""
        return Failure("not_found", f"There is no route {path}.{hint} /docs lists the routes.")
    if isinstance(error, ClientDisconnect):
        return Failure("malformed", "The connection closed before the body was complete.")
    if (failure := failure_of(error)) is INTERNAL:
        log.error("A request met a fault", exc_info=error)
    elif STATUSES.get(failure.code, 500) >= 500:
        log.warning("%s", failure.detail)
    return failure


async def answer_error(request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        error = InvalidFields(parameter_errors(error.errors()))
    failure = _failure(request, error)
    headers = {"Allow": _allowed(request)} if failure.code == "method_not_allowed" else None
    if route_path(request.scope).split("/")[1:2] != ["v2"]:
        return problem(failure, error.errors if isinstance(error, InvalidFields) else None, headers=headers)
    # The Open Inference Protocol has its own form of error, and 400 for any bad request.
    status = STATUSES.get(failure.code, 500)
    document = {"error": failure.detail[:_LONGEST_DETAIL]}
    return JSONResponse(document, 400 if status == 422 else status, headers or _HEADERS.get(status))
