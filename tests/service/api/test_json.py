"""The quick readers of JSON agree with the plain one, wherever their blocks end."""

import json
import random
from datetime import UTC, datetime

import numpy as np
import pytest

from kernelwright.core.data.table import Categories
from kernelwright.core.errors import BudgetError, InputError
from kernelwright.service.settings import Settings
from kernelwright.service.tables import json_columns, json_shape
from kernelwright.service.tables.json_columns import read_column, read_numbers


def document(generator, depth=0):
    kind, count = generator.random(), generator.randrange(6)
    if depth > 3 or (depth and kind < 0.3):
        return generator.choice([1.5, None, "".join(generator.choices('\\"[]{},a', k=2 * count))])
    parts = [document(generator, depth + 1) for _ in range(count)]
    return parts if kind < 0.7 else {f'"{position}\\': part for position, part in enumerate(parts)}


def extent(value):
    """The depth, and the most entries of a list or an object."""
    if not isinstance(value, list | dict):
        return np.zeros(2, dtype=int)
    inner = np.max([extent(part) for part in [0, *(value.values() if isinstance(value, dict) else value)]], axis=0)
    return np.maximum(inner, [inner[0] + 1, len(value)])


@pytest.mark.parametrize("block", [2, 7, 1_000])
def test_the_skeleton_measures_what_a_parser_would(monkeypatch, block):
    monkeypatch.setattr(json_shape, "_BLOCK", block)
    generator, roomy = random.Random(block), Settings()
    for _ in range(40):
        value = document(generator)
        body = json.dumps(value).encode()
        for limit, size in zip(["max_nesting", "max_rows"], extent(value).tolist(), strict=True):
            if size > 1 and (limit != "max_rows" or body.count(b"[") + body.count(b"{") < 4 * size):
                json_shape.check_shape(body, roomy.model_copy(update={limit: size}), False, False)
                with pytest.raises(BudgetError, match=limit.upper()):
                    json_shape.check_shape(body, roomy.model_copy(update={limit: size - 1}), False, False)


@pytest.mark.parametrize("shape", [(1,), (3_000,), (1, 3_000), (3_000, 1), (1_000, 3)])
@pytest.mark.parametrize("indent", [None, 1])
def test_numbers_are_read_exactly(monkeypatch, shape, indent):
    monkeypatch.setattr(json_columns, "_BLOCK_BYTES", 100)
    generator = np.random.default_rng(0)
    values = generator.normal(size=shape) * 10.0 ** generator.integers(-200, 200, shape)
    values[generator.random(shape) < 0.02] = np.nan
    text = json.dumps(values.tolist(), indent=indent).replace("NaN", "null").encode()
    np.testing.assert_array_equal(read_numbers(text), values, strict=True)


@pytest.mark.parametrize("odd", [[[1], [2, 3, 4]], [[1, [2]]], [[]], [1], [None], [["1,2"]], [[1, True]], [{"a": 1}]])
@pytest.mark.parametrize("rows", [1, 2_000])
def test_anything_but_a_matrix_is_not_taken_for_one(odd, rows):
    assert read_numbers(json.dumps([[1, 2]] * rows + odd).encode()) is None
    assert read_numbers(json.dumps(odd + [[1, 2]] * rows).encode()) is None


@pytest.mark.parametrize(
    "texts",
    [
        ["2024-02-29", "1066-10-14", "2000-01-01"],
        ["2024-05-31T14:30", "2024-05-31 14:30:01.25", "2024-06-01"],
        ["2024-05-31T14:30:00Z", "2024-05-31T14:30:00.123456Z"],
        ["2024-05-31T14:30:00+02:00", "2024-05-31T14:30:00Z"],
    ],
)
def test_dates(texts):
    moments = [datetime.fromisoformat(text) for text in texts]
    wanted = [moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment for moment in moments]
    assert read_column(json.dumps([None, *texts, ""]).encode()).tolist() == [None, *wanted, None]
    assert read_column(json.dumps(texts).encode(), as_labels=True).levels == tuple(texts)


@pytest.mark.parametrize(
    "odd", ["2023-02-29", "today", "NaT", "2024", "2024-01-01T10:00Z", "2024-01-01\n2024-01-02", "\n2024-01-03"]
)
def test_an_odd_cell_among_dates_is_named(odd):
    with pytest.raises(InputError, match="row 2"):
        read_column(json.dumps(["2024-01-01T09:00", "2024-01-02T09:00", odd]).encode())


def test_empty_text_among_numbers_is_missing():
    np.testing.assert_array_equal(read_column(b'[0, "", null, 2.5]'), [0, np.nan, np.nan, 2.5])
    with pytest.raises(InputError, match="'x' in row 3"):
        read_column(b'[1, "", 2, "x"]')


def test_booleans_are_labels():
    column = read_column(b'[true, "true", null, false, ""]')
    assert isinstance(column, Categories)
    assert (column.levels, column.codes.tolist()) == (("true", "false"), [0, 0, -1, 1, -1])
