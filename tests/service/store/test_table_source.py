"""Stored tables, read a range of rows at a time."""

import pickle

import numpy as np
import pytest

from kernelwright.core.data.table import Categories, as_column
from kernelwright.service.errors import Damaged
from kernelwright.service.row_numbers import NumberedTable
from kernelwright.service.store.table_files import get_table, put_table
from kernelwright.service.store.table_source import TableSource

SIZES = 40_000, 10, 0, 20_001


def lists(start, stop):
    rows = range(start, stop)
    return {
        "x": [at / 3 for at in rows],
        "day": np.arange(start, stop).astype("datetime64[D]").astype("datetime64[us]").tolist(),
        "kind": [f"k{at // 7_000}é" if at % 5 else None for at in rows],
    }


def listed(table):
    return {
        name: [[*column.levels, None][code] for code in column.codes]
        if isinstance(column, Categories)
        else column.tolist()
        for name, column in table.items()
    }


def test_any_range_of_any_parts_is_those_rows(store):
    starts = np.cumsum([0, *SIZES]).tolist()
    tables = [{name: as_column(each) for name, each in lists(*ends).items()} for ends in zip(starts, starts[1:])]  # noqa: B905, RUF007
    parts = [put_table(store.blobs, f"datasets/{at}", table) for at, table in enumerate(tables)]
    sent = pickle.dumps(TableSource.open(store.blobs, parts, "it"))
    assert len(sent) < 2_000
    source = pickle.loads(sent)
    for start, stop in (0, 1), (8_191, 16_385), (39_995, 40_020), (60_000, 60_011), (0, 60_011):
        assert listed(source.read(slice(start, stop))) == lists(start, stop)
    assert list(source.only([" X"]).read(slice(0, 5))) == ["x"]
    assert listed(get_table(store.blobs, parts[0], "it")) == lists(0, SIZES[0])


def test_damage_is_found_in_the_range_that_is_read(store):
    blob = put_table(store.blobs, "datasets/a", NumberedTable({"x": np.arange(40_000.0)}, 2, np.array([5])))
    content = bytearray(store.blobs.storage.read(blob.key))
    content[content.index(np.float64(39_000).tobytes())] ^= 1
    store.blobs.storage.write(blob.key, bytes(content))
    source = TableSource.open(store.blobs, [blob], "it")
    assert (source.read(slice(0, 9_000))["x"][-1], source.numbers.number(5)) == (8_999, 8)
    with pytest.raises(Damaged, match="is damaged"):
        source.read(slice(38_000, 40_000))
    store.blobs.storage.remove(blob.key)
    with pytest.raises(Damaged, match="is missing"):
        source.read(slice(0, 10))
