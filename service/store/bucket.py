"""The shared place for files: an S3 bucket. Its endpoint, region and credentials come from the AWS_* variables."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from io import BytesIO

from obstore.exceptions import BaseError, PermissionDeniedError
from obstore.store import S3Store

from kernelwright.core.runtime import Result
from kernelwright.service.errors import CannotStart
from kernelwright.service.settings import MIB, variable
from kernelwright.service.store.storage import Storage, Write, reaching

_ANSWER_TIME = 5.0
"""Seconds within which a request with little to send must be answered."""
_SLOWEST_LINK = 125_000
"""Bytes a second: 1 Mbit/s."""
_LITTLE = MIB // 4
_PART, _PARTS_AT_ONCE = 5 * MIB, 4
"""S3's smallest part."""


def _client(url: str, seconds: float) -> S3Store:
    """The read timeout runs from a request's start, so it includes the time to send the body."""
    timeout = timedelta(seconds=seconds)
    return S3Store.from_url(
        url,
        # These replace all client options from the environment. HTTP is used only if the endpoint says so.
        client_options={"allow_http": True, "connect_timeout": "2s", "read_timeout": timeout, "timeout": "1h"},
        # `retry_timeout` runs from the first try, so this allows one more after a time-out. Its default is 3 minutes.
        retry_config={"max_retries": 3, "retry_timeout": 1.5 * timeout},
    )


class Bucket(Storage):
    patience = 120.0

    def __init__(self, url: str) -> None:
        self._url = url
        try:
            self._store = _client(url, _ANSWER_TIME)
            self._uploads = _client(url, _ANSWER_TIME + _PARTS_AT_ONCE * _PART / _SLOWEST_LINK)
        except BaseError as error:
            raise CannotStart(f"{variable('storage_url')} cannot be used: {str(error).splitlines()[0]}") from error

    def __reduce__(self) -> tuple[type, tuple[str], dict[str, float]]:
        """A Dask worker has credentials of its own, and leaves an outage for the fit's process to wait out."""
        return Bucket, (self._url,), {"patience": 0.0}

    def check(self) -> None:
        if self.mark is not None:
            with reaching("stored", "A file", BaseError):
                self._store.head(self.mark)

    @contextmanager
    def writer(self, key: str) -> Iterator[Write]:
        content = BytesIO()
        yield content.write
        if large := content.tell() > _LITTLE:
            self.check()  # A server that is frozen is then noticed in seconds.
        with reaching("stored", key, BaseError):
            store = self._uploads if large else self._store
            store.put(key, content.getbuffer(), chunk_size=_PART, max_concurrency=_PARTS_AT_ONCE)

    def read(self, key: str) -> bytes | None:
        return self._got(key, lambda: self._store.get(key).bytes().to_bytes())

    def read_ranges(self, key: str, ranges: list[slice]) -> list[bytes] | None:
        starts, ends = [run.start for run in ranges], [run.stop for run in ranges]
        return self._got(key, lambda: [*map(bytes, self._store.get_ranges(key, starts=starts, ends=ends))])

    def _got(self, key: str, get: Callable[[], Result]) -> Result | None:
        with reaching("read", key, BaseError), suppress(FileNotFoundError):
            try:
                return get()
            except PermissionDeniedError:
                # To credentials that may not list the bucket, S3 says this of an absent file. The mark tells which.
                if self.mark is None:
                    raise
                self.check()
        return None

    def remove(self, key: str) -> None:
        with reaching("removed", key, BaseError), suppress(FileNotFoundError):
            self._store.delete(key)
