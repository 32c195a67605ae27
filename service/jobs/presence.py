"""Tells at once which servers on this data folder have died, so that their fits need not wait out a lease."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from kernelwright.service.store.blobs import new_id


class Presence:
    """Each server locks a file named after it. The system drops the lock when the server ends, however it ends."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        self.owner = new_id()
        self._folder = folder
        unnamed = folder / self.owner
        self._file = unnamed.open("x")
        fcntl.flock(self._file, fcntl.LOCK_EX)
        unnamed.rename(unnamed.with_suffix(".lock"))  # Nobody sees it before it is locked.

    @contextmanager
    def departed(self) -> Iterator[list[str]]:
        """The owners that have ended. They are forgotten once the block has dealt with them."""
        paths = []
        for path in self._folder.glob("*.lock"):
            with suppress(BlockingIOError, FileNotFoundError), path.open() as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                paths.append(path)
        yield [path.stem for path in paths]
        for path in paths:
            path.unlink(missing_ok=True)

    def close(self) -> None:
        self._file.close()
