"""Where files are kept: a folder, or a bucket."""

import logging
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from urllib.parse import unquote, urlsplit

from obstore.exceptions import BaseError
from obstore.store import LocalStore, S3Store

from kernelwright.service.errors import CannotStart, Unavailable
from kernelwright.service.settings import MIB, Settings, variable

log = logging.getLogger(__name__)

_PART = 8 * MIB
"""A larger file goes to a bucket in parts, so that no one request needs long."""


@contextmanager
def _reaching(verb: str, key: str) -> Iterator[None]:
    try:
        yield
    except (OSError, BaseError) as error:
        log.error("%s could not be %s: %s", key, verb, str(error).partition("\n\nDebug source")[0])
        raise Unavailable(f"A file could not be {verb}: the storage is away or full. The log has the cause.") from error


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def make_folder(path: Path) -> None:
    """Owner-only, and on disk with the folders above it."""
    if not path.is_dir():
        make_folder(path.parent)
        path.mkdir(mode=0o700, exist_ok=True)
        sync(path.parent)


class Storage:
    def __init__(self, store: LocalStore | S3Store) -> None:
        self._store = store

    def check_room(self, size: int) -> None:
        """Raise `Unavailable` if it is known that these bytes cannot be kept."""

    def write(self, key: str, content: memoryview) -> None:
        """The file is durable when this returns."""
        with _reaching("stored", key):
            self._put(key, content)

    def _put(self, key: str, content: memoryview) -> None:
        self._store.put(key, content, chunk_size=_PART, max_concurrency=4)

    def read(self, key: str) -> memoryview | None:
        with _reaching("read", key), suppress(FileNotFoundError):
            return memoryview(self._store.get(key).bytes())
        return None

    def remove(self, key: str) -> None:
        with _reaching("removed", key), suppress(FileNotFoundError):
            self._store.delete(key)


class Folder(Storage):
    def __init__(self, root: Path) -> None:
        self._root = root.resolve()
        make_folder(self._root)
        super().__init__(LocalStore(self._root))

    def check_room(self, size: int) -> None:
        """Some room is kept back, so that the catalogue can still record a failure or a deletion."""
        disk = shutil.disk_usage(self._root)
        if disk.free - size < min(32 * MIB, disk.total // 10):
            raise Unavailable("The disk is full, so nothing can be stored. Delete models or datasets, or add room.")

    def _put(self, key: str, content: memoryview) -> None:
        path = self._root / key
        self.check_room(len(content))
        make_folder(path.parent)
        self._store.put(key, content, use_multipart=False)
        sync(path)  # obstore renames the file into place, but never syncs it.
        sync(path.parent)

    def remove(self, key: str) -> None:
        super().remove(key)
        with _reaching("removed", key):  # What obstore leaves if it is killed while writing.
            (self._root / f"{key}#1").unlink(missing_ok=True)


def _bucket(url: str) -> Storage:
    """The endpoint, region and credentials come from the usual AWS_* variables."""
    # Plain HTTP is used only if the operator's endpoint says http://.
    # By default obstore tries again for three minutes, where a client wants its 503 in seconds.
    return Storage(
        S3Store.from_url(
            url,
            client_options={"allow_http": True, "connect_timeout": "2s", "read_timeout": "10s", "timeout": "10m"},
            retry_config={"max_retries": 3, "retry_timeout": timedelta(seconds=3)},
        )
    )


def open_storage(settings: Settings) -> Storage:
    url = settings.storage_url
    if url is None:
        return Folder(settings.data_dir)
    parts = urlsplit(url)
    if parts.scheme == "file" and not parts.netloc:
        return Folder(Path(unquote(parts.path)))
    if parts.scheme != "s3" or not parts.netloc:
        raise CannotStart(f"{variable('storage_url')} must read s3://bucket/prefix or file:///folder.")
    try:
        return _bucket(url)
    except BaseError as error:
        raise CannotStart(f"{variable('storage_url')} cannot be used: {str(error).splitlines()[0]}") from error
