"""Reading a request: its body within the limits, then JSON validated once, or a file."""

import asyncio
import io
import re
from collections.abc import AsyncGenerator, Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from hashlib import sha256
from typing import Annotated, Any, NamedTuple, TypeVar

import msgspec
from fastapi import Depends, Request
from fastapi.dependencies.utils import get_flat_params
from fastapi.params import Header, Path
from msgspec import Raw
from pydantic import BaseModel, ByteSize, TypeAdapter, ValidationError
from pydantic_core import from_json
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import ClientDisconnect
from starlette.types import Message

from kernelwright.core.errors import BudgetError, InputError, quoted
from kernelwright.service.api.validation import InvalidFields, body_errors, parameter_errors, unknown_parameter
from kernelwright.service.errors import BodyTooLarge, Malformed, TimedOut
from kernelwright.service.parts import Service
from kernelwright.service.settings import MIB, Settings, variable
from kernelwright.service.store.retries import Retry, unquoted
from kernelwright.service.tables.json_tables import opening
from kernelwright.service.tables.json_text import FIELDS, looks_like_json, split_fields

Schema = TypeVar("Schema")
Options = TypeVar("Options", bound=BaseModel)

_BULK = frozenset({"data", "test", "X", "y"})
_INDEXED = re.compile(rb'\{\s*"-?\d')
"""A column whose cells are keyed by row number or by date."""
_COMPRESSIONS = frozenset({"gzip", "deflate", "br", "zstd"})
_MOST_BESIDE_TABLES = 4 * MIB
_MOST_VALUES_BESIDE_TABLES = 200_000
_MOST_EXPLAINED = 50_000
"""pydantic builds an error for each member of a union, for each wrong entry of a list."""


def service_of(request: Request) -> Service:
    service: Service = request.scope["state"]["service"]
    return service


async def _service(request: Request) -> Service:
    return service_of(request)  # FastAPI would run a plain function in a thread.


Parts = Annotated[Service, Depends(_service)]


adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


async def refuse_unknown_query(request: Request) -> None:
    """FastAPI would ignore it: `?version=2` would get the newest version, and a DELETE with `?dry_run=1` delete."""
    if request.query_params:
        route = request.scope["route"]
        declared = get_flat_params(route.dependant)  # The fields of a query's model are not marked as `Query`.
        known = [field.alias for field in declared if not isinstance(field.field_info, Path | Header)]
        known += [parameter["name"] for parameter in (route.openapi_extra or {}).get("parameters", ())]
        if unknown := request.query_params.keys() - known:
            raise InvalidFields([unknown_parameter(min(unknown), known)])


def retry_of(key: str | None, content: bytes, options: Mapping[str, str] | None = None) -> Retry | None:
    """A request is the same if its content and options are. A form's boundary, or the seconds to wait, may differ."""
    if not key:
        return None
    digest = sha256(msgspec.json.encode(options, order="sorted"))
    digest.update(content)
    return Retry(unquoted(key), digest.hexdigest())


def header(request: Request, name: bytes) -> str | None:
    """Several times as quick as `request.headers`, which counts in a small prediction. `name` is in lower case."""
    value: bytes | None = dict(request.scope["headers"]).get(name)
    return None if value is None else value.decode("latin-1")


def _check_size(size: int, settings: Settings) -> None:
    if size > settings.max_body:
        limit = f"{ByteSize(settings.max_body).human_readable()} ({variable('max_body')})"
        raise BodyTooLarge(f"The body is larger than the limit of {limit}.")


async def _next_part(request: Request, settings: Settings) -> Message:
    try:
        async with asyncio.timeout(settings.body_timeout):
            return await request.receive()
    except TimeoutError:
        limit = f"{settings.body_timeout:g} s ({variable('body_timeout')})"
        raise TimedOut(f"The body stopped arriving for longer than the limit of {limit}.") from None


async def read_body(request: Request) -> bytes:
    if header(request, b"content-encoding") in _COMPRESSIONS:
        raise Malformed("A compressed body is not accepted. Send it without Content-Encoding.")
    service = service_of(request)
    settings, parts = service.settings, io.BytesIO()  # It grows in place, and gives up its bytes without a copy.
    _check_size(int(header(request, b"content-length") or 0), settings)
    message = await request.receive()
    while message["type"] == "http.request":
        parts.write(message.get("body", b""))
        _check_size(size := parts.tell(), settings)
        service.pool.bodies.hold(size)
        if not message.get("more_body"):
            return parts.getvalue()
        message = await _next_part(request, settings)
    raise ClientDisconnect


@contextmanager
def departure(request: Request) -> Iterator[asyncio.Task[None]]:
    """A task that ends when the client hangs up. Its body must have been read."""

    async def hung_up() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass

    leaving = asyncio.create_task(hung_up())
    try:
        yield leaving
    finally:
        leaving.cancel()


