"""Calls the routes that predict directly, since FastAPI's dispatch would cost more than a small prediction does."""

from collections.abc import Sequence
from dataclasses import dataclass

from fastapi.routing import APIRoute
from starlette.requests import Request
from starlette.types import ASGIApp, Receive, Scope, Send

from kernelwright.service.api.prefix import route_path


@dataclass(frozen=True)
class Shortcut:
    app: ASGIApp
    routes: Sequence[APIRoute]
    """POST routes that take only the request and text from its path."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") == "POST":
            path = route_path(scope)
            for route in self.routes:
                if found := route.path_regex.match(path):
                    scope["route"] = route
                    response = await route.endpoint(request=Request(scope, receive), **found.groupdict())
                    await response(scope, receive, send)
                    return
        await self.app(scope, receive, send)
