"""From a reference to a loaded model, as a rule without a query or a thread."""

import asyncio
import secrets
import time
from collections import OrderedDict
from collections.abc import Callable, Coroutine, Hashable, Iterable
from contextlib import suppress
from ctypes import c_int64
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NoReturn

from kernelwright.core.model import Model
from kernelwright.service.errors import Damaged, NotFound, Unavailable
from kernelwright.service.footprint import footprint, return_freed_memory
from kernelwright.service.metrics import MODEL_CACHE_BYTES, MODEL_LOADS
from kernelwright.service.names import Ref
from kernelwright.service.store.model_files import get_model
from kernelwright.service.store.models import Models, Version

LOOK_EVERY = 0.25
"""Seconds between looks at the catalogue, for changes made by another server."""
_PATIENCE = 2.0
"""Seconds of the catalogue's silence after which it counts as away."""
_MOST_REFS = 10_000
_MEASURE_EVERY = 1.0
_REST = 20
"""Measuring models is followed by a rest this many times as long as it took."""


@dataclass(eq=False)
class Loaded:
    version: Version
    model: Model
    size: int
    """Its footprint when it was last measured. A model grows as it builds what intervals, slopes and searches need."""
    gave_interval: bool = False

    @cached_property
    def numeric_names(self) -> list[str]:
        """The inputs, if all of them are numbers."""
        features = self.model.inputs
        return [feature.name for feature in features] if all(feature.type == "number" for feature in features) else []


def _footprints(models: Iterable[Loaded]) -> tuple[float, dict[Loaded, int]]:
    started = time.thread_time()
    sizes = {loaded: footprint((loaded.version, loaded.model)) for loaded in models}
    return time.thread_time() - started, sizes


class Serving:
    """Used from the event loop only, so it needs no locks. Versions never change, so only references go stale."""

    def __init__(self, models: Models, capacity: int, epoch: c_int64) -> None:
        """`epoch` is in memory that all of the server's processes share."""
        self._models, self._capacity, self._epoch = models, capacity, epoch
        self._refs: dict[str, tuple[int | None, str]] = {}
        """The epoch in which each reference was looked up, and the key of the file that it meant."""
        self._loaded: OrderedDict[str, Loaded] = OrderedDict()
        self._under_way: dict[Hashable, asyncio.Task[Loaded]] = {}
        self._size = 0
        self._used: set[Loaded] = set()
        """Since they were last measured."""
        self._measure_soon = asyncio.Event()
        self.catalogue_up = True

    def changed(self) -> None:
        """Say that any reference may now mean another version."""
        self._epoch.value = secrets.randbits(63)  # Unlike a count, it needs no lock between processes.

    async def follow_catalogue(self) -> NoReturn:
        seen = None
        while True:
            asking = asyncio.create_task(asyncio.to_thread(self._models.generation))
            if not (await asyncio.wait([asking], timeout=_PATIENCE))[0]:
                self.catalogue_up = False
            try:
                generation = await asking
            except Exception:  # Whatever the cause, this loop must outlive it.
                self.catalogue_up = False
            else:
                self.catalogue_up = True
                if generation != seen:
                    seen = generation
                    self.changed()
            await asyncio.sleep(LOOK_EVERY)

    async def get(self, ref: str) -> Loaded:
        """While the store is away, a reference means what it last did."""
        epoch = self._epoch.value
        checked, key = self._refs.get(ref, (None, ""))
        known = self._loaded.get(key)
        if known is not None and (checked == epoch or not self.catalogue_up):
            self._loaded.move_to_end(key)
            self._used.add(known)
            return known
        looking = self._once((ref, epoch), lambda: self._look_up(ref, epoch))
        while not (await asyncio.wait([looking], timeout=LOOK_EVERY))[0]:
            if known is not None and not self.catalogue_up:
                return known
        if known is not None and isinstance(looking.exception(), Unavailable):
            return known
        self._used.add(looking.result())
        return looking.result()

    def worked_on(self, *models: Loaded) -> None:
        """Say that these may have grown much since `get` gave them."""
        self._used.update(models)
        self._measure_soon.set()

    async def follow_growth(self) -> NoReturn:
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(_MEASURE_EVERY):
                    await self._measure_soon.wait()
            self._measure_soon.clear()
            count, seconds = len(self._loaded), await self._measure()
            if len(self._loaded) < count:
                await asyncio.to_thread(return_freed_memory)
            await asyncio.sleep(_REST * seconds)

    async def _measure(self) -> float:
        """Gives the processor time that it took."""
        used, self._used = self._used, set()
        if not used:
            return 0.0
        seconds, sizes = await asyncio.to_thread(_footprints, used)
        for loaded in sizes:
            if self._loaded.get(loaded.version.blob.key) is loaded:
                self._size += sizes[loaded] - loaded.size
                loaded.size = sizes[loaded]
        self._make_room()
        return seconds

    def _make_room(self) -> None:
        """The model that was used last stays, however large."""
        while self._size > self._capacity and len(self._loaded) > 1:
            _, dropped = self._loaded.popitem(last=False)
            self._size -= dropped.size
            self._used.discard(dropped)
        MODEL_CACHE_BYTES.set(self._size)

    def _once(self, name: Hashable, work: Callable[[], Coroutine[Any, Any, Loaded]]) -> asyncio.Task[Loaded]:
        """Requests that arrive together share one query, and one reading of a file."""

        def forget(task: asyncio.Task[Loaded]) -> None:
            del self._under_way[name]
            if not task.cancelled():
                task.exception()  # Marks it as seen, in case nobody has waited.

        if name not in self._under_way:
            self._under_way[name] = asyncio.create_task(work())
            self._under_way[name].add_done_callback(forget)
        return self._under_way[name]

    async def _look_up(self, ref: str, epoch: int) -> Loaded:
        try:
            loaded = await self._resolve(Ref.parse(ref))
        except NotFound:
            self._refs.pop(ref, None)
            raise
        if len(self._refs) >= _MOST_REFS:
            self._refs.clear()
        version = loaded.version
        for spelling in (ref, f"{version.name}@{version.number}"):
            self._refs[spelling] = epoch, version.blob.key
        return loaded

    async def _resolve(self, ref: Ref) -> Loaded:
        version = await asyncio.to_thread(self._models.resolve, ref)
        while (key := version.blob.key) not in self._loaded:
            try:
                return await asyncio.shield(self._once(key, lambda: self._admit(version)))
            except Damaged:
                # Its file is also gone if the version was deleted just now.
                if (version := await asyncio.to_thread(self._models.resolve, ref)).blob.key == key:
                    raise
        self._loaded.move_to_end(key)
        return self._loaded[key]

    async def _admit(self, version: Version) -> Loaded:
        def load() -> Loaded:
            model = self.read(version)
            return Loaded(version, model, footprint((version, model)))

        self._loaded[version.blob.key] = loaded = await asyncio.to_thread(load)
        self._size += loaded.size
        MODEL_LOADS.inc()
        self._make_room()
        return loaded

    def read(self, version: Version) -> Model:
        """From its file, whatever is cached. Blocks."""
        model = get_model(self._models.blobs, version.blob, f"{version.name}@{version.number}")
        model.predict_matrix(model.training.x[:1])  # A model builds its indexes on first use: not on the event loop.
        return model
