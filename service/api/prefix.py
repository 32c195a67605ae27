"""Serving under a path, behind a proxy that strips it. ASGI puts it back in front of each request's `path`."""

from dataclasses import dataclass

from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send


def route_path(scope: Scope) -> str:
    """The path as the routes spell it. A mount lengthens `root_path`, and keeps the app's in `app_root_path`."""
    path: str = scope["path"]
    return path.removeprefix(scope.get("app_root_path", scope["root_path"]))


@dataclass(frozen=True)
class PrefixedLocations:
    app: ASGIApp
    root_path: str

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def prefixed_send(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                if headers.get("location", "").startswith("/"):
                    headers["location"] = self.root_path + headers["location"]
            await send(message)

        await self.app(scope, receive, prefixed_send)