class Upload(NamedTuple):
    """A body that may be JSON or a file."""

    content: bytes
    is_json: bool
    options: Mapping[str, str]
    """The query's parameters, and a form's fields."""


async def read_upload(request: Request) -> Upload:
    upload = await _upload(request)
    if upload.options and upload.is_json and any(map(upload.options.get, ("text", "numbers", "missing"))):
        raise InputError("text, numbers and missing are for files. In JSON, write text in quotes and a gap as null.")
    return upload


async def _upload(request: Request) -> Upload:
    """curl calls any body a form unless it is told otherwise, so the content decides what it is."""
    content = await read_body(request)
    options = dict(request.query_params) if request.scope["query_string"] else {}
    if looks_like_json(content):
        return Upload(content, True, options)
    declared = request.headers.get("content-type", "").lower()
    if declared.startswith("multipart/form-data"):
        content, fields = await _read_form(request, content)
        return Upload(content, looks_like_json(content), fields | options)
    if not content:
        raise Malformed('The body is empty: send JSON, such as {"data": {"x": [1, 2]}}, or a file.')
    return Upload(content, declared.startswith("application/json"), options)


async def _read_form(request: Request, body: bytes) -> tuple[bytes, dict[str, str]]:
    async def stream() -> AsyncGenerator[bytes]:
        for start in range(0, len(body), MIB):
            yield body[start : start + MIB]

    try:
        form = await MultiPartParser(request.headers, stream(), max_files=1, max_fields=20).parse()
    except (MultiPartException, ValueError) as error:
        raise Malformed(f"The form cannot be read: {str(error)[:200]} Send one file, as curl -F file=@a.csv.") from None
    try:
        files = [await part.read() for _, part in form.multi_items() if not isinstance(part, str)]
    finally:
        await form.close()
    if not files:
        raise InputError("The form has no file. Send one, as curl -F file=@table.csv does.")
    return files[0], {name: value for name, value in form.items() if isinstance(value, str)}


def parse_options(options: Mapping[str, str], schema: type[Options]) -> Options:
    try:
        return schema.model_validate(options, extra="forbid")
    except ValidationError as error:
        raise InvalidFields(parameter_errors(error.errors(), list(schema.model_fields))) from None


def _set_tables_aside(fields: dict[str, Raw], tables: list[Raw]) -> dict[str, object]:
    """Each table's place gets its position in `tables`, so that pydantic does not parse it."""
    document: dict[str, object] = {}
    for name, text in fields.items():
        if name in _BULK and opening(text) != "n":
            document[name] = len(tables)
            tables.append(text)
        elif name == "cv" and opening(text) == "{":
            document[name] = _set_tables_aside(FIELDS.decode(text), tables)
        else:
            document[name] = text
    return document


def _table_as_data(fields: dict[str, Raw]) -> dict[str, Raw]:
    """MLflow has names of its own for `data`, and a table that pandas wrote may be the whole body."""
    if fields.keys() - {"index"} == {"columns", "data"} or (fields and all(map(_INDEXED.match, fields.values()))):
        return {"data": Raw(msgspec.json.encode(fields))}
    if len(given := fields.keys() & {"data", "dataframe_split", "dataframe_records"}) > 1:
        raise InputError(f"{' and '.join(sorted(given))} each hold the table: give one of them.")
    return {"data" if name in given else name: text for name, text in fields.items()}


def parse_json(body: bytes, schema: type[Schema], settings: Settings) -> Schema:
    """The schema's tables are left as text, for `tables.json_tables`."""
    fields = _table_as_data(split_fields(body, settings))
    tables: list[Raw] = []
    rest = msgspec.json.encode(_set_tables_aside(fields, tables))
    if len(rest) > _MOST_BESIDE_TABLES or rest.count(b",") > _MOST_VALUES_BESIDE_TABLES:
        largest = max((name for name in fields if name not in _BULK), key=lambda name: len(fields[name]), default="")
        limit = f"{_MOST_BESIDE_TABLES // MIB} MiB and {_MOST_VALUES_BESIDE_TABLES:,} values"
        raise BudgetError(f"{quoted(largest)} is too large: beside its tables, a body may hold {limit}.")
    try:
        parsed: Schema = adapter(schema).validate_json(rest, strict=True, extra="forbid", context=tables)
    except ValidationError as error:
        if error.error_count() > _MOST_EXPLAINED:
            raise InputError("Thousands of values have the wrong type. Check the lists under `estimator`.") from None
        errors = error.errors(include_url=False)
        if errors[0]["type"] == "json_invalid":
            raise Malformed(f"The body cannot be read. {errors[0]['msg'].partition(' at line')[0]}.") from None
        raise InvalidFields(body_errors(errors, from_json(rest), schema)) from None
    return parsed
