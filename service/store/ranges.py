"""Arrays at the end of a file, laid out so that a range of any can be read, and checked, without the rest.

They are followed by an index in JSON, its length and checksum, and a mark. Nothing that is read this way is unpickled.
"""

import json
import struct
import zlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kernelwright.core.linalg.tiles import runs
from kernelwright.service.errors import Damaged
from kernelwright.service.store.blobs import Arrays

Read = Callable[[list[slice]], list[bytes]]
"""Ranges of a file's bytes."""

_MARK, _END = b"kwranges", struct.Struct("<QI8s")
_BLOCK = 2**16
"""Bytes under one checksum."""


def laid_out(header: str, arrays: Arrays) -> Iterator[bytes | memoryview]:
    """The arrays are flat and contiguous."""
    entries, back = {}, sum(array.nbytes for array in arrays.values())
    for name, array in arrays.items():
        content = array.view(np.uint8).data
        checksums = [zlib.crc32(content[run]) for run in runs(len(content), _BLOCK)]
        entries[name], back = (array.dtype.str, len(array), back, checksums), back - len(content)
        yield content
    index = json.dumps({"header": header, "arrays": entries}).encode()
    yield index + _END.pack(len(index), zlib.crc32(index), _MARK)


@dataclass(frozen=True)
class Index:
    header: str
    arrays: dict[str, tuple[str, int, int, list[int]]]
    """Each one's dtype, length, distance back from the index, and checksums."""
    start: int
    damaged: Damaged

    @staticmethod
    def of(read: Read, size: int, damaged: Damaged) -> "Index | None":
        """None if the file has no such ending."""
        [end] = read([slice(max(size - _END.size, 0), size)])
        if len(end) != _END.size or not end.endswith(_MARK):
            return None
        length, checksum, _ = _END.unpack(end)
        if (start := size - _END.size - length) < 0 or zlib.crc32(
            text := read([slice(start, start + length)])[0]
        ) != checksum:
            raise damaged
        return Index(**json.loads(text), start=start, damaged=damaged)

    def read(self, read: Read, wanted: Mapping[str, slice]) -> dict[str, NDArray[Any]]:
        found, plans = {}, []
        for name, rows in wanted.items():
            dtype, length, back, _ = self.arrays[name]
            (first, last, _), size = rows.indices(length), np.dtype(dtype).itemsize
            found[name] = np.empty(last - first, dtype)
            start, stop = first * size // _BLOCK * _BLOCK, min(-(-last * size // _BLOCK) * _BLOCK, length * size)
            plans += [(name, first * size, start, slice(self.start - back + start, self.start - back + stop))] * (
                last > first
            )
        for (name, first, start, run), content in zip(plans, read([run for *_, run in plans]), strict=True):
            checksums = [zlib.crc32(memoryview(content)[block]) for block in runs(run.stop - run.start, _BLOCK)]
            if checksums != self.arrays[name][3][start // _BLOCK :][: len(checksums)]:
                raise self.damaged
            found[name][:] = np.frombuffer(content, found[name].dtype, len(found[name]), first - start)
        return found
