"""Files of arrays: joblib on an object store, each known by its digest."""

import hashlib
import io
import logging
import os
import secrets
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, get_args

import joblib
from numpy.typing import NDArray
from obstore.exceptions import BaseError
from obstore.store import LocalStore

from kernelwright.service.errors import Damaged, Unavailable

log = logging.getLogger(__name__)

Arrays = Mapping[str, NDArray[Any]]
Folder = Literal["models", "datasets", "inputs"]


@dataclass(frozen=True)
class Blob:
    key: str
    digest: str
    size: int


def new_id() -> str:
    """Unique without asking anyone, and sorted by time."""
    return f"{time.time_ns() // 1000:014x}{secrets.token_hex(6)}"


def new_key(folder: Folder) -> str:
    return f"{folder}/{new_id()}.joblib"


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


class Blobs:
    """A file holds a JSON string, which carries its format version, and plain arrays. It is never rewritten."""

    def __init__(self, root: Path) -> None:
        self._root = root
        for folder in get_args(Folder):
            (root / folder).mkdir(exist_ok=True)
        sync(root)
        self._store = LocalStore(root.resolve())

    def put(self, key: str, header: str, arrays: Arrays) -> Blob:
        """The file is on disk when this returns."""
        buffer = io.BytesIO()
        joblib.dump({"header": header, "arrays": dict(arrays)}, buffer)
        content = buffer.getvalue()
        try:
            self._store.put(key, content, use_multipart=False)
            sync(self._root / key)  # obstore renames the file into place, but never syncs it.
            sync((self._root / key).parent)
        except (OSError, BaseError) as error:
            log.error("Could not write %s: %s", key, error)
            raise Unavailable("A file could not be stored. The disk may be full; the log has the cause.") from error
        return Blob(key, hashlib.sha256(content).hexdigest(), len(content))

    def get(self, blob: Blob, what: str) -> tuple[str, Arrays]:
        """joblib unpickles, so only the very bytes that match the catalogue's digest reach it."""
        advice = "Restore it from a backup, or make it again."
        try:
            content = self._store.get(blob.key).bytes().to_bytes()
        except FileNotFoundError:
            raise Damaged(f"The file of {what} ({blob.key}) is missing. {advice}") from None
        except (OSError, BaseError) as error:
            log.error("Could not read %s: %s", blob.key, error)
            raise Unavailable(f"The file of {what} cannot be read just now; the log has the cause.") from error
        if hashlib.sha256(content).hexdigest() != blob.digest:
            raise Damaged(f"The file of {what} ({blob.key}) is damaged: it does not match its digest. {advice}")
        stored = joblib.load(io.BytesIO(content))
        return stored["header"], stored["arrays"]

    def discard(self, *keys: str) -> None:
        """Remove files that nothing points at any more. One that stays only wastes space."""
        for key in keys:
            try:
                self._store.delete(key)
            except FileNotFoundError:
                pass
            except (OSError, BaseError) as error:
                log.warning("Could not remove %s: %s", key, error)
