"""Which processes run fits from this data folder: the living share its machine, and the dead need not be waited for."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from kernelwright.service.store.blobs import new_id


class Presence:
    """Each locks a file named after it. The system drops the lock when the process ends, however it ends."""

    def __init__(self, data_dir: Path) -> None:
        self._folder = data_dir / "owners"
        self._folder.mkdir(exist_ok=True)
        self.owner = new_id()
        self.neighbours: frozenset[str] = frozenset()
        """The other owners, as `departed` last found them."""
        unnamed = self._folder / self.owner
        self._file = unnamed.open("x")
        fcntl.flock(self._file, fcntl.LOCK_EX)
        unnamed.rename(unnamed.with_suffix(".lock"))  # Nobody sees it before it is locked.

    @contextmanager
    def departed(self) -> Iterator[list[str]]:
        """The owners that have ended. They are forgotten once the block has dealt with them."""
        others = {path.stem: path for path in self._folder.glob("*.lock") if path.stem != self.owner}
        ended = []
        for owner, path in others.items():
            with suppress(BlockingIOError, FileNotFoundError), path.open() as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                ended.append(owner)
        self.neighbours = frozenset(others).difference(ended)
        yield ended
        for owner in ended:
            others[owner].unlink(missing_ok=True)

    def close(self) -> None:
        self._file.close()
