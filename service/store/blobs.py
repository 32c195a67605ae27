"""Files of arrays: joblib on a storage, each known by its digest."""

import hashlib
import io
import secrets
import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, Literal

import joblib
from numpy.typing import NDArray

from kernelwright.service.errors import Damaged
from kernelwright.service.store.storage import Storage

Arrays = Mapping[str, NDArray[Any]]
Kind = Literal["models", "datasets", "inputs"]

_WORTH_A_THREAD = 2**20
"""Bytes from which a file is hashed while it is written."""


@dataclass(frozen=True)
class Blob:
    key: str
    digest: str
    size: int


def _digest(content: memoryview) -> str:
    return hashlib.sha256(content).hexdigest()


def new_id() -> str:
    """Unique without asking anyone, and sorted by time."""
    return f"{time.time_ns() // 1000:014x}{secrets.token_hex(6)}"


def new_key(kind: Kind) -> str:
    return f"{kind}/{new_id()}.joblib"


@dataclass(frozen=True)
class Blobs:
    """A file holds a JSON string, which carries its format version, and plain arrays. It is never rewritten."""

    storage: Storage

    def put(self, key: str, header: str, arrays: Arrays) -> Blob:
        """The file is durable when this returns."""
        buffer = io.BytesIO()
        joblib.dump({"header": header, "arrays": dict(arrays)}, buffer)
        content = buffer.getbuffer()
        with ThreadPoolExecutor(1) as beside:
            digest = beside.submit(_digest, content).result if len(content) > _WORTH_A_THREAD else None
            self.storage.write(key, content)
        return Blob(key, digest() if digest else _digest(content), len(content))

    def content(self, blob: Blob, what: str) -> memoryview:
        advice = "Restore it from a backup, or make it again."
        if (content := self.storage.read(blob.key)) is None:
            raise Damaged(f"The file of {what} ({blob.key}) is missing. {advice}")
        if _digest(content) != blob.digest:
            raise Damaged(f"The file of {what} ({blob.key}) is damaged: it does not match its digest. {advice}")
        return content

    def get(self, blob: Blob, what: str) -> tuple[str, Arrays]:
        """joblib unpickles, so only the very bytes that match the catalogue's digest reach it."""
        stored = joblib.load(io.BytesIO(self.content(blob, what)))
        return stored["header"], stored["arrays"]
