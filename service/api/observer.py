"""What every request gets: an id, a problem document if it raises, a measurement and a line in the log."""

import re
from asyncio import CancelledError
from dataclasses import dataclass
from random import getrandbits
from time import perf_counter
from traceback import clear_frames

from opentelemetry import trace
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from kernelwright.service.api.guard import PROBES, key_of
from kernelwright.service.api.prefix import route_path
from kernelwright.service.api.problems import answer_error
from kernelwright.service.errors import Unavailable
from kernelwright.service.logs import RequestLog, request_fields
from kernelwright.service.metrics import request_ended

_REQUEST_ID = re.compile(rb"[\w.:=/+-]{1,128}")
_TRACE_PARENT = re.compile(rb"[0-9a-f]{2}-([0-9a-f]{32})-")
_POLLED = PROBES | {"/metrics"}


def _ids(scope: Scope, traced: bool) -> dict[str, str]:
    headers = dict(scope["headers"])
    offered = headers.get(b"x-request-id")
    ids = {"request_id": offered.decode() if offered and _REQUEST_ID.fullmatch(offered) else f"{getrandbits(96):024x}"}
    if traced:
        ids["trace_id"] = trace.format_trace_id(trace.get_current_span().get_span_context().trace_id)
    elif b"traceparent" in headers and (parent := _TRACE_PARENT.match(headers[b"traceparent"])):
        ids["trace_id"] = parent[1].decode()
    return ids


@dataclass(frozen=True)
class Observer:
    app: ASGIApp
    log: RequestLog
    traced: bool

    def _record(self, scope: Scope, status: int, seconds: float, ids: dict[str, str]) -> None:
        """Neither the query, the headers nor the body is logged: they may hold keys or data."""
        method, path = scope["method"], route_path(scope)
        request_ended(method, scope["route"].path if "route" in scope else "other", status, seconds, scope.get("model"))
        if status >= 400 or path not in _POLLED:
            fields = {"method": method, "path": path[:200], "status": status, "ms": round(seconds * 1e3, 2), **ids}
            if key := key_of(scope):
                fields["key"] = key.fingerprint
            self.log.add(status >= 500, fields)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        started, status, ids = perf_counter(), 0, _ids(scope, self.traced)

        async def labelled_send(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message["headers"], (b"x-request-id", ids["request_id"].encode())]
            await send(message)

        token = request_fields.set(ids)
        try:
            await self.app(scope, receive, labelled_send)
        except (Exception, CancelledError) as error:  # The server cancels what outlasts its time to drain.
            if status:
                raise
            cause = error if isinstance(error, Exception) else Unavailable("The server is stopping. Try again.")
            response = await answer_error(Request(scope), cause)
            clear_frames(error.__traceback__)  # Or a cycle would keep the request's tables until the next collection.
            await response(scope, receive, labelled_send)
        finally:
            self._record(scope, status or 500, perf_counter() - started, ids)
            request_fields.reset(token)
