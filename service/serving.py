"""From a reference to a loaded model, as a rule without a query or a thread."""

import asyncio
from collections import OrderedDict
from contextlib import suppress
from dataclasses import dataclass
from typing import NoReturn

from kernelwright.core.model import Model
from kernelwright.service.errors import Damaged, NotFound, Unavailable
from kernelwright.service.names import Ref
from kernelwright.service.store.model_files import get_model
from kernelwright.service.store.models import Models, Version

LOOK_EVERY = 0.25
"""Seconds between looks at the catalogue, for changes made by another process."""
_MOST_REFS = 10_000
_SMALLEST_CHARGE = 64 * 1024
"""A loaded model is more than its arrays."""


@dataclass(frozen=True)
class Loaded:
    version: Version
    model: Model

    @property
    def charge(self) -> int:
        return max(self.version.blob.size, _SMALLEST_CHARGE)


class Serving:
    """Used from the event loop only, so it needs no locks. Versions never change, so only references go stale."""

    def __init__(self, models: Models, capacity: int) -> None:
        self._models, self._capacity = models, capacity
        self._epoch = 0
        self._refs: dict[str, tuple[int, str]] = {}
        """The epoch in which each reference was looked up, and the key of the file that it meant."""
        self._loaded: OrderedDict[str, Loaded] = OrderedDict()
        self._loading: dict[str, asyncio.Task[Loaded]] = {}
        self._size = 0

    def changed(self) -> None:
        """Say that any reference may now mean another version."""
        self._epoch += 1

    async def follow_catalogue(self) -> NoReturn:
        seen = None
        while True:
            with suppress(Unavailable):
                if (generation := await asyncio.to_thread(self._models.generation)) != seen:
                    seen = generation
                    self.changed()
            await asyncio.sleep(LOOK_EVERY)

    async def get(self, ref: str) -> Loaded:
        epoch, key = self._refs.get(ref, (-1, ""))
        known = self._loaded.get(key)
        if known is not None and epoch == self._epoch:
            self._loaded.move_to_end(key)
            return known
        epoch = self._epoch
        try:
            loaded = await self._look_up(Ref.parse(ref))
        except NotFound:
            self._refs.pop(ref, None)
            raise
        except Unavailable:
            if known is None:
                raise
            return known
        if len(self._refs) >= _MOST_REFS:
            self._refs.clear()
        self._refs[ref] = epoch, loaded.version.blob.key
        return loaded

    async def _look_up(self, ref: Ref) -> Loaded:
        version = await asyncio.to_thread(self._models.resolve, ref)
        try:
            return await self._load(version)
        except Damaged:
            # Its file is also gone if the version was deleted just now.
            if (again := await asyncio.to_thread(self._models.resolve, ref)) == version:
                raise
            return await self._load(again)

    async def _load(self, version: Version) -> Loaded:
        """Requests that arrive together share one reading of the file."""
        key = version.blob.key
        if key in self._loaded:
            self._loaded.move_to_end(key)
            return self._loaded[key]
        if key not in self._loading:
            self._loading[key] = asyncio.create_task(self._admit(version))
        return await asyncio.shield(self._loading[key])

    async def _admit(self, version: Version) -> Loaded:
        try:
            loaded = Loaded(version, await asyncio.to_thread(self.read, version))
        finally:
            del self._loading[version.blob.key]
        self._loaded[version.blob.key] = loaded
        self._size += loaded.charge
        while self._size > self._capacity and len(self._loaded) > 1:
            self._size -= self._loaded.popitem(last=False)[1].charge
        return loaded

    def read(self, version: Version) -> Model:
        """From its file, whatever is cached. Blocks."""
        return get_model(self._models.blobs, version.blob, f"{version.name}@{version.number}")
