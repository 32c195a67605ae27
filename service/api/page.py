"""/ and the files that it loads."""

from pathlib import Path

from fastapi import APIRouter
from fastapi.responses import FileResponse

from kernelwright.core.errors import quoted
from kernelwright.service import page
from kernelwright.service.errors import NotFound

router = APIRouter(include_in_schema=False)

_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_FILES = {path.name: path for path in Path(page.__file__).parent.iterdir() if path.suffix in _MEDIA_TYPES}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob:; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


@router.get("/page/{name}")
async def page_file(name: str) -> FileResponse:
    if name not in _FILES:
        raise NotFound(f"The page has no file {quoted(name)}.")
    return FileResponse(_FILES[name], headers=_HEADERS, media_type=_MEDIA_TYPES[_FILES[name].suffix])


@router.get("/")
async def home() -> FileResponse:
    return await page_file("index.html")
