"""Checks a request's key, or its Host and Origin, before any of its body is read."""

import re
from dataclasses import dataclass

from starlette.types import ASGIApp, Receive, Scope, Send

from kernelwright.service.access import Access

PROBES = frozenset({"/healthz", "/readyz", "/v2/health/live", "/v2/health/ready"})
_PUBLIC = frozenset({"/", "/docs", "/openapi.json"})
_PUBLIC_FOLDERS = ("/docs/", "/page/")
_CHANGES_NOTHING = re.compile(r"(GET|HEAD) .*|POST /v[12]/models/.+/(predict|score|infer)")


@dataclass(frozen=True)
class Guard:
    app: ASGIApp

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and (path := scope["path"]) not in PROBES:
            access: Access = scope["state"]["service"].access
            headers: dict[bytes, bytes] = dict(scope["headers"])
            if not access.keys:
                origin = headers.get(b"origin")
                host = headers.get(b"host", b"localhost").decode("latin-1").lower()
                access.check_site(host, None if origin is None else origin.decode("latin-1").lower())
            elif path not in _PUBLIC and not path.startswith(_PUBLIC_FOLDERS):
                writes = not _CHANGES_NOTHING.fullmatch(f"{scope['method']} {path}")
                access.check_key(headers.get(b"authorization", b""), writes)
        await self.app(scope, receive, send)
