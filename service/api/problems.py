"""RFC 9457 problem documents, and the only map from errors to statuses."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any

from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from kernelwright.core.errors import quoted
from kernelwright.service.api.validation import FieldError, InvalidFields, parameter_errors
from kernelwright.service.errors import INTERNAL, Failure, failure_of

log = logging.getLogger(__name__)

MEDIA_TYPE = "application/problem+json"
STATUSES = {
    "malformed": 400,
    "unauthorised": 401,
    "forbidden": 403,
    "not_found": 404,
    "method_not_allowed": 405,
    "conflict": 409,
    "cancelled": 409,
    "body_too_large": 413,
    "invalid_input": 422,
    "over_limit": 422,
    "not_converged": 422,
    "time_limit": 422,
    "memory_limit": 422,
    "busy": 429,
    "damaged_file": 500,
    "worker_died": 500,
    "internal": 500,
    "interrupted": 503,
    "unavailable": 503,
}
# Fixed here, since Python's own phrases for 413 and 422 depend on its version.
TITLES = {status: HTTPStatus(status).phrase for status in STATUSES.values()} | {
    413: "Content Too Large",
    422: "Unprocessable Content",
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


def problem(
    failure: Failure,
    errors: list[FieldError] | None = None,
    fit: str | None = None,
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
        fit=fit,
    )
    return Response(document.model_dump_json(exclude_none=True), status, headers or _HEADERS.get(status), MEDIA_TYPE)


def problem_responses(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """For a route's entry in the OpenAPI document."""
    content = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
    codes = {status: ", ".join(f"`{code}`" for code in STATUSES if STATUSES[code] == status) for status in statuses}
    return {status: {"description": f"{TITLES[status]}: {codes[status]}", "content": content} for status in statuses}


async def answer_error(request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        error = InvalidFields(parameter_errors(error.errors()))
    if isinstance(error, HTTPException):
        route = f"{request.method} {quoted(request.scope['path'])}"
        code = "method_not_allowed" if error.status_code == 405 else "not_found"
        return problem(Failure(code, f"There is no route {route}. /docs lists the routes."), headers=error.headers)
    if isinstance(error, ClientDisconnect):
        return problem(Failure("malformed", "The connection closed before the body was complete."))
    if (failure := failure_of(error)) is INTERNAL:
        log.error("%s %r met a fault", request.method, request.scope["path"], exc_info=error)
    return problem(failure, error.errors if isinstance(error, InvalidFields) else None)


@dataclass(frozen=True)
class Problems:
    """Middleware that answers any error with a problem document."""

    app: ASGIApp

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        answering = scope["type"] != "http"

        async def noting_send(message: Message) -> None:
            nonlocal answering
            answering = True
            await send(message)

        try:
            await self.app(scope, receive, noting_send)
        except Exception as error:
            if answering:
                raise
            response = await answer_error(Request(scope), error)
            await response(scope, receive, send)
