"""The embedded place for files: a folder."""

import os
import shutil
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

from kernelwright.service.errors import Unavailable
from kernelwright.service.settings import MIB
from kernelwright.service.store.storage import FULL, Storage, Write, reaching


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
            raise Unavailable(FULL)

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

    def read_ranges(self, key: str, ranges: list[slice]) -> list[bytes] | None:
        with reaching("read", key), suppress(FileNotFoundError), (self._root / key).open("rb") as file:
            return [os.pread(file.fileno(), run.stop - run.start, run.start) for run in ranges]
        return None

    def remove(self, key: str) -> None:
        with reaching("removed", key):
            for name in key, f"{key}.part":
                (self._root / name).unlink(missing_ok=True)
