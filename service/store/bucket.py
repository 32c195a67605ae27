"""The shared place for files: an S3 bucket. Its endpoint, region and credentials come from the AWS_* variables."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from io import BytesIO

from obstore.exceptions import BaseError
from obstore.store import S3Store

from kernelwright.service.errors import CannotStart
from kernelwright.service.settings import MIB, variable
from kernelwright.service.store.storage import Storage, Write, reaching


class Bucket(Storage):
    patience = 120.0

    def __init__(self, url: str) -> None:
        try:
            self._store = S3Store.from_url(
                url,
                # These replace all client options from the environment. HTTP is used only if the endpoint says so.
                client_options={"allow_http": True, "connect_timeout": "2s", "read_timeout": "10s", "timeout": "10m"},
                # By default obstore tries again for three minutes, where a client wants its 503 in seconds.
                retry_config={"max_retries": 3, "retry_timeout": timedelta(seconds=3)},
            )
        except BaseError as error:
            raise CannotStart(f"{variable('storage_url')} cannot be used: {str(error).splitlines()[0]}") from error

    def check(self) -> None:
        with reaching("stored", "A file", BaseError), suppress(FileNotFoundError):
            self._store.head("absent")

    @contextmanager
    def writer(self, key: str) -> Iterator[Write]:
        content = BytesIO()
        yield content.write
        with reaching("stored", key, BaseError):
            # In S3's smallest parts, since each must be sent and answered within the read timeout.
            self._store.put(key, content.getbuffer(), chunk_size=5 * MIB, max_concurrency=4)

    def read(self, key: str) -> bytes | None:
        with reaching("read", key, BaseError), suppress(FileNotFoundError):
            return self._store.get(key).bytes().to_bytes()
        return None

    def remove(self, key: str) -> None:
        with reaching("removed", key, BaseError), suppress(FileNotFoundError):
            self._store.delete(key)
