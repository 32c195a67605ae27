"""Checks a request's key, or its Host and Origin, before any of its body is read."""

import re
from dataclasses import dataclass

from starlette.types import ASGIApp, Receive, Scope, Send

from kernelwright.service.access import Access, Key, Right
from kernelwright.service.api.prefix import route_path

PROBES = frozenset({"/healthz", "/readyz", "/v2/health/live", "/v2/health/ready"})
_PUBLIC = frozenset({"/", "/docs", "/openapi.json"})
_PUBLIC_FOLDERS = ("/docs/", "/page/")
# Clients of the Open Inference Protocol read a model's inputs before they predict.
_PREDICTS = re.compile(r"POST /v[12]/models/.+/(predict|infer)|(GET|HEAD) /v2(/.*)?")
_READS = re.compile(r"(GET|HEAD) .*|POST /v1/models/.+/score")
_USERS_ROWS = re.compile(r"(GET|HEAD) /v1/(models/[^/]+/residuals|datasets/[^/]+/rows)")


def _right_needed(request_line: str) -> Right:
    if _USERS_ROWS.fullmatch(request_line):
        return Right.WRITE
    if _PREDICTS.fullmatch(request_line):
        return Right.PREDICT
    return Right.READ if _READS.fullmatch(request_line) else Right.WRITE


def key_of(scope: Scope) -> Key | None:
    """None on a server without keys."""
    return scope.get("key")


@dataclass(frozen=True)
class Guard:
    app: ASGIApp

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and (path := route_path(scope)) not in PROBES:
            access: Access = scope["state"]["service"].access
            headers: dict[bytes, bytes] = dict(scope["headers"])
            if not access.keys:
                origin = headers.get(b"origin")
                host = headers.get(b"host", b"localhost").decode("latin-1").lower()
                access.check_site(host, None if origin is None else origin.decode("latin-1").lower())
            elif path not in _PUBLIC and not path.startswith(_PUBLIC_FOLDERS):
                scope["key"] = key = access.identify(headers.get(b"authorization", b""))
                key.require(_right_needed(f"{scope['method']} {path}"))
        await self.app(scope, receive, send)
