"""Files of arrays: joblib on a storage, each known by its digest."""

import hashlib
import io
import secrets
import time
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, Literal

import joblib
from numpy.typing import NDArray

from kernelwright.service.errors import Damaged
from kernelwright.service.store.storage import Storage, Write

Arrays = Mapping[str, NDArray[Any]]
Kind = Literal["models", "datasets", "inputs"]

_CHUNK = 2**20
"""Bytes that are gathered before a write, and are worth another thread's hashing meanwhile."""


@dataclass(frozen=True)
class Blob:
    key: str
    digest: str
    size: int

    def damaged(self, what: str, fault: str = "damaged: it does not match its digest") -> Damaged:
        return Damaged(f"The file of {what} ({self.key}) is {fault}. Restore it from a backup, or make it again.")


def new_id() -> str:
    """Unique without asking anyone, and sorted by time."""
    return f"{time.time_ns() // 1000:014x}{secrets.token_hex(6)}"


def new_key(kind: Kind) -> str:
    return f"{kind}/{new_id()}.joblib"


class _Hashing(io.RawIOBase):
    def __init__(self, write: Write, beside: ThreadPoolExecutor) -> None:
        self._write, self._beside, self.hash, self.size = write, beside, hashlib.sha256(), 0

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self.size

    def write(self, chunk: Any) -> int:
        if len(chunk) < _CHUNK:
            self.hash.update(chunk)
            self._write(chunk)
        else:
            hashing = self._beside.submit(self.hash.update, chunk)
            try:
                self._write(chunk)
            finally:  # The chunk is only lent.
                hashing.result()
        self.size += len(chunk)
        return len(chunk)


@dataclass(frozen=True)
class Blobs:
    """A file holds a JSON string, which carries its format version, and plain arrays. It is never rewritten."""

    storage: Storage

    def put(self, key: str, header: str, arrays: Arrays, ending: Iterable[bytes | memoryview] = ()) -> Blob:
        """The file is durable when this returns."""
        with self.storage.writer(key) as write, ThreadPoolExecutor(1) as beside:
            sink = _Hashing(write, beside)
            with io.BufferedWriter(sink, _CHUNK) as file:
                joblib.dump({"header": header, "arrays": dict(arrays)}, file)
                file.writelines(ending)
        return Blob(key, sink.hash.hexdigest(), sink.size)

    def content(self, blob: Blob, what: str) -> bytes:
        if (content := self.storage.read(blob.key)) is None:
            raise blob.damaged(what, "missing")
        if hashlib.sha256(content).hexdigest() != blob.digest:
            raise blob.damaged(what)
        return content

    def reader(self, blob: Blob, what: str) -> Callable[[list[slice]], list[bytes]]:
        """Of ranges of its bytes, which the caller must check. It is for jobs, and so waits out an outage."""

        def read(ranges: list[slice]) -> list[bytes]:
            if (found := self.storage.patiently(self.storage.read_ranges, blob.key, ranges) if ranges else []) is None:
                raise blob.damaged(what, "missing")
            return found

        return read

    def get(self, blob: Blob, what: str) -> tuple[str, Arrays]:
        """joblib unpickles, so only the very bytes that match the catalogue's digest reach it."""
        return loaded(self.content(blob, what))


def loaded(content: bytes) -> tuple[str, Arrays]:
    """From what `Blobs.content` has checked."""
    stored = joblib.load(io.BytesIO(content))
    return stored["header"], stored["arrays"]
