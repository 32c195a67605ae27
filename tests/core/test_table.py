"""Columns as a library's caller holds them."""

from datetime import date, datetime, timedelta, timezone

import numpy as np
import pytest

from kernelwright.core.data.table import as_column

NOON = np.array(["2026-03-01T12", "NaT"], "datetime64[us]")


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([1, None], [1, np.nan]),
        (np.ma.masked_array([1, 2], [False, True]), [1, np.nan]),
        ([datetime(2026, 3, 1, 14, tzinfo=timezone(timedelta(hours=2))), None], NOON),
        ([date(2026, 3, 1), np.nan], NOON - np.timedelta64(12, "h")),
    ],
)
def test_numbers_and_dates_keep_their_gaps(values, expected):
    np.testing.assert_array_equal(as_column(values), expected)


@pytest.mark.parametrize(
    ("values", "level"), [(["a", np.nan], "a"), ([True, None], "true"), ([np.True_, None], "true")]
)
def test_a_gap_is_not_a_category(values, level):
    column = as_column(values)
    assert (column.levels, column.codes.tolist()) == ((level,), [0, -1])
