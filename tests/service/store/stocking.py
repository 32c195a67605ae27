"""Puts things into a store the way a runner does, with no fitting."""

import dataclasses
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import numpy as np
from sqlalchemy import select

from kernelwright.core.spec import FitSpec
from kernelwright.service.names import Ref
from kernelwright.service.store.job import Product
from kernelwright.service.store.schema import orphans

SPEC = FitSpec(target="y")
SMALL = {"x": np.arange(3.0), "y": np.ones(3)}
LARGE = {"x": np.arange(20_000.0), "y": np.ones(20_000)}
"""Needs a file of its own."""


def submit(store, model="m", table=SMALL, retry=None):
    return store.fits.submit(model, SPEC, {"data": table}, retry)


def product(store, claim):
    """Its file's header is the fit's id."""
    blob = store.blobs.put(claim.file_key, claim.id, {"a": np.arange(5.0)}) if claim.file_key else None
    return Product(report='{"report": 1}', cv=b'{"cv": 1}', signature="{}", blob=blob)


def publish(store, model="m", table=SMALL):
    """The record of the fit that was finished: with other threads at work, it may be one of theirs."""
    submit(store, model, table)
    claim = store.queue.claim("owner")
    store.queue.finish(claim, product(store, claim))
    return store.fits.get(claim.id)


def header(store, ref):
    return store.blobs.get(store.models.resolve(Ref.parse(ref)).blob, ref)[0]


def exists(store, key):
    return store.blobs.storage.read(key) is not None


def orphan_keys(store):
    with store.database.read() as connection:
        return connection.scalars(select(orphans.c.key)).all()


def execute(store, statement, *parameters):
    with store.database.write() as connection:
        connection.execute(statement, *parameters)


def with_settings(part, **changes):
    return dataclasses.replace(part, settings=part.settings.model_copy(update=changes))


def together(count, work):
    """`work(index)` on that many threads, which start at the same moment."""
    barrier = Barrier(count)

    def run(index):
        barrier.wait()
        return work(index)

    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(run, range(count)))


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
