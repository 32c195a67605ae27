"""What any place that keeps files can do."""

import errno
import logging
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress

from kernelwright.core.runtime import Result
from kernelwright.service.errors import Unavailable

log = logging.getLogger(__name__)

Write = Callable[[bytes | memoryview], object]

FULL = "The disk is full, so nothing can be stored. Delete models or datasets, or add room."


class Storage(ABC):
    """Each method raises `Unavailable` when the storage fails it."""

    patience = 0.0
    """Seconds for which an accepted fit should wait out such a failure."""
    mark: str | None = None
    """The key of the file that pairs this storage with its catalogue, once that is known."""

    @abstractmethod
    def writer(self, key: str) -> AbstractContextManager[Write]:
        """The file appears whole, and is durable, when the block ends."""

    @abstractmethod
    def read(self, key: str) -> bytes | None:
        """None if there is no such file."""

    @abstractmethod
    def read_ranges(self, key: str, ranges: list[slice]) -> list[bytes] | None:
        """The same, for some of its bytes."""

    @abstractmethod
    def remove(self, key: str) -> None:
        """Whether or not the file exists."""

    @abstractmethod
    def check(self) -> None:
        """Find out now, and cheaply, if a file could not be stored."""

    def patiently(self, use: Callable[..., Result], *arguments: object) -> Result:
        """For a job. Waiting also keeps a short outage from failing the whole queue, one fit after another."""
        deadline = time.monotonic() + self.patience
        while time.monotonic() < deadline:
            with suppress(Unavailable):
                return use(*arguments)
            time.sleep(1)
        return use(*arguments)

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
        raise Unavailable(FULL if full else f"A file could not be {verb} just now; the log has the cause.") from error
