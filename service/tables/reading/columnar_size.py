"""What Parquet and Arrow files would expand to, from their own headers, which polars does not expose.

A damaged file raises one of `DAMAGE`.
"""

import struct
from collections.abc import Iterator

DAMAGE = (struct.error, LookupError, TypeError, RecursionError)
Fields = dict[int, "Value"]
Value = int | list["Value"] | Fields


class _Thrift:
    """Thrift's compact protocol, in which Parquet describes itself. Only integers are kept."""

    def __init__(self, data: bytes, position: int) -> None:
        self.data, self.position = data, position

    def _byte(self) -> int:
        self.position += 1
        return self.data[self.position - 1]

    def _varint(self) -> int:
        number = 0
        for shift in range(0, 70, 7):
            number |= ((byte := self._byte()) & 0x7F) << shift
            if byte < 0x80:
                break
        return number

    def _value(self, kind: int) -> Value:
        if kind in (4, 5, 6):  # Integers, zigzag-encoded.
            return ((number := self._varint()) >> 1) ^ -(number & 1)
        if kind in (9, 10):  # Lists and sets.
            count, kind = divmod(self._byte(), 16)
            count = self._varint() if count == 15 else count
            if count > len(self.data) - self.position:
                raise IndexError(count)
            return [self._value(kind) for _ in range(count)]
        if kind == 12:
            return self.fields()
        skipped = self._varint() if kind == 8 else {1: 1, 2: 1, 3: 1, 7: 8}[kind]
        self.position += skipped
        return 0

    def fields(self) -> Fields:
        found: Fields = {}
        number = 0
        while byte := self._byte():
            step, kind = divmod(byte, 16)
            number = number + step if step else self._varint() >> 1
            found[number] = 0 if kind in (1, 2) else self._value(kind)  # A boolean's value is its kind.
        return found


def _at(value: Value, *path: int) -> Iterator[int]:
    """The integers at a path of field numbers, through any lists on the way."""
    if isinstance(value, list):
        for item in value:
            yield from _at(item, *path)
    elif isinstance(value, dict):
        yield from _at(value[path[0]], *path[1:])
    else:
        yield value


def parquet_bytes(body: bytes) -> int:
    """The sum of every column chunk's `total_uncompressed_size`."""
    (footer,) = struct.unpack_from("<I", body, len(body) - 8)
    return sum(map(abs, _at(_Thrift(body, len(body) - 8 - footer).fields(), 4, 1, 3, 6)))


class _FlatTable:
    """A FlatBuffers table, in which Arrow describes itself. `pointer` is where the offset to it is stored."""

    def __init__(self, data: bytes, pointer: int) -> None:
        self.data = data
        self.start = pointer + self.read("<I", pointer)

    def read(self, layout: str, position: int) -> int:
        return int(struct.unpack_from(layout, self.data, position)[0])

    def field(self, number: int) -> int:
        """Where the field is stored, or 0 if it is absent."""
        slots = self.start - self.read("<i", self.start)
        offset = self.read("<H", slots + 4 + 2 * number) if 4 + 2 * number < self.read("<H", slots) else 0
        return offset and self.start + offset

    def scalar(self, number: int, layout: str) -> int:
        return (position := self.field(number)) and self.read(layout, position)

    def structs(self, number: int, size: int) -> range:
        if not (pointer := self.field(number)):
            return range(0)
        vector = pointer + self.read("<I", pointer)
        return range(vector + 4, vector + 4 + size * self.read("<I", vector), size)


def _arrow_message(body: bytes, position: int) -> tuple[int, int, int]:
    """A message's rows, its bytes once decompressed, and where the next one starts."""
    position += 4 * body.startswith(b"\xff\xff\xff\xff", position)
    (length,) = struct.unpack_from("<I", body, position)
    if not length:
        return 0, 0, len(body)
    message, payload = _FlatTable(body, position + 4), position + 4 + length
    kind, size = message.scalar(1, "<B"), message.scalar(3, "<Q")
    end = payload + size
    if end > len(body):
        raise IndexError(end)
    if kind not in (2, 3):  # Neither a dictionary nor a record batch.
        return 0, 0, end
    batch = _FlatTable(body, message.field(2))
    batch = _FlatTable(body, batch.field(1)) if kind == 2 else batch
    if batch.field(3):  # Each compressed buffer starts with its full length, or −1 if it was left as it is.
        buffers = (payload + batch.read("<Q", at) for at in batch.structs(2, 16) if batch.read("<Q", at + 8))
        size += sum(max(0, batch.read("<q", buffer)) for buffer in buffers)
    rows = max((batch.read("<Q", node) for node in batch.structs(1, 16)), default=0)
    return rows * (kind == 3), size, end


def arrow_size(body: bytes) -> tuple[int, int]:
    """The rows and the decompressed bytes of an IPC file or stream."""
    messages = []
    if body.startswith(b"ARROW1"):
        footer = _FlatTable(body, len(body) - 10 - struct.unpack_from("<I", body, len(body) - 10)[0])
        blocks = (block for number in (2, 3) for block in footer.structs(number, 24))
        messages = [_arrow_message(body, footer.read("<Q", block)) for block in blocks]
    else:
        while (position := messages[-1][2] if messages else 0) < len(body):
            messages.append(_arrow_message(body, position))
    return sum(rows for rows, _, _ in messages), sum(size for _, size, _ in messages)
