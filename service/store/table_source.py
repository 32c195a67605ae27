"""Stored tables as one source of rows, which any process that reaches the storage can read a range at a time."""

import json
import threading
from dataclasses import dataclass, field, replace
from itertools import accumulate
from typing import Any

from kernelwright.core.data.joining import join_tables, take_rows
from kernelwright.core.data.table import Table, row_count
from kernelwright.service.row_numbers import NumberedTable
from kernelwright.service.store.blobs import Blob, Blobs
from kernelwright.service.store.ranges import Index
from kernelwright.service.store.table_files import get_table, unpacked


class _Part:
    """A small table, or one of an earlier release, has no index and is read whole."""

    def __init__(self, blobs: Blobs, blob: Blob, what: str) -> None:
        self._read = blobs.reader(blob, what)
        self._index = Index.of(self._read, blob.size, blob.damaged(what))
        self._levels: dict[str, Any] = {}
        if self._index is None:
            self.table: Table = blobs.storage.patiently(get_table, blobs, blob, what)
            self.rows = row_count(self.table)
        else:  # Its columns, and the numbers of its rows, with no rows.
            self._header, self.rows = json.loads(self._index.header), self._index.arrays["0"][1]
            self.table = self._ranged(slice(0), None)

    def _ranged(self, rows: slice, names: list[str] | None) -> Table:
        assert self._index is not None
        places = [str(at) for at, each in enumerate(self._header["columns"]) if names is None or each["name"] in names]
        wanted = dict.fromkeys(places, rows)
        others = [f"{at} levels" for at in places] if names else ["gaps"]
        wanted |= {name: slice(None) for name in others if name in self._index.arrays and name not in self._levels}
        return unpacked(self._header, self._index.read(self._read, wanted), self._levels)

    def read(self, rows: slice, names: list[str]) -> Table:
        table = self.table if self._index is None else self._ranged(rows, names)
        if rows.stop - rows.start < self.rows:
            return take_rows({name: table[name] for name in names}, rows if self._index is None else slice(None))
        return {name: table[name] for name in names}


class _Last:
    """The part that was read last, which the next chunk most likely lies in. It is not pickled."""

    def __init__(self) -> None:
        self.lock, self.parts = threading.Lock(), dict[int, _Part]()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return _Last, ()


@dataclass(frozen=True)
class TableSource:
    blobs: Blobs
    parts: list[Blob]
    what: str
    ends: list[int] = field(default_factory=list)
    """Of each part's rows."""
    names: list[str] = field(default_factory=list)
    numbers: NumberedTable | None = None
    """How the file of a lone part numbers its rows."""
    last: _Last = field(default_factory=_Last)

    @staticmethod
    def open(blobs: Blobs, parts: list[Blob], what: str) -> "TableSource":
        """With the columns that every part has."""
        source, sizes, names = TableSource(blobs, parts, what), [], None
        for position in range(len(parts)):
            part = source._part(position)
            sizes.append(part.rows)
            names = [name for name in (part.table if names is None else names) if name in part.table]
        numbered = part.table if len(parts) == 1 and isinstance(part.table, NumberedTable) else None
        numbers = None if numbered is None else NumberedTable({}, numbered.first, numbered.gaps)
        return replace(source, ends=[*accumulate(sizes)], names=names or [], numbers=numbers)

    @property
    def rows(self) -> int:
        return self.ends[-1]

    def only(self, names: list[str]) -> "TableSource":
        """The core forgives case and outer spaces in a name, so whatever it might match is kept."""
        wanted = {name.strip().casefold() for name in names}
        kept = [name for name in self.names if name.strip().casefold() in wanted]
        return replace(self, names=kept) if len(kept) >= len(wanted) else self

    def _part(self, position: int) -> _Part:
        with self.last.lock:
            if position not in self.last.parts:
                self.last.parts.clear()
                what = f"part {position + 1} of {self.what}" if len(self.parts) > 1 else self.what
                self.last.parts[position] = _Part(self.blobs, self.parts[position], what)
            return self.last.parts[position]

    def read(self, rows: slice) -> Table:
        pieces = [
            self._part(position).read(slice(max(rows.start, start) - start, min(rows.stop, end) - start), self.names)
            for position, (start, end) in enumerate(zip([0, *self.ends], self.ends, strict=False))
            if (start < rows.stop and rows.start < end) or not self.rows
        ]
        if rows.stop == self.rows:
            with self.last.lock:
                self.last.parts.clear()
        return pieces[0] if len(pieces) == 1 else join_tables(pieces.pop(0) for _ in range(len(pieces)))
