"""From the settings to the storage that they name."""

from pathlib import Path
from urllib.parse import unquote, urlsplit

from kernelwright.service.errors import CannotStart
from kernelwright.service.settings import Settings, variable
from kernelwright.service.store.folder import Folder
from kernelwright.service.store.storage import Storage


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
