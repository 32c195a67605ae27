"""The cache of models, over a catalogue that can be made to fail or to hang."""

import asyncio
import threading
import weakref
from ctypes import c_int64
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.spatial import KDTree

from kernelwright.service import serving
from kernelwright.service.errors import NotFound, Unavailable
from kernelwright.service.footprint import footprint
from kernelwright.service.serving import Serving

SIZE = 1_000_000


class Catalogue:
    def __init__(self):
        self.newest, self.queries, self.reads = 1, 0, 0
        self.refusing, self.answering = False, threading.Event()
        self.answering.set()

    def generation(self):
        self.answering.wait()
        if self.refusing:
            raise Unavailable("away")
        return self.newest

    def resolve(self, ref):
        self.queries += 1
        if (number := ref.number or self.generation()) > self.generation():
            raise NotFound("gone")
        return SimpleNamespace(name=ref.name, number=number, blob=SimpleNamespace(key=f"file {number}"))

    def read(self, version):
        self.reads += 1
        return SimpleNamespace(name=f"model {version.number}", rows=np.zeros(SIZE, np.uint8))


def run(scenario, capacity=10 * SIZE):
    async def main():
        catalogue = Catalogue()
        cache = Serving(catalogue, capacity, c_int64())
        cache.read = catalogue.read
        try:
            async with asyncio.timeout(30):
                await scenario(cache, catalogue)
        finally:
            catalogue.answering.set()

    asyncio.run(main())


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(serving, "LOOK_EVERY", 0.005)
    monkeypatch.setattr(serving, "_PATIENCE", 0.02)


def test_requests_share_one_query_and_one_read():
    async def scenario(cache, catalogue):
        await asyncio.gather(*(cache.get("m") for _ in range(10)))
        assert (await cache.get("m")) is (await cache.get("m@1"))
        assert (catalogue.queries, catalogue.reads) == (1, 1)

    run(scenario)


def test_the_least_used_model_is_dropped():
    async def scenario(cache, catalogue):
        catalogue.newest = 3
        for number, reads in [(1, 1), (2, 2), (1, 2), (3, 3), (1, 3), (2, 4)]:
            assert ((await cache.get(f"m@{number}")).model.name, catalogue.reads) == (f"model {number}", reads)

    run(scenario, capacity=2.5 * SIZE)


def test_a_model_that_grows_in_use_pushes_others_out(monkeypatch):
    async def scenario(cache, catalogue):
        catalogue.newest, following = 2, asyncio.create_task(cache.follow_growth())
        dropped = weakref.ref(await cache.get("m@1"))
        (await cache.get("m@2")).model.built = np.zeros(9 * SIZE, np.uint8)
        while dropped():
            await asyncio.sleep(0.005)
        assert ((await cache.get("m@2")).size, catalogue.reads) == (pytest.approx(10 * SIZE, rel=0.01), 2)
        following.cancel()

    monkeypatch.setattr(serving, "_MEASURE_EVERY", 0.005)
    run(scenario)


def test_a_footprint_counts_closures_views_and_trees_once_each():
    rows = np.random.default_rng(0).random((SIZE // 16, 2))
    view = rows[:1]
    assert footprint([lambda: view, view]) == pytest.approx(SIZE, rel=0.01)
    assert footprint({"tree": KDTree(rows), "rows": rows}) == pytest.approx(1.5 * SIZE, rel=0.01)  # With its order.


@pytest.mark.parametrize("outage", ["refusing", "hanging"])
def test_loaded_models_outlast_an_outage_and_changes_are_then_seen(outage):
    async def scenario(cache, catalogue):
        await cache.get("m")
        if outage == "hanging":
            catalogue.answering.clear()
        catalogue.refusing, catalogue.newest = True, 2
        following = asyncio.create_task(cache.follow_catalogue())
        cache.changed()
        assert (await cache.get("m")).model.name == "model 1"
        while cache.catalogue_up:
            await asyncio.sleep(0.005)
        queries = catalogue.queries
        assert ((await cache.get("m@1")).model.name, catalogue.queries) == ("model 1", queries)
        catalogue.refusing = False
        catalogue.answering.set()
        while (await cache.get("m")).model.name != "model 2":
            await asyncio.sleep(0.005)
        following.cancel()

    run(scenario)
