"""Large replies, written a piece at a time: whole, their text is several times the size of their numbers."""

import asyncio
import logging
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import is_dataclass
from typing import TYPE_CHECKING

import numpy as np
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.types import Receive, Scope, Send

from kernelwright.core.data.table import Column, Table, row_count
from kernelwright.core.model import Prediction
from kernelwright.service.api.replies import ENCODER
from kernelwright.service.api.requests import departure, service_of
from kernelwright.service.api.table_replies import CSV, PARQUET, Lines
from kernelwright.service.chunks import cut, values_in
from kernelwright.service.settings import MIB, variable

if TYPE_CHECKING:
    import polars as pl

log = logging.getLogger(__name__)

_JSON_VALUES = 2**14
"""Encoding holds the interpreter's lock, for about 2 ms at this many."""
_TABLE_VALUES = 2**18
_ARROW_END = b"\xff\xff\xff\xff\0\0\0\0"


def json_pieces(value: object) -> Iterator[bytes]:
    """NaN is written as null."""
    if isinstance(value, np.ndarray) and len(value):
        for start in range(0, len(value), _JSON_VALUES):
            yield (b"," if start else b"[") + ENCODER.encode(value[start : start + _JSON_VALUES])[1:-1]
        yield b"]"
    elif isinstance(value, list) and value:
        for position, entry in enumerate(value):
            yield b"," if position else b"["
            yield from json_pieces(entry)
        yield b"]"
    elif isinstance(value, dict) and value:
        for position, (name, entry) in enumerate(value.items()):
            yield (b"," if position else b"{") + ENCODER.encode(str(name)) + b":"
            yield from json_pieces(entry)
        yield b"}"
    elif is_dataclass(value):
        yield from json_pieces(vars(value))
    else:
        yield ENCODER.encode(value)


def _written(runs: "Iterable[Mapping[str, Column | pl.Series]]", media_type: str) -> Iterator[bytes]:
    """Each run is written as a whole table. All but the first then lose their header, or Arrow's schema message."""
    from kernelwright.service.tables.writing import write_arrow, write_csv  # polars is slow to import.

    for later, columns in enumerate(runs):
        if media_type == CSV:
            yield write_csv(columns)[len(write_csv(dict.fromkeys(columns, np.empty(0)))) if later else 0 :]
        else:
            stream = write_arrow(columns).removesuffix(_ARROW_END)
            yield stream[8 + int.from_bytes(stream[4:8], "little") if later else 0 :]
    if media_type != CSV:
        yield _ARROW_END


def _runs(rows: int, width: int) -> Iterator[tuple[int, int]]:
    height = max(1, _TABLE_VALUES // width)
    return ((start, start + height) for start in range(0, max(rows, 1), height))


def table_pieces(found: Prediction, lines: Lines, media_type: str) -> Iterator[bytes]:
    runs = _runs(len(found.predictions), values_in(cut(found, 0, 1)) + len(lines.kept) + 1)
    return _written((lines.columns(cut(found, start, stop), start) for start, stop in runs), media_type)


def dataset_pieces(table: Table, media_type: str) -> Iterator[bytes]:
    from kernelwright.service.tables.frames import as_written, to_series  # polars is slow to import.
    from kernelwright.service.tables.writing import write_parquet

    if media_type == PARQUET:  # polars writes it only whole.
        file = write_parquet(table)
        return (file[start : start + MIB] for start in range(0, len(file), MIB))
    series = {name: as_written(cells) if media_type == CSV else to_series("", cells) for name, cells in table.items()}
    runs = _runs(row_count(table), len(table))
    return _written(({name: cells[start:stop] for name, cells in series.items()} for start, stop in runs), media_type)


def _gathered(pieces: Iterator[bytes]) -> bytes:
    """Less than a MiB only if there are no more."""
    taken, size = [], 0
    while size < MIB and (piece := next(pieces, None)) is not None:
        taken.append(piece)
        size += len(piece)
    return b"".join(taken)


class _Streamed(StreamingResponse):
    """Unlike Starlette's, it gives up a client that does not read, which would hold the answers' memory for ever."""

    def __init__(self, first: bytes, rest: Iterator[bytes], headers: Mapping[str, str] | None, media_type: str) -> None:
        super().__init__(iter(()), 200, headers, media_type)
        self._first, self._rest = first, rest

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, part = Request(scope, receive), self._first
        patience = service_of(request).settings.body_timeout
        await send({"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers})
        with departure(request) as leaving:
            while not leaving.done():
                try:
                    async with asyncio.timeout(patience):
                        await send({"type": "http.response.body", "body": part, "more_body": bool(part)})
                except TimeoutError:
                    log.warning(
                        "A client read too little of its reply in %g s (%s).", patience, variable("body_timeout")
                    )
                    return
                if not part:
                    return
                part = await asyncio.to_thread(_gathered, self._rest)


def in_pieces(pieces: Iterable[bytes], media_type: str, headers: Mapping[str, str] | None = None) -> Response:
    """A short reply is sent whole, with its length. Blocks."""
    first = _gathered(rest := iter(pieces))
    return (
        Response(first, 200, headers, media_type) if len(first) < MIB else _Streamed(first, rest, headers, media_type)
    )
