"""Where files are kept, and the embedded place for them: a folder."""

import errno
import logging
import os
import shutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from urllib.parse import unquote, urlsplit

from kernelwright.service.errors import CannotStart, Unavailable
from kernelwright.service.settings import MIB, Settings, variable

log = logging.getLogger(__name__)

Write = Callable[[bytes | memoryview], object]

_FULL = "The disk is full, so nothing can be stored. Delete models or datasets, or add room."


class Storage(ABC):
    """Each method raises `Unavailable` when the storage fails it."""

    patience = 0.0
    """Seconds for which an accepted fit should wait out such a failure."""

    @abstractmethod
    def writer(self, key: str) -> AbstractContextManager[Write]:
        """The file appears whole, and is durable, when the block ends."""

    @abstractmethod
    def read(self, key: str) -> bytes | None:
        """None if there is no such file."""

    @abstractmethod
    def remove(self, key: str) -> None:
        """Whether or not the file exists."""

    @abstractmethod
    def check(self) -> None:
        """Find out now, and cheaply, if a file could not be stored."""

    def write(self, key: str, content: bytes) -> None:
        with self.writer(key) as write:
            write(content)


@contextmanager
def reaching(verb: str, key: str, faults: type[Exception] = OSError) -> Iterator[None]:
    """The cause may name hosts and paths, so it goes to the log alone."""
    try:
        yield
    except (OSError, faults) as error:
        log.error("%s could not be %s: %s", key, verb, str(error).partition("\n\nDebug source")[0])
        full = isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)
        raise Unavailable(_FULL if full else f"A file could not be {verb} just now; the log has the cause.") from error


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


class Folder(Storage):
    def __init__(self, root: Path) -> None:
        self._root = root.resolve()
        make_folder(self._root)

    def check(self, size: int = 0) -> None:
        """Some room is kept back, so that the catalogue can still record a failure or a deletion."""
        with reaching("stored", "A file"):
            disk = shutil.disk_usage(self._root)
        if disk.free - size < min(32 * MIB, disk.total // 10):
            raise Unavailable(_FULL)

    @contextmanager
    def writer(self, key: str) -> Iterator[Write]:
        path, part = self._root / key, self._root / f"{key}.part"
        syncs: list[Future[None]] = []

        def write(chunk: bytes | memoryview) -> None:
            self.check(len(chunk))
            file.write(chunk)
            if len(chunk) >= MIB // 2 and (not syncs or syncs[-1].done()):  # The disk works while the rest is written.
                syncs.append(beside.submit(os.fsync, file.fileno()))

        with reaching("stored", key):
            make_folder(path.parent)
            try:
                with part.open("wb") as file, ThreadPoolExecutor(1) as beside:
                    yield write
                    file.flush()
                    os.fsync(file.fileno())
                    for earlier in syncs:  # A failed write is reported only once, to whichever sync meets it.
                        earlier.result()
            except BaseException:
                part.unlink(missing_ok=True)
                raise
            part.rename(path)
            sync(path.parent)

    def read(self, key: str) -> bytes | None:
        with reaching("read", key), suppress(FileNotFoundError):
            return (self._root / key).read_bytes()
        return None

    def remove(self, key: str) -> None:
        with reaching("removed", key):
            for name in key, f"{key}.part":
                (self._root / name).unlink(missing_ok=True)


def open_storage(settings: Settings) -> Storage:
    if settings.storage_url is None:
        return Folder(settings.data_dir)
    url = urlsplit(settings.storage_url)
    if url.scheme == "file" and url.path and not url.netloc:
        return Folder(Path(unquote(url.path)))
    if url.scheme == "s3" and url.netloc:
        from kernelwright.service.store.bucket import Bucket

        return Bucket(settings.storage_url)
    raise CannotStart(f"{variable('storage_url')} must read s3://bucket/prefix or file:///folder.")
